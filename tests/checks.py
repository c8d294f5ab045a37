"""Ways to check a design, from the cheapest to the most thorough."""

import subprocess
import warnings

import numpy as np
import pytest
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.core.onnx_exec import execute_onnx
from qonnx.transformation.infer_shapes import InferShapes

from c4ml.simulation.tools import find_tool
from c4ml.verification.agreement import samples_for_statistics
from c4ml.verification.stimulus import make_stimulus
from c4ml.verification.verify import check_model

TOOLS = {name: find_tool(name) for name in ("icarus", "verilator", "yosys")}


def needs(tool):
    return pytest.mark.skipif(bool(TOOLS[tool].problem), reason=f"{tool}: {TOOLS[tool].problem}")


needs_simulator = pytest.mark.skipif(all(TOOLS[t].problem for t in ("icarus", "verilator")), reason="no simulator")
each_simulator = pytest.mark.parametrize("sim", [pytest.param(t, marks=needs(t)) for t in ("icarus", "verilator")])


def kinds(design):
    return [block["kind"] for block in design.manifest["blocks"]]


def blocks(design, kind):
    return [block for block in design.manifest["blocks"] if block["kind"] == kind]


def check_numpy(design):
    """The half of `verify` that needs no simulator."""
    graph = design._graph
    comparison = check_model(design._files, graph, make_stimulus(graph, 0, samples_for_statistics(graph)))
    assert not comparison.failures, comparison.failures
    return comparison


def check_lint(design, folder):
    design.write(folder)
    if not TOOLS["verilator"].problem:
        manifest = design.manifest
        command = [TOOLS["verilator"].path, "--lint-only", "-Wall", "--top-module", manifest["top"]]
        done = subprocess.run([*command, *manifest["sources"]], cwd=folder, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")


def random_inputs(design, samples=6, seed=1):
    """On the ports' grids, one array to an input."""
    rng = np.random.default_rng(seed)
    return [
        rng.integers(port["min"], port["max"] + 1, (samples, *port["shape"])) * np.array(port["scale"]) + port["offset"]
        for port in design.manifest["inputs"]
    ]


def by_qonnx(model, *inputs):
    """The first output, by qonnx's executor."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        wrapper = ModelWrapper(model, make_deepcopy=True).transform(InferShapes())
        names = [tensor.name for tensor in wrapper.graph.input]
        feeds = (dict(zip(names, map(np.float32, sample), strict=True)) for sample in zip(*inputs, strict=True))
        return np.stack([execute_onnx(wrapper, feed)[wrapper.graph.output[0].name] for feed in feeds])


def check_equals_qonnx(model, design, samples=6):
    inputs = random_inputs(design, samples)
    got, expected = design.predict(*inputs), by_qonnx(model, *inputs)
    got = got[0] if isinstance(got, tuple) else got
    assert np.ptp(expected) > 0
    np.testing.assert_allclose(got.reshape(expected.shape), expected, rtol=0, atol=2e-5 * np.abs(expected).max())
