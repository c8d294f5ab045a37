"""Graphs of two-input adders with shifts, each node with its exact range."""

import heapq
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from c4ml.arith.ranges import Range


class Term(NamedTuple):
    """A node's value times 2**shift, perhaps negated."""

    node: int
    shift: int = 0
    negative: bool = False


@dataclass(frozen=True)
class Node:
    """An input if it has no terms, a negation if it has one, else the sum of two, the first not negated."""

    terms: tuple[Term, ...]
    range: Range
    depth: int
    weights: dict[int, int]  # of each input in this node's value


@dataclass
class AdderGraph:
    inputs: Sequence[Range]
    nodes: list[Node] = field(init=False)
    outputs: list[Term | None] = field(default_factory=list)  # None is the constant 0

    def __post_init__(self) -> None:
        self.nodes = [Node((), codes, 0, {index: 1}) for index, codes in enumerate(self.inputs)]

    @property
    def adders(self) -> int:
        return len(self.nodes) - len(self.inputs)

    @property
    def depth(self) -> int:
        return max((self.nodes[term.node].depth for term in self.outputs if term), default=0)

    def _append(self, *terms: Term) -> int:
        weights: dict[int, int] = {}
        for term in terms:
            factor = (-1 if term.negative else 1) << term.shift
            for index, weight in self.nodes[term.node].weights.items():
                weights[index] = weights.get(index, 0) + factor * weight
        low = sum(weight * self.inputs[index][weight < 0] for index, weight in weights.items())
        high = sum(weight * self.inputs[index][weight > 0] for index, weight in weights.items())
        depth = 1 + max(self.nodes[term.node].depth for term in terms)
        self.nodes.append(Node(terms, Range(low, high), depth, weights))
        return len(self.nodes) - 1

    def add(self, one: Term, other: Term) -> Term:
        """One new adder. The shift and the sign that both terms share stay outside it."""
        shift, negative = min(one.shift, other.shift), one.negative and other.negative
        inner = (Term(term.node, term.shift - shift, term.negative != negative) for term in (one, other))
        return Term(self._append(*sorted(inner, key=lambda term: term.negative)), shift, negative)

    def add_output(self, terms: Iterable[Term]) -> None:
        """Sum the terms in the least depth, pairing those of like size so that the adders stay narrow."""

        def entry(term: Term) -> tuple[int, int, Term]:
            node = self.nodes[term.node]
            return node.depth, term.shift + node.range.bits, term

        heap = sorted(map(entry, terms))
        while len(heap) > 1:
            heapq.heappush(heap, entry(self.add(heapq.heappop(heap)[2], heapq.heappop(heap)[2])))
        total = heap[0][2] if heap else None
        if total and total.negative:
            total = Term(self._append(Term(total.node, 0, True)), total.shift)
        self.outputs.append(total)
