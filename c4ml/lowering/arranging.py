"""Put a view's elements on a stream in the order that a block reads them."""

from dataclasses import replace

import numpy as np

from c4ml.arith.arrays import Array, distinct, shrink
from c4ml.arith.lattice import is_whole
from c4ml.lowering.builder import Builder
from c4ml.lowering.gathering import gather
from c4ml.lowering.view import Framing, View, axis_order, elements_in, linear


def _finite_constants(view: View) -> tuple[Array, Array]:
    """Return the value of each constant element, and the code that would give it, which need not be a whole number.

    An infinite one, such as the padding of a max pool, takes the last code, or another constant that lies beyond that.
    """
    codes, values = view.stream.format.codes, np.broadcast_to(view.constant, view.shape)
    others = values[(view.where < 0) & np.isfinite(values)]
    with np.errstate(all="ignore"):
        last_code = np.where(values * view.scale < 0, codes.low, codes.high)
        last = view.scale * last_code + view.offset
        finite = np.where(np.isneginf(values), np.minimum(last, others.min(initial=np.inf)), values)
        finite = np.where(np.isposinf(values), np.maximum(last, others.max(initial=-np.inf)), finite)
        return finite, np.where(np.isinf(values) & (finite == last), last_code, (finite - view.offset) / view.scale)


def fill_code(view: View) -> tuple[int, Array]:
    """Choose one code to stand for a linear view's constant elements, such as its padding.

    Returns that code, and offsets with which it gives each of those elements its value.
    """
    if not view.has_constants:
        return 0, view.offset
    codes, constant = view.stream.format.codes, view.where < 0
    values, ideal = _finite_constants(view)
    wanted = np.nan_to_num(ideal[constant][:1], posinf=codes.high, neginf=codes.low)
    free = wanted == 0 or (is_whole(wanted) and codes.full.low <= wanted <= codes.full.high)
    fill = int(np.round(wanted if free else np.clip(wanted, *codes))[0])
    off_grid = constant & ~(np.abs(ideal - fill) <= 2.0**-30) & np.isfinite(values)
    return fill, view.ranked(shrink(np.where(off_grid, values - view.scale * fill, view.offset)))


def in_order(builder: Builder, view: View, elements: Array) -> View:
    """Return the view on a stream that holds just its elements, in the order of these flat indices.

    Its constant elements get codes too, so a view that has any must be linear.
    """
    fill = 0
    if view.has_constants:
        fill, offset = fill_code(view)
        view = replace(view, value=linear(view.scale, offset), constant=np.zeros(())).of_tensor(view.tensor)
    stream = gather(builder, view.stream, view.where.ravel()[elements], fill, view.framing)
    return replace(view, stream=stream, where=np.argsort(elements).reshape(view.shape), framing=Framing())


def side_by_side(builder: Builder, a: View, b: View) -> tuple[View, View]:
    """Put two linear views on streams in the same order. If one holds each element once, its order is kept."""
    leader = max((a, b), key=lambda view: len(distinct(view.where)) + view.has_constants)
    if leader.has_constants or len(distinct(leader.where)) < leader.where.size:
        elements = elements_in(axis_order(leader.where), leader.shape)
    else:
        elements = np.argsort(leader.where, axis=None)
    return in_order(builder, a, elements), in_order(builder, b, elements)
