"""The interval to aim for."""

from dataclasses import replace
from math import prod

from c4ml.graph import Graph
from c4ml.passes.base import GraphPass
from c4ml.primitives import Fourier, Matrix, Quantize, Reduce


def _complex_tensors(graph: Graph) -> set[str]:
    """Those that hold pairs, and every tensor of their size that they are rearranged or scaled from or to."""
    found = {name for name, shape in graph.shapes.items() if graph.has_complex and shape[-1:] == (2,)}
    links = [
        {name, node.output}
        for node in graph.nodes
        for name in node.inputs
        if not isinstance(node.op, Fourier | Matrix) and prod(graph.shapes[name]) == prod(graph.shapes[node.output])
    ]
    while grown := [link for link in links if len(link & found) == 1]:
        found.update(*grown)
    return found


class ChooseInterval(GraphPass):
    """Unless one is asked for: the busiest stream moves one element, or one complex pair, to a clock."""

    def __init__(self, asked: int | None) -> None:
        super().__init__()
        self.asked = asked

    def rewrite(self, graph: Graph) -> Graph:
        computed = [node.output for node in graph.nodes if isinstance(node.op, Fourier | Matrix | Quantize | Reduce)]
        computed += [node.inputs[0] for node in graph.nodes if isinstance(node.op, Fourier)]
        pairs = _complex_tensors(graph)
        busiest = max(prod(graph.shapes[name]) // (1 + (name in pairs)) for name in (*computed, *graph.outputs))
        return replace(graph, interval=self.asked or busiest)
