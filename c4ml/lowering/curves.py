"""A function of codes too wide to list. Each channel's line leads into one curve, which all channels share."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from math import ceil, floor, log2

import numpy as np

from c4ml.arith.expression import Call, Code, Expression, Scaled
from c4ml.arith.functions import FUNCTIONS, Wave
from c4ml.arith.interpolation import ROUNDING_ERROR, InterpolatedTable, fit_table
from c4ml.arith.lattice import power_of_two_below
from c4ml.arith.pieces import close_pieces
from c4ml.arith.rounding import Quantizer
from c4ml.arith.shared_curve import live_inputs, shared_curve
from c4ml.arith.staircase import Curve
from c4ml.blocks.interpolate import Interpolate
from c4ml.lowering.netlist import Netlist
from c4ml.lowering.requantizing import UNLIMITED, find_channels, requantize, steepest, try_requantize
from c4ml.lowering.rescaling import MOST_CODE, value_range
from c4ml.lowering.view import View, linear

MOST_SEGMENTS = 1 << 12
_INPUT_ERROR = 0.75  # in its steps: the rounding of a curve's input, and the slack of the line that gives it


@dataclass(frozen=True)
class Domain:
    """Whole numbers k from `first` to `last`, to which a view's codes are brought, and the function of k."""

    line: Scaled  # from a code to k
    first: int
    last: int
    function: Expression
    rounds: bool

    def curve(self, quantizer: Quantizer) -> Curve:
        return Curve(self.function, quantizer, np.array([self.first]), np.array([self.last]))

    def from_zero(self, origin: int) -> "Domain":
        """The same, with k counted from an origin at or below the first."""
        function = self.function.of(Code().scaled(1.0, origin))
        return Domain(self.line.scaled(bias=-origin), 0, self.last - origin, function, self.rounds)


def find_domain(view: View, position: Expression, quantizer: Quantizer, error: float) -> Domain | None:
    """One that is just fine and wide enough to give the position within `error`. None if channels share no curve."""
    if (shared := shared_curve(position)) is None:
        return None
    line, function = shared
    first, last = live_inputs(function, quantizer, *value_range(view, line), error / 16)
    slope = steepest(Curve(function, quantizer, np.array([first]), np.array([last])))
    finest = float(np.abs(line.gain).max()) or 1.0
    step = finest * power_of_two_below(
        max(min(error / _INPUT_ERROR / (slope or 1e-300), last - first + finest) / finest, 1e-300)
    )
    rounds = not line.is_uniform or step > finest  # the codes of one channel need be no finer than they are
    step = step if rounds else finest
    if max(-first, last) > step * MOST_CODE:
        return None
    ends = floor(first / step), ceil(last / step)
    return Domain(line.scaled(1 / step), *ends, function.of(Code().scaled(step)), rounds)


def on_domain(netlist: Netlist, view: View, domain: Domain) -> View:
    """A view whose codes are the domain's k."""
    limits = Quantizer(domain.first, domain.last)
    codes = requantize(netlist, view, domain.line, limits, (_INPUT_ERROR - 0.5) * domain.rounds)
    return replace(codes, code_error=codes.code_error + 0.5 * domain.rounds)


def _interpolated(netlist: Netlist, codes: View, table: InterpolatedTable, error: float) -> View:
    takes = codes.stream.format
    gives = takes._replace(low=table.results.low, high=table.results.high)
    block = Interpolate(
        takes=(takes,), gives=gives, fractions=table.starts, rises=table.rises, rest_bits=table.rest_bits
    )
    stream = netlist.add(block, [codes.stream], *(np.full(gives.size, end) for end in gives.codes))
    return replace(codes, stream=stream, value=linear(), code_error=error)


def _inherited(view: View, position: Expression, limits: Quantizer) -> float:
    """What the error in a view's codes becomes in the position."""
    slope = view.code_error and steepest(find_channels(view, position, limits).curve, min(view.code_error, MOST_CODE))
    return slope and view.code_error * slope


def _by_table(netlist: Netlist, view: View, domain: Domain, limits: Quantizer, error: float) -> View | None:
    # A segment begins at zero, where most functions have their kink or their zero.
    aligned = max(floor(log2(domain.last - domain.first + 1)) - 3, 1) * (domain.first < 0 <= domain.last)
    domain = domain.from_zero(domain.first >> aligned << aligned)
    table = fit_table(domain.curve(limits), error - ROUNDING_ERROR, MOST_SEGMENTS, aligned)
    return _interpolated(netlist, on_domain(netlist, view, domain), table, error) if table else None


def _by_period(netlist: Netlist, view: View, position: Scaled, error: float) -> View | None:
    """A sinusoid of a line needs one period of table, whatever its range."""
    wave = position.argument
    if not (
        isinstance(wave, Call)
        and isinstance(FUNCTIONS[wave.function], Wave)
        and view.with_value(wave.arguments[0]).is_linear
    ):
        return None
    bits = ceil(log2(2 * np.pi * max(abs(position.gain.item()), 1) / (error / 4) * _INPUT_ERROR))
    period = replace(wave, arguments=(Code().scaled(2 * np.pi / 2**bits),)).scaled(position.gain.item())
    curve = Curve(period, UNLIMITED, np.zeros(1, np.int64), np.array([(1 << bits) - 1]))
    if (table := fit_table(curve, 0.75 * error - ROUNDING_ERROR, MOST_SEGMENTS)) is None:
        return None
    phases = requantize(netlist, view, wave.arguments[0].scaled(2**bits / (2 * np.pi)), UNLIMITED, _INPUT_ERROR - 0.5)
    return _interpolated(netlist, phases, table, error)


def _by_pieces(netlist: Netlist, view: View, position: Expression, limits: Quantizer, error: float) -> View | None:
    """Straight pieces of any length, which follow a kink, a jump or a long tail where even segments cannot."""
    fit = partial(close_pieces, error=error - 1, most_pieces=MOST_SEGMENTS)
    codes = try_requantize(netlist, view, position, limits, 0.5, most_steps=0, fit=fit)
    return codes and replace(codes, code_error=error)


def approximated(
    netlist: Netlist, view: View, term: Expression, error: float, unit: float, limits: Quantizer
) -> View | None:
    """A linear view of a term of the view's codes, within a proven `error`. It may saturate beyond the limits.

    Its scale is a power of two times `unit`. None if that takes too many segments.
    """
    unit *= power_of_two_below(error / unit / 6)
    position, error = term.scaled(1 / unit), error / unit
    limits = Quantizer(np.floor(limits.low / unit), np.ceil(limits.high / unit))
    if max(map(abs, value_range(view, position, limits))) > MOST_CODE:
        return None
    ways: list[Callable[[], View | None]] = [partial(_by_period, netlist, view, position, error)]
    if domain := find_domain(view, position, limits, error / 4):

        def by_shared_pieces() -> View | None:
            return _by_pieces(netlist, on_domain(netlist, view, domain), domain.function, limits, 0.75 * error)

        ways += [partial(_by_table, netlist, view, domain, limits, 0.75 * error), by_shared_pieces]
    else:
        ways += [partial(_by_pieces, netlist, view, position, limits, error)]
    codes = netlist.cheapest(ways)
    return codes and replace(codes, value=linear(unit), code_error=error + _inherited(view, position, limits))
