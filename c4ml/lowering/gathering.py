"""Make a stream whose codes come in a given order, with the least hardware that does."""

from math import gcd

import numpy as np

from c4ml.arith.arrays import Array, bit_reversal, divisors, one_period
from c4ml.blocks.bit_reverse import BitReverse
from c4ml.blocks.gather import Gather, Mover
from c4ml.blocks.merge import Merge
from c4ml.blocks.reorder import Reorder
from c4ml.blocks.select import Select
from c4ml.lowering.netlist import Netlist, format_of
from c4ml.lowering.view import Stream


def add_mover(netlist: Netlist, block: Mover, inputs: list[Stream]) -> Stream:
    """A mover does to the limits what it does to the codes."""
    low = block.evaluate(*(stream.low[None] for stream in inputs))[0]
    high = block.evaluate(*(stream.high[None] for stream in inputs))[0]
    return netlist.add(block, inputs, low, high)


def _add_gather(netlist: Netlist, kind: type[Gather], stream: Stream, index: Array, fill: int = 0) -> Stream:
    size = len(stream.low)
    if np.array_equal(index, np.arange(size)):
        return stream
    for periods in reversed(divisors(gcd(size, len(index)))):
        rows, starts = index.reshape(periods, -1), np.arange(0, size, size // periods)[:, None]
        if rows[0].max() < size // periods and np.array_equal(rows, np.where(rows[0] < 0, -1, rows[0] + starts)):
            break
    gives = format_of(np.append(stream.low, fill)[index], np.append(stream.high, fill)[index])
    block = kind(takes=(stream.format,), gives=gives, periods=periods, index=rows[0], fill=fill)
    return add_mover(netlist, block, [stream])


def _rises(index: Array) -> bool:
    return bool(np.all(np.diff(index) > 0))


def _undo_bit_reversal(netlist: Netlist, stream: Stream, wanted: Array) -> tuple[Stream, Array] | None:
    """If reversing the bits of each frame's positions sorts the wanted codes: that stream, and their places in it."""
    size = len(stream.low)
    for parts in (1, 2):
        for points in (1 << log for log in range(2, size.bit_length()) if size % (parts << log) == 0):
            sample, part = np.divmod(wanted, parts)
            places = (sample - sample % points + bit_reversal(points)[sample % points]) * parts + part
            if _rises(places):
                periods = size // points // parts
                block = BitReverse(takes=(stream.format,), gives=stream.format, periods=periods, points=points)
                return add_mover(netlist, block, [stream]), places
    return None


def _gather(netlist: Netlist, stream: Stream, index: Array, fill: int) -> Stream:
    places = index[index >= 0]
    if not _rises(places):
        if found := _undo_bit_reversal(netlist, stream, places):
            stream, places = found
        else:
            used, ranks = np.unique(places, return_inverse=True)
            stream = _add_gather(netlist, Reorder, _add_gather(netlist, Select, stream, used), ranks)
            places = np.arange(len(places))
    chosen = np.full(len(index), -1)
    chosen[index >= 0] = places
    return _add_gather(netlist, Select, stream, chosen, fill)


def gather(netlist: Netlist, stream: Stream, index: Array, fill: int = 0) -> Stream:
    """The codes at `index`, with `fill` where that is negative."""
    key = (stream.name, index.tobytes(), fill)
    if key not in netlist.gathered:
        netlist.gathered[key] = _gather(netlist, stream, index, fill)
    return netlist.gathered[key]


def merge(netlist: Netlist, streams: list[Stream], sources: Array, positions: Array) -> Stream:
    """The codes at `positions` of the streams that `sources` names."""
    used, sources = np.unique(sources, return_inverse=True)
    inputs = [gather(netlist, streams[stream], positions[sources == number]) for number, stream in enumerate(used)]
    if len(inputs) == 1:
        return inputs[0]
    period = one_period(sources)
    gives = format_of(np.concatenate([s.low for s in inputs]), np.concatenate([s.high for s in inputs]))
    index = np.argsort(np.argsort(period, kind="stable"))
    block = Merge(takes=tuple(s.format for s in inputs), gives=gives, periods=len(sources) // len(period), index=index)
    return add_mover(netlist, block, inputs)
