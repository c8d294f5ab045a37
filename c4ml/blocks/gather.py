"""Blocks that only move codes, and `Shuffle`, the fully parallel form that they all share."""

from abc import abstractmethod
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from c4ml.arith.arrays import Array, ceil_div, divisors
from c4ml.blocks.base import Block, lane_counts
from c4ml.blocks.cost import Cost
from c4ml.blocks.lanewise import ONE_LANE
from c4ml.blocks.stream import Layout, Timing

_WIRES_WORTH_TRYING = 256  # lanes; a wider shuffle is for when nothing else is fast enough


@dataclass(frozen=True, eq=False, kw_only=True)
class Mover(Block):
    """Repeats one pattern `periods` times to an inference."""

    periods: int
    fill: int = 0

    @property
    @abstractmethod
    def pattern(self) -> Array:
        """For each output of a period, its place among that period's inputs laid end to end; -1 for `fill`."""

    def evaluate(self, *inputs: Array) -> Array:
        frames = [x.reshape(len(x) * self.periods, -1) for x in inputs]
        pool = np.concatenate([*frames, np.full((len(frames[0]), 1), self.fill)], axis=1)
        return pool[:, self.pattern].reshape(len(inputs[0]), -1)

    def shuffles(self, interval: int, needed: bool) -> Iterator[Block]:
        widest = max(stream.size for stream in (*self.takes, self.gives)) // self.periods
        if needed or widest <= _WIRES_WORTH_TRYING:
            shuffle = Shuffle(
                takes=self.takes, gives=self.gives, periods=self.periods, fill=self.fill, index=self.pattern
            )
            yield from (replace(shuffle, together=count) for count in lane_counts(self.periods, interval))


@dataclass(frozen=True, eq=False, kw_only=True)
class Shuffle(Mover):
    template: ClassVar[str] = "shuffle"

    index: Array
    together: int = 1  # periods to a beat

    @property
    def pattern(self) -> Array:
        return self.index

    @property
    def formula(self) -> str:
        return "y = the lanes of x, rewired"

    def _layout(self, size: int) -> Layout:
        return Layout.of(size, size // self.periods * self.together)

    @property
    def in_layouts(self) -> tuple[Layout, ...]:
        return tuple(self._layout(stream.size) for stream in self.takes)

    @property
    def out_layout(self) -> Layout:
        return self._layout(self.gives.size)

    @property
    def wires(self) -> list[tuple[int, int] | None]:
        """The input and the lane behind each output lane, or None for `fill`."""
        sizes = [stream.size // self.periods for stream in self.takes]
        places = [(source, lane) for source, size in enumerate(sizes) for lane in range(size)]
        return [
            None if place < 0 else (places[place][0], places[place][1] + period * sizes[places[place][0]])
            for period in range(self.together)
            for place in self.index.tolist()
        ]

    def timing(self) -> Timing:
        return Timing.beat_for_beat(ceil_div(self.periods, self.together), 0, len(self.takes))

    def cost(self) -> Cost:
        return Cost(len(self.takes) - 1)


@dataclass(frozen=True, eq=False, kw_only=True)
class Gather(Mover):
    """Moves whole beats, so a beat holds only codes that stay neighbours."""

    index: Array
    layout: Layout = ONE_LANE

    @property
    def pattern(self) -> Array:
        return self.index

    @property
    def in_layouts(self) -> tuple[Layout, ...]:
        return (self.layout,) * len(self.takes)

    @property
    def out_layout(self) -> Layout:
        return self.layout

    @property
    def unit(self) -> int:
        """The length of the longest runs of codes that move as one."""
        sizes = [stream.size // self.periods for stream in (*self.takes, self.gives)]
        for unit in reversed(divisors(int(np.gcd.reduce(sizes)))):
            runs = self.index.reshape(-1, unit)
            whole = (runs == runs[:, :1] + np.arange(unit)).all(axis=1) & (runs[:, 0] % unit == 0)
            if np.all(whole | (runs < 0).all(axis=1)):
                break
        return unit

    @cached_property
    def beat_index(self) -> Array:
        """The pattern, counted in beats."""
        row, beats = self.layout.row, self.layout.row_beats
        rows = self.index[::row, None]
        return np.where(rows < 0, -1, rows // row * beats + np.arange(beats)).ravel()

    @property
    def period_beats(self) -> list[int]:
        return [self.layout.beats(stream.size // self.periods) for stream in self.takes]

    def foldings(self, interval: int, neighbours: Collection[Layout]) -> Iterator[Block]:
        unit = self.unit
        runs = replace(self, layout=Layout(unit, unit)).cycles
        layouts = {Layout.of(unit, lanes) for lanes in lane_counts(unit, interval // runs)}
        layouts |= {layout for layout in neighbours if unit % layout.row == 0}
        yield from (replace(self, layout=layout) for layout in sorted(layouts))
        yield from self.shuffles(interval, needed=runs > interval)
