"""chisel4ml's API, used as its scripts use it."""

import numpy as np
import pytest
from checks import by_qonnx, each_simulator, needs, needs_simulator, random_inputs
from nets import Net, log_mel, mlp
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.transformation.gemm_to_matmul import GemmToMatMul
from qonnx.util.cleanup import cleanup_model

import c4ml
from c4ml import generate, transform
from c4ml.errors import ToolError


def circuit_of(model, minimize="area", num_layers=None, **options):
    lbir = transform.qonnx_to_lbir(cleanup_model(ModelWrapper(model)))
    return generate.circuit(generate.accelerators(lbir, num_layers, minimize), lbir, **options)


def no_batch_axis():
    net = Net()
    return net.model(net.dense(net.relu(net.dense(net.input(5), 4)), 1))


def one_bit():
    net = Net()
    y = net.quant(net.dense(net.input(1, 9, bits=1, scale=1.0), 6, bits=1, scale=1.0), 1, 1.0)
    return net.model(net.dense(y, 3, bits=1, scale=1.0))


def flattened_whole():
    net = Net()
    y = net.op(
        "MaxPool", net.relu(net.conv(net.input(1, 2, 5, 5, bits=3), 2, [2, 2])), kernel_shape=[2, 2], strides=[2, 2]
    )
    return net.model(net.dense(net.op("Reshape", y, np.array([-1])), 2))


def pool_of_bits():
    net = Net()
    y = net.op("MaxPool", net.input(1, 2, 3, 3, bits=1, scale=1.0), kernel_shape=[2, 2], pads=[1] * 4, strides=[2, 2])
    return net.model(net.quant(y, 1, 1.0))


@needs_simulator
@pytest.mark.parametrize("minimize", ["area", "delay"])
@pytest.mark.parametrize("build", [no_batch_axis, one_bit, flattened_whole, pool_of_bits])
def test_a_circuit_equals_qonnx_with_or_without_the_batch_axis(build, minimize):
    circuit = circuit_of(model := build(), minimize)
    (x,) = random_inputs(circuit.design)
    expected = by_qonnx(model, x)
    assert np.ptp(expected) > 0
    np.testing.assert_allclose(circuit.predict(x), expected, atol=1e-5)
    for sample in (x[0], x[0, 0]) if x.shape[1] == 1 else (x[0],):
        np.testing.assert_allclose(circuit(sample, sim_timeout_sec=200).ravel(), expected[0].ravel(), atol=1e-5)
    assert circuit.delete_from_server()


@needs_simulator
def test_delay_is_parallel_and_area_is_folded():
    folded, parallel = circuit_of(mlp(), "area"), circuit_of(mlp(), "delay")
    assert folded.consumed_cycles is None
    for circuit, interval in ((folded, 12), (parallel, 1)):
        circuit(np.zeros((5, 12)))
        assert circuit.design.manifest["interval_cycles"] == interval
        assert circuit.consumed_cycles == pytest.approx(circuit.design.manifest["latency_cycles"] + 4 * interval, abs=3)


def test_delay_goes_as_fast_as_an_fft_allows():
    manifest = circuit_of(model := log_mel(points=16), "delay").design.manifest
    with pytest.raises(c4ml.C4mlError, match="cannot be reached"):
        c4ml.compile(model, interval=manifest["interval_cycles"] - 1)


def test_num_layers_ends_at_that_layers_quantizer():
    design, shorter = circuit_of(mlp(), num_layers=1).design, Net()
    (x,) = random_inputs(design)
    first_layer = shorter.model(shorter.relu(shorter.dense(shorter.input(1, 12), 10)))
    assert np.array_equal(design.predict(x), c4ml.compile(first_layer).predict(x))


@pytest.mark.filterwarnings("ignore:The GemmToMatMul")
def test_names_transformations_and_debugging(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    net = Net()
    wrapper = ModelWrapper(net.model(net.op("Gemm", net.input(1, 4), net.weights(4, 2), net.noise(2))))
    before = wrapper.model.SerializeToString()
    lbir = transform.qonnx_to_lbir(wrapper, name="../my net.v2", custom_trans_list=[GemmToMatMul()], debug=True)
    assert [layer.op_type for layer in lbir.layers] == ["MatMul"]
    assert [generate.accelerators(lbir)[0].name for _ in range(2)] == ["my_net_v2"] * 2
    assert sorted(path.name for path in tmp_path.iterdir()) == ["DEBUG_my_net_v2", "DEBUG_my_net_v2_2"]
    assert wrapper.model.SerializeToString() == before


def test_a_package_goes_beside_other_files_and_replaces_none(tmp_path):
    circuit = circuit_of(mlp())
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(c4ml.C4mlError):
        circuit.package(tmp_path)
    (tmp_path / "README.md").rename(tmp_path / "synth.tcl")
    for _ in range(2):
        circuit.package(str(tmp_path))
    assert (tmp_path / "synth.tcl").read_text() == "mine"
    assert c4ml.load(tmp_path).manifest["top"] == "chisel4ml_model"


@each_simulator
def test_a_call_leaves_its_waveform(sim, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    circuit = circuit_of(mlp(4, 3, 2), use_verilator=sim == "verilator", gen_waveform=True, waveform_type="vcd")
    circuit(np.zeros(4))
    assert "m_axis_tdata" in (text := circuit.waveform.read_text())
    assert sim[:6] in text.lower()


@needs("icarus")
def test_the_timeouts_hold():
    with pytest.raises(ToolError, match="did not finish in 0 s"):
        circuit_of(mlp(4, 3, 2))(np.zeros((300, 4)), sim_timeout_sec=0)
    with pytest.raises(ToolError, match="did not compile the design in 0 s"):
        circuit_of(mlp(4, 3, 3), gen_timeout_sec=0)(np.zeros(4))


@pytest.mark.parametrize(
    "call",
    [
        lambda lbir: generate.accelerators(mlp()),
        lambda lbir: generate.accelerators(lbir, minimize="power"),
        lambda lbir: generate.accelerators(lbir, num_layers=3),
        lambda lbir: generate.circuit([], lbir),
        lambda lbir: generate.circuit(generate.accelerators(lbir), lbir, waveform_type="png"),
        lambda lbir: transform.qonnx_to_lbir(mlp(), custom_trans_list=["tidy"]),
    ],
)
def test_misuse_is_refused(call):
    with pytest.raises(c4ml.C4mlError):
        call(transform.qonnx_to_lbir(mlp()))
