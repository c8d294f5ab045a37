"""Remove work whose result is already there, or never used."""

from dataclasses import replace

import numpy as np

from c4ml.arith.arrays import Array
from c4ml.graph import Graph
from c4ml.passes.base import GraphPass
from c4ml.primitives import Affine, CountThresholds, Matrix, Pointwise, Quantize, Reshape


class MergeDuplicates(GraphPass):
    """Two layers that share an input quantizer are exported with a copy each."""

    def rewrite(self, graph: Graph) -> Graph:
        first: dict[bytes, str] = {}
        renamed: dict[str, str] = {}
        for index, node in enumerate(graph.nodes):
            graph.nodes[index] = node = replace(node, inputs=tuple(renamed.get(name, name) for name in node.inputs))
            twin = first.setdefault(node.op.to_node(node.inputs, "", "").SerializeToString(), node.output)
            if twin != node.output and node.output not in (*graph.outputs, *graph.quantized):
                renamed[node.output] = twin
        graph.remove_dead_nodes()
        return graph


class PruneNeurons(GraphPass):
    """Zero the weights of a neuron that only meets zero weights in the layers after it."""

    def rewrite(self, graph: Graph) -> Graph:
        needed: dict[str, Array] = {name: np.ones(graph.shapes[name], bool) for name in graph.outputs}
        for index, node in reversed(list(enumerate(graph.nodes))):
            op, used = node.op, needed[node.output]
            if node.output in graph.quantized and not used.all():
                graph.unused[node.output] = np.flatnonzero(~used).tolist()
            if isinstance(op, Matrix):
                weights = op.weights * used.reshape(-1, *used.shape[-2:]).any(axis=0)[:, None, :]
                graph.nodes[index] = replace(node, op=Matrix(weights=weights))
                used = weights.any(axis=2)
            elif isinstance(op, Reshape):
                used = used.reshape(graph.shapes[node.inputs[0]])
            elif not isinstance(op, Affine | Pointwise | Quantize | CountThresholds):
                used = np.array(True)
            for name in node.inputs:
                needed[name] = needed.get(name, np.zeros(graph.shapes[name], bool)) | used
        return graph
