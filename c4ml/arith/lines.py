"""Fit a quantized function with `round((slope * x + intercept) / 2**shift)`, in as few pieces and bits as do."""

from dataclasses import dataclass, replace

import numpy as np

from c4ml.arith.arrays import Array, piece_of
from c4ml.arith.ranges import Range, widen
from c4ml.arith.rounding import shift_round
from c4ml.arith.staircase import Curve, Staircase, turning_points

MOST_PIECES = 4096
_SAMPLES = 17
# Where a chord is compared with its curve: at even spaces, and at some that no ripple can keep in step with.
_SHARES = np.concatenate([[0], np.sqrt([2, 3, 5, 7, 11, 13]) % 1, np.linspace(0, 1, _SAMPLES)[1:]])
_LARGEST = 2.0**62
_FLOAT32_SLACK = 2.0**-22  # in steps: an error that only an input on a rounding edge can show


@dataclass(frozen=True)
class Pieces:
    """Real lines, [channels, pieces]. A channel with fewer pieces repeats its last."""

    first: Array
    last: Array
    slope: Array
    start: Array  # the line's value at `first`

    def at(self, inputs: Array) -> Array:
        return self.start + self.slope * (inputs - self.first)


@dataclass(frozen=True)
class Lines:
    """Integer lines, [channels, pieces]."""

    first: Array
    last: Array
    slope: Array
    intercept: Array
    shift: int
    rounding: str

    @property
    def sums(self) -> Range:
        """The range of `slope * x + intercept`."""
        return Range.of(*(self.slope.astype(object) * end + self.intercept for end in (self.first, self.last)))

    def results(self) -> tuple[Array, Array]:
        """Each channel's least and greatest result, before any clamp."""
        sums = np.hstack([self.slope.astype(object) * end + self.intercept for end in (self.first, self.last)])
        codes = shift_round(sums, self.shift, self.rounding)
        return codes.min(axis=1), codes.max(axis=1)


def _chords(curve: Curve, first: Array, last: Array, turns: Array) -> tuple[Array, Array, Array]:
    """Each channel's chord: slope, start, and how far the curve lies above it at its turns and elsewhere."""
    spread = first[:, None] + np.round(np.outer(last - first, _SHARES)).astype(np.int64)
    inputs = np.clip(np.hstack([spread[:, :1], turns, spread[:, 1:]]), first[:, None], last[:, None])
    values = curve.positions(curve.channels[:, None], inputs)
    if not curve.position.piecewise_linear:
        values = np.clip(values, curve.quantizer.low - 1, curve.quantizer.high + 1)
    slope = (values[:, -1] - values[:, 0]) / np.maximum(last - first, 1)
    above = values - values[:, :1] - slope[:, None] * (inputs - first[:, None])
    noise = 2.0**-46 * (1 + np.abs(values).max(axis=1, keepdims=True))
    return slope, values[:, 0], np.where(np.abs(above) <= noise, 0, above)


