"""Replace the vast constants of masks and padding, such as -inf, -1e9 and the lowest float, with ordinary ones."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from c4ml.arith.arrays import Array, shrink
from c4ml.errors import C4mlError
from c4ml.ir import Graph, Node
from c4ml.ir.primitives import Affine, Pointwise, ReduceLastAxis, Slide
from c4ml.ir.rearrangements import Filling, Rearrangement
from c4ml.passes.base import GraphPass
from c4ml.precision.probes import count_samples, probe_inputs
from c4ml.precision.ranges import Limits, proven_ranges
from c4ml.precision.segments import End, Segments, applies
from c4ml.precision.visibility import seen_ranges, within

_VAST = 2.0**24  # a constant is vast from here on, since float32 loses a value of 1 beside it
_VAST_OVER_DATA = 2.0**4  # it must also be this many times the largest of the model's quantized values
_LOWEST_FLOATS = 1e38  # constants beyond this are masks whatever the data
_DISTANCES = 2.0**4, 2.0**12  # the sizes at which a mask is tried, as multiples of the largest ordinary value


def _constants(node: Node) -> Array:
    """Return the constants of a node that could bring in a mask."""
    match op := node.op:
        case Filling():
            return op.fill
        case Affine():
            return np.append(op.gain, op.bias)
    return np.empty(0)


class _Masks:
    """Finds the masks in a graph, and the ordinary values that can take their place."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.segments, self.proven = graph, Segments(graph), proven_ranges(graph)
        quantized = [self.proven[name] for name in graph.quantized if name in self.proven]
        self.vast = max(_VAST, _VAST_OVER_DATA * np.abs(quantized).max(initial=0))
        self.visible = {name: within(self.proven[name], seen) for name, seen in seen_ranges(graph, self.proven).items()}

    def is_vast(self, values: Array | Limits) -> bool:
        return bool(np.any(np.abs(values) >= self.vast))

    def _has_vast_bias(self, op: Affine, given: Limits) -> bool:
        """Tell whether a bias is vast even beside the data that it is added to, which that of a zero point is not."""
        data = float(np.abs(op.gain).max()) * max(map(abs, given))
        return self.is_vast(op.bias) and bool(np.abs(op.bias).max() > min(_LOWEST_FLOATS, _VAST_OVER_DATA * data))

    def is_mask(self, node: Node) -> bool:
        """Tell whether a node brings in vast values, other than by changing the unit of real data."""
        if node.output in self.graph.quantized:
            return False
        if not (self.is_vast(_constants(node)) and self.is_vast(self.proven[node.output])):
            return False
        if not isinstance(op := node.op, Affine) or self._has_vast_bias(op, self.proven[node.inputs[0]]):
            return not self.is_vast(self.proven[node.inputs[0]]) or bool(
                np.abs(_constants(node)).max() > _LOWEST_FLOATS
            )
        return set(self.proven[node.inputs[0]]) <= {-1, 0, 1}

    def only_loses_maxima(self, tensor: str) -> bool:
        """Whether the tensor's padding goes nowhere but into maxima that also have real elements."""
        waiting = [tensor]
        while waiting:
            if (name := waiting.pop()) in self.graph.outputs:
                return False
            for node in self.segments.consumers[name]:
                is_maximum = isinstance(node.op, ReduceLastAxis) and node.op.function == "max"
                if not (is_maximum or (isinstance(node.op, Rearrangement | Slide) and len(node.inputs) == 1)):
                    return False
                waiting += [node.output] if self.proven[node.output][0] <= -self.vast else []
        return True

    def meeting(self, node: Node) -> str:
        """Return the first tensor in which a mask's values stand beside real data."""
        if isinstance(node.op, Filling) or not set(self.proven[node.inputs[0]]) <= {-1, 0, 1}:
            return node.output
        while len(readers := self.segments.consumers[node.output]) == 1:
            reader = readers[0]
            if not (applies(reader.op, "add", "select") or isinstance(reader.op, Affine | Rearrangement)):
                break
            node = reader
            operands = (self.segments.producers[name].op for name in node.inputs[1:])
            if applies(node.op, "add") or any(not isinstance(op, Affine) or op.gain.any() for op in operands):
                break
        return node.output

    def _clamped(self, tensor: str, limits: Limits) -> Graph:
        """Return the graph with a tensor clamped to these limits, on each side where its range is vast."""
        graph, nodes = replace(self.graph, shapes=dict(self.graph.shapes)), list(self.graph.nodes)
        at = next(place for place, node in enumerate(nodes) if node.output == tensor)
        chain = [nodes[at]]
        for function, limit, end in zip(("max", "min"), limits, self.proven[tensor], strict=True):
            if self.is_vast(np.array(end)) and limit != end:
                chain[-1] = replace(chain[-1], output=graph.new_tensor("unlimited", graph.shapes[tensor]))
                clamp = Pointwise(function=function, constant=np.array(limit))
                chain.append(Node(clamp, (chain[-1].output,), tensor, chain[0].origin))
        return replace(graph, nodes=[*nodes[:at], *chain, *nodes[at + 1 :]])

    def limited(self, node: Node) -> Node:
        """Return the node with its vast constants cut to the visible range."""
        limits, given = self.visible[node.output], self.proven[node.inputs[0]]
        if isinstance(op := node.op, Filling):
            return replace(
                node, op=replace(op, fill=np.where(np.abs(op.fill) < self.vast, op.fill, np.clip(op.fill, *limits)))
            )
        assert isinstance(op, Affine)
        ends = [np.broadcast_arrays(op.evaluate(np.array(end)), op.bias)[0] for end in given]
        low, high = (np.where(np.abs(end) < self.vast, end, np.clip(end, *limits)) for end in ends)
        if set(given) <= {-1, 0, 1} and given[1] - given[0] == 1 and self.is_vast(op.gain):  # a comparison's two values
            return replace(node, op=Affine(gain=shrink(high - low), bias=shrink(low - (high - low) * given[0])))
        lost = (low == high) & (np.abs(ends[0]) >= self.vast)
        return replace(
            node, op=Affine(gain=shrink(np.where(lost, 0, op.gain)), bias=shrink(np.where(lost, low, op.bias)))
        )

    @np.errstate(all="ignore")
    def at_a_distance(self, tensor: str) -> Graph | None:
        """Return the graph with a tensor's vast values made merely large, or None if the probes show a change."""
        inputs = probe_inputs(self.graph, count_samples(self.graph))
        values, ends = self.graph.evaluate(inputs), self.segments.ends(tensor)
        sizes = np.abs(np.append(values[tensor], self.proven[tensor]))
        ordinary = 2.0 ** np.ceil(np.log2(sizes[sizes < self.vast].max(initial=1.0)))
        for distance in ordinary * np.array(_DISTANCES):
            trial = self._clamped(tensor, (-distance, distance))
            results = trial.evaluate(inputs)
            if all(_agree(end, results, values) for end in ends):
                return trial
        return None


