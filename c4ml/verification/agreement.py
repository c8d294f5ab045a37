"""Hold the lowered graph to the model, from one quantizer to the next."""

from dataclasses import dataclass
from math import prod

import numpy as np
from onnx import ModelProto

from c4ml.arith.arrays import Array, ceil_div
from c4ml.blocks.checkpoint import Accuracy, Checkpoint
from c4ml.emit.verilog import ports_of
from c4ml.graph import Graph, Node
from c4ml.options import NOISE_STEPS
from c4ml.verification.reference import Nudge, Reference
from c4ml.verification.report import Agreement
from c4ml.verification.stimulus import Stimulus, evaluate_in_batches

LEAST_EQUAL, MOST_MEAN_ERROR, LEAST_WITHIN_ONE_IF_STEEP = 0.9, 0.02, 0.995
_CODES_FOR_STATISTICS = 12_000
_TINY = Nudge(2.0**-20, 2.0**-44, spare_ties=True)
_FLOAT32 = Nudge(2.0**-12, 2.0**-20, spare_ties=False)
_TIES = Nudge(2.0**-20, 2.0**-44, spare_ties=False)


def checkpoints(graph: Graph) -> dict[str, tuple[Node, Checkpoint]]:
    return {node.op.tensor: (node, node.op) for node in graph.nodes if isinstance(node.op, Checkpoint)}


def samples_for_statistics(graph: Graph) -> int:
    sizes = [op.where.size for _, op in checkpoints(graph).values() if op.accuracy >= Accuracy.APPROXIMATE]
    affordable = (1 << 25) // sum(map(prod, graph.shapes.values()))
    return 12 + min(ceil_div(_CODES_FOR_STATISTICS, min(sizes, default=_CODES_FOR_STATISTICS)), affordable, 300)


@dataclass(frozen=True)
class Comparison:
    stretches: list[Agreement]
    end_to_end: list[Agreement]
    failures: list[str]
    samples: int


def _steps(op: Checkpoint, hardware: Array, model: Array, quantized: bool) -> Array:
    """The error in whole steps. A code stands for any value within half a step."""
    with np.errstate(all="ignore"):
        scale = np.where(op.scale == 0, 2.0**-20, np.abs(op.scale))
        errors = np.where((hardware == model) | np.isneginf(model), 0, (hardware - model) / scale)
        if not quantized and op.accuracy < Accuracy.APPROXIMATE:
            share = (_FLOAT32 if op.accuracy == Accuracy.FLOAT32 else _TINY).relative
            errors = np.where(
                np.abs(hardware - model) <= share * np.abs(model[np.isfinite(model)]).max(initial=0), 0, errors
            )
    return np.sign(errors) * np.ceil(np.nan_to_num(np.abs(errors), nan=2.0**62) - 0.5 - 2.0**-20)


def _sqnr_db(hardware: Array, ideal: Array) -> float:
    """What the model's own quantizer saturates is not noise."""
    signal, noise = np.mean(ideal**2), np.mean((hardware - np.clip(ideal, hardware.min(), hardware.max())) ** 2)
    return float(10 * np.log10(max(signal, 1e-100) / max(noise, signal * 2.0**-106, 1e-100)))


def _summary(op: Checkpoint, errors: Array, sqnr: float | None = None) -> Agreement:
    sizes, exact = np.abs(errors), op.accuracy < Accuracy.APPROXIMATE
    shares = float(np.mean(sizes == 0)), float(np.mean(sizes <= 1))
    return Agreement(op.tensor, exact, *shares, float(sizes.max()), float(errors.mean()), sqnr)


def _judge(op: Checkpoint, origin: str, errors: Array, uniform: Array, noise: float) -> list[str]:
    label, random = f"tensor {op.tensor!r} (node {origin!r})", errors[uniform]
    traded = noise > NOISE_STEPS and op.accuracy >= Accuracy.APPROXIMATE
    allowed = 0 if op.accuracy < Accuracy.APPROXIMATE else np.ceil(max(noise / NOISE_STEPS, 1))
    wrong = np.abs(errors) > allowed
    tolerated = {Accuracy.STEEP: 1 - LEAST_WITHIN_ONE_IF_STEEP, Accuracy.CHOICE: 1.0}.get(op.accuracy, 0.0)
    if wrong.mean() > tolerated:
        sample, *element = first = tuple(np.argwhere(wrong)[0].tolist())
        return [f"{label} is {errors[first]:+g} steps from the model at element {element} of sample {sample}"]
    if traded:  # the user asked for more noise than the limits below leave room for
        return []
    # The limits are on the expected values. Where samples are few, chance alone must not fail a design.
    chance = 3 / np.sqrt(random.size) * (random.size < _CODES_FOR_STATISTICS)
    if (equal := np.mean(random == 0)) < LEAST_EQUAL - 0.3 * chance:
        return [f"{label} equals the model on {equal:.1%} of random inputs, and {LEAST_EQUAL:.0%} are required"]
    if op.accuracy != Accuracy.CHOICE and abs(mean := random.mean()) >= MOST_MEAN_ERROR + random.std() * chance:
        return [f"{label} has a mean error of {mean:+.3f} steps, and the limit is {MOST_MEAN_ERROR}"]
    return []


