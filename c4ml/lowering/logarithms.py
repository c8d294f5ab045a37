"""The logarithm of a wide, noisy value. Listing its steps exactly would take comparators as wide as the value."""

from dataclasses import replace
from math import ceil, log, log2

import numpy as np

from c4ml.arith.expression import Call, Constant
from c4ml.arith.lattice import power_of_two_below
from c4ml.blocks.checkpoint import Accuracy
from c4ml.blocks.logarithm import Logarithm
from c4ml.lowering.netlist import Netlist, format_of
from c4ml.lowering.requantizing import UNLIMITED, requantize, without_unused
from c4ml.lowering.view import View, linear

_LEAST_BITS = 24
_MOST_MANTISSA_BITS = 12
_MANTISSA_SHARE = 0.6  # the step of the mantissa, over the RMS noise allowed
_LEAST_OFFSET = 2.0**6  # in codes; rounding a smaller one would show


def _without_floor(view: View) -> tuple[View, float]:
    """For `max(x, floor)`, x and the floor."""
    match view.value.argument:
        case Call(function="max", arguments=(inner, Constant(value=floor))) if np.ptp(floor) == 0:
            if np.all(view.value.gain == 1) and not view.value.bias.any():
                return replace(view, value=inner.scaled()), float(floor.max())
    return view, 0.0


def _table(view: View, noise: float, at_zero: float) -> tuple[Logarithm, float]:
    """The block, and the unit of its codes. Both tables move the next quantizer's edges, which is a bias."""
    mantissas = 1 << max(ceil(-log2(noise * _MANTISSA_SHARE)), 0)
    unit = power_of_two_below(noise / 8)
    fractions = np.round(np.log1p((np.arange(mantissas) + 0.5) / mantissas) / unit).astype(np.int64)
    octaves = np.append(at_zero - fractions[0] * unit, np.arange(view.stream.format.bits) * log(2))
    takes, values = view.stream.format, np.round(octaves / unit).astype(np.int64)
    return Logarithm(takes=(takes,), gives=takes, values=values, fractions=fractions), unit


def in_fixed_point(netlist: Netlist, given: View) -> View | None:
    """None unless the value is linear in a wide code, and has a positive offset or floor."""
    view, floor = _without_floor(given)
    if view.accuracy < Accuracy.APPROXIMATE or not view.is_linear or view.stream.format.bits < _LEAST_BITS:
        return None
    noise = float(netlist.budget.noise(netlist.node.output).min())
    if view.stream.format.low < 0 or np.any(view.scale <= 0) or noise * _MANTISSA_SHARE < 2.0**-_MOST_MANTISSA_BITS:
        return None
    offset = view.offset / view.scale
    if not (np.all(offset >= _LEAST_OFFSET) or (floor > 0 and not offset.any())):
        return None

    codes = requantize(netlist, without_unused(netlist, view), linear(1.0, np.round(offset)), UNLIMITED)
    block, unit = _table(codes, noise, log(min(floor / view.scale.max(), 1.0) or 1.0) - 1)
    # Rounding the two tables apart can make the result dip by one where an octave begins.
    low, high = (block.evaluate(end) + slack for end, slack in ((codes.stream.low, -1), (codes.stream.high, 1)))
    stream = netlist.add(replace(block, gives=format_of(low, high)), [codes.stream], low, high)
    value = linear(unit, np.log(view.scale))
    value = Call("max", (value, Constant(np.log(np.array(floor))))).scaled() if floor > 0 else value
    return replace(codes, stream=stream, value=value).at_best(Accuracy.STEEP)
