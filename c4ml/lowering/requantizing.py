"""Turn a pointwise chain and its quantizer into the cheapest block that gives the same codes."""

from dataclasses import dataclass, replace

import numpy as np

from c4ml.arith.arrays import Array, number_rows, one_period, shrink
from c4ml.arith.expression import Expression
from c4ml.arith.rounding import Quantizer
from c4ml.arith.staircase import Curve
from c4ml.blocks.rescale import Rescale
from c4ml.errors import UnsupportedError
from c4ml.lowering.circuits import Circuit, Task, circuits
from c4ml.lowering.gathering import gather
from c4ml.lowering.netlist import Netlist
from c4ml.lowering.view import View, axis_order, elements_in, linear

UNLIMITED = Quantizer()


@dataclass(frozen=True)
class Channels:
    """Elements whose formulas have the same constants share a channel."""

    of_element: Array  # broadcasts to the tensor
    curve: Curve


def find_channels(view: View, function: Expression, quantizer: Quantizer = UNLIMITED) -> Channels:
    constants = np.broadcast_arrays(view.ranked(np.zeros(())), *function.constants())
    numbers, first = number_rows(np.stack([constant.ravel() for constant in constants], axis=1))
    of_element, real = numbers.reshape(constants[0].shape), view.where >= 0
    if not real.any():
        raise UnsupportedError("its input is only padding. Remove the node")
    used, channels = np.unique(np.broadcast_to(of_element, view.shape)[real], return_inverse=True)
    low, high = np.full(len(used), view.stream.high.max()), np.full(len(used), view.stream.low.min())
    np.minimum.at(low, channels, view.stream.low[view.where[real]])
    np.maximum.at(high, channels, view.stream.high[view.where[real]])
    formula = function.map(lambda c: c if c.size == 1 else np.broadcast_to(c, of_element.shape).ravel()[first[used]])
    formula = formula.map(lambda c: c.reshape(-1))
    return Channels(np.searchsorted(used, of_element).clip(0, len(used) - 1), Curve(formula, quantizer, low, high))


def without_unused(netlist: Netlist, view: View) -> View:
    """The view, on a stream that has dropped the codes it does not use, if they are half or more."""
    real = view.where >= 0
    if 2 * len(used := np.unique(view.where[real])) > len(view.stream.low):
        return view
    where = np.where(real, np.searchsorted(used, view.where), -1)
    return replace(view, stream=gather(netlist, view.stream, used), where=where)


def _one_channel_to_a_position(netlist: Netlist, view: View, of_element: Array) -> tuple[View, Array]:
    """The view, on a stream where each code has one channel, and each position's channel, or -1."""
    real = view.where >= 0
    positions, channels = view.where[real], np.broadcast_to(of_element, view.shape)[real]
    at_position = np.full(len(view.stream.low), -1)
    at_position[positions] = channels
    if np.array_equal(at_position[positions], channels):
        return view, at_position
    # A repeated code is scaled in several ways.
    elements = elements_in(axis_order(view.where), view.shape)
    elements = elements[real.ravel()[elements]]
    where = np.full(view.shape, -1)
    where.flat[elements] = np.arange(len(elements))
    view = replace(view, stream=gather(netlist, view.stream, view.where.flat[elements]), where=where)
    return _one_channel_to_a_position(netlist, view, of_element)


def _area(circuit: Circuit, interval: int) -> float:
    return min(block.cost().area() for block in circuit.block.foldings(interval, ()) if block.cycles <= interval)


def _only_adds(block: Rescale) -> bool:
    return not (block.levels or block.shift or block.below or block.above) and bool(np.all(block.slopes == 1))


def requantize(
    netlist: Netlist, view: View, position: Expression, quantizer: Quantizer, slack: float = 0.0, relabel: bool = False
) -> View:
    """A view whose value is `quantizer(position(code))`. Unless `relabel`, that is the new stream's code itself."""
    found = find_channels(view, position, quantizer)
    view, at_position = _one_channel_to_a_position(netlist, without_unused(netlist, view), found.of_element)

    # Numbering the channels as they come lets a plain counter address their parameters.
    unused = at_position < 0
    at_position[unused] = at_position[~unused][0]
    numbers, first = number_rows(at_position[:, None])
    order, curve = at_position[first], found.curve
    curve = Curve(curve.position.at(order), quantizer, curve.low[order], curve.high[order])

    options = list(circuits(Task(curve, view.stream.format, one_period(numbers), slack)))
    if not options:
        raise UnsupportedError("the function ahead of it has too many steps to build exactly. Use fewer bits")
    view = view.rounded_unless("smooth" not in position.kinds())
    if isinstance(block := options[0].block, Rescale) and _only_adds(block) and (relabel or not block.adds):
        return replace(view, value=linear(1.0, shrink(block.intercepts[np.argsort(order), 0][found.of_element])))
    best = min(options, key=lambda circuit: _area(circuit, netlist.graph.interval))
    low, high = best.low[numbers], best.high[numbers]
    return replace(view, stream=netlist.add(best.block, [view.stream], low, high), value=linear())
