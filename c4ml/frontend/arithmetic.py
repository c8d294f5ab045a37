"""Elementwise arithmetic and activations."""

from functools import reduce

import numpy as np
from onnx import helper

from c4ml.arith.arrays import Array
from c4ml.errors import UnsupportedError
from c4ml.frontend.evaluation import along_axis
from c4ml.frontend.registry import decomposes
from c4ml.frontend.site import Site, Tensor, Value

_UNARY = {
    name: name.lower()
    for name in (
        *("Abs", "Ceil", "Erf", "Exp", "Floor", "HardSwish", "Log", "Mish", "Reciprocal", "Round"),
        *("Sigmoid", "Sign", "Softplus", "Softsign", "Sqrt", "Tanh", "Atan"),
    )
}


def _tensor_first(one: Value, other: Value) -> tuple[Tensor, Value]:
    if isinstance(one, Tensor):
        return one, other
    assert isinstance(other, Tensor)
    return other, one


def _add(site: Site, one: Value, other: Value) -> Tensor:
    x, addend = _tensor_first(one, other)
    return site.apply("add", x, addend) if isinstance(addend, Tensor) else site.affine(x, bias=addend)


def _multiply(site: Site, one: Value, other: Value) -> Tensor:
    x, factor = _tensor_first(one, other)
    if not isinstance(factor, Tensor):
        return site.affine(x, gain=factor)
    return site.apply("square", x) if factor == x else site.apply("mul", x, factor)


def _subtract(site: Site, one: Value, other: Value) -> Tensor:
    return _add(site, one, site.affine(other, -1.0) if isinstance(other, Tensor) else -other.astype(float))


def _values(site: Site) -> list[Value]:
    return [operand for operand in site.operands if operand is not None]


def _tensors_first(site: Site) -> tuple[Tensor, list[Value]]:
    first, *others = sorted(_values(site), key=lambda operand: not isinstance(operand, Tensor))
    assert isinstance(first, Tensor)
    return first, others


@decomposes(*_UNARY)
def _unary(site: Site) -> Tensor:
    return site.apply(_UNARY[site.node.op_type], site.tensor())


@decomposes("Sin", "Cos")
def _wave(site: Site) -> Tensor:
    site.graph.has_complex = True  # as the parts of a phasor
    return site.apply(site.node.op_type.lower(), site.tensor())


@decomposes("IsNaN", limits="within an atan2")
def _is_nan(site: Site) -> Tensor:
    return site.apply("isnan", site.tensor())


@decomposes("Add", "Sum")
def _sum(site: Site) -> Tensor:
    first, others = _tensors_first(site)
    return reduce(lambda total, addend: _add(site, total, addend), others, first)


@decomposes("Sub")
def _sub(site: Site) -> Tensor:
    return _subtract(site, *_values(site))


@decomposes("Mul")
def _mul(site: Site) -> Tensor:
    return _multiply(site, *_values(site))


@decomposes("Div")
def _div(site: Site) -> Tensor:
    dividend, divisor = _values(site)
    if isinstance(divisor, Tensor):
        return _multiply(site, dividend, site.apply("reciprocal", divisor))
    with np.errstate(divide="ignore"):
        return _multiply(site, dividend, 1 / divisor.astype(float))


@decomposes("Neg")
def _neg(site: Site) -> Tensor:
    return site.affine(site.tensor(), -1.0)


@decomposes("Pow", limits="a constant exponent, or a constant positive base")
def _pow(site: Site) -> Tensor:
    if isinstance(base := site.operands[0], np.ndarray) and np.all(base > 0):
        return site.apply("exp", site.affine(site.tensor(1), np.log(base.astype(float))))
    x, exponent = site.tensor(), site.constant(1).astype(float)
    if np.all(exponent < 0):
        x, exponent = site.apply("reciprocal", x), -exponent
    if np.any(exponent < 0):
        raise UnsupportedError("its exponents have both signs. Split the tensor")
    for power, function in ((2, "square"), (0.5, "sqrt"), (1, None)):
        if np.all(exponent == power):
            x = site.broadcast(x, exponent.shape)
            return site.apply(function, x) if function else x
    return site.apply("pow", x, exponent)


@decomposes("Max", "Min", integers="keeps")
def _extreme(site: Site) -> Tensor:
    first, others = _tensors_first(site)
    return reduce(lambda best, other: site.apply(site.node.op_type.lower(), best, other), others, first)


@decomposes("Relu", integers="keeps")
def _relu(site: Site) -> Tensor:
    return site.apply("max", site.tensor(), 0.0)


@decomposes("Clip", integers="keeps")
def _clip(site: Site) -> Tensor:
    x = site.tensor()
    for function, limit in (("max", site.setting("min", 1)), ("min", site.setting("max", 2))):
        if limit is not None and np.all(np.abs(limit) < 1e38):
            x = site.apply(function, x, np.asarray(limit, float).reshape(()))
    return x


