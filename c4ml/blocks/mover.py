"""Blocks that only move codes."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from c4ml.arith.arrays import Array, longest_runs
from c4ml.blocks.base import Block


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

    @property
    def slices(self) -> int:
        return self.periods

    def sliced(self, part: range) -> Self:
        return replace(super().sliced(part), periods=len(part))

    @property
    def least_part(self) -> int:
        """The codes of a period that it can only give together."""
        return 1

    def pads(self, codes: range) -> bool:
        """Whether any of these codes of a period is padding."""
        return bool(self.pattern[codes.start : codes.stop].min() < 0)

    @property
    def unit(self) -> int:
        """The length of the longest runs of codes that move as one."""
        return longest_runs(self.pattern, [stream.size // self.periods for stream in self.takes])
