"""Yosys takes the Verilog, infers no latch, and uses no more DSPs than the build said. Its netlist is still right."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from checks import TOOLS, needs, random_inputs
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


@needs("icarus")
def test_a_netlist_with_multipliers_wider_than_a_dsp_is_right(tmp_path):
    design = c4ml.compile(complex_fft(8, bits=22))
    cells(design, tmp_path, "synth_xilinx -flatten -noiopad -noclkbuf -top %s; write_verilog -noattr netlist.v")
    shutil.copy(Path(TOOLS["yosys"].path).resolve().parent.parent / "share/yosys/xilinx/cells_sim.v", tmp_path)
    (tmp_path / "manifest.json").write_text(json.dumps(design.manifest | {"sources": ["netlist.v", "cells_sim.v"]}))
    (x,) = random_inputs(design)
    assert np.array_equal(c4ml.load(tmp_path).simulate(x, sim="icarus"), design.predict(x))
