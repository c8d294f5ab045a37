"""`c4ml bitstream` with the real tools."""

import json
import shutil

import pytest
from checks import needs
from nets import Net, mlp
from serial_board import top_level
from typer.testing import CliRunner

import c4ml
from c4ml.boards.board import read_board
from c4ml.boards.checking import run_vectors
from c4ml.cli.commands import app
from c4ml.design.files import VECTORS
from c4ml.design.folder import npz_bytes
from c4ml.errors import HardwareError
from c4ml.simulation.tools import find_tool
from c4ml.synthesis.flow import synthesize
from c4ml.synthesis.tools import find_nextpnr

pytestmark = [needs("yosys"), needs("icarus")]


def needs_nextpnr(board):
    tool = find_nextpnr(read_board(board).target(None, None))
    return pytest.mark.skipif(bool(tool.problem), reason=f"{tool.name}: {tool.problem}")


def bitstream(design, folder, *options):
    design.write(folder / "design")
    arguments = ["bitstream", str(folder / "design"), "-o", str(folder / "out"), *options]
    return CliRunner().invoke(app, arguments)


@needs_nextpnr("icebreaker")
@pytest.mark.skipif(not shutil.which("icebox_vlog"), reason="icebox_vlog: not found")
def test_the_icebreakers_bitstream_gives_the_vectors_results_through_its_pins(tmp_path):
    net = Net()
    model = net.model(net.op("Mul", net.input(1, 2, bits=12), net.input(1, 2, bits=11)))
    design = c4ml.compile(model, part="ice40-up5k", clock="24M")
    result = bitstream(
        design, tmp_path, *["--board", "icebreaker", "--baud", "6000000", "--check", "--sim", "icarus", "--json"]
    )
    assert result.exit_code == 0, result.stderr
    report, readme = json.loads(result.stdout), (tmp_path / "out/README.md").read_text()
    assert report["checked"]["subject"] == "bitstream" and report["area"]["dsps"]
    assert report["routed_mhz"] >= report["clock_mhz"] == 24
    assert b"\x7e\xaa\x99\x7e" in (tmp_path / "out/model.bin").read_bytes()[:16]
    assert "openFPGALoader -b ice40_generic model.bin" in readme and "turned back into Verilog" in readme


@pytest.mark.parametrize(
    ("board", "file", "mark"),
    [
        pytest.param("ulx3s", "model.bit", b"LFE5U-25F-6CABGA381", marks=needs_nextpnr("ulx3s")),
        pytest.param("tangnano9k", "model.fs", f"{0x1100481B:032b}".encode(), marks=needs_nextpnr("tangnano9k")),
    ],
)
def test_the_other_boards_get_a_bitstream_for_their_own_chip(board, file, mark, tmp_path):
    result = bitstream(c4ml.compile(mlp(3, 2, 2), clock="36M", check=False), tmp_path, "--board", board)
    assert result.exit_code == 0, result.stderr
    assert mark in (tmp_path / "out" / file).read_bytes()[:2000]
    assert "Nothing was simulated" in (tmp_path / "out/README.md").read_text()


@needs_nextpnr("icebreaker")
def test_a_missed_clock_fails_and_writes_nothing(tmp_path):
    result = bitstream(c4ml.compile(mlp(3, 2, 2), clock="192M", check=False), tmp_path, "--board", "icebreaker")
    assert result.exit_code == 1 and "no bitstream of model for iCEBreaker" in result.stderr and "192" in result.stderr
    assert not (tmp_path / "out").exists()


@needs_nextpnr("icebreaker")
def test_a_design_that_is_too_large_fails_and_writes_nothing(tmp_path):
    net = Net()
    model = net.model(net.op("Transpose", net.input(1, 128, 128, bits=8), perm=[0, 2, 1]))
    design = c4ml.compile(model, ports={"m_axis": {"order": [0, 1, 2]}, "s_axis": {"order": [0, 1, 2]}}, check=False)
    result = bitstream(design, tmp_path, "--board", "icebreaker")
    assert result.exit_code == 1 and "RAMs of 30 on ice40-up5k" in result.stderr
    assert not (tmp_path / "out").exists()


def test_all_missing_tools_are_named_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda *arguments, **options: None)
    result = bitstream(c4ml.compile(mlp(3, 2, 2), check=False), tmp_path, "--board", "ulx3s")
    assert result.exit_code == 3
    assert all(f"no usable {name} " in result.stderr for name in ("yosys", "nextpnr-ecp5", "ecppack"))


def test_synth_measures_gowin_and_says_what_it_cannot_do():
    files = c4ml.compile(mlp(3, 2, 2), part="gw1nr-9", check=False)._files
    with pytest.raises(c4ml.C4mlError, match="no simulation models of the cells of gowin"):
        synthesize(files, check=True)
    report = synthesize(files)
    assert report.area["luts"] > 50
    assert report.mhz is None and "only on a board" in report.notes[0]


def test_neither_a_design_nor_a_users_file_is_replaced(tmp_path):
    (design := c4ml.compile(mlp(3, 2, 2), check=False)).write(tmp_path / "design")
    with pytest.raises(c4ml.C4mlError, match="holds a design"):
        design.bitstream(tmp_path / "design", "icebreaker")
    with pytest.raises(c4ml.C4mlError, match="is not empty"):
        design.bitstream(tmp_path, "icebreaker")


def test_the_check_fails_on_one_wrong_result():
    files = c4ml.compile(mlp(3, 2, 2), check=False)._files
    vectors = files.vectors()
    vectors["m_axis"][2, 1] += 1
    top = top_level(c4ml.Design(files | {VECTORS: npz_bytes(vectors)}))
    with pytest.raises(HardwareError, match="the top level fails in simulation: result 2 of output"):
        run_vectors(top, top.fronts[0], find_tool("icarus"))
