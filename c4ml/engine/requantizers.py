"""The requantizer blocks, as functions for the engine's one requantizer."""

from dataclasses import replace
from functools import singledispatch

import numpy as np

from c4ml.blocks.base import Block
from c4ml.blocks.engine.program import Choice, Requantization, Scaling
from c4ml.blocks.interpolate import Interpolate
from c4ml.blocks.loadable_requantizer import LoadableTable, LoadableThreshold
from c4ml.blocks.loadable_rescale import LoadableRescale
from c4ml.blocks.requantizer_models import EdgeSearch
from c4ml.blocks.rescale import Rescale
from c4ml.blocks.table import Table
from c4ml.blocks.threshold import Threshold
from c4ml.engine.functions import LineFunction, TrainedRanges, straight_table, values_only


@singledispatch
def function_of(block: Block) -> LineFunction | None:
    """Return the function of a block that is nothing but one, and None for any other block."""
    return None


def _searching(block: EdgeSearch, function: LineFunction) -> LineFunction:
    if block.levels:
        function = replace(function, edges=block.edges).set(choice=Choice.SEARCH, choice_bits=block.levels)
    return replace(function, channels=block.channels)


@function_of.register
def _rescale(block: Rescale) -> LineFunction:
    settings = Requantization(
        scaling=Scaling.SLOPE if block.multiplies else Scaling.LIFT,
        lift=0 if block.multiplies else block.slope_range.bits - 1,
        shift=block.shift,
        guard=block.guard,
        rounding=block.rounding if block.shift else "FLOOR",
        limits=block.gives.codes if block.below or block.above else None,
    )
    slopes = block.slopes if block.multiplies else None
    return _searching(block, LineFunction(settings, block.gives.codes, block.sum_bits, block.intercepts, slopes))


@function_of.register
def _threshold(block: Threshold) -> LineFunction:
    return _searching(block, values_only(block.values, block.gives.codes))


@function_of.register
def _table(block: Table) -> LineFunction:
    return replace(values_only(block.values, block.gives.codes, Choice.BITS), channels=block.channels)


@function_of.register
def _interpolate(block: Interpolate) -> LineFunction | None:
    function = None if block.is_bent else straight_table(block).set(mirrors=block.odd, is_odd=block.odd)
    return function and replace(function, results=block.gives.codes)


@function_of.register
def _loadable_rescale(block: LoadableRescale) -> LineFunction:
    settings = Requantization(
        scaling=Scaling.SLOPE if block.multiplies else Scaling.LIFT,
        shift=block.fraction_bits,
        rounding=block.rounding,
        limits=block.gives.codes if block.clamps or block.is_limited or block.most_shift else None,
        finishes_by_line=bool(block.most_shift or block.is_limited),
    )
    limits = block.limits if block.is_limited else np.array([block.gives.codes])
    finishes = np.broadcast_arrays(block.shifts, block.sticky, block.odd_ties, limits[:, :1], limits[:, 1:])
    function = LineFunction(
        settings,
        block.gives.codes,
        block.sum_range.signed_bits,
        block.intercepts,
        slopes=block.slopes if block.multiplies else None,
        finishes=np.stack(finishes, axis=-1) if settings.finishes_by_line else None,
        trained=TrainedRanges(block.intercept_range, block.slope_range, block.edge_range, block.most_shift),
    )
    return _searching(block, function)


@function_of.register
def _loadable_threshold(block: LoadableThreshold) -> LineFunction:
    trained = TrainedRanges(block.gives.codes, edges=block.edge_range)
    return _searching(block, replace(values_only(block.values, block.gives.codes), trained=trained))


@function_of.register
def _loadable_table(block: LoadableTable) -> LineFunction:
    function = values_only(block.values, block.gives.codes, Choice.BITS)
    return replace(function, channels=block.channels, trained=TrainedRanges(block.gives.codes))
