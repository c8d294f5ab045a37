"""Lower a pointwise plug-in by trying every code that can reach it. The usual requantizers then take over."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from c4ml.arith.arrays import Array
from c4ml.arith.expression import Edit, Expression
from c4ml.arith.functions import Bounds
from c4ml.arith.lattice import power_of_two_below
from c4ml.arith.listing import Listed, Values
from c4ml.arith.staircase import Curve
from c4ml.blocks.checkpoint import Accuracy
from c4ml.errors import UnsupportedError
from c4ml.extension.binding import Binding
from c4ml.extension.primitives import OnElements
from c4ml.lowering.netlist import Netlist
from c4ml.lowering.registry import lowers
from c4ml.lowering.requantizing import Channels, find_channels
from c4ml.lowering.settling import SMOOTH_SLACK, on_steps
from c4ml.lowering.view import View

MOST_LISTED = 1 << 23
_AT_ONCE = 1 << 18


@dataclass(frozen=True, eq=False)
class _Applied(Expression):
    binding: Binding
    argument: Expression

    def __call__(self, codes: Array) -> Array:
        return self.binding.on_elements(np.broadcast_to(self.argument(codes), codes.shape))

    def bounds(self, low: Array, high: Array) -> Bounds:
        return np.full(low.shape, -np.inf), np.full(low.shape, np.inf)

    def map(self, edit: Edit) -> Expression:
        return _Applied(self.binding.with_constants(edit), self.argument.map(edit))

    def kinds(self) -> Iterator[str]:
        yield "smooth"


def _channels(view: View, binding: Binding) -> Channels | None:
    """None if their codes are too many to try."""
    channels = find_channels(view, _Applied(binding, view.value))
    return channels if np.sum(channels.curve.high - channels.curve.low + 1.0) <= MOST_LISTED else None


def _list(curve: Curve, binding: Binding) -> tuple[Array, Array]:
    """Each channel's values in turn, and where each channel starts."""
    counts = curve.high - curve.low + 1
    starts, channels = np.cumsum(counts) - counts, np.repeat(curve.channels, counts)
    codes = np.arange(len(channels)) + (curve.low - starts)[channels]
    parts = [slice(at, at + _AT_ONCE) for at in range(0, len(codes), _AT_ONCE)]
    values = np.concatenate([curve.positions(channels[part], codes[part]) for part in parts])
    if np.isnan(values).any():
        raise UnsupportedError("its function is undefined for some possible inputs. Put a Relu or Clip before it")
    some = np.random.default_rng(0).integers(len(codes), size=61)
    if not np.allclose(curve.positions(channels[some], codes[some]), values[some], rtol=1e-5, atol=1e-9):
        raise binding.plugin.error("gives an element a result that depends on the others. Register it as a block")
    return values, starts


@lowers(OnElements)
def _on_elements(netlist: Netlist, op: OnElements, view: View) -> View:
    constant = op.evaluate(np.broadcast_to(view.constant, view.shape)[None])[0] if view.has_constants else view.constant
    if (channels := _channels(view, op.binding)) is None:
        step = power_of_two_below(float(netlist.budget.noise(view.tensor).min()))
        view = on_steps(netlist, view, step, slack=4 * SMOOTH_SLACK).at_best(Accuracy.APPROXIMATE)
    if (channels := channels or _channels(view, op.binding)) is None:
        raise UnsupportedError(f"its input has over {MOST_LISTED} values that matter. Put a quantizer ahead of it")
    values, starts = _list(channels.curve, op.binding)
    listed = Listed(Values(values), channels.curve.low[channels.of_element], starts[channels.of_element])
    return replace(view, value=listed.scaled(), constant=constant)
