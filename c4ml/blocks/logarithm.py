"""A logarithm, from the position of the leading one and the bits that follow it."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from c4ml.arith.arrays import Array, ceil_div
from c4ml.blocks.cost import Cost, Memory
from c4ml.blocks.lanewise import Lanewise

_SHIFTS_PER_STAGE = 2


@dataclass(frozen=True, eq=False, kw_only=True)
class Logarithm(Lanewise):
    template: ClassVar[str] = "logarithm"

    values: Array  # for each bit length of the unsigned input, from 0
    fractions: Array  # what the bits after the leading one add; one entry if they do not count

    @property
    def mantissa_bits(self) -> int:
        return len(self.fractions).bit_length() - 1

    def evaluate(self, *inputs: Array) -> Array:
        lengths = np.searchsorted(1 << np.arange(len(self.values) - 1), inputs[0], side="right")
        excess = lengths - 1 - self.mantissa_bits
        mantissas = inputs[0] >> np.maximum(excess, 0) << np.maximum(-excess, 0)
        return self.values[lengths] + self.fractions[mantissas % len(self.fractions)]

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
        return len(self.shifts) + 1 + (self.mantissa_bits > 0)

    def cost(self) -> Cost:
        lanes, bits = self.layout.lanes, self.takes[0].bits
        shifter = bits / 3 + sum(min(shift + self.mantissa_bits, bits) for stage in self.shifts for shift in stage)
        tables = (
            Memory(len(self.values), self.gives.bits, copies=lanes),
            Memory(len(self.fractions), int(self.fractions.max()).bit_length(), copies=lanes),
        )
        return Cost(lanes * (0.8 * shifter + self.gives.bits * (self.mantissa_bits > 0)) + 6, tables)
