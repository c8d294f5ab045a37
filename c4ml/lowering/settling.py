"""Bring a view into the form that a block needs: linear in its codes, on one grid, or in one order."""

from dataclasses import replace

import numpy as np

from c4ml.arith.arrays import Array, shrink
from c4ml.arith.expression import Call, Expression
from c4ml.arith.lattice import FLOAT32_BITS, Grid, common_grid, is_whole, power_of_two_below
from c4ml.arith.lines import find_pieces
from c4ml.arith.rounding import Quantizer
from c4ml.arith.staircase import value_bounds
from c4ml.blocks.checkpoint import Accuracy
from c4ml.blocks.combine import Combine
from c4ml.lowering.gathering import gather
from c4ml.lowering.netlist import Netlist, format_of
from c4ml.lowering.requantizing import UNLIMITED, find_channels, requantize, without_unused
from c4ml.lowering.view import View, linear

SMOOTH_SLACK = 0.04  # steps, for a function that is built from straight pieces
_EXACT_EXTRA_BITS = 8
_MOST_FACTOR_BITS = 31
_MINOR_SHARE = 0.2  # of the RMS noise, and so a twenty-fifth of its power
_LEAST_NARROWED_BITS = 16  # every DSP takes this many
_MOST_TABULATED = 1024  # inputs for which a smooth function is simply listed, to float32's precision


def value_range(view: View, function: Expression) -> tuple[float, float]:
    curve = find_channels(view, function).curve
    least, most = value_bounds(curve.position, curve.low, curve.high)
    return float(least.min()), float(most.max())


def on_steps(netlist: Netlist, view: View, step: Array | float, origin: float = 0.0, slack: float = 0.0) -> View:
    """The same values, rounded to whole steps from an origin. An infinite one stops at the last finite."""
    position = view.value.scaled(1 / np.asarray(step), -origin / np.asarray(step))
    limits = Quantizer(*np.round(value_range(view, position)))
    return replace(requantize(netlist, view, position, limits, slack), value=linear(step, origin))


def on_grid(netlist: Netlist, view: View, grid: Grid, offset: Array | float = 0.0) -> View:
    """A linear view, with its codes multiplied and shifted to the grid."""
    if np.any(grid.factor != 1) or grid.addend.any():
        slack = 0.0 if is_whole(grid.factor) and is_whole(grid.addend) else 0.5
        view = requantize(netlist, view, linear(grid.factor, grid.addend), UNLIMITED, slack)
    return replace(view, value=linear(grid.unit, offset)).rounded_unless(grid.exact)


def as_factor(netlist: Netlist, view: View) -> View:
    """A linear view with no offset, and codes narrow enough that the product of two fits a stream."""
    if view.offset.any():
        grid = common_grid(view.scale[None], view.offset[None], view.stream.format.codes.magnitude, axis=0)
        view = on_grid(netlist, view, Grid(grid.unit[0], grid.factor[0], grid.addend[0], grid.exact))
    if (excess := view.stream.format.codes.signed_bits - _MOST_FACTOR_BITS) > 0:
        step = np.where(view.scale == 0, 1.0, view.scale) * 2.0**excess
        view = on_steps(netlist, view, step, slack=0.5).at_best(Accuracy.FLOAT32)
    return view


def comparable(netlist: Netlist, view: View, axis: int) -> View:
    """A linear view in which, along an axis, the greater code is the greater value."""
    base = view.offset.min(axis=axis, keepdims=True)
    return on_grid(
        netlist, view, common_grid(view.scale, view.offset - base, view.stream.format.codes.magnitude, axis), base
    )


def _square(netlist: Netlist, view: View) -> View:
    view = as_factor(netlist, settle(netlist, without_unused(netlist, view)))
    ends = np.stack([view.stream.low, view.stream.high]).astype(object)
    low, high = np.where(ends[0] * ends[1] <= 0, 0, (ends**2).min(axis=0)), (ends**2).max(axis=0)
    block = Combine(takes=(view.stream.format,), gives=format_of(low, high), function="square")
    return replace(view, stream=netlist.add(block, [view.stream], low, high), value=linear(view.scale**2))


def _exact_step(view: View) -> Array | None:
    """For each element, a step that every value of a piecewise linear function is a multiple of."""
    channels = find_channels(view, view.value)
    if (pieces := find_pieces(channels.curve)) is None:
        return None
    slopes = np.abs(np.where(pieces.last - pieces.first > 1, pieces.slope, 0)).max(axis=1, keepdims=True)
    sizes = np.abs(np.hstack([pieces.slope, pieces.start])).max(axis=1, keepdims=True)  # for a range too short to slope
    slopes = np.where(slopes > 0, slopes, np.where(sizes > 0, sizes, slopes.max() or 1.0))
    for bits in range(_EXACT_EXTRA_BITS + 1):
        step = slopes / 2**bits
        if is_whole(pieces.start / step) and is_whole(pieces.slope / step):
            return step[channels.of_element, 0]
    return None


