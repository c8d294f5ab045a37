"""The length or the angle of a complex number, by CORDIC."""

from dataclasses import dataclass
from math import hypot
from typing import ClassVar

import numpy as np

from c4ml.arith.arrays import Array
from c4ml.arith.cordic import Cordic
from c4ml.arith.ranges import Range
from c4ml.blocks.cost import Cost
from c4ml.blocks.lanewise import Lanewise


@dataclass(frozen=True, eq=False, kw_only=True)
class Polar(Lanewise):
    """Without tables it gives the length. With them, `signs * angle + offsets`, by the signs of x and y, from -1."""

    template: ClassVar[str] = "polar"

    cordic: Cordic
    signs: Array
    offsets: Array

    @property
    def gives_angle(self) -> bool:
        return self.signs.size > 0

    @property
    def lengths(self) -> Range:
        return Range(0, self.cordic.longest(hypot(*(part.codes.magnitude for part in self.takes))))

    @property
    def angles(self) -> Range:
        first, *others = self.cordic.angles
        return Range(first - sum(others), first + sum(others))

    def evaluate(self, *inputs: Array) -> Array:
        length, angle = self.cordic.run(inputs[0], inputs[1], self.lengths.bits)
        sector = tuple(np.sign(part) + 1 for part in inputs)
        return self.signs[sector] * angle + self.offsets[sector] if self.gives_angle else length

    @property
    def formula(self) -> str:
        if self.gives_angle:
            return f"y = the angle of a + jb, times 2**{self.cordic.fraction}, in {self.cordic.turns} turns"
        return f"y = {self.cordic.gain:.6g} * |a + jb|, in {self.cordic.turns} turns"

    @property
    def stages(self) -> int:
        return 1 + self.cordic.turns + self.gives_angle

    def cost(self) -> Cost:
        bits, turns = self.lengths.bits, self.cordic.turns
        angle = self.gives_angle * (turns / 2 + 2) * self.angles.bits
        return Cost(self.layout.lanes * (bits * (2 * turns + 1) + angle) + 2 * self.stages)
