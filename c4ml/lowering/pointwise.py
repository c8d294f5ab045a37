"""Functions of one stream wait on its label until a quantizer ends them. Functions of two need a block."""

from dataclasses import replace

import numpy as np

from c4ml.arith.arrays import Array
from c4ml.arith.expression import Call, Constant, Count, Expression
from c4ml.arith.functions import ROUNDINGS
from c4ml.arith.lattice import Grid, common_grid
from c4ml.blocks.checkpoint import Accuracy
from c4ml.blocks.combine import Combine
from c4ml.lowering.budget import STEEP_FUNCTIONS
from c4ml.lowering.netlist import Netlist, format_of
from c4ml.lowering.registry import lowers
from c4ml.lowering.requantizing import requantize
from c4ml.lowering.settling import arranged, as_factor, on_grid, settle
from c4ml.lowering.view import View, axis_order, elements_in, linear
from c4ml.primitives import Affine, CountThresholds, Pointwise, Primitive, Quantize

_SLACK_ON_NOISE = 2.0**-8  # steps: what a circuit may add to a value that is noisy already


def _constants_after(op: Primitive, *views: View) -> Array:
    if not views[0].has_constants:
        return np.zeros(())
    with np.errstate(all="ignore"):
        return op.evaluate(*(np.broadcast_to(view.constant, view.shape)[None] for view in views))[0]


def _relabelled(op: Primitive, value: Expression, *views: View) -> View:
    accuracy = max(view.accuracy for view in views)
    return replace(views[0], value=value.scaled(), accuracy=accuracy, constant=_constants_after(op, *views))


@lowers(Affine)
def _affine(netlist: Netlist, op: Affine, view: View) -> View:
    return _relabelled(op, view.value.scaled(op.gain, op.bias), view)


@lowers(CountThresholds)
def _count(netlist: Netlist, op: CountThresholds, view: View) -> View:
    return _relabelled(op, Count(view.value, op.rows, op.thresholds), view)


@lowers(Quantize)
def _quantize(netlist: Netlist, op: Quantize, view: View) -> View:
    position, quantizer, slack = view.value.scaled(op.gain, op.bias), op.quantizer, 0.0
    if view.accuracy >= Accuracy.APPROXIMATE and position.piecewise_linear:
        slack = _SLACK_ON_NOISE
        # Noisy codes land on an edge far more often than real values do. Sending them all one way would be a bias.
        if op.rounding in ("FLOOR", "CEIL"):
            position = position.scaled(bias=ROUNDINGS[op.rounding.lower()])
            quantizer = replace(quantizer, rounding="ROUND")
    if view.accuracy == Accuracy.APPROXIMATE and op.rounding == "UP":  # which jumps from -1 to 1
        view = view.at_best(Accuracy.STEEP)
    codes = requantize(netlist, view, position, quantizer, slack, relabel=True)
    return replace(codes, constant=_constants_after(op, view))


@lowers(Pointwise)
def _pointwise(netlist: Netlist, op: Pointwise, *views: View) -> View:
    first, last = views[0], views[-1]
    if first.stream is not last.stream or not np.array_equal(first.where, last.where):
        return _combine(netlist, op.function, first, last)
    if op.function == "add" and first.is_linear and last.is_linear:
        return _relabelled(op, linear(first.scale + last.scale, first.offset + last.offset), *views)
    arguments = (*(view.value for view in views), *([Constant(op.constant)] if op.constant.size else []))
    result = _relabelled(op, Call(op.function, arguments), *views)
    steep = op.function in STEEP_FUNCTIONS and result.accuracy == Accuracy.APPROXIMATE
    return result.at_best(Accuracy.STEEP) if steep else result


def _side_by_side(netlist: Netlist, a: View, b: View) -> tuple[View, View]:
    """Both in the order of one that has each element once."""
    leader = max((a, b), key=lambda view: len(np.unique(view.where)))
    if leader.has_constants or len(np.unique(leader.where)) < leader.where.size:
        elements = elements_in(axis_order(leader.where), leader.shape)
    else:
        elements = np.argsort(leader.where, axis=None)
    return arranged(netlist, settle(netlist, a), elements), arranged(netlist, settle(netlist, b), elements)


def _on_one_grid(netlist: Netlist, a: View, b: View, function: str) -> tuple[View, View, str]:
    scales = np.stack(np.broadcast_arrays(a.scale, b.scale))
    offsets = np.stack(np.broadcast_arrays(a.offset, b.offset))
    magnitude = max(view.stream.format.codes.magnitude for view in (a, b))
    grid = common_grid(scales, (offsets - offsets[0]) * (function != "add"), magnitude, axis=0)
    factors = list(grid.factor)
    if function == "add" and np.all(factors[1] < 0):
        function, factors[1] = "sub", -factors[1]
    offset = offsets.sum(axis=0) if function in ("add", "sub") else offsets[0]
    a, b = (
        on_grid(netlist, view, Grid(grid.unit[0], factor, addend, grid.exact), offset)
        for view, factor, addend in zip((a, b), factors, grid.addend, strict=True)
    )
    return a, b, function


def _combine(netlist: Netlist, function: str, a: View, b: View) -> View:
    a, b = _side_by_side(netlist, a, b)
    if function == "mul":
        a, b = as_factor(netlist, a), as_factor(netlist, b)
        value = linear(a.scale * b.scale)
    else:
        a, b, function = _on_one_grid(netlist, a, b, function)
        value = a.value
    block = Combine(takes=(a.stream.format, b.stream.format), gives=a.stream.format, function=function)
    ends = [[end.astype(object) for end in (view.stream.low, view.stream.high)] for view in (a, b)]
    corners = np.stack([block.evaluate(x, y) for x in ends[0] for y in ends[1]])
    low, high = corners.min(axis=0), corners.max(axis=0)
    stream = netlist.add(replace(block, gives=format_of(low, high)), [a.stream, b.stream], low, high)
    return View(stream, a.where, value, max(a.accuracy, b.accuracy))
