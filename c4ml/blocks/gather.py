"""Moves of whole beats."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from c4ml.arith.arrays import Array
from c4ml.blocks.base import Block, run_layouts
from c4ml.blocks.lanewise import ONE_LANE
from c4ml.blocks.mover import Mover
from c4ml.blocks.permute import permutes
from c4ml.blocks.shuffle import shuffles
from c4ml.blocks.stream import Layout


@dataclass(frozen=True, eq=False, kw_only=True)
class Gather(Mover):
    """Moves whole beats, so a beat holds only codes that stay neighbours."""

    index: Array
    layout: Layout = ONE_LANE

    @property
    def pattern(self) -> Array:
        return self.index

    @property
    def out_layout(self) -> Layout:
        return self.layout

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
        yield from (replace(self, layout=layout) for layout in run_layouts(unit, interval // runs, neighbours))
        yield from shuffles(self, interval, needed=runs > interval)
        yield from permutes(self, interval) if runs > interval and len(self.takes) == 1 else ()
