"""A block's plan: its named pipeline stages, memories and multipliers, and the size of its other logic.

The plan is the one statement of these. A block's cost is derived from it, its timing takes the pipeline's depth from
it, and its template declares the hardware from it. The folding search makes thousands of plans, so a plan holds shapes
and never contents.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from c4ml.arith.arrays import ceil_div
from c4ml.arith.ranges import Range
from c4ml.blocks.clock_budget import ClockBudget
from c4ml.blocks.cost import Cost, Memory, Multipliers, product_luts
from c4ml.blocks.partial_products import PartialProduct, product_cuts, whole_product
from c4ml.blocks.pipeline import Pipeline
from c4ml.targets import Target

IN_LOGIC = Memory(0, 0)  # the price of a small table that the plan's `luts` already allow for
_GROWTH_PER_CUT = 0.3  # of a multiplier in LUTs, whose partial products have more rows, and registers behind them


def no_logic(target: Target) -> dict[str, float]:
    """The `delays` of a plan whose codes pass through no more than one LUT."""
    return {}


def _needs_primitive(memory: Memory, budget: ClockBudget | None) -> bool:
    """Whether a memory is block RAM that meets a clock only with the output register of the family's primitive."""
    if budget is None or "block_ram" not in budget.target.vendor_cells or budget.fits(budget.delays.block_ram):
        return False
    # The primitives lie side by side, with no multiplexer after them.
    return 0 < memory.rams(budget.target) == memory.rams_side_by_side(budget.target)


class Ram(NamedTuple):
    """A memory that the block writes, of which the Verilog declares `instances`."""

    depth: int
    width: int
    instances: int = 1
    read_ports: int = 1  # synthesis makes a copy of the memory for each
    priced_as: Memory | None = None  # where another shape predicts the area better
    single_port: bool = False  # it never reads and writes in one clock, and so can lie in an SPRAM
    in_primitive: bool = False  # whether `ram_with_ports` builds it of block RAMs with their own output registers

    @property
    def shape(self) -> Memory:
        """One instance with one read port, as synthesis sees it."""
        return Memory(self.depth, self.width, writable=True, single_port=self.single_port)

    @property
    def price(self) -> Memory:
        return self.priced_as or self.shape._replace(copies=self.instances * self.read_ports)

    def timed_for(self, budget: ClockBudget | None) -> "Ram":
        """The same memory, in primitives if the clock needs that. A read then has to take two clocks."""
        return self._replace(in_primitive=_needs_primitive(self.shape, budget))

    def read_delay(self, target: Target) -> float:
        """The nanoseconds from a read to the register after it."""
        return target.delays.inside_block_ram if self.in_primitive else self.shape.read_delay(target)


class Loadable(NamedTuple):
    """A table that is filled from the weights file, and that the block only reads.

    Each of its `depth` words has `lanes` entries, and each entry has a value for each of the widths in `fields`. The
    first lane, and the first field of each, is in the lowest bits.
    """

    depth: int
    fields: tuple[int, ...]
    lanes: int = 1

    @property
    def entry_bits(self) -> int:
        return sum(self.fields)

    @property
    def width(self) -> int:
        return self.entry_bits * self.lanes

    @property
    def word_bytes(self) -> int:
        """The bytes that a word takes in the file."""
        return ceil_div(self.width, 8)

    @property
    def price(self) -> Memory:
        return Memory(self.depth, self.width, writable=True, single_port=True)

    @property
    def luts(self) -> float:
        """The LUTs that choose its address and the byte to write."""
        return (self.depth - 1).bit_length() / 2 + self.word_bytes


class Rom(NamedTuple):
    """A constant table of `depth` words, each of `lanes` values of `bits` bits. The Verilog declares `instances`."""

    depth: int
    bits: int
    lanes: int = 1
    instances: int = 1
    priced_as: Memory | None = None  # where another shape predicts the area better
    in_primitive: bool = False  # whether `buffered_rom` builds it of block RAMs with their own output registers

    @property
    def width(self) -> int:
        return self.bits * self.lanes

    @property
    def shape(self) -> Memory:
        """One instance, as synthesis sees it."""
        return Memory(self.depth, self.width)

    @property
    def price(self) -> Memory:
        return self.priced_as or Memory(self.depth, self.width, copies=self.instances)

    def timed_for(self, budget: ClockBudget | None) -> "Rom":
        """The same table, in primitives if the clock needs that. A read then has to take two clocks."""
        return self._replace(in_primitive=_needs_primitive(self.shape, budget))

    def read_delay(self, target: Target) -> float:
        """The nanoseconds from a read to the register after it."""
        return target.delays.inside_block_ram if self.in_primitive else self.shape.read_delay(target)


