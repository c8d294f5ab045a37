"""Random graphs of every layer at random intervals. `make fuzz` runs many more."""

import os
import tempfile
import zlib
from pathlib import Path

import pytest
from checks import check_lint, check_numpy, needs_simulator
from hypothesis import HealthCheck, Phase, given, note, seed, settings
from hypothesis import strategies as st
from random_graphs import random_interval, random_model
from random_spectra import random_spectral_interval, random_spectral_model

import c4ml
from c4ml.errors import IntervalError

GRAPHS = int(os.environ.get("C4ML_FUZZ_GRAPHS", 40))
SEED = int(os.environ.get("C4ML_FUZZ_SEED", 0))
SHARDS = 4  # for pytest's workers


def network(number):
    return c4ml.compile(random_model(number, layers=1 + number % 5), interval := random_interval(number)), interval


def spectrum(number):
    design = c4ml.compile(model := random_spectral_model(number))
    if interval := random_spectral_interval(number, design.manifest["interval_cycles"]):
        try:
            design = c4ml.compile(model, interval, ["generic", "ecp5", "xc7"][number % 3])
        except IntervalError as error:
            design = c4ml.compile(model, interval := error.least)
    return design, interval


def for_random_graphs(draw, count, salt, check):
    # A neighbouring seed is no simpler a graph, so there is nothing to shrink.
    @seed(f"{SEED} {salt}")
    @settings(
        max_examples=count,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(graph_seed=st.integers(0, 2**32))
    def test(graph_seed):
        number = zlib.crc32(f"{SEED} {salt} {graph_seed}".encode())  # Hypothesis favours the same few small seeds
        note(f"{draw.__name__}({number})")
        design, interval = draw(number)
        assert design.manifest["interval_cycles"] <= (interval or float("inf"))
        check(design)

    test()


@pytest.mark.parametrize("shard", range(SHARDS))
def test_lowered_graph_equals_the_model(shard):
    for_random_graphs(network, GRAPHS // SHARDS, f"numpy {shard}", check_numpy)


@pytest.mark.parametrize("shard", range(SHARDS))
def test_spectra_keep_the_budget(shard):
    for_random_graphs(spectrum, GRAPHS // 5 // SHARDS, f"spectral {shard}", check_numpy)


@needs_simulator
@pytest.mark.parametrize("shard", range(SHARDS))
def test_verilog_equals_the_lowered_graph(shard):
    def check(design):
        with tempfile.TemporaryDirectory() as scratch:
            check_lint(design, Path(scratch))
        assert design.verify().passed

    for_random_graphs([network, spectrum][shard % 2], GRAPHS // 10 // SHARDS, f"verilog {shard}", check)
