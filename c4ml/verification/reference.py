"""The user's model in float64, by onnx's and qonnx's own implementations, with no part of the compiler in it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from onnx import ModelProto, NodeProto, helper

from c4ml.arith.arrays import Array
from c4ml.frontend.decompose import initializers, live_nodes, reading
from c4ml.frontend.evaluation import Evaluator, along_axis, attributes_of
from c4ml.frontend.registry import DECOMPOSITIONS


class Nudge(NamedTuple):
    """How far to push a quantizer's input, to see whether a code lies on an edge."""

    steps: float
    relative: float  # to the tensor's largest value
    spare_ties: bool  # an exact tie is decided by the rounding mode, unless a scale is not exact in binary


@np.errstate(invalid="ignore")
def _nudged(node: NodeProto, inputs: list[Array | None], nudge: Nudge) -> list[Array | None]:
    x, scale = np.asarray(inputs[0], float), np.ones(())
    if node.op_type in ("ArgMax", "ArgMin", "TopK"):
        axis = attributes_of(node).get("axis", -1 if node.op_type == "TopK" else 0)
        ramp = along_axis(np.linspace(0, x.shape[axis], x.shape[axis]), axis, x.ndim)
        tied = nudge.spare_ties and np.all(
            x * 2.0**12 % 1 == 0
        )  # on a binary grid, no float error makes or breaks a tie
        return [x if tied else x + ramp * np.abs(x).max() * (nudge.relative + nudge.steps * 2.0**-20), *inputs[1:]]
    if node.op_type in ("Quant", "IntQuant", "Trunc", "QuantizeLinear"):
        scale = np.asarray(inputs[1], float)
        if node.op_type == "QuantizeLinear":
            scale = along_axis(scale, attributes_of(node).get("axis", 1), x.ndim)
        on_edge = (x / scale * 2 % 1 == 0) & (np.frexp(scale)[0] == 0.5)
    elif node.op_type == "MultiThreshold":
        on_edge, scale = np.isin(x, np.asarray(inputs[1], float)), np.abs(x).max() * 2.0**-8
    else:
        on_edge = x == 0
    largest = np.abs(x[np.isfinite(x)]).max(initial=0)
    push = nudge.steps * np.abs(scale) + nudge.relative * largest
    return [np.where(on_edge & nudge.spare_ties, x, x + push), *inputs[1:]]


_DECIDING = (
    "Quant",
    "IntQuant",
    "BipolarQuant",
    "Trunc",
    "QuantizeLinear",
    "MultiThreshold",
    "ArgMax",
    "ArgMin",
    "TopK",
)
_SPECTRAL = ("DFT", "STFT", "FFTreal", "FFT_c4ml")
_MOVES = {op for op, entry in DECOMPOSITIONS.items() if entry.group == "movement"} | {"Identity"}


class Reference:
    def __init__(self, model: ModelProto) -> None:
        self.evaluator, self.constants, self.nodes = Evaluator(model), initializers(model), []
        self.types = {tensor.name: tensor.type.tensor_type.elem_type for tensor in model.graph.input}
        for node in live_nodes(model):
            if all(name in self.constants for name in node.input if name):
                self.constants |= self.evaluator.fold(node, self.constants)
            else:
                self.nodes.append(node)
        self.producers = {name: node for node in self.nodes for name in node.output}

    def spectrum_behind(self, tensor: str) -> str | None:
        """The unquantized form of a tensor, if that is an FFT's result, at most scaled or rearranged."""
        producers = self.producers
        node = producers[tensor]
        spectrum = node.input[0] if node.op_type in ("Quant", "IntQuant") else tensor
        source = producers.get(spectrum)
        while source and source.op_type not in _SPECTRAL:
            streams = [name for name in source.input if name and name not in self.constants]
            keeps_spectrum = source.op_type in ("Mul", "Div") or source.op_type in _MOVES
            source = producers.get(streams[0]) if keeps_spectrum and len(streams) == 1 else None
        return spectrum if source else None

    def _typed(self, name: str, values: Array) -> Array:
        dtype = helper.tensor_dtype_to_np_dtype(self.types[name] or 1)
        return np.round(values).astype(dtype) if dtype.kind in "iu" else values

    def run(
        self, inputs: Mapping[str, Array], fed: Mapping[str, Array], nudges: Mapping[str, Nudge]
    ) -> dict[str, Array]:
        """Every tensor of one sample. Nodes read the `fed` value of a tensor, unless NaN, instead of its own."""
        results: dict[str, Array] = {}
        values = {**self.constants, **{name: self._typed(name, sample) for name, sample in inputs.items()}}
        for node in self.nodes:
            operands = [values[name] if name else None for name in node.input]
            if nudges and node.op_type in _DECIDING:
                operands = _nudged(node, operands, nudges.get(node.output[-1], nudges[""]))
            with reading(node):
                outputs = self.evaluator.run(node, operands)
            for name, result in zip(filter(None, node.output), outputs, strict=False):
                results[name] = values[name] = result.astype(float) if result.dtype.kind == "f" else result
                if name in fed:
                    mixed = np.where(np.isnan(fed[name]), result, fed[name])
                    values[name] = mixed if result.dtype.kind == "f" else np.round(mixed).astype(result.dtype)
        return results
