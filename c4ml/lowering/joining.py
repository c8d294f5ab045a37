"""Functions of two streams."""

from dataclasses import replace

import numpy as np

from c4ml.arith.arrays import Array
from c4ml.arith.lattice import Grid, common_grid
from c4ml.blocks.checkpoint import Accuracy
from c4ml.blocks.combine import Combine
from c4ml.lowering.netlist import Netlist, format_of
from c4ml.lowering.settling import arranged, as_factor, minor_step, narrowed, on_grid, on_steps, settle
from c4ml.lowering.view import View, axis_order, elements_in, linear


def side_by_side(netlist: Netlist, a: View, b: View) -> tuple[View, View]:
    """Both in the order of one that has each element once."""
    leader = max((a, b), key=lambda view: len(np.unique(view.where)))
    if leader.has_constants or len(np.unique(leader.where)) < leader.where.size:
        elements = elements_in(axis_order(leader.where), leader.shape)
    else:
        elements = np.argsort(leader.where, axis=None)
    return arranged(netlist, settle(netlist, a), elements), arranged(netlist, settle(netlist, b), elements)


def stacked(a: View, b: View) -> tuple[Array, Array, Array]:
    """The scales, the offsets and the largest codes of two linear views, along a new first axis."""
    magnitudes = [view.ranked(np.array(float(view.stream.format.codes.magnitude))) for view in (a, b)]
    scales, offsets = np.broadcast_arrays(a.scale, b.scale), np.broadcast_arrays(a.offset, b.offset)
    return np.stack(scales), np.stack(offsets), np.stack(magnitudes)


def pair_on_grid(netlist: Netlist, a: View, b: View, grid: Grid, offset: Array | float = 0.0) -> tuple[View, View]:
    """`grid` is one for their `stacked` scales."""
    a, b = (
        on_grid(netlist, view, Grid(grid.unit[0], factor, addend, grid.exact), offset)
        for view, factor, addend in zip((a, b), grid.factor, grid.addend, strict=True)
    )
    return a, b


def _on_one_grid(netlist: Netlist, a: View, b: View, function: str) -> tuple[View, View, str]:
    scales, offsets, magnitudes = stacked(a, b)
    grid = common_grid(scales, (offsets - offsets[0]) * (function != "add"), magnitudes, axis=0)
    if function == "add" and np.all(grid.factor[0] < 0):
        grid = Grid(-grid.unit, -grid.factor, grid.addend, grid.exact)
    if function == "add" and np.all(grid.factor[1] < 0):
        function, grid = "sub", Grid(grid.unit, np.stack([grid.factor[0], -grid.factor[1]]), grid.addend, grid.exact)
    offset = offsets.sum(axis=0) if function in ("add", "sub") else offsets[0]
    return (*pair_on_grid(netlist, a, b, grid, offset), function)


def _rounded_terms(netlist: Netlist, a: View, b: View) -> tuple[View, View]:
    """Noisy values with unrelated scales, as in a product with complex constants, need not meet exactly."""
    scales = np.abs(stacked(a, b)[0])
    ratios = scales / np.maximum(scales.max(axis=0), 2.0**-1000)
    if max(a.accuracy, b.accuracy) < Accuracy.APPROXIMATE or np.all(np.frexp(ratios)[0] % 0.5 == 0):
        return a, b
    step = minor_step(netlist.budget.noise(netlist.node.output))
    a, b = (
        replace(
            on_steps(netlist, replace(view, value=linear(view.scale)), step, slack=0.5), value=linear(step, view.offset)
        )
        for view in (a, b)
    )
    return a, b


def combine(netlist: Netlist, function: str, a: View, b: View) -> View:
    if function == "mul":
        a, b = (as_factor(netlist, view) for view in side_by_side(netlist, narrowed(netlist, a), narrowed(netlist, b)))
        value = linear(a.scale * b.scale)
    else:
        a, b, function = _on_one_grid(netlist, *_rounded_terms(netlist, *side_by_side(netlist, a, b)), function)
        value = a.value
    block = Combine(takes=(a.stream.format, b.stream.format), gives=a.stream.format, function=function)
    ends = [[end.astype(object) for end in (view.stream.low, view.stream.high)] for view in (a, b)]
    corners = np.stack([block.evaluate(x, y) for x in ends[0] for y in ends[1]])
    low, high = corners.min(axis=0), corners.max(axis=0)
    stream = netlist.add(replace(block, gives=format_of(low, high)), [a.stream, b.stream], low, high)
    return View(stream, a.where, value, max(a.accuracy, b.accuracy))