def exactly(netlist: Netlist, view: View) -> View | None:
    """A linear view with the very same values, if there is one."""
    function = view.value.argument
    if view.is_linear:
        return view
    inner = replace(view, value=function.scaled())
    if isinstance(function, Call) and function.function == "square":
        codes = _square(netlist, replace(view, value=function.arguments[0].scaled()))
    elif next(function.kinds()) == "integer":
        codes = on_steps(netlist, inner, 1.0)
    elif function.piecewise_linear and (step := _exact_step(inner)) is not None:
        codes = on_steps(netlist, inner, shrink(step))
    else:
        return None
    return replace(codes, value=codes.value.scaled(view.value.gain, view.value.bias))


def _closely(netlist: Netlist, view: View) -> View:
    least, most = value_range(view, view.value)
    finest = power_of_two_below(max(-least, most, 2.0**-100)) / 2 ** (FLOAT32_BITS - 1)
    if view.value.piecewise_linear:
        return on_steps(netlist, view, finest, slack=0.25).at_best(Accuracy.FLOAT32)
    curve = find_channels(view, view.value).curve
    can_list = view.accuracy < Accuracy.APPROXIMATE and np.sum(curve.high - curve.low) < _MOST_TABULATED
    if can_list and not netlist.budget.meets_noise(view.tensor):
        return on_steps(netlist, view, finest).at_best(Accuracy.FLOAT32)
    # Rounding to this step adds at most 0.3 of the noise allowed.
    step = max(power_of_two_below(float(netlist.budget.noise(view.tensor).min())), finest)
    return on_steps(netlist, view, step, slack=4 * SMOOTH_SLACK).at_best(Accuracy.APPROXIMATE)


def settle(netlist: Netlist, view: View) -> View:
    """A linear view: exact if that is possible, else as close as the next quantizer needs."""
    if view not in netlist.settled:
        netlist.settled[view] = exactly(netlist, view) or _closely(netlist, view)
    return netlist.settled[view]


def minor_step(noise: Array) -> float:
    """A step to which values can be rounded at next to no cost to the noise allowed in them."""
    return power_of_two_below(_MINOR_SHARE * np.sqrt(12) * float(noise.min()))


def narrowed(netlist: Netlist, view: View) -> View:
    """A linear view, without the low bits of noisy codes that the next quantizer could not see."""
    settled = settle(netlist, view)
    if settled.accuracy < Accuracy.APPROXIMATE or settled.stream.format.bits <= _LEAST_NARROWED_BITS:
        return settled
    if view not in netlist.narrowed:
        # Small powers all round down, so ahead of a logarithm their errors add up.
        step = minor_step(netlist.budget.unseen(view.tensor)) / (4 if netlist.budget.is_steep(view.tensor) else 1)
        dropped = power_of_two_below(step / max(np.abs(settled.scale).max(), 2.0**-1000))
        dropped = min(dropped, 2.0 ** (settled.stream.format.bits - _LEAST_NARROWED_BITS))
        codes = on_steps(netlist, replace(settled, value=linear()), dropped, slack=0.5) if dropped > 2 else None
        value = linear(settled.scale * dropped, settled.offset)
        netlist.narrowed[view] = replace(codes, value=value) if codes else settled
    return netlist.narrowed[view]


def on_one_unit(netlist: Netlist, view: View, axis: int) -> View:
    """A linear view whose scale is the same all along an axis."""
    grid = common_grid(view.scale, np.zeros(()), view.stream.format.codes.magnitude, axis)
    return on_grid(netlist, view, grid, view.offset)


def fill_code(view: View) -> tuple[int, Array]:
    """A code to stand for a linear view's constant elements, and offsets with which it has their values."""
    if not view.has_constants:
        return 0, view.offset
    codes, constant = view.stream.format.codes, view.where < 0
    with np.errstate(all="ignore"):
        ideal = np.broadcast_to((view.constant - view.offset) / view.scale, view.shape)
    wanted = np.nan_to_num(ideal[constant][:1], posinf=codes.high, neginf=codes.low)
    free = wanted == 0 or (is_whole(wanted) and codes.full.low <= wanted <= codes.full.high)
    fill = int(np.round(wanted if free else np.clip(wanted, *codes))[0])
    off_grid = constant & ~(np.abs(ideal - fill) <= 2.0**-30) & np.isfinite(view.constant)
    return fill, view.ranked(shrink(np.where(off_grid, view.constant - view.scale * fill, view.offset)))


def arranged(netlist: Netlist, view: View, elements: Array) -> View:
    """The view on a stream that holds just its elements, constants too, in the order of these flat indices."""
    fill = 0
    if view.has_constants:
        view = settle(netlist, view)
        fill, offset = fill_code(view)
        view = replace(view, value=linear(view.scale, offset), constant=np.zeros(()))
    stream = gather(netlist, view.stream, view.where.ravel()[elements], fill)
    return replace(view, stream=stream, where=np.argsort(elements).reshape(view.shape))


def rows_by_arrival(where: Array) -> Array:
    """The order in which the entries of the first axis begin."""
    rows = where.reshape(len(where), -1)
    return np.argsort(np.where(rows < 0, rows.max() + 1, rows).min(axis=1), kind="stable")
