"""The FFT, and the window multiplier ahead of it, which is a requantizer with a slope for each sample."""

from dataclasses import replace
from math import sqrt

import numpy as np

from c4ml.arith.arrays import bit_reversal
from c4ml.arith.fft import plan_fft
from c4ml.arith.lattice import Grid, common_grid, power_of_two_below
from c4ml.arith.ranges import Range
from c4ml.blocks.checkpoint import Accuracy
from c4ml.blocks.fft import Fft
from c4ml.lowering.netlist import Netlist, format_of
from c4ml.lowering.registry import lowers
from c4ml.lowering.settling import arranged, on_grid, on_steps, rows_by_arrival, settle
from c4ml.lowering.view import View, linear
from c4ml.primitives import Fourier

_WINDOW_SHARE = 0.5  # of the RMS noise, at most
_WINDOW_SLACK = 0.5  # steps, at full scale: the error of a window coefficient


def _on_one_scale(netlist: Netlist, view: View, noise: float) -> tuple[View, float]:
    """Codes with one scale and no offset, and the noise that is left for the FFT."""
    noise_per_step = sqrt(view.shape[1] * view.shape[2] / 2 * (1 / 12 + _WINDOW_SLACK**2 / 9))
    step = power_of_two_below(_WINDOW_SHARE * noise / noise_per_step)
    grid = common_grid(view.scale.ravel(), view.offset.ravel(), view.stream.format.codes.magnitude, axis=0)
    if grid.exact and (grid.unit.item() >= step or np.all(grid.factor == 1)):
        factor, addend = grid.factor.reshape(view.scale.shape), grid.addend.reshape(view.offset.shape)
        return on_grid(netlist, view, Grid(grid.unit, factor, addend, exact=True)), noise
    windowed = on_steps(netlist, view, step, slack=_WINDOW_SLACK).at_best(Accuracy.APPROXIMATE)
    return windowed, sqrt(noise**2 - (step * noise_per_step) ** 2)


@lowers(Fourier)
def _fourier(netlist: Netlist, op: Fourier, given: View) -> View:
    points, parts = given.shape[-2:]
    view = given.moved(lambda array: array.reshape(-1, points, parts))
    frames = rows_by_arrival(view.where)
    view = settle(netlist, arranged(netlist, view, np.arange(view.where.size).reshape(view.shape)[frames].ravel()))
    view, noise = _on_one_scale(netlist, view, float(netlist.budget.noise(netlist.node.output).min()))

    stream, scale = view.stream, view.scale.item()
    sizes = np.maximum(-stream.low, stream.high).reshape(view.shape).max(axis=0)
    magnitudes = np.maximum(np.linalg.norm(sizes.astype(float), axis=1), 1.0)
    plan = plan_fft(points, magnitudes, noise / scale)
    codes: Range = plan.widths(stream.format.codes, magnitudes)[1]
    low, high = (np.full(len(frames) * points * op.parts, end, object) for end in codes)
    block = Fft(
        takes=(stream.format,),
        gives=format_of(low, high),
        magnitudes=magnitudes,
        fractions=plan.fractions,
        shifts=plan.shifts,
        in_parts=parts,
        out_parts=op.parts,
    )
    where = np.arange(len(low)).reshape(-1, points, op.parts)[np.argsort(frames)][:, bit_reversal(points)]
    where = where.reshape(*given.shape[:-1], op.parts)
    result = replace(view, stream=netlist.add(block, [stream], low, high), where=where, value=linear(scale * plan.unit))
    return result.at_best(Accuracy.APPROXIMATE) if plan.fractions else result
