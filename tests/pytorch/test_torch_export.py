"""`export` and `link`."""

import brevitas.nn as qnn
import numpy as np
import onnx
import pytest
import torch
from checks import needs_simulator
from modules import Calling, by_brevitas, each_exporter, fixed, op_types, samples
from test_plugins import example_model
from torch import Tensor, nn

import c4ml
from c4ml import plugins
from c4ml.cli.listing import supported_ops
from c4ml.torch import export, link


def own_op(name, function):
    op = torch.library.custom_op(f"tests::{name}", function, mutates_args=())
    op.register_fake(function)
    return op


def between_quantizers(function, **parts):
    return nn.Sequential(fixed(6, 0.25), Calling(function, **parts), fixed(8, 0.25))


def check_agrees(module, model, x):
    expected = module.eval()(x).detach().numpy()
    assert np.ptp(expected) > 0
    np.testing.assert_allclose(c4ml.compile(model).predict(x), expected, atol=1e-5)


def test_export_saves_the_model_and_leaves_the_module_training(tmp_path):
    module = nn.Sequential(fixed(6, 0.25), qnn.QuantLinear(8, 5), nn.BatchNorm1d(5), qnn.QuantReLU(bit_width=4))
    module(x := samples(6, 40, 8) / 4).sum().backward()
    model = export(module, x[:1].double().numpy(), tmp_path / "new/model.onnx", input_names=["features"])
    assert module.training
    assert onnx.load(tmp_path / "new/model.onnx") == model
    assert model.graph.input[0].name == "features"
    assert b".py" not in model.SerializeToString()
    check_agrees(module, model, x)


def test_an_op_with_no_onnx_form_is_decomposed():
    library = torch.library.Library("tests", "FRAGMENT")
    library.define("shrink(Tensor x) -> Tensor")
    library.impl("shrink", lambda x: x - x.clamp(-1, 1), "CompositeImplicitAutograd")
    module = between_quantizers(lambda _, x: torch.ops.tests.shrink(x) + torch.diff(x, append=x[:, :1]).flip(-1))
    check_agrees(module, export(module, torch.zeros(1, 8)), samples(6, 9, 8) / 4)


def test_an_op_with_no_decomposition_is_named_and_the_module_still_trains():
    def opaque(x: Tensor) -> Tensor:
        return x * 2

    op = own_op("opaque", opaque)
    module = nn.Sequential(qnn.QuantLinear(4, 4), Calling(lambda _, x: op(x.detach()) + x))
    with pytest.raises(c4ml.C4mlError, match=r"tests::opaque has no ONNX form.*c4ml\.torch\.link"):
        export(module, torch.zeros(1, 4))
    module(torch.ones(1, 4)).sum().backward()
    assert module[0].weight.grad.any()


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (Calling(lambda _, x: x if x.sum() > 0 else -x), "control flow"),
        (nn.Linear(3, 2), "cannot export the module .RuntimeError"),
        (abs, "Pass a torch.nn.Module"),
    ],
)
def test_what_cannot_be_exported_is_refused(module, message, tmp_path):
    with pytest.raises(c4ml.C4mlError, match=message):
        export(module, torch.ones(1, 4), tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def emphasis(x: Tensor, alpha: float = 0.5) -> Tensor:
    return x - alpha * nn.functional.pad(x[..., :-1], (1, 0))


def snake(x: Tensor, alpha: Tensor) -> Tensor:
    return x + torch.sin(alpha * x) ** 2 / alpha


def total(x: Tensor) -> Tensor:
    return x.cumsum(-1)


LINKED = {
    "decomposition": (emphasis, "PreEmphasis", lambda op: between_quantizers(lambda _, x: op(x))),
    "pointwise": (
        snake,
        "Snake",
        lambda op: between_quantizers(lambda m, x: op(x, m.alpha), alpha=nn.Parameter(torch.arange(1.0, 7))),
    ),
    "block": (total, "RunningSum", lambda op: between_quantizers(lambda _, x: op(x))),
}


@needs_simulator
@each_exporter
@pytest.mark.parametrize("kind", LINKED)
def test_one_call_links_an_op_to_each_kind_of_plugin(kind, dynamo):
    function, op_type, build = LINKED[kind]
    example_model(kind)
    link(op := own_op(function.__name__, function), f"acme::{op_type}")
    module, x = build(op).eval(), samples(6, 9, 6) / 4
    model = export(module, x[:1]) if dynamo else by_brevitas(module, x[:1], dynamo)
    assert op_types(model) == [op_type]
    assert np.array_equal(c4ml.compile(model).simulate(x), module(x).detach())
    assert f"tests.{function.__name__}" in supported_ops()[-1]["limits"]


@each_exporter
def test_every_type_of_argument_and_several_results_reach_the_plugin(dynamo):
    def halves(
        x: Tensor, bias: Tensor | None, taps: list[float], cuts: list[int], *, mode: str, flip: bool, gain: int = 3
    ) -> tuple[Tensor, Tensor]:
        return x[:, : cuts[0]] * taps[0] * gain, x[:, cuts[1] :] * taps[1]

    seen = []

    @plugins.decomposition("acme::Halves")
    def decomposed(op, x, **attributes):
        seen.append(attributes)
        return halves(x, None, **attributes)

    link(op := own_op("halves", halves), decomposed)
    module = between_quantizers(lambda _, x: torch.sub(*op(x, None, [0.5, 2.0], [3, 5], mode="odd", flip=True)))
    x = samples(6, 9, 8) / 4
    check_agrees(module, export(module, x[:1], dynamo=dynamo), x)
    assert seen[-1] == {"taps": [0.5, 2.0], "cuts": [3, 5], "mode": "odd", "flip": 1, "gain": 3}


def test_an_op_that_differs_from_its_plugin_is_refused():
    plugins.pointwise("acme::Snake")(lambda x, alpha: x + np.cos(alpha * x) ** 2 / alpha)
    link(op := own_op("snake", snake), "acme::Snake")
    with pytest.raises(c4ml.C4mlError, match=r"'acme::Snake'.*tests\.snake.*different results"):
        export(LINKED["pointwise"][2](op), samples(6, 1, 6) / 4)


def test_a_bad_link_is_refused():
    with pytest.raises(c4ml.C4mlError, match="not a plug-in"):
        link(own_op("total", total), "acme::Absent")
    with pytest.raises(c4ml.C4mlError, match=r"not a torch\.library op"):
        link(total, "acme::Absent")
