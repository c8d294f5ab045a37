"""Functions of one stream wait on its label until a quantizer ends them. Functions of two need a block."""

from dataclasses import replace

import numpy as np

from c4ml.arith.arrays import Array
from c4ml.arith.expression import Call, Constant, Count, Expression
from c4ml.arith.functions import ROUNDINGS
from c4ml.arith.rounding import Quantizer
from c4ml.blocks.checkpoint import Accuracy
from c4ml.lowering.budget import STEEP_FUNCTIONS
from c4ml.lowering.joining import combine
from c4ml.lowering.logarithms import in_fixed_point
from c4ml.lowering.netlist import Netlist
from c4ml.lowering.registry import lowers
from c4ml.lowering.requantizing import find_channels, requantize
from c4ml.lowering.view import View, linear
from c4ml.primitives import Affine, CountThresholds, Pointwise, Primitive, Quantize

_SLACK_ON_NOISE = 2.0**-8  # steps: what a circuit may add to a value that is noisy already
_SLACK_ON_CURVES = 2.0**-6  # the same where straight pieces stand for a curve
_MOST_LISTED_STEPS = 2048  # of such a curve; past this, its pieces are far fewer


def _constants_after(op: Primitive, *views: View) -> Array:
    if not views[0].has_constants:
        return np.zeros(())
    with np.errstate(all="ignore"):
        return op.evaluate(*(np.broadcast_to(view.constant, view.shape)[None] for view in views))[0]


def _relabelled(op: Primitive, value: Expression, *views: View) -> View:
    accuracy = max(view.accuracy for view in views)
    return replace(views[0], value=value.scaled(), accuracy=accuracy, constant=_constants_after(op, *views))


@lowers(Affine)
def _affine(netlist: Netlist, op: Affine, view: View) -> View:
    return _relabelled(op, view.value.scaled(op.gain, op.bias), view)


@lowers(CountThresholds)
def _count(netlist: Netlist, op: CountThresholds, view: View) -> View:
    return _relabelled(op, Count(view.value, op.rows, op.thresholds), view)


def _has_many_steps(view: View, position: Expression, quantizer: Quantizer) -> bool:
    least, most = find_channels(view, position, quantizer).curve.code_bounds()
    return "integer" not in position.kinds() and bool(np.sum(most - least) > _MOST_LISTED_STEPS)


@lowers(Quantize)
def _quantize(netlist: Netlist, op: Quantize, view: View) -> View:
    position, quantizer, slack = view.value.scaled(op.gain, op.bias), op.quantizer, 0.0
    if view.accuracy >= Accuracy.APPROXIMATE and position.piecewise_linear:
        slack = _SLACK_ON_NOISE
        # Noisy codes land on an edge far more often than real values do. Sending them all one way would be a bias.
        if op.rounding in ("FLOOR", "CEIL"):
            position = position.scaled(bias=ROUNDINGS[op.rounding.lower()])
            quantizer = replace(quantizer, rounding="ROUND")
    elif view.accuracy >= Accuracy.APPROXIMATE and _has_many_steps(view, position, quantizer):
        slack = _SLACK_ON_CURVES
    if view.accuracy == Accuracy.APPROXIMATE and op.rounding == "UP":  # which jumps from -1 to 1
        view = view.at_best(Accuracy.STEEP)
    codes = requantize(netlist, view, position, quantizer, slack, relabel=True)
    return replace(codes, constant=_constants_after(op, view))


def _with_constant(netlist: Netlist, op: Pointwise, view: View, constant: Array) -> View:
    """A tensor can turn out to be constant, as the imaginary part of a real number does."""
    if op.function not in ("add", "mul"):
        return _pointwise(netlist, replace(op, constant=constant), view)
    gain, bias = (constant, np.zeros(())) if op.function == "mul" else (np.ones(()), constant)
    return _affine(netlist, Affine(gain=gain, bias=bias), view)


@lowers(Pointwise)
def _pointwise(netlist: Netlist, op: Pointwise, *views: View) -> View:
    first, last = views[0], views[-1]
    if fixed := [view for view in views if view.is_constant][: len(views) - 1]:
        return _with_constant(netlist, op, last if fixed[0] is first else first, fixed[0].constants)
    if first.stream is not last.stream or not np.array_equal(first.where, last.where):
        return combine(netlist, op.function, first, last)
    if op.function == "mul" and first.is_linear and last.is_linear and not (first.offset.any() or last.offset.any()):
        return _relabelled(op, Call("square", (linear(),)).scaled(first.scale * last.scale), *views)
    if op.function == "add" and first.is_linear and last.is_linear:
        return _relabelled(op, linear(first.scale + last.scale, first.offset + last.offset), *views)
    if op.function == "log" and (logarithm := in_fixed_point(netlist, first)):
        return replace(logarithm, constant=_constants_after(op, first))
    arguments = (*(view.value for view in views), *([Constant(op.constant)] if op.constant.size else []))
    result = _relabelled(op, Call(op.function, arguments), *views)
    steep = op.function in STEEP_FUNCTIONS and result.accuracy == Accuracy.APPROXIMATE
    return result.at_best(Accuracy.STEEP) if steep else result
