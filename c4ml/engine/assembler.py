"""Collect the instructions of a program, while its tensors and tables have no addresses yet."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from c4ml.arith.arrays import Array
from c4ml.arith.ranges import Range
from c4ml.blocks.engine.program import Instruction, Level, Repeat, Terms, Transfer, Widths
from c4ml.blocks.stream import Format
from c4ml.engine.functions import LineFunction, checked, line
from c4ml.engine.nests import MOST_INSTRUCTIONS, fit_nests
from c4ml.engine.storage import Buffer, Home, Stored
from c4ml.errors import UnsupportedError

BITS_OF_AN_INSTRUCTION = 400  # about twice what one takes, since it costs clocks too


@dataclass(frozen=True, eq=False)
class Weights:
    """Weights in the order in which an instruction reads them."""

    values: Array
    bits: int  # signed


@dataclass(frozen=True, eq=False)
class Accumulation:
    """Some results of a block that all gather their terms in the same way."""

    positions: Array  # of the results in their stream; with several `pe`, of the first of each group
    source: Home | None  # None if every code is `fill`
    sources: Array  # for each result, the offset of its first term's code
    operand: Home | Weights | None = None
    operands: Array | int = 0
    coordinates: Sequence[Array] = ()
    levels: tuple[Level, ...] = ()  # that gather the terms of one result
    extents: tuple[int, ...] = ()
    fill: int = 0
    pe: int = 1


@dataclass(frozen=True)
class Totals:
    """A stream whose codes are still to be gathered from their terms. A requantizer can follow at no cost."""

    size: int
    codes: Range
    parts: list[Accumulation]
    source_codes: Range
    operand_codes: Range = field(default=Range(0, 0))
    terms: Terms = Terms.CODE
    reduction: str = "sum"
    together: int = 1  # the results within which a group of several `pe` always lies


def each_code(stream: Stored) -> Totals:
    """Return the totals that are just the codes of a stream."""
    parts = [Accumulation(positions, home, stream.offsets[positions]) for home, positions in stream.by_home()]
    parts += [Accumulation(positions, None, 0 * positions, fill=code) for code, positions in stream.by_constant()]
    return Totals(stream.size, stream.codes, parts, stream.codes)


def without_source(size: int, codes: Range) -> Totals:
    """Return totals that read no tensor, for codes that come from a port or from a table."""
    return Totals(size, codes, [Accumulation(np.arange(size), None, np.zeros(size, int))], codes)


class Draft(NamedTuple):
    """An instruction whose pointers count from the starts of its tensors and tables."""

    instruction: Instruction
    source: Home | None
    operand: Home | Weights | None
    function: LineFunction | None
    result: Home | None

    @property
    def homes(self) -> list[Home]:
        return [home for home in (self.source, self.operand, self.result) if isinstance(home, Home)]


def _widths(totals: Totals, function: LineFunction) -> Widths:
    return Widths(
        code=totals.source_codes.signed_bits,
        operand=totals.operand_codes.signed_bits,
        total=totals.codes.signed_bits,
        slope=function.slope_bits,
        line=function.line_bits,
        rounded=max(function.line_bits - function.settings.shift, 1) + 1,
        result=function.results.signed_bits,
    )


class Assembler:
    """Writes instructions one after the other. `block` names the block that they are for."""

    def __init__(self, pe: int) -> None:
        self.pe, self.block = pe, ""
        self.drafts: list[Draft] = []
        self.repeats: list[Repeat] = []

    def new_buffer(self, size: int, codes: Range, persists: bool = False) -> Buffer:
        return Buffer(self.block, size, checked(codes).signed_bits, persists)

    def _drafts(self, totals: Totals, function: LineFunction, result: Home | None) -> Iterator[Draft]:
        rows, widths = function.channels, _widths(totals, function)
        assert rows is not None
        for part in totals.parts:
            columns = (part.sources, part.operands, rows[part.positions % len(rows)], part.positions)
            for nest in fit_nests(np.stack(np.broadcast_arrays(*columns, *part.coordinates), axis=1)):
                instruction = Instruction(
                    block=self.block,
                    transfer=Transfer.COMPUTE if part.source else Transfer.FILL,
                    starts=nest.starts,
                    levels=(*part.levels, *nest.levels),
                    widths=widths,
                    requantization=function.settings,
                    terms=totals.terms,
                    term_levels=len(part.levels),
                    reduction=totals.reduction,
                    pe=part.pe,
                    row_for_each_pe=part.pe > 1 and bool(rows[1 % len(rows)]),
                    extents=part.extents,
                    fill=part.fill,
                )
                yield Draft(instruction, part.source, part.operand, function, result)

    def drafted(self, totals: Totals, function: LineFunction, result: Home | None) -> list[Draft]:
        """Return the instructions that write a function of the totals to a home, in the fewest bits of program."""
        first, *others = function.arrangements(totals.together)
        best = list(self._drafts(totals, first, result))
        for other in others:
            affordable = len(best) + (first.table_bits - other.table_bits) // BITS_OF_AN_INSTRUCTION
            with suppress(UnsupportedError):
                drafts = list(islice(self._drafts(totals, other, result), affordable + 1))
                best = drafts if len(drafts) <= affordable else best
        return best

    def add(self, drafts: Iterable[Draft], **changes: Any) -> None:
        """Append instructions to the program, with some of their fields changed."""
        self.drafts += (d._replace(instruction=replace(d.instruction, **changes)) for d in drafts)
        if len(self.drafts) > MOST_INSTRUCTIONS:
            raise UnsupportedError(f"it would take the engine's program past {MOST_INSTRUCTIONS} instructions")

    def compute(self, totals: Totals | Stored, function: LineFunction | None = None) -> Stored:
        """Write the totals, or a function of them, to a new buffer."""
        totals = each_code(totals) if isinstance(totals, Stored) else totals
        function = function or line(totals.codes)
        buffer = self.new_buffer(totals.size, function.results)
        self.add(self.drafted(totals, function, Home(buffer)))
        return Stored.whole(buffer, function.results)

    def copying(self, stream: Stored, result: Home) -> list[Draft]:
        """Return the instructions that copy a stream to a home."""
        return self.drafted(each_code(stream), line(stream.codes), result)

    def in_order(self, stream: Stored) -> Stored:
        """Return the stream at consecutive offsets of one home, and copy it if it does not lie so."""
        return stream if stream.only_home and np.all(np.diff(stream.offsets) == 1) else self.compute(stream)

    def receive(self, port: int, stream: Format) -> Stored:
        """Store an input stream, or the next part of one."""
        size, codes = stream.size, stream.codes
        buffer = self.new_buffer(size, codes)
        drafts = self.drafted(without_source(size, codes), line(codes), Home(buffer))
        self.add(drafts, transfer=Transfer.RECEIVE, port=port)
        return Stored.whole(buffer, codes)

    def send(self, stream: Stored) -> None:
        """Give a stream's codes to the output, in order."""
        drafts = self.drafted(each_code(stream), line(stream.codes), None)
        if len(drafts) > 1 or not drafts[0].source:
            drafts = self.drafted(each_code(self.compute(stream)), line(stream.codes), None)
        self.add([drafts[0]._replace(function=None)], transfer=Transfer.SEND)

    @contextmanager
    def repeated(self, steps: int) -> Iterator[None]:
        """Run the instructions that are added meanwhile `steps` times: for the steps of a loop, or for frames."""
        first = len(self.drafts)
        yield
        self.repeats.append(Repeat(first, len(self.drafts) - 1, steps))

    def add_early(self, drafts: list[Draft]) -> None:
        """Insert instructions right after the last one that they must follow, so that what they read is freed soon."""
        written = {draft.result.buffer for draft in drafts if draft.result}
        read = {draft.source.buffer for draft in drafts if draft.source}
        place = 1 + max(
            number
            for number, draft in enumerate(self.drafts)
            if any(home.buffer in written for home in draft.homes) or (draft.result and draft.result.buffer in read)
        )
        place = max([place, *(repeat.last + 1 for repeat in self.repeats if repeat.first < place)])
        self.drafts[place:place] = drafts
        self.repeats = [
            Repeat(first + len(drafts), last + len(drafts), steps) if first >= place else Repeat(first, last, steps)
            for first, last, steps in self.repeats
        ]