@decomposes("LeakyRelu")
def _leaky_relu(site: Site) -> Tensor:
    return site.apply("leaky", site.tensor(), site.attributes.get("alpha", float(np.float32(0.01))))


@decomposes("PRelu")
def _prelu(site: Site) -> Tensor:
    return site.apply("leaky", site.tensor(), site.constant(1))


@decomposes("HardSigmoid")
def _hard_sigmoid(site: Site) -> Tensor:
    slope = site.attributes.get("alpha", float(np.float32(0.2)))
    line = site.affine(site.tensor(), slope, site.attributes.get("beta", 0.5))
    return site.apply("min", site.apply("max", line, 0.0), 1.0)


@decomposes("Elu")
def _elu(site: Site) -> Tensor:
    return site.apply("elu", site.tensor(), site.attributes.get("alpha", 1.0))


@decomposes("Celu")
def _celu(site: Site) -> Tensor:
    alpha = site.attributes.get("alpha", 1.0)
    return site.affine(site.apply("elu", site.affine(site.tensor(), 1 / alpha), 1.0), alpha)


@decomposes("Selu")
def _selu(site: Site) -> Tensor:
    curve = site.apply("elu", site.tensor(), site.attributes.get("alpha", float(np.float32(1.6732632423543772))))
    return site.affine(curve, site.attributes.get("gamma", float(np.float32(1.0507009873554805))))


@decomposes("Gelu")
def _gelu(site: Site) -> Tensor:
    return site.apply("gelu_tanh" if site.attributes.get("approximate") == "tanh" else "gelu", site.tensor())


@decomposes("Swish")
def _swish(site: Site) -> Tensor:
    gate = site.apply("sigmoid", site.affine(site.tensor(), site.attributes.get("alpha", 1.0)))
    return site.apply("mul", site.tensor(), gate)


@decomposes("Greater", "Less", "GreaterOrEqual", "LessOrEqual")
def _compare(site: Site) -> Tensor:
    left, right = _values(site)
    if site.node.op_type in ("Less", "GreaterOrEqual"):
        left, right = right, left
    strict = site.apply("positive", _subtract(site, left, right))
    return site.affine(strict, -1.0, 1.0) if site.node.op_type.endswith("Equal") else strict


@decomposes("Equal")
def _equal(site: Site) -> Tensor:
    return site.affine(site.apply("abs", site.apply("sign", _subtract(site, *_values(site)))), -1.0, 1.0)


@decomposes("Not")
def _not(site: Site) -> Tensor:
    return site.affine(site.tensor(), -1.0, 1.0)


@decomposes("And", "Or")
def _logic(site: Site) -> Tensor:
    return site.apply("min" if site.node.op_type == "And" else "max", *_tensor_first(*_values(site)))


@decomposes("Where")
def _where(site: Site) -> Tensor:
    condition, chosen, otherwise = _values(site)
    negated: Value = site.affine(condition, -1.0, 1.0) if isinstance(condition, Tensor) else ~condition

    def gated(gate: Value, value: Value) -> Value:
        return _multiply(site, gate, value) if Tensor in (type(gate), type(value)) else np.asarray(gate) * value

    return _add(site, gated(condition, chosen), gated(negated, otherwise))


@decomposes("BatchNormalization", limits="evaluation mode")
def _batch_norm(site: Site) -> Tensor:
    if site.attributes.get("training_mode"):
        raise UnsupportedError("it is in training mode. Call model.eval() before exporting")
    x = site.tensor()
    gain, bias, mean, variance = (along_axis(site.constant(i).astype(float), 1, x.rank) for i in range(1, 5))
    with np.errstate(all="ignore"):
        scaled: Array = gain / np.sqrt(variance + site.attributes.get("epsilon", float(np.float32(1e-5))))
    return site.affine(x, scaled, bias - mean * scaled)


@decomposes("Identity", "Dropout", integers="keeps")
def _identity(site: Site) -> Tensor:
    if site.constant(2, False):
        raise UnsupportedError("it is in training mode. Call model.eval() before exporting")
    return site.tensor()


@decomposes("Cast", limits="to float32 or float64; an index also to int32 or int64", integers="reads")
def _cast(site: Site) -> Tensor:
    dtype = np.dtype(helper.tensor_dtype_to_np_dtype(site.attributes["to"]))
    widens = site.on_integers and dtype.name in ("int32", "int64")
    if dtype.name not in ("float32", "float64") and not widens:
        raise UnsupportedError(f"a cast to {dtype.name} could round or wrap. Use a quantizer instead")
    return site.tensor()
