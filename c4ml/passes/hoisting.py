"""Move a quantizer up a chain of nodes that it commutes with."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from c4ml.arith.arrays import Array, shrink
from c4ml.graph import Graph, Node, Operation, Shape
from c4ml.passes.base import GraphPass
from c4ml.primitives import Affine, Move, Pointwise, Quantize, Reduce, Reshape, Slide


@dataclass(frozen=True)
class Hoist:
    """The quantizer reads `tensor`, and `passed` then do to the codes what the chain did to the values."""

    tensor: str
    op: Quantize
    passed: tuple[Node, ...]


def _before_moving(op: Quantize, index: Array, shape: Shape) -> Quantize | None:
    """None if one element would need two sets of parameters."""
    moved, real = [], index >= 0
    for parameter in (op.gain, op.bias):
        wanted = np.broadcast_to(parameter, index.shape)[real]
        source = np.full(shape, np.nan)
        source.flat[index[real]] = wanted
        if not real.any() or not np.array_equal(source.flat[index[real]], wanted):
            return None
        moved.append(shrink(source, ~np.isnan(source)))
    return replace(op, gain=moved[0], bias=moved[1])


def _before_move(op: Quantize, move: Move, shape: Shape) -> tuple[Quantize, Move] | None:
    filled = move.index < 0
    codes = op.evaluate(move.evaluate(np.zeros((1, *shape))))[0][filled]
    fill, numbers = np.unique(codes, return_inverse=True)
    index = move.index.copy()
    index[filled] = numbers - len(fill)
    lifted = _before_moving(op, move.index, shape)
    return (lifted, Move(index=index, fill=fill)) if lifted else None


def _before_limit(op: Quantize, limit: Pointwise) -> Quantize | None:
    """A ReLU or a clip narrows the quantizer's range, if it does so alike for every element."""
    codes = np.unique(op.evaluate(limit.constant))
    if len(codes) > 1 or np.any(op.gain <= 0) or op.rounding == "SIGN":
        return None
    return replace(op, low=codes.item()) if limit.function == "max" else replace(op, high=codes.item())


def _commute(op: Quantize, node: Node, shape: Shape) -> tuple[Quantize | None, Operation | None]:
    """The quantizer as it would be ahead of a node, and what is left of the node."""
    indices = np.arange(np.prod(shape, dtype=int)).reshape(1, *shape)
    match node.op:
        case Affine(gain=gain, bias=bias) if np.all(gain != 0):
            return replace(op, gain=shrink(op.gain * gain), bias=shrink(op.gain * bias + op.bias)), None
        case Pointwise(function="max" | "min") as limit:
            return _before_limit(op, limit), None
        case Reshape() | Slide():
            return _before_moving(op, node.op.evaluate(indices)[0], shape), node.op
        case Move() as move:
            return _before_move(op, move, shape) or (None, None)
        case Reduce(function="max") if np.all(op.gain > 0):
            return replace(op, gain=op.gain[..., None], bias=op.bias[..., None]), node.op
    return None, None


def hoists(graph: Graph, quantizer: Node) -> Iterator[Hoist]:
    """Each place that a quantizer can reach, nearest first."""
    assert isinstance(quantizer.op, Quantize)
    producers, consumers = graph.producers(), graph.consumers()
    hoist = Hoist(quantizer.inputs[0], quantizer.op, ())
    while True:
        yield hoist
        node = producers.get(hoist.tensor)
        private = len(consumers[hoist.tensor]) == 1 and hoist.tensor not in (*graph.outputs, *graph.quantized)
        if not (node and private and len(node.inputs) == 1):
            return
        lifted, left = _commute(hoist.op, node, graph.shapes[node.inputs[0]])
        if lifted is None:
            return
        hoist = Hoist(node.inputs[0], lifted, ((replace(node, op=left),) if left else ()) + hoist.passed)


def apply_hoist(graph: Graph, quantizer: Node, hoist: Hoist) -> None:
    nodes, tensor = [], hoist.tensor
    for node in (replace(quantizer, op=hoist.op, output=hoist.tensor), *hoist.passed):
        nodes.append(replace(node, inputs=(tensor,), output=graph.new_tensor("hoisted", graph.shapes[node.output])))
        tensor = nodes[-1].output
    at = graph.nodes.index(quantizer)
    graph.nodes[at : at + 1] = [*nodes[:-1], replace(nodes[-1], output=quantizer.output)]
    graph.remove_dead_nodes()


class HoistQuantizers(GraphPass):
    """A max pool ahead of a quantizer is far smaller behind it, where it compares narrow codes."""

    def rewrite(self, graph: Graph) -> Graph:
        if not any(isinstance(node.op, Reduce) for node in graph.nodes):
            return graph
        for node in [node for node in graph.nodes if isinstance(node.op, Quantize)]:
            *_, furthest = hoists(graph, node)
            pools = any(isinstance(passed.op, Reduce) for passed in furthest.passed)
            producer = graph.producers().get(furthest.tensor)
            narrow_already = furthest.tensor in graph.quantized or (producer and isinstance(producer.op, Quantize))
            if pools and not narrow_already:
                apply_hoist(graph, node, furthest)
        return graph