class _Comparer:
    def __init__(self, source: ModelProto, graph: Graph, stimulus: Stimulus) -> None:
        self.graph, self.reference, self.points = graph, Reference(source), checkpoints(graph)
        codes = evaluate_in_batches(graph, stimulus.codes, [node.output for node, _ in self.points.values()])
        self.hardware = {name: codes[node.output] * op.scale + op.offset for name, (node, op) in self.points.items()}
        ports = zip(graph.inputs, ports_of(graph)[0], strict=True)
        self.inputs = {name: stimulus.codes[name] * port.scale + port.offset for name, port in ports}

    def model(self, sample: int, feed: bool, direction: int = 0) -> dict[str, Array]:
        inputs = {name: values[sample] for name, values in self.inputs.items()}
        fed = {
            name: np.array(self.hardware[name][sample]) for name in self.points if feed and name in self.graph.quantized
        }
        for name, values in fed.items():
            values.flat[self.graph.unused.get(name, [])] = np.nan
        kinds = {Accuracy.EXACT: _TINY, Accuracy.FLOAT32: _FLOAT32}
        sizes = {name: kinds.get(op.accuracy, _TIES) for name, (_, op) in self.points.items()}
        sizes[""] = _FLOAT32 if _FLOAT32 in sizes.values() else _TINY  # for a quantizer whose Clip is the checkpoint
        nudges = {name: Nudge(n.steps * direction, n.relative * direction, n.spare_ties) for name, n in sizes.items()}
        return self.reference.run(inputs, fed, nudges if direction else {})

    def errors(self, sample: int, model: dict[str, Array]) -> dict[str, Array]:
        found = {}
        for name, (_, op) in self.points.items():
            found[name] = np.array(_steps(op, self.hardware[name][sample], model[name], name in self.graph.quantized))
            found[name].flat[self.graph.unused.get(name, [])] = 0
        return found

    def stretch_errors(self, sample: int, model: dict[str, Array]) -> dict[str, Array]:
        """A code is right if the model gives it for an input that is pushed either way within the tolerance."""
        plain = self.errors(sample, model)
        if not any(errors.any() for errors in plain.values()):
            return plain
        lower, upper = (self.errors(sample, self.model(sample, True, direction)) for direction in (-1, 1))
        return {name: np.where(lower[name] * upper[name] <= 0, 0, errors) for name, errors in plain.items()}


def compare_with_model(source: ModelProto, graph: Graph, stimulus: Stimulus) -> Comparison:
    comparer = _Comparer(source, graph, stimulus)
    points, by_stretch, overall, models = comparer.points, [], [], []
    spectra = {name: comparer.reference.spectrum_behind(name) for name in points}
    for sample in range(len(stimulus.uniform)):
        model = comparer.model(sample, feed=True)
        models.append({name: model[name] for name in spectra.values() if name})
        by_stretch.append(comparer.stretch_errors(sample, model))
        if any(comparer.errors(sample, model)[name].any() for name in graph.quantized if name in points):
            model = comparer.model(sample, feed=False)
        overall.append(comparer.errors(sample, model))

    stretches, failures = [], []
    for name, (node, op) in points.items():
        errors, sqnr = np.stack([found[name] for found in by_stretch]), None
        if spectrum := spectra[name]:
            ideal = np.stack([model[spectrum] for model in models])
            sqnr = _sqnr_db(comparer.hardware[name][stimulus.uniform], ideal[stimulus.uniform])
        stretches.append(_summary(op, errors, sqnr))
        failures += _judge(op, node.origin, errors, stimulus.uniform, graph.noise)
    end_to_end = [_summary(points[name][1], np.stack([found[name] for found in overall])) for name in graph.outputs]
    return Comparison(stretches, end_to_end, failures, len(stimulus.uniform))
