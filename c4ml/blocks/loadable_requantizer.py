"""Requantizers whose parameters come from the weights file. Nothing but their contents follows from a trained value."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from c4ml.arith.arrays import Array
from c4ml.arith.ranges import Range
from c4ml.blocks.lanewise import Requantizer
from c4ml.blocks.pipeline import Pipeline
from c4ml.blocks.plan import Loadable, Plan
from c4ml.blocks.requantizer_models import EdgeSearch, Lookup, ValueByCount


class Parameters(NamedTuple):
    """Values that a requantizer reads in one clock: for each field, an array [channels, entries] and its width."""

    columns: tuple[Array, ...]
    fields: tuple[int, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class LoadableRequantizer(Requantizer):
    """A requantizer in which each lane has a loadable memory for each set of its `parameters`."""

    @property
    @abstractmethod
    def parameters(self) -> dict[str, Parameters]:
        """What it loads, by name."""

    @staticmethod
    def memory_name(lane: int, name: str) -> str:
        return f"lane{lane}_{name}"

    @cached_property
    def loadables(self) -> dict[str, Loadable]:
        tables = {name: Loadable(self.rows * p.columns[0].shape[1], p.fields) for name, p in self.parameters.items()}
        return {self.memory_name(lane, name): tables[name] for lane in range(self.layout.lanes) for name in tables}

    def loaded_values(self) -> Mapping[str, Array]:
        return {
            self.memory_name(lane, name): self.of_lane(np.stack(parameters.columns, axis=-1), lane)
            for name, parameters in self.parameters.items()
            for lane in range(self.layout.lanes)
        }


@dataclass(frozen=True, eq=False, kw_only=True)
class LoadableTable(LoadableRequantizer, Lookup):
    """A lookup in a loadable memory for each lane."""

    template: ClassVar[str] = "loadable_table"

    @property
    def parameters(self) -> dict[str, Parameters]:
        return {"value": Parameters((self.values,), (self.gives.bits,))}

    def make_plan(self) -> Plan:
        return Plan(Pipeline(read=1), 2 * self.rows.bit_length(), self.loadables)


@dataclass(frozen=True, eq=False, kw_only=True)
class LoadableSearch(LoadableRequantizer, EdgeSearch):
    """A search among loadable edges. Each level reads its edge in one clock, and compares in the next."""

    @property
    def edge_range(self) -> Range:
        """The input's codes, and one more for an edge that is never reached."""
        return Range(self.takes[0].low, self.takes[0].high + 1)

    @property
    def parameters(self) -> dict[str, Parameters]:
        fields = (self.edge_range.bits,)
        return {self.edge_memory(level): Parameters((self.edges_at(level),), fields) for level in range(self.levels)}


@dataclass(frozen=True, eq=False, kw_only=True)
class LoadableThreshold(LoadableSearch, ValueByCount):
    """A staircase whose edges and values are loadable."""

    template: ClassVar[str] = "loadable_threshold"

    @property
    def parameters(self) -> dict[str, Parameters]:
        return super().parameters | {"value": Parameters((self.values,), (self.gives.bits,))}

    def make_plan(self) -> Plan:
        return Plan(Pipeline(search=2 * self.levels, read=1), self.search_luts, self.loadables)
