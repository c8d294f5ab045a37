"""Add, subtract, multiply or compare two streams, or square one."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from c4ml.arith.arrays import Array
from c4ml.blocks.cost import Cost, general_multipliers
from c4ml.blocks.lanewise import Lanewise

_FUNCTIONS = {
    "add": (np.add, "a + b"),
    "sub": (np.subtract, "a - b"),
    "mul": (np.multiply, "a * b"),
    "square": (np.multiply, "x * x"),
    "max": (np.maximum, "max(a, b)"),
    "min": (np.minimum, "min(a, b)"),
}


@dataclass(frozen=True, eq=False, kw_only=True)
class Combine(Lanewise):
    template: ClassVar[str] = "combine"

    function: str

    def evaluate(self, *inputs: Array) -> Array:
        return _FUNCTIONS[self.function][0](inputs[0], inputs[-1])

    @property
    def formula(self) -> str:
        return f"y = {_FUNCTIONS[self.function][1]}"

    @property
    def multiplies(self) -> bool:
        return self.function in ("mul", "square")

    @property
    def stages(self) -> int:
        return 1 + self.multiplies

    def cost(self) -> Cost:
        if not self.multiplies:
            return Cost(self.layout.lanes * self.gives.bits * (1 if self.function in ("add", "sub") else 1.7) + 4)
        a, b = self.takes[0].codes, self.takes[-1].codes
        return Cost(4, multipliers=(general_multipliers(a.signed_bits, b.signed_bits, sets=self.layout.lanes),))
