"""The exact steps of a quantized function of one integer, found by bisection with interval bounds."""

from dataclasses import dataclass

import numpy as np

from c4ml.arith.arrays import Array
from c4ml.arith.expression import Expression
from c4ml.arith.ranges import Range
from c4ml.arith.rounding import Quantizer
from c4ml.errors import UnsupportedError

MOST_STEPS = 1 << 20
_COARSE_STEPS = 16


@dataclass(frozen=True)
class Curve:
    """For each channel c and each integer x from low[c] to high[c], the code `quantizer(position(x))`."""

    position: Expression
    quantizer: Quantizer
    low: Array
    high: Array

    @property
    def channels(self) -> Array:
        return np.arange(len(self.low))

    def positions(self, channels: Array, inputs: Array) -> Array:
        return np.broadcast_to(self.position.at(channels)(inputs), inputs.shape)

    def code_bounds(self) -> tuple[Array, Array]:
        least, most = value_bounds(self.position, self.low, self.high, self.quantizer.low, self.quantizer.high)
        return self.quantizer(least), self.quantizer(most)


@dataclass(frozen=True)
class Staircase:
    """Runs of inputs, `first` to `last`, that give one `code`. Sorted by channel, then by input."""

    channel: Array
    first: Array
    last: Array
    code: Array

    @property
    def starts(self) -> Array:
        """Where each channel's runs begin."""
        return np.flatnonzero(np.diff(self.channel, prepend=-1))

    @property
    def codes(self) -> Range:
        return Range.of(self.code)


def _halves(channel: Array, first: Array, last: Array, split: Array) -> tuple[Array, Array, Array]:
    channel, first, last = channel[split], first[split], last[split]
    middle = first + (last - first) // 2
    return np.tile(channel, 2), np.concatenate([first, middle + 1]), np.concatenate([middle, last])


def _bounds(function: Expression, channel: Array, first: Array, last: Array) -> tuple[Array, Array]:
    least, most = (np.broadcast_to(end, first.shape) for end in function.at(channel).bounds(first, last))
    if np.isnan(least[first == last]).any() or np.isnan(function.at(channel)(first)).any():
        raise UnsupportedError(
            "the functions ahead of it are undefined for some of their possible inputs, as the root or "
            "logarithm of a negative number is. Put a Relu or Clip before them"
        )
    return least, most


def value_bounds(
    function: Expression, low: Array, high: Array, floor: float = -np.inf, ceiling: float = np.inf
) -> tuple[Array, Array]:
    """Each channel's proven limits, cut to `floor` and `ceiling`. An infinity that these leave is left out."""
    found = np.full(len(low), np.inf), np.full(len(low), -np.inf)
    channel, first, last = np.arange(len(low)), low, high
    # Interval bounds are loose where a code is used twice, as in x * sigmoid(x), and tighten on shorter runs.
    tighten = 6 if len(low) <= 4096 else 0
    while len(channel):
        if len(channel) > MOST_STEPS:
            raise UnsupportedError("its input has no finite range. Put a Clip or a quantizer after the function")
        least, most = (np.clip(end, floor, ceiling) for end in _bounds(function, channel, first, last))
        finite = np.isfinite(least) & np.isfinite(most)
        split = (first < last) & ((~finite & (least != most)) | (tighten > 0))
        np.minimum.at(found[0], channel[finite & ~split], least[finite & ~split])
        np.maximum.at(found[1], channel[finite & ~split], most[finite & ~split])
        channel, first, last = _halves(channel, first, last, split)
        tighten -= 1
    empty = found[0] > found[1]
    if empty.all():
        raise UnsupportedError("its input is infinite for every code. Check the constants ahead of it")
    return np.where(empty, found[0].min(), found[0]), np.where(empty, found[0].min(), found[1])


def find_staircase(curve: Curve, most_steps: int = MOST_STEPS) -> Staircase | None:
    """None if there are too many steps to list. The curve's quantizer must have finite limits."""
    least, most = curve.code_bounds()
    if np.minimum(most - least, curve.high - curve.low).sum() > most_steps:
        return None
    runs = []
    channel, first, last = curve.channels, curve.low, curve.high
    while len(channel):
        if len(channel) > 4 * MOST_STEPS:
            return None
        least, most = map(curve.quantizer, _bounds(curve.position, channel, first, last))
        flat = (least == most) | (first == last)
        runs.append(np.stack([channel[flat], first[flat], least[flat].astype(np.int64)]))
        channel, first, last = _halves(channel, first, last, ~flat)
    table = np.concatenate(runs, axis=1)
    channel, first, code = table[:, np.lexsort((table[1], table[0]))]
    new = np.concatenate([[True], (np.diff(channel) != 0) | (np.diff(code) != 0)])
    channel, first, code = channel[new], first[new], code[new]
    ends_channel = np.diff(channel, append=-1) != 0
    return Staircase(channel, first, np.where(ends_channel, curve.high[channel], np.roll(first, -1) - 1), code)


def turning_points(curve: Curve) -> Array:
    """[channels, any]: an input on each peak and in each dip, however narrow, that sampling could step over."""
    if not any(curve.position.kinds()):
        return np.empty((len(curve.low), 0), np.int64)
    least, most = value_bounds(curve.position, curve.low, curve.high, curve.quantizer.low, curve.quantizer.high)
    gain = _COARSE_STEPS / np.where(most > least, most - least, 1.0)
    coarse = Curve(curve.position.scaled(gain, -least * gain), Quantizer(0, _COARSE_STEPS), curve.low, curve.high)
    if (stairs := find_staircase(coarse)) is None:
        raise UnsupportedError("the function ahead of it has too many channels. Put a narrow quantizer after it")
    rises = np.sign(np.diff(stairs.code)) * (np.diff(stairs.channel) == 0)
    turns = np.flatnonzero(rises[:-1] * rises[1:] < 0) + 1
    channels = stairs.channel[turns]
    ranks = np.arange(len(turns)) - np.searchsorted(channels, channels)
    points = np.repeat(curve.low[:, None], ranks.max(initial=-1) + 1, axis=1)
    points[channels, ranks] = stairs.first[turns] + (stairs.last[turns] - stairs.first[turns]) // 2
    return points
