"""Write small QONNX models by hand. Each tensor carries one sample's values, from which quantizers take their scale."""

from typing import NamedTuple

import numpy as np
from onnx import helper, numpy_helper

from c4ml.frontend.evaluation import Evaluator

QONNX = "qonnx.custom_op.general"
DOMAINS = {
    **dict.fromkeys(["Quant", "IntQuant", "BipolarQuant", "Trunc", "MultiThreshold", "XnorPopcountMatMul"], QONNX),
    **dict.fromkeys(["Im2Col", "MaxPoolNHWC", "QuantAvgPool2d"], QONNX),
    **dict.fromkeys(["FFTreal", "lmfe"], "chisel4ml.preprocess"),
    "FFT_c4ml": "chisel4ml",
    "ISTFT": "c4ml.ops",
}


class T(NamedTuple):
    name: str
    value: np.ndarray

    @property
    def shape(self):
        return self.value.shape


def ints(*values):
    return np.array(values, np.int64)


class Net:
    def __init__(self, seed=0, opset=20):
        self.rng = np.random.default_rng(seed)
        self.nodes, self.constants, self.inputs = [], [], []
        self.opsets = [helper.make_opsetid(*pair) for pair in {"": opset, **dict.fromkeys(DOMAINS.values(), 1)}.items()]
        self.evaluator = Evaluator(helper.make_model(helper.make_graph([], "", [], []), opset_imports=self.opsets))

    def raw_input(self, *shape, reach=1.0):
        self.inputs.append(T(f"x{len(self.inputs)}", self.rng.uniform(-reach, reach, shape).astype(np.float32)))
        return self.inputs[-1]

    def input(self, *shape, bits=6, scale=0.25, **options):
        return self.quant(self.raw_input(*shape, reach=scale * 2 ** (bits - 1)), bits, scale, **options)

    def constant(self, value):
        exact = isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "iub"
        value = np.asarray(value) if exact else np.asarray(value, np.float32)
        self.constants.append(numpy_helper.from_array(value, f"c{len(self.constants)}"))
        return T(self.constants[-1].name, value)

    def ops(self, op_type, count, *operands, **attributes):
        operands = [o if o is None or isinstance(o, T) else self.constant(o) for o in operands]
        name = f"{op_type}{len(self.nodes)}"
        outputs = [f"{name}_{index}" for index in range(count)]
        inputs = [operand.name if operand else "" for operand in operands]
        node = helper.make_node(op_type, inputs, outputs, name, domain=DOMAINS.get(op_type, ""), **attributes)
        values = self.evaluator.run(node, [operand and operand.value for operand in operands])
        self.nodes.append(node)
        return [T(n, v.astype(np.float32) if v.dtype.kind == "f" else v) for n, v in zip(outputs, values, strict=True)]

    def op(self, op_type, *operands, **attributes):
        return self.ops(op_type, 1, *operands, **attributes)[0]

    def fitting_scale(self, x, bits):
        return max(float(np.abs(x.value[np.isfinite(x.value)]).max()), 1e-2) / 2 ** max(bits - 1, 1)

    def quant(self, x, bits=4, scale=None, zero=0, signed=1, narrow=0, mode="ROUND"):
        scale = self.fitting_scale(x, bits) if scale is None else scale
        return self.op("Quant", x, scale, zero, bits, signed=signed, narrow=narrow, rounding_mode=mode)

    def weights(self, *shape, bits=4, scale=0.125, **options):
        values = self.rng.uniform(-1, 1, shape) * np.asarray(scale) * 2 ** (bits - 1)
        return self.quant(self.constant(values), bits, scale, **options)

    def dense(self, x, neurons, **options):
        return self.op("Add", self.op("MatMul", x, self.weights(x.shape[-1], neurons, **options)), self.noise(neurons))

    def conv(self, x, channels, kernel, group=1, bits=4, **attributes):
        weights = self.weights(channels, x.shape[1] // group, *kernel, bits=bits)
        return self.op("Conv", x, weights, self.noise(channels), group=group, kernel_shape=kernel, **attributes)

    def batch_norm(self, x):
        size = x.shape[1]
        return self.op("BatchNormalization", x, *self.noise(3, size), self.rng.uniform(0.5, 2, size))

    def relu(self, x, bits=4, scale=None):
        x = self.op("Relu", x)
        return self.quant(x, bits, self.fitting_scale(x, bits + 1) if scale is None else scale, signed=0)

    def noise(self, *shape):
        return self.rng.normal(size=shape)

    def model(self, *outputs):
        def described(tensors):
            kinds = (helper.np_dtype_to_tensor_dtype(t.value.dtype) for t in tensors)
            return [helper.make_tensor_value_info(t.name, k, t.shape) for t, k in zip(tensors, kinds, strict=True)]

        graph = helper.make_graph(self.nodes, "net", described(self.inputs), described(outputs), self.constants)
        return helper.make_model(graph, opset_imports=self.opsets, ir_version=9)


def mel_bank(bands, bins):
    edges = np.geomspace(1, bins, bands + 2) * 0.7 + np.linspace(0, bins * 0.3, bands + 2) - 1
    return np.stack([np.interp(np.arange(bins), edges[band : band + 3], [0, 1, 0]) for band in range(bands)])


def mlp(inputs=12, hidden=10, outputs=4, seed=0):
    net = Net(seed)
    return net.model(net.dense(net.relu(net.dense(net.input(1, inputs), hidden)), outputs))


def complex_fft(points, bits=16, frames=1, **attributes):
    net = Net()
    x = net.input(frames, points, 2, bits=bits, scale=1.0)
    return net.model(net.quant(net.op("DFT", x, None, np.int64(1), **attributes), bits, float(points)))


def log_mel(points=64, frames=2, bands=6, bits=12, spectrum_step=1.0):
    net = Net()
    x = net.input(1, frames, points, bits=bits, scale=1.0)
    x = net.op("FFTreal", x, np.hamming(points), np.int64(points), np.int64(frames))
    x = net.quant(x, 33, spectrum_step) if spectrum_step else x
    x = net.op("lmfe", x, mel_bank(bands, points // 2 + 1), *map(np.int64, (points, bands, frames)))
    return net.model(net.quant(x, 8, 1.0, signed=0))


def _short_time_spectrum(net, channels, points, hop, frames):
    x = net.op("Unsqueeze", net.input(channels, points + (frames - 1) * hop, bits=8, scale=2.0**-7), ints(-1))
    return net.op("STFT", x, np.int64(hop), np.hamming(points))


def spotter(points=32):
    """Log-mel features, a convolution of stride 2, a global pool and a dense layer."""
    net = Net()
    power = net.op("ReduceSumSquare", _short_time_spectrum(net, 1, points, points // 2, 9), ints(-1), keepdims=0)
    features = net.op("Log", net.op("Add", net.op("MatMul", power, mel_bank(6, points // 2 + 1).T), 0.1))
    x = net.relu(net.conv(net.op("Transpose", net.quant(features, 5), perm=[0, 2, 1]), 4, [3], strides=[2]))
    return net.model(net.dense(net.op("Flatten", net.op("GlobalMaxPool", x)), 3))


def masked_audio(channels=1):
    net = Net()
    spectrum = _short_time_spectrum(net, channels, 16, 4, 14)
    power = net.quant(net.op("ReduceSumSquare", spectrum, ints(-1), keepdims=0), 5, signed=0)
    mask = net.op("Unsqueeze", net.quant(net.op("Sigmoid", net.dense(power, 9)), 4, 1 / 16, signed=0), ints(-1))
    return net.model(
        net.quant(net.op("ISTFT", net.op("Mul", spectrum, mask), np.hamming(16), hop_length=4), 8, 2.0**-7)
    )
