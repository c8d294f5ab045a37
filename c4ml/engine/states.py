"""Tensors that the engine keeps from one inference, or from one step of a recurrence, to the next."""

from collections.abc import Mapping

import numpy as np

from c4ml.arith.arrays import Array
from c4ml.arith.ranges import Range
from c4ml.blocks.engine.program import Pointer
from c4ml.engine.assembler import Assembler, Draft, without_source
from c4ml.engine.functions import constants
from c4ml.engine.nests import addresses
from c4ml.engine.storage import Buffer, Home, Stored


def new_state(assembler: Assembler, initial: Array, codes: Range, persists: bool) -> Stored:
    """Add a buffer that starts with `initial`: after a reset if it persists, and otherwise in every inference."""
    size = len(initial)
    buffer = assembler.new_buffer(size, codes, persists)
    nothing = without_source(size, Range(0, 0))
    assembler.add(assembler.drafted(nothing, constants(initial, codes), Home(buffer)), once=persists)
    return Stored.whole(buffer, codes)


def _reads_before_it_writes(drafts: list[Draft], buffer: Buffer) -> bool:
    """Whether copies into a buffer read none of its words after they have written it."""
    written_at, now = np.full(buffer.size, np.inf), 0
    for draft in drafts:
        starts, levels = draft.instruction.starts, draft.instruction.levels
        reads, writes = (addresses(starts[pointer], levels, pointer) for pointer in (Pointer.SOURCE, Pointer.RESULT))
        written_at[writes] = times = now + np.arange(len(writes))
        if draft.source and draft.source.buffer is buffer and np.any(written_at[reads] < times):
            return False
        now += len(writes)
    return True


def state_updates(assembler: Assembler, following: Mapping[Buffer, Stored]) -> list[list[Draft]]:
    """Return for each state the instructions that give it its next codes, which may run in any order of the states.

    Most can move in place, such as a buffer that shifts. For the others, the next codes are set aside now.
    """
    updates = []
    for buffer, codes in following.items():
        assembler.block = buffer.block
        drafts = assembler.copying(codes, Home(buffer))
        drafts.sort(key=lambda draft: not (draft.source and draft.source.buffer is buffer))
        if (codes.buffers - {buffer}) & following.keys() or not _reads_before_it_writes(drafts, buffer):
            drafts = assembler.copying(assembler.compute(codes), Home(buffer))
        updates.append(drafts)
    return updates
