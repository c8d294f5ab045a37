"""Put an FFT's bins in natural order, in one frame of memory."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from c4ml.arith.arrays import Array, bit_reversal
from c4ml.blocks.base import Block
from c4ml.blocks.cost import Cost, Memory
from c4ml.blocks.gather import Mover
from c4ml.blocks.stream import Layout, Timing


@dataclass(frozen=True, eq=False, kw_only=True)
class BitReverse(Mover):
    template: ClassVar[str] = "bit_reverse"

    points: int

    @property
    def parts(self) -> int:
        return self.gives.size // self.periods // self.points

    @property
    def pattern(self) -> Array:
        return np.add.outer(bit_reversal(self.points) * self.parts, np.arange(self.parts)).ravel()

    @property
    def formula(self) -> str:
        return f"y[k] = x[k with its {self.points.bit_length() - 1} bits reversed]"

    @property
    def in_layouts(self) -> tuple[Layout, ...]:
        return (self.out_layout,)

    @property
    def out_layout(self) -> Layout:
        return Layout(self.parts, self.parts)

    @property
    def lookahead(self) -> int:
        """The furthest that an output lies ahead of its place in the input."""
        return int(np.max(bit_reversal(self.points) - np.arange(self.points)))

    def timing(self) -> Timing:
        beats = np.arange(self.points)
        needs, admits = np.maximum(beats - self.lookahead, 0), beats + 1 - self.points
        return Timing(self.points, (needs,), (admits,), beats, 1, 1, lead=1).repeated(self.periods)

    def cost(self) -> Cost:
        return Cost(5 * self.points.bit_length(), (Memory(self.points, self.out_width, writable=True),))

    def foldings(self, interval: int, neighbours: Collection[Layout]) -> Iterator[Block]:
        yield self
        if self.cycles > interval:
            yield from self.shuffles(interval, needed=True)
