"""Lower overlap-add, and the window multiplier ahead of it."""

from dataclasses import replace

import numpy as np

from c4ml.arith.arrays import ceil_div
from c4ml.arith.grid import grid_for_all
from c4ml.blocks.overlap_add import OverlapAdd
from c4ml.ir import primitives
from c4ml.lowering.builder import Builder, format_of
from c4ml.lowering.fourier import on_one_scale
from c4ml.lowering.materializing import arranged, materialize
from c4ml.lowering.registry import lowers
from c4ml.lowering.rescaling import Allowance, largest_code, on_grid
from c4ml.lowering.view import View, axis_order, elements_in, positions_in


def _with_scales_applied(builder: Builder, view: View, overlaps: int) -> View:
    """Apply the frames' scales, such as a window. Quantized frames stay exact, as the terms of any other sum do."""
    allowance = Allowance(builder, builder.node.output, view, gain=overlaps)
    if not allowance.is_exact:
        return on_one_scale(builder, view, builder.budget.noise(builder.node.output), overlaps)[0]
    grid = grid_for_all(view.scale, view.offset, largest_code(view), allowance)
    return on_grid(builder, view, grid, allowance.is_exact)  # no longer true if the exact codes overflow a stream


@lowers(primitives.SumOfFrames)
def _overlap_add(builder: Builder, op: primitives.SumOfFrames, given: View) -> View:
    view = given.moved(lambda array: array.reshape(-1, *given.shape[-2:]))
    signals, frames, size = view.shape
    order = (*axis_order(view.where.max(axis=2)), 2)
    view = materialize(builder, arranged(builder, view, elements_in(order, view.shape)))
    view = _with_scales_applied(builder, view, ceil_div(size, op.hop))
    stream, channels = view.stream, signals if order[0] else 1
    gives = stream.format._replace(size=signals * frames * op.hop)
    block = OverlapAdd(
        takes=(stream.format,), gives=gives, periods=signals // channels, channels=channels, size=size, hop=op.hop
    )
    low, high = block.evaluate(np.stack([np.minimum(stream.low, 0), np.maximum(stream.high, 0)]).astype(object))
    stream = builder.add(replace(block, gives=format_of(low, high)), [stream], low, high)
    where = positions_in(order, (signals, frames, op.hop)).reshape(*given.shape[:-1], op.hop)
    return replace(view, stream=stream, where=where, code_error=view.code_error * ceil_div(size, op.hop))
