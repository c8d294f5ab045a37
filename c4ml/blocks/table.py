"""Requantize a narrow code by looking it up."""

from dataclasses import dataclass
from typing import ClassVar

from c4ml.blocks.pipeline import Pipeline
from c4ml.blocks.plan import Plan, Rom
from c4ml.blocks.requantizer_models import Lookup


@dataclass(frozen=True, eq=False, kw_only=True)
class Table(Lookup):
    """A lookup in a ROM for each lane."""

    template: ClassVar[str] = "table"

    def make_plan(self) -> Plan:
        table = Rom(self.rows * self.values.shape[1], self.gives.bits, instances=self.layout.lanes)
        return Plan(Pipeline(read=1), 2 * self.rows.bit_length(), {"value": table})
