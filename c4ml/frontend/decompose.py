"""Walk a model, folding what is constant and decomposing the rest into primitives."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, numpy_helper

from c4ml.arith.arrays import Array
from c4ml.errors import C4mlError, UnsupportedError
from c4ml.frontend.evaluation import Evaluator
from c4ml.frontend.registry import decomposition_of
from c4ml.frontend.screening import screen
from c4ml.frontend.site import Site, Tensor, Value
from c4ml.graph import Graph
from c4ml.graph.graph import blame

FLOAT_TYPES = (TensorProto.UNDEFINED, TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16)


@contextmanager
def reading(node: NodeProto) -> Iterator[None]:
    """A file can hold any nonsense, and NumPy or onnx is the first to trip over it."""
    with blame(node.name):
        try:
            yield
        except C4mlError:
            raise
        except Exception as error:
            cause = f"{type(error).__name__}: {error}".splitlines()[0][:200]
            raise UnsupportedError(
                f"this {node.op_type} does not fit its operands or attributes ({cause}). Export the model again"
            ) from error


def live_nodes(model: ModelProto) -> list[NodeProto]:
    live, nodes = {tensor.name for tensor in model.graph.output}, []
    for node in reversed(model.graph.node):
        if live.intersection(node.output):
            live.update(filter(None, node.input))
            nodes.append(node)
    return nodes[::-1]


def initializers(model: ModelProto) -> dict[str, Array]:
    found = {}
    for tensor in model.graph.initializer:
        try:
            found[tensor.name] = numpy_helper.to_array(tensor)
        except Exception as error:
            raise C4mlError(f"the constant {tensor.name!r} is unreadable ({error}). Export the model again.") from None
    return found


class _Decomposer:
    def __init__(self, model: ModelProto) -> None:
        self.evaluator, self.nodes = Evaluator(model), live_nodes(model)
        self.graph = Graph([t.name for t in model.graph.input], [t.name for t in model.graph.output])
        self.graph.shapes = {name: () for node in self.nodes for name in node.output}  # reserves the names
        self.constants = initializers(model)
        self.values: dict[str, Value] = dict(self.constants)
        for tensor in model.graph.input:
            self.graph.shapes[tensor.name] = tuple(dim.dim_value for dim in tensor.type.tensor_type.shape.dim)
            self.values[tensor.name] = Tensor(tensor.name, self.graph.shapes[tensor.name])
        self.integers = {t.name for t in model.graph.input if t.type.tensor_type.elem_type not in FLOAT_TYPES}
        self.readers: defaultdict[str, list[NodeProto]] = defaultdict(list)
        for node in self.nodes:
            for name in node.input:
                self.readers[name].append(node)

    def run(self) -> Graph:
        # Constants come first, so that a rule can look at the operands of the node after its own.
        for visit in (self._fold, self._visit):
            for node in self.nodes:
                if node.output[0] not in self.values:
                    with reading(node):
                        visit(node)
        self._check_ends()
        return self.graph

    def _fold(self, node: NodeProto) -> bool:
        known = self.constants
        if node.op_type in ("Shape", "Size") and isinstance(operand := self.values.get(node.input[0]), Tensor):
            known = {node.input[0]: np.broadcast_to(np.float32(0), operand.shape)}
        if constant := all(name in known for name in node.input if name):
            screen(node, self.values, self.evaluator.opsets[""])
            results = self.evaluator.fold(node, known)
            self.constants |= results
            self.values |= results
        return constant

    def _visit(self, node: NodeProto) -> None:
        if self._fold(node):
            return
        if (decomposition := decomposition_of(node)) is None:
            raise UnsupportedError(f"{node.op_type!r} is not supported. `c4ml ops` lists what is; a plug-in adds more")
        screen(node, self.values, self.evaluator.opsets[""])
        on_integers = any(name in self.integers for name in node.input)
        if on_integers and decomposition.integers == "refuses":
            raise UnsupportedError(f"{node.op_type} on an integer tensor is not supported. Cast it to float first")
        site = Site(node, self.values, self.readers, self.graph, self.evaluator, on_integers)
        results = decomposition.rule(site)
        results = results if isinstance(results, list) else [results]
        if any(self.readers[name] or name in self.graph.outputs for name in site.outputs[len(results) :] if name):
            raise UnsupportedError("only its first output is supported. Leave the others unused")
        for name, result in zip(filter(None, site.outputs), results, strict=False):
            self._give_name(site, result, name)
        casts_to_integers = node.op_type == "Cast" and site.attributes["to"] not in FLOAT_TYPES
        if (
            decomposition.integers == "makes"
            or (on_integers and decomposition.integers == "keeps")
            or casts_to_integers
        ):
            self.integers.update(site.outputs[-1:] if node.op_type == "TopK" else site.outputs)

    def _give_name(self, site: Site, result: Tensor, name: str) -> None:
        if not self.graph.nodes or self.graph.nodes[-1].output != result.name or result.name in self.values:
            result = site.reshape(result, *result.shape)
        self.graph.nodes[-1] = replace(self.graph.nodes[-1], output=name)
        self.graph.shapes[name] = result.shape
        self.values[name] = Tensor(name, result.shape)

    def _check_ends(self) -> None:
        self.graph.remove_dead_nodes()
        produced = self.graph.producers()
        for name in self.graph.outputs:
            if name not in produced or self.graph.outputs.count(name) > 1:
                raise C4mlError(f"output {name!r} is a constant, an input or a repeat. Remove it from the outputs.")
        self.graph.check_inputs_are_read()


def decompose(model: ModelProto) -> Graph:
    return _Decomposer(model).run()
