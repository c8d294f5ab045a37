"""Multiply by a constant matrix with few adders, by building each repeated pair of digits once."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from c4ml.arith.adders import AdderGraph, Term
from c4ml.arith.arrays import Array
from c4ml.arith.ranges import Range

# Pairs grow with the square of a column's digits, so a tall matrix is solved in bands of about this many.
_DIGITS_PER_BAND = 128

Digit = tuple[int, int]  # node, shift
Pair = tuple[int, int, int, bool]  # two nodes, the second's shift less the first's, and whether the signs differ


def signed_digits(value: int) -> Iterator[tuple[int, bool]]:
    """The shift and the sign of each digit of the canonical signed-digit form."""
    shift = 0
    while value:
        if value & 1:
            yield shift, bool(value & 2)
            value += 1 if value & 2 else -1
        value, shift = value >> 1, shift + 1


def count_digits(values: Array) -> Array:
    sizes = np.abs(values)
    return np.bitwise_count((sizes + (sizes >> 1)) ^ (sizes >> 1)).astype(np.int64)


class _Sharing:
    """Greedy elimination: the pair that occurs most often becomes an adder, until none occurs twice."""

    def __init__(self, graph: AdderGraph, columns: int) -> None:
        self.graph = graph
        self.columns: list[dict[Digit, bool]] = [{} for _ in range(columns)]
        self.shifts: defaultdict[int, defaultdict[int, set[int]]] = defaultdict(lambda: defaultdict(set))
        self.counts: defaultdict[Pair, int] = defaultdict(int)
        self.grown: set[Pair] = set()

    def _pairs(self, column: int, digit: Digit, negative: bool) -> list[Pair]:
        node, shift = digit
        return [
            (node, other[0], other[1] - shift, sign != negative)
            if digit < other
            else (other[0], node, shift - other[1], sign != negative)
            for other, sign in self.columns[column].items()
        ]

    def insert(self, column: int, term: Term) -> None:
        pairs = self._pairs(column, term[:2], term.negative)
        for pair in pairs:
            self.counts[pair] += 1
        self.grown.update(pairs)
        self.columns[column][term[:2]] = term.negative
        self.shifts[term.node][column].add(term.shift)

    def _remove(self, column: int, digit: Digit) -> None:
        for pair in self._pairs(column, digit, self.columns[column].pop(digit)):
            self.counts[pair] -= 1
        self.shifts[digit[0]][column].remove(digit[1])

    def _occurrences(self, pair: Pair) -> list[tuple[int, int]]:
        """The column and the first digit's shift of each occurrence. No two overlap."""
        first, second, distance, differ = pair
        found: list[tuple[int, int]] = []
        for column, shifts in self.shifts[first].items():
            digits = self.columns[column]
            for shift in sorted(shifts):
                overlaps = first == second and (column, shift - distance) in found
                if digits.get((second, shift + distance)) == (digits[first, shift] != differ) and not overlaps:
                    found.append((column, shift))
        return found

    def _rank(self, pair: Pair) -> tuple[int, int, int, Pair]:
        one, other = self.graph.nodes[pair[0]], self.graph.nodes[pair[1]]
        # Among equals, extending a deep sum saves the most: it spoils the fewest other pairs.
        return -self.counts[pair], -(one.depth + other.depth), abs(pair[2]), pair

    def solve(self) -> None:
        queue: list[tuple[int, int, int, Pair]] = []
        while True:
            for pair in self.grown:
                if self.counts[pair] > 1:
                    heapq.heappush(queue, self._rank(pair))
            self.grown.clear()
            if not queue:
                return
            count, *_, pair = heapq.heappop(queue)
            if self.counts[pair] != -count:
                self.grown.add(pair)
            elif len(occurrences := self._occurrences(pair)) > 1:
                self._share(pair, occurrences)

    def _share(self, pair: Pair, occurrences: list[tuple[int, int]]) -> None:
        first, second, distance, differ = pair
        total = self.graph.add(Term(first), Term(second, distance, differ))
        for column, shift in occurrences:
            negative = self.columns[column][first, shift]
            self._remove(column, (first, shift))
            self._remove(column, (second, shift + distance))
            self.insert(column, Term(total.node, shift + total.shift, negative))


def shared_adders(weights: Array, inputs: Sequence[Range]) -> AdderGraph:
    """A graph whose outputs are `x @ weights`."""
    graph = AdderGraph(inputs)
    sums: list[list[Term]] = [[] for _ in range(weights.shape[1])]
    height = np.cumsum(count_digits(weights).mean(axis=1))
    bands = np.ceil(height / max(height[-1], 1) * np.ceil(height[-1] / _DIGITS_PER_BAND))
    for band in np.unique(bands):
        sharing = _Sharing(graph, len(sums))
        for row, column in np.argwhere((weights != 0) & (bands == band)[:, None]).tolist():
            for shift, negative in signed_digits(int(weights[row, column])):
                sharing.insert(column, Term(row, shift, negative))
        sharing.solve()
        for terms, digits in zip(sums, sharing.columns, strict=True):
            terms += [Term(*digit, negative) for digit, negative in digits.items()]
    for terms in sums:
        graph.add_output(terms)
    return graph