class MultiplierBank(NamedTuple):
    """`sets` sets of `copies` multipliers of the ranges `a` and `b`. A set goes to DSPs or to LUTs as a whole."""

    a: Range
    b: Range
    sets: int = 1
    copies: int = 1
    luts: float | None = None  # for one multiplier without a DSP, if it is not that of the `multiply` cell
    priced_as: tuple[Range, Range] | None = None  # where other ranges predict the area better
    in_dsps: int = 0  # the first so many sets are in DSPs
    cuts: int = 0  # ranks of registers inside each multiplier, which the macro `staged_multiply` builds
    ends_in_register: bool = False  # whether `registered_multiply` builds it, so that a DSP may hold that register

    def in_dsp(self, number: int) -> bool:
        """Whether the set of this number is in DSPs."""
        return number < self.in_dsps

    def product(self, number: int, a: Range | None = None) -> PartialProduct:
        """The product that the set of this number computes. `a` is for an operand that is narrower than the bank's."""
        return whole_product(a or self.a, self.b, self.in_dsp(number))

    def cut_for(self, budget: ClockBudget | None) -> "MultiplierBank":
        """The same bank with the registers inside that a clock needs. Its `in_dsps` must be set."""
        if budget is None:
            return self
        cuts = max(product_cuts(self.product(n), budget, self.ends_in_register) for n in (0, self.sets - 1))
        return self._replace(cuts=cuts)

    def delay(self, target: Target) -> float:
        """The nanoseconds of the slowest logic in its multipliers, between two ranks of registers."""
        return max(max(self.product(n).delays(self.cuts, target, self.ends_in_register)) for n in (0, self.sets - 1))

    @property
    def price(self) -> Multipliers:
        a_bits, b_bits = (operand.signed_bits for operand in self.priced_as or (self.a, self.b))
        luts = product_luts(a_bits, b_bits) if self.luts is None else self.luts
        return Multipliers(a_bits, b_bits, luts * (1 + _GROWTH_PER_CUT * self.cuts), self.sets, self.copies)


@dataclass(frozen=True)
class Plan:
    """The hardware of one Verilog module. `parts` are the plans of the modules inside it."""

    stages: Pipeline
    luts: float = 0  # six-input LUTs for the logic that no other field counts, fitted to Yosys
    memories: Mapping[str, Ram | Rom | Loadable] = field(default_factory=dict)
    multipliers: Mapping[str, MultiplierBank] = field(default_factory=dict)
    parts: Mapping[str, "Plan"] = field(default_factory=dict)
    registers: int = 0  # bits of wide registers that come with no logic
    adder_bits: float = 0  # plain adders, which take a LUT to a bit in every family
    # Gives the nanoseconds of logic in one clock of each stage, by the stage's name. Any other name is a path of its
    # own, such as a loop through an accumulator.
    delays: Callable[[Target], Mapping[str, float]] | None = None

    @property
    def _own_loadables(self) -> dict[str, Loadable]:
        return {name: memory for name, memory in self.memories.items() if isinstance(memory, Loadable)}

    @property
    def loadables(self) -> dict[str, Loadable]:
        """The memories that the weights file fills, in the order of the file. Those of its parts come last."""
        return {name: memory for plan in self.with_parts() for name, memory in plan._own_loadables.items()}

    def with_parts(self) -> Iterator["Plan"]:
        """This plan, and then every plan inside it."""
        yield self
        for part in self.parts.values():
            yield from part.with_parts()

    def paths(self, target: Target) -> dict[str, float]:
        """The nanoseconds of logic on each path, those of its parts included.

        Without `delays`, each memory and each multiplier is taken to lie alone between two registers.
        """
        if self.delays:
            paths = self.stages.paths(self.delays(target))
        else:
            paths = {name: memory.price.read_delay(target) for name, memory in self.memories.items()}
            paths |= {name: bank.delay(target) for name, bank in self.multipliers.items()}
        inner = ((part, plan.paths(target)) for part, plan in self.parts.items())
        return paths | {f"{part} {name}": delay for part, some in inner for name, delay in some.items()}

    def _all_luts(self) -> float:
        writing = sum(memory.luts for memory in self._own_loadables.values())
        return self.luts + writing + sum(part._all_luts() for part in self.parts.values())

    def cost(self) -> Cost:
        plans = list(self.with_parts())
        words_in_registers = (table.width for table in self.loadables.values() if table.depth == 1)
        return Cost(
            self._all_luts(),
            tuple(memory.price for plan in plans for memory in plan.memories.values()),
            tuple(bank.price for plan in plans for bank in plan.multipliers.values()),
            sum(plan.registers for plan in plans) + sum(words_in_registers),
            sum(plan.adder_bits for plan in plans),
        )

    def placed(self, in_dsps: Sequence[int]) -> "Plan":
        """The same plan with so many sets of each bank in DSPs, in the order of its cost's multipliers."""
        counts = iter(in_dsps)

        def place(plan: Plan) -> Plan:
            banks = {name: bank._replace(in_dsps=next(counts)) for name, bank in plan.multipliers.items()}
            return replace(plan, multipliers=banks, parts={name: place(part) for name, part in plan.parts.items()})

        return place(self) if in_dsps else self
