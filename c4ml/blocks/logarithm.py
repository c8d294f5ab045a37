"""Requantize by the position of the leading one, where every step is at a power of two."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from c4ml.arith.arrays import Array
from c4ml.blocks.cost import Cost, Memory
from c4ml.blocks.lanewise import Lanewise


@dataclass(frozen=True, eq=False, kw_only=True)
class Logarithm(Lanewise):
    template: ClassVar[str] = "logarithm"

    values: Array  # the result for each bit length of the unsigned input, from 0

    def evaluate(self, *inputs: Array) -> Array:
        return self.values[np.searchsorted(1 << np.arange(len(self.values) - 1), inputs[0], side="right")]

    @property
    def formula(self) -> str:
        return "y = value[the bit length of x]"

    @property
    def stages(self) -> int:
        return 2

    def cost(self) -> Cost:
        lanes = self.layout.lanes
        return Cost(lanes * self.takes[0].bits, (Memory(len(self.values), self.gives.bits, copies=lanes),))