def find_pieces(curve: Curve, slack: float = 0.0) -> Pieces | None:
    """Cover the curve from the left with the longest chords that stay within `slack` steps of it."""
    columns: list[tuple[Array, ...]] = []
    first, done, turns = curve.low, np.zeros(len(curve.low), bool), turning_points(curve)
    while not done.all():
        if len(columns) == MOST_PIECES:
            return None
        good, trial, bad = first, curve.high, curve.high + 1
        # With slack the very longest chord is not worth finding, and its length may be of any order.
        while (bad - good > (1 + (good - first) // 16 * (slack > 0))).any():
            fits = np.abs(_chords(curve, first, trial, turns)[2]).max(axis=1) <= slack
            good, bad = np.where(fits, trial, good), np.where(fits, bad, trial)
            between = first + np.sqrt((good - first + 1.0) * (bad - first)).astype(np.int64)
            trial = np.clip(between, good + 1, bad - 1).clip(good) if slack else good + (bad - good) // 2
        slope, start, above = _chords(curve, first, good, turns)
        columns.append((first, good, slope, start + above[:, 1 - _SAMPLES :].mean(axis=1)))
        done = good == curve.high
        first = np.where(done, first, good + 1)
    return Pieces(*(np.stack(field, axis=1) for field in zip(*columns, strict=True)))


def _without_saturated_ends(curve: Curve, pieces: Pieces) -> Pieces:
    """Drop each end piece whose codes its neighbour, extended and clamped, gives as well: a ReLU is a clamp."""
    if pieces.first.shape[1] == 1:
        return pieces
    kept = []
    for channel in zip(pieces.first, pieces.last, pieces.slope, pieces.start, strict=True):
        lines = [Pieces(*line) for line in dict.fromkeys(zip(*channel, strict=True))]
        for end, inner in ((0, 1), (-1, -2)):
            while len(lines) > 1:
                outer, neighbour = lines[end], lines[inner]
                inputs = np.array([outer.first, outer.last])
                codes = curve.quantizer(outer.at(inputs))
                checked_whole = codes[0] == codes[1] or outer.last - outer.first < 2
                if not (checked_whole and np.array_equal(codes, curve.quantizer(neighbour.at(inputs)))):
                    break
                first, last = np.minimum(outer.first, neighbour.first), np.maximum(outer.last, neighbour.last)
                lines[inner] = Pieces(first, last, neighbour.slope, neighbour.at(first))
                del lines[end]
        kept.append(lines)
    count = max(map(len, kept))
    rows = [lines + lines[-1:] * (count - len(lines)) for lines in kept]
    fields = ("first", "last", "slope", "start")
    return Pieces(*(np.array([[getattr(line, field) for line in row] for row in rows]) for field in fields))


def _rounded(pieces: Pieces, shift: int, rounding: str) -> tuple[Lines, float] | None:
    """The nearest integer lines, and their worst error in steps."""
    slope = np.round(pieces.slope * 2.0**shift)
    pivot = np.where((pieces.first <= 0) & (pieces.last >= 0), 0, pieces.first + (pieces.last - pieces.first) // 2)
    at_pivot = pieces.at(pivot) * 2.0**shift
    if max(np.abs(slope).max(), (np.abs(at_pivot) + np.abs(slope * pivot)).max()) >= _LARGEST:
        return None
    intercept = np.round(at_pivot).astype(np.int64) - slope.astype(np.int64) * pivot
    reach = np.maximum(pivot - pieces.first, pieces.last - pivot)
    error = np.abs(slope - pieces.slope * 2.0**shift) * reach + np.abs(np.round(at_pivot) - at_pivot)
    lines = Lines(pieces.first, pieces.last, slope.astype(np.int64), intercept, shift, rounding)
    return lines, float(error.max()) / 2.0**shift


def _matches(lines: Lines, curve: Curve, stairs: Staircase) -> bool:
    """Lines are monotone, so agreement at both ends of every step and every piece is agreement everywhere."""
    of_pieces = np.repeat(curve.channels, lines.first.shape[1])
    channels = np.concatenate([stairs.channel, stairs.channel, of_pieces, of_pieces])
    inputs = np.concatenate([stairs.first, stairs.last, lines.first.ravel(), lines.last.ravel()])
    piece = piece_of(lines.first[:, 1:], channels, inputs)
    bits = max(lines.sums.signed_bits, lines.shift) + 1
    sums = widen(inputs, bits) * lines.slope[channels, piece] + lines.intercept[channels, piece]
    codes = np.clip(shift_round(sums, lines.shift, lines.rounding), *stairs.codes)
    return bool(np.all(codes == curve.quantizer(curve.positions(channels, inputs))))


def _through_steps(pieces: Pieces, stairs: Staircase, shift: int) -> Lines | None:
    """One truncated line to a channel that hits every step. Each step bounds the intercept from both sides."""
    ideal = pieces.slope[:, 0] * 2.0**shift
    reach = Range.of(stairs.first, stairs.last).magnitude
    if (np.abs(ideal).max() + 2) * reach + (stairs.codes.magnitude + 1) * 2.0**shift >= _LARGEST / 2:
        return None
    free, starts, (lowest, highest) = int(_LARGEST), stairs.starts, stairs.codes
    slopes, intercepts, solved = np.zeros((3, len(ideal)), np.int64)
    for nudge in (0, 1, -1):
        slope = np.round(ideal).astype(np.int64) + nudge
        ends = slope[stairs.channel] * np.stack([stairs.first, stairs.last])
        floor = np.where(stairs.code == lowest, -free, (stairs.code << shift) - ends.min(axis=0))
        ceiling = np.where(stairs.code == highest, free, (stairs.code + 1 << shift) - 1 - ends.max(axis=0))
        least, most = np.maximum.reduceat(floor, starts), np.minimum.reduceat(ceiling, starts)
        new = (least <= most) & (solved == 0)
        slopes[new], intercepts[new], solved[new] = slope[new], np.clip(0, least, most)[new], 1
        if solved.all():
            return Lines(pieces.first, pieces.last, slopes[:, None], intercepts[:, None], shift, "FLOOR")
    return None


def fit_lines(curve: Curve, stairs: Staircase | None, slack: float) -> Lines | None:
    """Lines that give the staircase exactly if there is one and `slack` is 0, else stay within `slack` steps."""
    # Lines that will be checked against every step may be guessed from a simpler curve.
    guide = curve if stairs is None or slack else replace(curve, position=curve.position.unrounded())
    linear = guide.position.piecewise_linear
    if not linear and (not slack or "integer" in curve.position.kinds()):
        return None
    pieces = find_pieces(guide, 0.0 if linear else 3 * slack)  # a centred chord's mean error is a quarter of this
    if pieces is None:
        return None
    pieces = _without_saturated_ends(curve, pieces)
    fits = [fit for shift in range(62) if (fit := _rounded(pieces, shift, curve.quantizer.rounding))]
    if stairs is None or slack:
        close = [(lines, error) for lines, error in fits if error <= (slack or _FLOAT32_SLACK)]
        exact = [lines for lines, error in close[: 1 if slack else 12] if error == 0]
        return exact[0] if exact else close[0][0] if close else None
    for lines, error in fits:
        if pieces.first.shape[1] == 1 and error and (found := _through_steps(pieces, stairs, lines.shift)):
            return found
        if error < 2.0**-6 and _matches(lines, curve, stairs):
            return replace(lines, rounding="FLOOR") if lines.shift == 0 else lines
        if error < 2.0**-40:
            break
    return None
