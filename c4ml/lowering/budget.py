"""How much noise a tensor may carry, worked back from the next quantizer's step by probing the float model."""

from functools import cached_property
from math import prod

import numpy as np

from c4ml.arith.arrays import Array, ceil_div
from c4ml.arith.functions import FUNCTIONS, ROUNDINGS, Wave
from c4ml.graph import Graph, Node
from c4ml.primitives import Angle, Magnitude, Pointwise, Primitive, Quantize

OUTPUT_BITS = 16  # of an output that has no quantizer
STEEP_FUNCTIONS = ("log", "log2", "sqrt", "pow", "reciprocal")
# Random inputs at these shares of full scale, but a few codes at least, and then constant ones.
# A logarithm is hardest on quiet inputs and beside a strong tone, and a power on loud ones.
_LOUDNESS = (1.0, 2.0**-5, 0.0)
_PROBES, RANDOM_PROBES = len(_LOUDNESS) + 1, slice(len(_LOUDNESS))
_FINEST = 2.0**-32  # of a tensor's span, ahead of a slope that has no bound and so would ask for any precision
_PROBED_ELEMENTS = 8192


def _is_activation(op: object) -> bool:
    return isinstance(op, Pointwise) and not isinstance(FUNCTIONS[op.function], Wave)


def _decides(node: Node) -> bool:
    return isinstance(node.op, Primitive) and node.op.decides


def _span(values: Array) -> float:
    finite = values[np.isfinite(values)]
    return float(np.ptp(finite)) if finite.size and np.ptp(finite) else 1.0


def _sensitivity(errors: Array, steep: bool, random: bool) -> float:
    """The RMS that [samples, elements] count as. Random inputs are held to their own, and any input to one step."""
    if not (shown := errors[errors > 0]).size:
        return 0.0
    typical = shown.mean() * np.sqrt(np.pi / 2) * random
    if steep or random:
        return max(typical, np.quantile(shown, 0.998) / 6)
    # Every element counts, such as the one bin that a tone fills.
    return float(np.sqrt(np.mean(errors**2, axis=0)).max()) / 2.5


