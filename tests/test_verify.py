"""`verify` fails on every kind of broken design, and says where."""

import json
import re

import numpy as np
import onnx
import pytest
from checks import each_simulator, needs, needs_simulator
from nets import Net, complex_fft, mlp
from test_cli import c4ml_command

import c4ml
from c4ml.arith.fft_plan import plan_pipeline
from c4ml.errors import HardwareError
from c4ml.verification.agreement import compare_with_model
from c4ml.verification.stimulus import make_stimulus
from c4ml.verification.verify import source_model

pytestmark = needs_simulator


def built(tmp_path, model, **options):
    c4ml.compile(model, name="top", **options).write(tmp_path / "design")
    return tmp_path / "design"


def edit(path, pattern, replacement):
    text, count = re.subn(pattern, replacement, path.read_text(), count=1)
    assert count == 1
    path.write_text(text)


def failure(folder, **options):
    with pytest.raises(HardwareError) as caught:
        c4ml.load(folder).verify(**options)
    return str(caught.value)


@each_simulator
def test_a_corrupted_twiddle_is_traced_to_the_fft(tmp_path, sim):
    folder = built(tmp_path, complex_fft(16))
    edit(folder / "rtl/top_fft0_rotator16_sample0_twiddle.v", r"(word_rom\[5\] = \d+'h\w+)(\w\w);", r"\g<1>00;")
    assert re.search(
        r"block fft0 \(node 'DFT1'\) is the first to differ: element \d+ of sample 0", failure(folder, sim=sim)
    )


def test_a_corrupted_weight_exits_1_and_names_the_layer(tmp_path):
    folder = built(tmp_path, mlp(), interval=200)
    weights = folder / "rtl/top_dense0_weights_rom.hex"
    words = weights.read_text().split()
    words[3] = f"{int(words[3], 16) ^ 4:x}"
    weights.write_text("\n".join(words) + "\n")
    done = c4ml_command("verify", folder, "--json")
    assert done.exit_code == 1
    assert "block dense0 (node 'MatMul2') is the first to differ: element 3 of sample 0" in done.stderr
    assert json.loads(done.stdout)["passed"] is False


def test_a_design_that_hangs_is_traced_to_the_block_that_stops(tmp_path):
    folder = built(tmp_path, mlp())
    edit(folder / "rtl/top_dense1.v", "assign out_valid = done;", "assign out_valid = 1'b0;")
    assert re.search("hangs.*block dense1 .* is the first to stop", failure(folder))


@pytest.mark.parametrize(
    ("file", "pattern", "replacement", "message"),
    [
        ("top_m_axis.v", "assign in_ready = out_ready;", "assign in_ready = 1'b1;", "test stalls"),
        ("top_m_axis.v", "assign out_last = beat_last;", "assign out_last = 1'b1;", "tlast came after 1 beats"),
        ("top_m_axis.v", "assign out_valid = in_valid;", "assign out_valid = in_valid && out_ready;", "no tvalid rose"),
        ("top_m_axis.v", r"beat;([\s\S]*?)!resetn", r"beat = 0;\g<1>1'b0", "test reset_in_mid_stream"),
        ("../manifest.json", r'"latency_cycles": \d+', '"latency_cycles": 200', "the manifest says 200"),
    ],
    ids=["ignores tready", "wrong tlast", "waits for tready", "keeps old data", "wrong latency"],
)
def test_protocol_faults_are_found(tmp_path, file, pattern, replacement, message):
    folder = built(tmp_path, mlp(), interval=12, layers={"dense1": {"simd": 5, "pe": 1}})
    edit(folder / "rtl" / file, pattern, replacement)
    assert re.search(message, failure(folder))


def model_failures(design, source):
    files = design._files | {"source.onnx": source.SerializeToString()}
    return compare_with_model(source_model(files), design._graph, make_stimulus(design._graph, 0, 200)).failures


def test_the_wrong_tie_rule_is_not_excused_as_a_rounding_edge():
    def halving(mode):
        net = Net()
        return net.model(net.quant(net.input(1, 16, scale=1.0), 6, 2.0, mode=mode))

    assert "steps from the model" in model_failures(c4ml.compile(halving("ROUND")), halving("HALF_UP"))[0]


def test_a_small_change_to_the_model_is_found_in_its_own_stretch():
    changed = mlp()
    (bias,) = (tensor for tensor in changed.graph.initializer if tensor.dims == [10])
    bias.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(bias) + np.float32(0.05), bias.name))
    (found,) = model_failures(c4ml.compile(mlp()), changed)
    assert "node 'Quant5'" in found


def test_a_noisy_fft_breaks_the_budget(monkeypatch):
    def coarser(*arguments):
        first, *others = plan_pipeline(*arguments)
        return first._replace(shift=first.shift + 1), *others

    monkeypatch.setattr("c4ml.lowering.cores.plan_pipeline", coarser)
    assert "90% are required" in model_failures(c4ml.compile(complex_fft(64), check=False), complex_fft(64))[0]


def test_waves_are_left_beside_earlier_ones(tmp_path):
    design = c4ml.compile(mlp(4, 3, 2))
    (tmp_path / "model.fst").write_text("mine")
    (tmp_path / "model.vcd").write_text("mine")
    report = design.verify(waves=tmp_path)
    assert re.fullmatch(r".*model_2\.(fst|vcd)", report.waves)
    assert {path.read_bytes() == b"mine" for path in tmp_path.iterdir()} == {True, False}


@needs("verilator")
def test_a_port_wider_than_2048_bits_is_read_whole():
    net = Net()
    assert c4ml.compile(net.model(net.op("Neg", net.input(1, 140, bits=16))), interval=1).verify(sim="verilator").passed
