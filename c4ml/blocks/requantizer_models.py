"""What a requantizer computes, whether its parameters are fixed or come from the weights file."""

from abc import abstractmethod
from dataclasses import dataclass

from c4ml.arith.arrays import Array, piece_of
from c4ml.arith.ranges import Range
from c4ml.blocks.lanewise import Requantizer


@dataclass(frozen=True, eq=False, kw_only=True)
class Lookup(Requantizer):
    """Looks each code up in its channel's table."""

    values: Array  # [channels, 2**bits], by the input's bit pattern

    def evaluate(self, *inputs: Array) -> Array:
        return self.values[self.channel_at, inputs[0] & self.values.shape[1] - 1]

    @property
    def formula(self) -> str:
        return "y = table[x]"


@dataclass(frozen=True, eq=False, kw_only=True)
class EdgeSearch(Requantizer):
    """Begins by counting the edges that a code reaches, by binary search."""

    edges: Array  # [channels, 2**levels - 1], sorted; one past the input's range is never reached

    @property
    @abstractmethod
    def edge_range(self) -> Range:
        """The codes that the comparators must hold."""

    @property
    def levels(self) -> int:
        return self.edges.shape[1].bit_length()

    @staticmethod
    def edge_memory(level: int) -> str:
        """The name in the plan of a level's table of edges."""
        return f"edge{level}"

    def edges_at(self, level: int) -> Array:
        """The edge that a level compares with, as [channels, outcomes of the levels before]."""
        stride = 1 << self.levels - level
        return self.edges[:, stride // 2 - 1 :: stride]

    @property
    def search_luts(self) -> float:
        """The LUTs of the comparators, and of the counter of rows."""
        return self.layout.lanes * self.levels * self.edge_range.bits * 0.7 + 1.5 * self.rows.bit_length()


@dataclass(frozen=True, eq=False, kw_only=True)
class ValueByCount(EdgeSearch):
    """Gives the value for the number of thresholds that a code reaches."""

    values: Array  # [channels, 2**levels]: the result for each count

    def evaluate(self, *inputs: Array) -> Array:
        return self.values[self.channel_at, piece_of(self.edges, self.channel_at, inputs[0])]

    @property
    def formula(self) -> str:
        return f"y = value[the number of thresholds, of {self.edges.shape[1]}, that x reaches]"
