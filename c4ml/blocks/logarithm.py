"""A logarithm, from the position of the leading one and the bits that follow it."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from c4ml.arith.arrays import Array, ceil_div
from c4ml.arith.ranges import bit_lengths
from c4ml.blocks.cost import Cost, Memory, total_cost
from c4ml.blocks.interpolate import Interpolating

_SHIFTS_PER_STAGE = 2


@dataclass(frozen=True, eq=False, kw_only=True)
class Logarithm(Interpolating):
    """Its table gives what the bits after the leading one add, and has one entry if they do not count."""

    template: ClassVar[str] = "logarithm"

    values: Array  # for each bit length of the unsigned input, from 0

    @property
    def mantissa_bits(self) -> int:
        return self.table_bits

    def evaluate(self, *inputs: Array) -> Array:
        lengths = bit_lengths(inputs[0])
        excess = lengths - 1 - self.mantissa_bits
        mantissas = inputs[0] >> np.maximum(excess, 0) << np.maximum(-excess, 0)
        return self.values[lengths] + self.table(mantissas & (1 << self.mantissa_bits) - 1)

    @property
    def formula(self) -> str:
        fraction = f" + fraction[the {self.mantissa_bits} bits after its leading one]"
        return "y = value[the bit length of x]" + fraction * (self.mantissa_bits > 0)

    @property
    def shifts(self) -> list[list[int]]:
        """For each stage, the distances by which it may move x up."""
        distances = [1 << level for level in reversed(range(self.takes[0].bits.bit_length()))]
        count = ceil_div(len(distances), _SHIFTS_PER_STAGE)
        return [distances[stage * _SHIFTS_PER_STAGE :][:_SHIFTS_PER_STAGE] for stage in range(count)]

    @property
    def values_by_shift(self) -> Array:
        bits = self.takes[0].bits
        return self.values[np.maximum(bits - np.arange(1 << bits.bit_length()), 0)]

    @property
    def stages(self) -> int:
        return len(self.shifts) + self.table_stages + (self.mantissa_bits > 0)

    def cost(self) -> Cost:
        lanes, bits = self.layout.lanes, self.takes[0].bits
        shifter = bits / 3 + sum(min(shift + self.mantissa_bits, bits) for stage in self.shifts for shift in stage)
        values = Cost(0, (Memory(len(self.values), self.gives.bits, copies=lanes),))
        logic = lanes * (0.8 * shifter + self.gives.bits * (self.mantissa_bits > 0)) + 6
        return total_cost(logic, values, self.table_cost())
