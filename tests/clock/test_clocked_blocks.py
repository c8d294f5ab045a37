"""Blocks whose registers a clock has moved still equal their NumPy models, and keep to their timetables."""

from functools import partial

import numpy as np
import pytest
import test_blocks as designs
from checks import check_lint, needs
from nets import Net

import c4ml

FAST, SLOW = "200M", "10M"


def lines_for_each_channel():
    """Its intercepts are too many to read and add in one fast clock, and its limits need a comparison."""
    net = Net()
    x = net.op("Mul", net.input(1, 2, 40, bits=14, scale=1.0), net.rng.uniform(0.3, 0.9, 40))
    return c4ml.compile(net.model(net.quant(net.op("Add", x, net.noise(40) * 90), 12, 1.0, narrow=1)), max_dsp=0)


def offsets_for_each_channel():
    net = Net()
    x = net.op("Add", net.input(1, 1, 90, bits=14, scale=1.0), np.round(net.noise(90) * 900))
    return c4ml.compile(net.model(net.quant(x, 10, 8.0, mode="HALF_UP")))


def thresholds_for_each_channel():
    net = Net()
    return c4ml.compile(net.model(net.relu(net.batch_norm(net.input(1, 24, 2, bits=12)), 3)))


CASES = [
    *((build, FAST) for build in (designs.folded_dense, designs.dense_in_dsps, designs.xnor_dense)),
    *((build, FAST) for build in (designs.unrolled_dense, designs.digit_serial_dense, designs.moves)),
    *((build, FAST) for build in (designs.convolution_and_pool, designs.endless_convolutions)),
    *((build, FAST) for build in (designs.attention_with_two_heads, designs.recurrent_cell)),
    *((build, FAST) for build in (designs.normalised_rows, designs.log_mel_energies, designs.memory_based_fft)),
    *((build, clock) for build in (lines_for_each_channel, thresholds_for_each_channel) for clock in (FAST, SLOW)),
    (offsets_for_each_channel, FAST),
    (designs.normalised_rows, SLOW),
]


@needs("icarus")
@pytest.mark.parametrize(("build", "clock"), CASES, ids=lambda value: getattr(value, "__name__", value))
def test_a_clocked_design_lints_clean_and_passes_its_bench(build, clock, monkeypatch, tmp_path):
    monkeypatch.setattr(c4ml, "compile", partial(c4ml.compile, target="ecp5", clock=clock, must_fit=False))
    design = build()
    check_lint(design, tmp_path)
    report = design.verify(sim="icarus")
    assert report.tests == {"full_speed": True, "stalls": True, "reset_in_mid_stream": True}
    assert report.latency_cycles == pytest.approx(design.manifest["latency_cycles"], abs=2)
    assert report.interval_cycles == design.manifest["interval_cycles"]