class Budget:
    def __init__(self, graph: Graph, steps: float) -> None:
        """`steps` is the RMS noise that each quantizer may see."""
        self.graph, self.steps = graph, steps
        self.producers = graph.producers()
        self._allowed: dict[str, Array] = {}

    @cached_property
    def _samples(self) -> int:
        sizes = [prod(shape) for name, shape in self.graph.shapes.items() if name in self.producers]
        return 1 + min(ceil_div(_PROBED_ELEMENTS, min(sizes)), 16 * _PROBED_ELEMENTS // max(sizes) + 1, 255)

    @cached_property
    def _values(self) -> dict[str, Array]:
        random, inputs = np.random.default_rng(0), {}
        for node in self.graph.nodes:
            if node.inputs[0] in self.graph.inputs and isinstance(op := node.op, Quantize):
                shape = self.graph.shapes[node.output]
                shares = [max(loudness, min(8 / (op.high - op.low + 1), 1)) for loudness in _LOUDNESS]
                noise = [random.uniform(op.low - 0.5, op.high + 0.5, (self._samples, *shape)) * s for s in shares]
                levels = np.multiply.outer(np.resize([op.low, op.high], self._samples), np.ones(shape))
                codes = np.concatenate([*noise, levels])
                inputs[node.inputs[0]] = (codes - op.bias) / op.gain
        with np.errstate(all="ignore"):
            return self.graph.evaluate(inputs)

    def rms(self, tensor: str) -> Array:
        """For each kind of probe."""
        values = self._values[tensor].reshape(_PROBES, -1)
        return np.sqrt(np.mean(np.where(np.isfinite(values), values, 0) ** 2, axis=1))

    def _stretch(self, tensor: str) -> list[Node]:
        """The nodes that an error in a tensor reaches, with those that end its way."""
        reached, nodes = {tensor}, []
        for node in self.graph.nodes:
            if reached.intersection(node.inputs):
                nodes.append(node)
                reached.update([] if _decides(node) else [node.output])
        return nodes

    def _sources(self, tensor: str) -> set[str]:
        found, waiting, seen = set(), [tensor], {tensor}
        while waiting:
            if (node := self.producers.get(waiting.pop())) and not _decides(node):
                found.update([node.output] if isinstance(node.op, Primitive) and node.op.adds_noise else [])
                waiting += set(node.inputs) - seen
                seen.update(node.inputs)
        return found

    def _ends(self, tensor: str, stretch: list[Node]) -> list[tuple[str, Node | None]]:
        """Where an error in a tensor is judged: at the input of a node that decides, or at an output."""
        reached = {tensor, *(node.output for node in stretch if not _decides(node))}
        ends: list[tuple[str, Node | None]] = [(node.inputs[0], node) for node in stretch if _decides(node)]
        return ends + [(name, None) for name in self.graph.outputs if name in reached]

    def meets_noise(self, tensor: str) -> bool:
        """Whether every way from a tensor joins unquantized numbers, such as twiddles or a phasor."""
        ends = self._ends(tensor, self._stretch(tensor))
        return all(any(not _is_activation(self.producers[name].op) for name in self._sources(end)) for end, _ in ends)

    def _meets(self, tensor: str, kind: type, functions: tuple[str, ...]) -> bool:
        ops = [node.op for node in self._stretch(tensor)]
        return any(isinstance(op, kind) or (isinstance(op, Pointwise) and op.function in functions) for op in ops)

    def is_steep(self, tensor: str) -> bool:
        return self._meets(tensor, Angle, STEEP_FUNCTIONS)

    def is_rectified(self, tensor: str) -> bool:
        return self._meets(tensor, Magnitude, ("square", "abs", "mul", "max"))

    def _errors_in_steps(self, tensor: str, moved: Array, reader: Node | None, steep: bool) -> Array:
        """NaN where the error cannot show."""
        values = self._values[tensor]
        errors, op = np.abs(moved - values), reader.op if reader else None
        if isinstance(op, Quantize):
            positions = values * op.gain + op.bias
            limited = np.clip(positions, op.low - 0.5, op.high + 0.5)
            # A power that saturates stands for a weaker tone that just does not.
            beyond = np.nan if steep else np.sqrt(np.abs(limited / positions))
            shows = np.where((limited == positions) | np.all(limited != positions), 1.0, beyond)
            finest = min(1.0, _span(positions) / 16)  # a sign's step is arbitrary
            return errors * shows * np.abs(op.gain) / finest
        if isinstance(op, Pointwise) and op.function in ROUNDINGS:
            return errors
        return errors / (_span(values) / 2**OUTPUT_BITS)

    @np.errstate(all="ignore")
    def _probe(self, tensor: str, nudge: Array, hopeless: float = np.inf) -> Array:
        values, stretch, steep = self._values[tensor], self._stretch(tensor), self.is_steep(tensor)
        sizes = np.repeat(nudge, self._samples).reshape(-1, *[1] * (values.ndim - 1))
        moved = {tensor: values + sizes * np.random.default_rng(1).standard_normal(values.shape)}
        for node in (node for node in stretch if not _decides(node)):
            moved[node.output] = node.op.evaluate(*(moved.get(n, self._values[n]) for n in node.inputs))
        allowed = np.full(_PROBES, np.inf)
        for end, reader in self._ends(tensor, stretch):
            errors = self._errors_in_steps(end, moved[end], reader, steep).reshape(_PROBES, self._samples, -1)
            errors = np.where(errors < hopeless, errors, 0)
            gains = [_sensitivity(some, steep, random=probe < len(_LOUDNESS)) for probe, some in enumerate(errors)]
            allowed = np.minimum(allowed, self.steps / np.sqrt(max(len(self._sources(end)), 1)) * nudge / gains)
        if not np.isfinite(allowed).any():
            allowed[:] = _span(values) / 2**OUTPUT_BITS
        return allowed

    def unseen(self, tensor: str) -> Array:
        """The RMS error in a tensor that uses up its share of the budget, for each kind of probe."""
        if tensor not in self._allowed:
            nudge = np.maximum(self.rms(tensor), _span(self._values[tensor]) * 2.0**-20) * 2.0**-28
            allowed = self._probe(tensor, nudge)
            # Beside a strong tone, a power can be so small that even this nudge swamps it.
            # What a far smaller one still moves by a step, as the angle of zero, no precision would save.
            if np.any(swamped := allowed < 64 * nudge):
                allowed = self._probe(tensor, np.where(swamped, nudge * 2.0**-16, nudge), hopeless=1)
            if self.is_rectified(tensor):  # noise has a power of its own, which a nudge is too small to show
                allowed[0] = min(allowed[0], self.rms(tensor)[0] * self.steps / 3 or np.inf)
            self._allowed[tensor] = allowed
        return self._allowed[tensor]

    def noise(self, tensor: str) -> Array:
        """The RMS error that the tensor's producer may add."""
        return np.maximum(self.unseen(tensor), _span(self._values[tensor]) * _FINEST * self.is_steep(tensor))
