"""Find the one curve that the channels of a formula share, and the inputs on which that curve is not flat."""

from dataclasses import replace

import numpy as np

from c4ml.arith.arrays import Array
from c4ml.arith.expression import Code, Expression, Scaled
from c4ml.arith.rounding import Quantizer

_PARTS, _ROUNDS = 64, 11  # a search by 64 parts, 11 times over, tells apart any two 63-bit codes
_ALIKE = 2.0**-40  # relative; constants that differ by less are taken to be equal


def _is_line(term: Expression) -> bool:
    return isinstance(term, Scaled) and isinstance(term.argument, Code)


@np.errstate(all="ignore")
def _in_terms_of(line: Scaled, other: Scaled) -> Scaled | None:
    """Write `other` as a linear function of `line`'s value. Returns None unless that is the same for all channels."""
    gains = np.ravel(np.where(line.gain == 0, np.nan, other.gain / line.gain) + 0 * other.bias + 0 * line.bias)
    gain = np.nan_to_num(np.fmax.reduce(gains))
    bias = np.ravel(other.bias - gain * line.bias)[0]
    for own, made in ((other.gain, gain * line.gain), (other.bias, gain * line.bias + bias)):
        if np.any(np.abs(own - made) > _ALIKE * (np.abs(own).max() + np.abs(made).max())):
            return None
    return Code().scaled(gain, bias)


def shared_curve(formula: Expression) -> tuple[Scaled, Expression] | None:
    """Split a formula into a line for each channel, and a function of the line's value that all channels share.

    The result is None if the channels differ in more than such a line.
    """
    lines = [term for term in formula.terms if isinstance(term, Scaled) and _is_line(term)]
    # A `Listed` term reads the code with no line between.
    if not lines or any(not term.arguments and term.kind for term in formula.terms):
        return None
    if all(constant.size == 1 for constant in formula.constants()):
        # With one channel, the line only moves the origin to the code at which the first line is zero.
        zero = np.round(np.clip(-lines[0].bias.item() / (lines[0].gain.item() or np.inf), -(2.0**61), 2.0**61))
        return Code().scaled(1.0, -zero), formula.map(lambda c: c.reshape(())).of(Code().scaled(1.0, zero))
    shared = {line: _in_terms_of(lines[0], line) for line in lines}
    if None in shared.values():
        return None
    curve = formula.fold(lambda term, arguments: shared.get(term) or replace(term, arguments=tuple(arguments)))  # type: ignore[call-overload]
    if any(np.ptp(constant) for constant in curve.constants()):
        return None
    return lines[0], curve.map(lambda constant: np.asarray(constant.flat[0]))


def live_inputs(curve: Expression, quantizer: Quantizer, low: float, high: float, level: float) -> tuple[float, float]:
    """Trim from each end of a range the inputs over which the curve, once clamped, moves by at most `level`.

    The input zero is kept if the curve is zero there, so that zero stays exactly zero.
    """

    def end_of_flat_part(start: float, stop: float) -> float:
        near, far = start, stop
        for _ in range(_ROUNDS):
            trials: Array = np.linspace(near, far, _PARTS + 1)
            bounds = curve.bounds(np.minimum(trials, start), np.maximum(trials, start))
            least, most = (np.clip(end, quantizer.low, quantizer.high) + 0 * trials for end in bounds)
            with np.errstate(invalid="ignore"):
                count = int(np.argmin(np.append((most - least <= level) | (least == most), False)))
            if not 0 < count <= _PARTS:
                return far if count else near
            near, far = trials[count - 1], trials[count]
            if abs(far - near) < abs(stop - near) / 2**20 and abs(far - near) < abs(near) / 2**10:
                break
        return near

    first = end_of_flat_part(low, high)
    last = end_of_flat_part(high, first)
    keeps_zero = low <= 0 <= high and not curve(np.zeros(())).any()
    return (min(first, 0.0), max(last, 0.0)) if keeps_zero else (first, last)