def _agree(end: End, results: Mapping[str, Array], model: Mapping[str, Array]) -> bool:
    """Tell whether results match the model's at an end. Anything matches where the model gives NaN or infinity."""
    name, undefined = end.reader.output if end.reader else end.tensor, np.isnan(model[end.tensor])
    if undefined.shape != model[name].shape:  # a choice among a row
        undefined = np.asarray(undefined.any(axis=-1))
    same = np.isclose(results[name], model[name], rtol=1e-9, atol=1e-15)
    return bool(np.all(same | undefined | np.isinf(model[name])))


class LimitMasks(GraphPass):
    """Cut each mask to the visible range, which is proven to change no result.

    A softmax or an ArgMax sees any distance, so its visible range has no end. There a mask is made smaller only as far
    as the probes show no change.
    """

    def rewrite(self, graph: Graph) -> Graph:
        if not any(np.any(np.abs(_constants(node)) >= _VAST) for node in graph.nodes):
            return graph
        masks = _Masks(graph)
        pools = [
            n
            for n in graph.nodes
            if isinstance(n.op, Filling) and masks.is_mask(n) and masks.only_loses_maxima(n.output)
        ]
        padding = {node.output for node in pools if _constants(node).max() <= -masks.vast}
        for node in [node for node in graph.nodes if masks.is_mask(node) and node.output not in padding]:
            meeting = masks.meeting(node)
            if masks.is_vast(masks.visible[meeting]) and (nearer := masks.at_a_distance(meeting)):
                masks = _Masks(nearer)
        nodes = []
        for node in masks.graph.nodes:
            if node.output in padding:  # lowering gives these the least code
                node = replace(node, op=replace(node.op, fill=np.full_like(_constants(node), -np.inf)))  # type: ignore[call-arg]
            elif masks.is_mask(node):
                node = masks.limited(node)
                if not np.isfinite(_constants(node)).all():
                    raise C4mlError(
                        f"node {node.origin!r}: its infinite constants reach a result. "
                        "Use finite ones, or put a Clip or a quantizer after it."
                    )
            nodes.append(node)
        return replace(masks.graph, nodes=nodes)
