"""Proven limits of each tensor's real values."""

from collections.abc import Iterator

import numpy as np

from c4ml.arith.intervals import Bounds, magnitude
from c4ml.graph import Graph, Node, Operation
from c4ml.precision.dominance import Dominance
from c4ml.precision.stretches import applies
from c4ml.primitives import Angle, Fourier, Magnitude, Matrix, Pointwise, Primitive, Reduce

Limits = tuple[float, float]
UNLIMITED: Limits = (-np.inf, np.inf)
_MARGIN = 1 + 2.0**-30  # for float64's error in a long sum


def _bounds(op: Operation, *inputs: Bounds) -> Bounds:
    (low, high), lows, highs = inputs[0], *zip(*inputs, strict=True)
    match op:
        case Pointwise():
            return op.definition.bounds(*inputs, *[(op.constant, op.constant)] * bool(op.constant.size))
        case Matrix():
            rising, falling = Matrix(weights=np.maximum(op.weights, 0)), Matrix(weights=np.minimum(op.weights, 0))
            least, most = (rising.evaluate(a) + falling.evaluate(b) for a, b in ((low, high), (high, low)))
            margin = np.nan_to_num(most - least, posinf=0) * (_MARGIN - 1)
            return np.where((least >= 0) & (least < margin), 0, least - margin), most + margin
        case Magnitude():
            return np.zeros_like(low), op.evaluate(*map(magnitude, inputs))
        case Primitive() if not op.is_monotone:
            reach = np.full(op.evaluate(*map(np.zeros_like, lows)).shape, np.inf)
            if isinstance(op, Fourier):  # an inverse real one counts most bins twice
                reach[...] = 2 * magnitude(inputs[0]).sum(axis=(-2, -1), keepdims=True)
            elif isinstance(op, Angle):
                reach[...] = np.pi / 2 + np.abs(op.offsets).max()
            elif isinstance(op, Reduce):
                return np.zeros_like(reach), np.full_like(reach, low.shape[-1] - 1)
            return -reach, reach
    one, other = op.evaluate(*lows), op.evaluate(*highs)
    return np.minimum(one, other), np.maximum(one, other)


class RangeFinder:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.ranges = dict.fromkeys(graph.inputs, UNLIMITED)
        self.dominance = Dominance(graph, self.ranges)

    def _by_dominance(self, node: Node) -> Limits:
        if applies(node.op, "div"):
            limit = self.dominance.quotient_limit(*node.inputs) * _MARGIN
            return -limit, limit
        if applies(node.op, "add") and self.dominance.is_never_positive(*node.inputs):
            return -np.inf, 0.0
        return UNLIMITED

    def walk(self) -> Iterator[tuple[Node, list[Bounds]]]:
        """Each node, with the limits of every element of its inputs. Those may be loose."""
        infinite = {name: np.full((1, *self.graph.shapes[name]), np.inf) for name in self.graph.inputs}
        bounds = {name: (-limit, limit) for name, limit in infinite.items()}
        last_reader = {name: node.output for node in self.graph.nodes for name in node.inputs}
        for node in self.graph.nodes:
            yield node, (inputs := [bounds[name] for name in node.inputs])
            with np.errstate(all="ignore"):
                low, high = _bounds(node.op, *inputs)
            least, most = self._by_dominance(node)
            low, high = np.fmin(np.fmax(low, least), most), np.fmax(np.fmin(high, most), least)
            bounds[node.output], self.ranges[node.output] = (low, high), (float(low.min()), float(high.max()))
            for name in set(node.inputs):
                if last_reader[name] == node.output:
                    del bounds[name]


def proven_ranges(graph: Graph) -> dict[str, Limits]:
    finder = RangeFinder(graph)
    for _ in finder.walk():
        pass
    return finder.ranges
