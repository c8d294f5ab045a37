"""Yosys takes the Verilog, infers no latch, and uses no more DSPs than the build said."""

import json
import subprocess

import pytest
from checks import TOOLS, needs
from nets import complex_fft
from test_blocks import DESIGNS

import c4ml

pytestmark = needs("yosys")


def cells(design, folder, script):
    design.write(folder)
    manifest = design.manifest
    commands = (
        f"read_verilog {' '.join(manifest['sources'])}; {script % manifest['top']}; tee -q -o stat.json stat -json"
    )
    subprocess.run([TOOLS["yosys"].path, "-q", "-p", commands], cwd=folder, check=True)
    return json.loads((folder / "stat.json").read_text())["design"]["num_cells_by_type"]


@pytest.mark.parametrize("build", DESIGNS, ids=lambda build: build.__name__)
def test_no_latch_loop_or_undriven_wire(build, tmp_path):
    found = cells(build(), tmp_path, "hierarchy -check -top %s; proc; flatten; opt_clean; check -assert")
    assert "$dff" in found
    assert not [cell for cell in found if "latch" in cell]


@pytest.mark.parametrize(("bits", "cap"), [(16, 2), (22, None)])
def test_the_dsps_are_those_that_the_build_counted(tmp_path, bits, cap):
    design = c4ml.compile(complex_fft(16, bits), max_dsp=cap, target="xc7")
    found = cells(design, tmp_path, "synth_xilinx -flatten -top %s -run :coarse")
    assert found["DSP48E1"] == sum(block["dsps"] for block in design.manifest["blocks"])
