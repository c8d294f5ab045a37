"""A queue, as deep as the schedule needs."""

from dataclasses import dataclass
from typing import ClassVar

from c4ml.arith.arrays import Array
from c4ml.blocks.cost import Cost, Memory
from c4ml.blocks.lanewise import Lanewise

FIFO_LATENCY = 2


def fifo_cost(depth: int, width: int) -> Cost:
    return Cost(2.7 * depth.bit_length() + 2.5, (Memory(depth, width, writable=True),))


@dataclass(frozen=True, eq=False, kw_only=True)
class Fifo(Lanewise):
    template: ClassVar[str] = "fifo"

    depth: int  # of the memory; the output register holds one beat more

    def evaluate(self, *inputs: Array) -> Array:
        return inputs[0]

    @property
    def formula(self) -> str:
        return f"y = x, through a queue of {self.depth + 1} beats"

    @property
    def folding(self) -> str:
        return f"lanes={self.layout.lanes} depth={self.depth + 1}"

    @property
    def stages(self) -> int:
        return FIFO_LATENCY

    def cost(self) -> Cost:
        return fifo_cost(self.depth, self.out_width)
