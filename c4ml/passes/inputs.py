"""Make a quantizer, which the host will apply, the one reader of each input."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from c4ml.errors import C4mlError
from c4ml.frontend.datatypes import CodeType
from c4ml.graph import Graph, Node
from c4ml.options import ANY_TENSOR, check_names
from c4ml.passes.base import GraphPass
from c4ml.passes.hoisting import apply_hoist, hoists
from c4ml.primitives import Affine, Quantize


def _hoist_own_quantizer(graph: Graph, tensor: str) -> bool:
    consumers = graph.consumers()
    while len(readers := consumers[tensor]) == 1 and not isinstance(readers[0].op, Quantize):
        tensor = readers[0].output
    if len(readers) != 1:
        return False
    *_, furthest = hoists(graph, readers[0])
    if reaches := furthest.tensor in graph.inputs:
        apply_hoist(graph, readers[0], furthest)
    return reaches


def _insert_quantizer(graph: Graph, tensor: str, kind: CodeType) -> None:
    codes, values = (graph.new_tensor(f"{tensor}:", graph.shapes[tensor]) for _ in range(2))
    scale, offset, (low, high) = np.array(kind.scale), np.array(kind.offset), map(float, kind.codes)
    graph.nodes = [
        Node(
            Quantize(gain=1 / scale, bias=-offset / scale, low=low, high=high, rounding=kind.rounding),
            (tensor,),
            codes,
            tensor,
        ),
        Node(Affine(gain=scale, bias=offset), (codes,), values, tensor),
        *(replace(node, inputs=tuple(values if n == tensor else n for n in node.inputs)) for node in graph.nodes),
    ]


class QuantizeInputs(GraphPass):
    """A type given by name comes first, then the model's quantizer, its annotation, and a type given for any input."""

    def __init__(self, given: Mapping[str, CodeType], declared: Mapping[str, CodeType]) -> None:
        super().__init__()
        self.given, self.declared = given, declared

    def rewrite(self, graph: Graph) -> Graph:
        check_names("input_type", self.given, graph.inputs)
        default_used = False
        for tensor in graph.inputs:
            if tensor not in self.given and _hoist_own_quantizer(graph, tensor):
                continue
            kind = self.given.get(tensor) or self.declared.get(tensor)
            default_used |= kind is None
            if (kind := kind or self.given.get(ANY_TENSOR)) is None:
                raise C4mlError(
                    f"input {tensor!r} has no type: no single quantizer covers it, and it has no annotation. "
                    "Give it one with --input-type (input_type= in Python), such as INT12 or FIXED<16,6>."
                )
            _insert_quantizer(graph, tensor, kind)
        if ANY_TENSOR in self.given and not default_used:
            graph.notes.append("The input type is not used: every input has one. Write NAME=TYPE to override it.")
        return graph
