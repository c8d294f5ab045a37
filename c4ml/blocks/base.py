"""What every hardware block provides."""

from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

from onnx import TensorProto

from c4ml.arith.arrays import Array, ceil_div
from c4ml.blocks.clock_budget import ClockBudget, budget_for
from c4ml.blocks.cost import Cost
from c4ml.blocks.plan import Plan
from c4ml.blocks.stream import Format, Layout, Timing
from c4ml.ir import Operation
from c4ml.targets import Target

_MOST_CHAINED_STAGES = 3  # whose flags and `ready` fit one LUT, so that no enable waits for another


@dataclass(frozen=True, eq=False, kw_only=True)
class Lowered(Operation):
    """An operation of the lowered graph, whose tensors hold integer codes."""

    domain: ClassVar[str] = "c4ml.blocks"
    element_type: ClassVar[int] = TensorProto.INT64


@dataclass(frozen=True, eq=False, kw_only=True)
class Block(Lowered):
    """A hardware module that turns one or more streams of codes into one.

    `evaluate` works on [samples, size], and is the same for every folding.
    """

    template: ClassVar[str]  # in hdl_templates/, and the stem of the block's name
    follows_neighbours: ClassVar[bool] = False  # whether any layout suits it
    ready_luts: ClassVar[float] = 1.5  # levels of them from its `out_ready` to its `in_ready` and its enables

    takes: tuple[Format, ...]
    gives: Format
    in_dsps: tuple[int, ...] = ()  # for each of the plan's banks of multipliers, how many of its sets are in DSPs
    clock: float = 0.0  # in hertz, that it is pipelined for; 0 leaves its registers in their usual places
    device: str = ""  # the part or the family on which it is to meet that clock

    @property
    @abstractmethod
    def formula(self) -> str:
        """What the block computes, for the comments in its Verilog."""

    @property
    @abstractmethod
    def out_layout(self) -> Layout:
        """How its result's codes are packed into beats."""

    @abstractmethod
    def make_plan(self) -> Plan:
        """States the block's stages, memories and multipliers. It must be quick, since every folding is asked."""

    @abstractmethod
    def timing(self) -> Timing:
        """Says at which steps its beats move. The depth of its pipeline comes from the plan."""

    @cached_property
    def plan(self) -> Plan:
        """The plan that the cost, the timing and the template read, with the multipliers that are in DSPs marked."""
        return self.make_plan().placed(self.in_dsps)

    @property
    def budget(self) -> ClockBudget | None:
        """The time that its clock leaves for logic, or None if it is not pipelined for a clock."""
        return budget_for(self.clock, self.device) if self.clock else None

    @property
    def decodes_ahead(self) -> bool:
        """Whether its clock is so fast that what its handshake reads of a counter must be a register."""
        return self.budget is not None and self.budget.is_tight

    @property
    def has_slow_enables(self) -> bool:
        """Whether its pipeline is so wide or so long that, under a tight clock, it needs the faster handshake."""
        return self.plan.stages.depth > _MOST_CHAINED_STAGES

    @property
    def has_fast_handshake(self) -> bool:
        """Whether its enables come from the cell `fast_pipeline`, which synthesis maps apart from the other logic."""
        return self.decodes_ahead and self.plan.stages.depth > 1 and self.has_slow_enables

    def ready_delay(self, target: Target) -> float:
        """The nanoseconds that it adds to a chain of `ready`. A cell that is mapped apart shares no LUT with others."""
        return (self.ready_luts + (self.has_fast_handshake and not self.stops_ready)) * target.delays.lut

    def clocked_like(self, other: "Block") -> Self:
        """The same block, pipelined for the clock of another."""
        return replace(self, clock=other.clock, device=other.device)

    def paths(self, target: Target) -> dict[str, float]:
        """The nanoseconds of logic on each of its slow paths from register to register, by the path's name.

        A block whose plan states no delays is taken to choose between two values of its widest code and add.
        """
        bits = max(stream.bits for stream in (*self.takes, self.gives))
        guess = {} if self.plan.delays else {"logic": target.delays.lut + target.delays.adder(bits)}
        return guess | self.plan.paths(target)

    def loaded_values(self) -> Mapping[str, Array]:
        """The contents of each `Loadable` of its plan by name, in any shape that ravels as [depth, lanes, fields]."""
        return {}

    def input_delay(self, target: Target) -> float:
        """The nanoseconds from its input's data to a register. A plan may state them as the path "input"."""
        return (self.plan.delays(target) if self.plan.delays else {}).get("input", target.delays.lut)

    def output_delay(self, target: Target) -> float:
        """How much later than a register's its output comes: as late as a block RAM's, if its last stage reads one."""
        plan = self.plan
        ends_in_read = list(plan.stages.starts())[-1:] == ["read"]
        return target.delays.block_ram * (ends_in_read and any(m.price.rams(target) for m in plan.memories.values()))

    def cost(self) -> Cost:
        """The estimate of its area, which follows from the plan."""
        return self.plan.cost()

    @property
    def in_layouts(self) -> tuple[Layout, ...]:
        return (self.out_layout,) * len(self.takes)

    @property
    def cycles(self) -> int:
        """The clocks for one inference. A block with many foldings works this out more cheaply than its `timing`."""
        return self.timing().steps

    @property
    def keeps_state(self) -> bool:
        """Whether a result can depend on every inference since the reset, so that no warm-up brings it back."""
        return False

    @property
    def stops_ready(self) -> bool:
        """Whether its `in_ready` comes from its own registers, and never from its `out_ready`."""
        return False

    @property
    def folding(self) -> str:
        """How parallel the block is, in a few words for the manifest."""
        return f"lanes={self.out_layout.lanes}"

    def foldings(self, interval: int, neighbours: Collection[Layout]) -> Iterator["Block"]:
        """Blocks with the same function that may meet the interval. The fastest there is must be among them."""
        yield self

    @property
    def slices(self) -> int:
        """The most equal parts into which its streams divide, so that each of the result comes from its own alone."""
        return 1

    def treats_alike(self, shift: int) -> Array | bool:
        """For each slice that has one `shift` after it, whether the two get the same function."""
        return True

    def sliced(self, part: range) -> Self:
        """The block that computes only these slices."""
        *takes, gives = (s._replace(size=s.size // self.slices * len(part)) for s in (*self.takes, self.gives))
        return replace(self, takes=tuple(takes), gives=gives)

    @property
    def in_widths(self) -> list[int]:
        return [taken.bits * layout.lanes for taken, layout in zip(self.takes, self.in_layouts, strict=True)]

    @property
    def out_width(self) -> int:
        return self.gives.bits * self.out_layout.lanes


def lane_counts(row: int, most_beats: int) -> list[int]:
    """A few numbers of lanes that carry a row in `most_beats` beats: the least, and those above that divide it."""
    least = ceil_div(row, max(most_beats, 1))
    return sorted({least, row, *[lanes for lanes in range(least, min(row, 8 * least) + 1) if row % lanes == 0][:4]})


def run_layouts(run: int, most_beats: int, neighbours: Collection[Layout]) -> list[Layout]:
    """The layouts to try for a block that moves runs of codes, and so cannot have parts of two in one beat."""
    layouts = {Layout.of(run, lanes) for lanes in lane_counts(run, most_beats)}
    return sorted(layouts | {layout for layout in neighbours if run % layout.row == 0})
