"""Segments: the parts of a graph between one quantizer and the next.

An error in a tensor spreads until it meets a node that decides: a quantizer, a rounding, a comparison or an argmax.
There it either vanishes or changes the result by a whole step. The nodes on the way are the tensor's segment.
"""

from collections.abc import Callable, Collection
from functools import cached_property
from typing import NamedTuple

from c4ml.arith.functions import STEEP_FUNCTIONS, Wave
from c4ml.ir import Graph, Node, Operation
from c4ml.ir.primitive import Primitive
from c4ml.ir.primitives import Angle, Magnitude, Pointwise, SumOfFrames


class End(NamedTuple):
    """A place where an error is judged: the input of a node that decides, or an output, which has no reader."""

    tensor: str
    reader: Node | None


def decides(node: Node) -> bool:
    """Tell whether a node ends a segment, as a quantizer or a comparison does."""
    return isinstance(node.op, Primitive) and node.op.decides


def applies(op: Operation, *functions: str) -> bool:
    """Tell whether an operation is one of these pointwise functions."""
    return isinstance(op, Pointwise) and op.function in functions


def _is_steep(op: Operation) -> bool:
    return isinstance(op, Angle) or applies(op, *STEEP_FUNCTIONS)


def _can_be_exact(op: Operation) -> bool:
    """Tell whether an operation that adds noise can instead be as fine as float32, if its operands are."""
    is_activation = isinstance(op, Pointwise) and op.function != "div" and not isinstance(op.definition, Wave)
    return is_activation or isinstance(op, SumOfFrames)


class Segments:
    """Answers, for any tensor of a graph, where its errors go and what they meet on the way."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.producers, self.consumers = graph, graph.producers(), graph.consumers()
        self.places = {node.output: place for place, node in enumerate(graph.nodes)}
        self._walked: dict[str, list[Node]] = {}

    def nodes(self, tensor: str) -> list[Node]:
        """Return the nodes that an error in a tensor reaches, in order, including those that end its segment."""
        if tensor not in self._walked:
            self._walked[tensor] = self._walk(tensor)
        return self._walked[tensor]

    def _walk(self, tensor: str) -> list[Node]:
        found, waiting = dict[str, Node](), [tensor]
        while waiting:
            for node in self.consumers[waiting.pop()]:
                if node.output not in found:
                    found[node.output] = node
                    waiting += [] if decides(node) else [node.output]
        return sorted(found.values(), key=lambda node: self.places[node.output])

    def ends(self, tensor: str) -> list[End]:
        """Return the ends of a tensor's segment."""
        nodes = self.nodes(tensor)
        reached = {tensor, *(node.output for node in nodes if not decides(node))}
        decided = [End(name, node) for node in nodes if decides(node) for name in node.inputs if name in reached]
        return decided + [End(name, None) for name in self.graph.outputs if name in reached]

    def _ahead_of(self, test: Callable[[Operation], bool]) -> set[str]:
        """Return the tensors whose segment holds an operation that passes the test."""
        found = set[str]()
        for node in reversed(self.graph.nodes):
            if test(node.op) or (node.output in found and not decides(node)):
                found.update(node.inputs)
        return found

    @cached_property
    def steep(self) -> set[str]:
        """The tensors ahead of a slope that has no bound."""
        return self._ahead_of(_is_steep)

    @cached_property
    def rectified(self) -> set[str]:
        """The tensors ahead of a power or a magnitude, in which noise is a bias."""
        return self._ahead_of(lambda op: isinstance(op, Magnitude) or applies(op, "square", "abs", "mul", "max"))

    @cached_property
    def _sources(self) -> dict[str, int]:
        """The nodes that add noise to each tensor, as a bit mask over the nodes' places in the graph."""
        found = dict.fromkeys(self.graph.inputs, 0)
        for place, node in enumerate(self.graph.nodes):
            found[node.output] = 0
            if not decides(node):
                for name in node.inputs:
                    found[node.output] |= found[name]
                found[node.output] |= (isinstance(node.op, Primitive) and node.op.adds_noise) << place
        return found

    def count_sources(self, tensor: str) -> int:
        """Count the nodes that add noise to a tensor, and so must share its budget. The count is at least 1."""
        return max(self._sources[tensor].bit_count(), 1)

    def ahead_of_exact_ends(self, inexact: Collection[str]) -> set[str]:
        """Return the tensors that reach, by bounded slopes, an end that gets no noise from twiddles or the like.

        The nodes that give the `inexact` tensors are not such ends.
        """
        noisy = sum(1 << place for place, node in enumerate(self.graph.nodes) if not _can_be_exact(node.op))
        found = {name for name in self.graph.outputs if not self._sources[name] & noisy}
        for node in reversed(self.graph.nodes):
            leads_there = not self._sources[node.inputs[0]] & noisy if decides(node) else node.output in found
            if leads_there and not _is_steep(node.op) and node.output not in inexact:
                found.update(node.inputs)
        return found
