"""Random graphs of every supported quantized layer, from a seed."""

import random
from contextlib import suppress
from math import prod

import numpy as np
from nets import Net, ints

MODES = ["ROUND", "FLOOR", "CEIL", "UP", "DOWN", "HALF_UP", "HALF_DOWN"]
ACTIVATIONS = [
    "Relu",
    "Relu",
    "LeakyRelu",
    "PRelu",
    "Clip",
    "Tanh",
    "Sigmoid",
    "HardSwish",
    "SiLU",
    "Gelu",
    "Abs",
    None,
]
LARGEST_TENSOR = 600


class DoesNotFit(Exception):
    """The layer cannot follow this tensor, so another is drawn."""


def require(condition):
    if not condition:
        raise DoesNotFit


class RandomGraph:
    def __init__(self, seed):
        self.random, self.net = random.Random(seed), Net(seed)
        self.binary_scales = self.chance(0.4)  # exact ties only occur with these
        self.earlier = []

    def chance(self, share):
        return self.random.random() < share

    def pick(self, *options):
        return self.random.choice(options)

    def number(self, least, most):
        return self.random.randint(least, most)

    def scale(self, typical, shape=()):
        scales = typical * self.net.rng.uniform(0.6, 1.6, shape)
        return 2.0 ** np.round(np.log2(scales)) if self.binary_scales else scales

    def per_channel(self, x):
        return (x.shape[1], *[1] * (len(x.shape) - 2)) if len(x.shape) > 1 else ()

    # Quantizers and pointwise chains

    def int_quant(self, x):
        bits, signed = self.pick(1, 2, 3, 4, 4, 5, 6, 8), int(self.chance(0.6))
        scale = self.scale(self.net.fitting_scale(x, bits), self.per_channel(x) if self.chance(0.15) else ())
        zero = self.number(0, 2 ** (bits - 1)) if self.chance(0.25) and bits > 1 else 0
        narrow = int(self.chance(0.3) and bits > 1)
        return self.net.quant(x, bits, scale, zero, signed, narrow, self.pick("ROUND", "ROUND", *MODES))

    def qcdq(self, x):
        scale, zero = self.scale(self.net.fitting_scale(x, 4)), np.int8(self.number(-3, 3))
        codes = self.net.op("QuantizeLinear", x, scale, zero)
        if self.chance(0.7):
            codes = self.net.op("Clip", codes, np.int8(-8), np.int8(7))
        return self.net.op("DequantizeLinear", codes, scale, zero)

    def multi_threshold(self, x):
        rows = x.shape[1] if len(x.shape) in (2, 4) and self.chance(0.7) else 1
        thresholds = np.sort(self.net.noise(rows, self.pick(1, 3, 5, 7))) * self.net.fitting_scale(x, 2)
        thresholds = np.round(thresholds * 8) / 8 if self.binary_scales else thresholds
        return self.net.op("MultiThreshold", x, thresholds, out_dtype="INT8", out_bias=self.pick(0.0, -2.0, 0.5))

    def trunc(self, x):
        scale, mode = self.scale(self.net.fitting_scale(x, 7)), self.pick(*MODES)
        if self.chance(0.5):
            return self.net.op("Trunc", x, scale, 0, 8, 5, rounding_mode=mode)
        return self.net.op("Trunc", x, scale, 0, 8, scale * 8, 4, rounding_mode=mode, signed=1)

    def bipolar(self, x):
        return self.net.op("BipolarQuant", x, self.scale(0.5))

    def quantizer(self, x):
        return self.pick(*[self.int_quant] * 7, self.qcdq, self.multi_threshold, self.trunc, self.bipolar)(x)

    def activation(self, x):
        net = self.net
        if len(x.shape) > 1 and not self.binary_scales and self.chance(0.4):
            x = net.batch_norm(x)
        match name := self.pick(*ACTIVATIONS):
            case None:
                return x
            case "PRelu":
                return net.op(name, x, net.noise(*self.per_channel(x)) / 3)
            case "Clip":
                return net.op(name, x, -1.0, 6.0)
            case "SiLU":
                return net.op("Mul", x, net.op("Sigmoid", x))
            case _:
                return net.op(name, x)

    def finish(self, x):
        return self.quantizer(self.activation(x))

    def weights(self, shape, channel_axis):
        along = [size if axis == channel_axis % len(shape) else 1 for axis, size in enumerate(shape)]
        scale = self.scale(0.4 / prod(shape) ** 0.3, along if self.chance(0.3) else ())
        values = self.net.noise(*shape)
        if self.chance(0.15):
            return self.net.op("BipolarQuant", values, scale)
        bits, signed = self.pick(2, 3, 4, 4, 6, 8), int(self.chance(0.85))
        values = values * 2.0 ** (bits - 2) * (self.net.rng.random(shape) > self.pick(0, 0, 0.6))
        scale = scale / 2 ** (bits - 2)
        return self.net.quant(self.net.constant(values * scale), bits, scale, 0 if signed else 2 ** (bits - 1), signed)

    def bias(self, size):
        return np.round(self.net.noise(size) * 4) / 8 if self.binary_scales else self.net.noise(size) / 2

    # Layers

    def dense(self, x):
        require(len(x.shape) > 1)
        size = self.pick(1, 2, 3, 5, 7, 8, 12, 13)
        if len(x.shape) == 2 and self.chance(0.5):
            y = self.net.op("Gemm", x, self.weights((size, x.shape[1]), 0), self.bias(size), transB=1)
        elif len(x.shape) > 2 and self.chance(0.4):
            y = self.net.op("MatMul", self.weights((size, x.shape[-2]), 0), x)
        else:
            stack = x.shape[-3:-2] if self.chance(0.2) else ()
            y = self.net.op("MatMul", x, self.weights((*stack, x.shape[-1], size), -1))
        return self.finish(y)

    def window(self, x, pooling):
        require(len(x.shape) in (3, 4))
        sizes = x.shape[2:]
        kernel = [self.number(1, 4) for _ in sizes]
        strides, dilations = [self.pick(1, 1, 2, 3) for _ in sizes], [self.pick(1, 1, 1, 2, 3) for _ in sizes]
        if pooling and self.chance(0.4):
            strides, dilations = kernel, [1] * len(sizes)
        if self.chance(0.15) and (not pooling or all(k >= s for k, s in zip(kernel, strides, strict=True))):
            return {"kernel_shape": kernel, "strides": strides, "auto_pad": self.pick("SAME_UPPER", "SAME_LOWER")}
        spans = [(k - 1) * d + 1 for k, d in zip(kernel, dilations, strict=True)]
        most = [k - 1 for k in kernel] if pooling else spans
        pads = [self.number(0, limit) * self.chance(0.7) for limit in most * 2]
        require(all(n + a + b >= s for n, a, b, s in zip(sizes, pads, pads[len(sizes) :], spans, strict=False)))
        require(all(n >= d and n >= s for n, d, s in zip(sizes, dilations, strides, strict=True)))
        return {"kernel_shape": kernel, "strides": strides, "dilations": dilations, "pads": pads}

    def conv(self, x):
        window = self.window(x, pooling=False)
        group = self.pick(1, 1, *(g for g in range(1, x.shape[1] + 1) if x.shape[1] % g == 0))
        channels = group * self.pick(1, 1, 2, 3, 4)
        weights = self.weights((channels, x.shape[1] // group, *window["kernel_shape"]), 0)
        return self.finish(self.net.op("Conv", x, weights, self.bias(channels), group=group, **window))

    def pool(self, x):
        window = self.window(x, pooling=True)
        window["ceil_mode"] = int("pads" in window and self.chance(0.3))
        if self.chance(0.5):
            return self.finish(self.net.op("AveragePool", x, count_include_pad=self.number(0, 1), **window))
        if self.chance(0.3):
            return self.quantizer(self.net.op("MaxPool", self.activation(x), **window))
        return self.net.op("MaxPool", x, **window)

    def reduce(self, x):
        require(len(x.shape) > 2)
        if self.chance(0.4):
            return self.finish(self.net.op(self.pick("GlobalAveragePool", "GlobalMaxPool"), x))
        axes = self.random.sample(range(1, len(x.shape)), self.number(1, len(x.shape) - 2))
        op = self.pick("ReduceMean", "ReduceMean", "ReduceSum", "ReduceMax", "ReduceMin")
        return self.finish(self.net.op(op, x, ints(*axes), keepdims=self.number(0, 1)))

    def pad(self, x):
        require(len(x.shape) > 1)
        mode = self.pick("constant", "constant", "constant", "edge", "reflect")
        first = 2 if len(x.shape) > 2 and self.chance(0.8) else 1
        pads = [self.number(0, min(2, size - 1)) * (axis >= first) for axis, size in [*enumerate(x.shape)] * 2]
        return self.net.op("Pad", x, ints(*pads), self.pick(0.0, 0.0, 0.3), mode=mode)

    def sibling(self, x):
        """Another tensor of x's shape: an earlier one, a branch, or a new input."""
        if (alike := [t for t in self.earlier if t.shape == x.shape]) and self.chance(0.4):
            return self.pick(*alike)
        if self.chance(0.2):
            return self.input(x.shape)
        for _ in range(self.number(1, 3)):
            if len(x.shape) in (3, 4):
                kernel = [self.pick(1, 2, 3) for _ in x.shape[2:]]
                weights = self.weights((x.shape[1], x.shape[1], *kernel), 0)
                x = self.finish(self.net.op("Conv", x, weights, auto_pad="SAME_LOWER", kernel_shape=kernel))
            else:
                require(x.shape[-1] <= 40)
                x = self.finish(self.net.op("MatMul", x, self.weights((x.shape[-1],) * 2, -1)))
        return x

    def join(self, x):
        other = self.sibling(x)
        if len(x.shape) > 2 and self.chance(0.2):
            other = self.quantizer(self.net.op("GlobalAveragePool", other))
        return self.finish(self.net.op(self.pick("Add", "Add", "Sub", "Mul", "Max"), x, other))

    def concat(self, x):
        require(len(x.shape) > 1)
        axis, other = self.number(1, len(x.shape) - 1), self.sibling(x)
        other = self.net.op("Slice", other, ints(0), ints(self.number(1, x.shape[axis])), ints(axis))
        y = self.net.op("Concat", *self.pick((x, other), (other, x), (x, other, x)), axis=axis)
        return self.quantizer(y) if self.chance(0.7) else y

    def split(self, x):
        axis = self.number(0, len(x.shape) - 1)
        require(x.shape[axis] % 2 == 0)
        a, b = self.net.ops("Split", 2, x, axis=axis, num_outputs=2)
        return self.finish(self.net.op(self.pick("Add", "Mul"), a, self.quantizer(b)))

    def slice(self, x):
        axis = self.number(0, len(x.shape) - 1)
        start, step = self.number(0, x.shape[axis] - 1), self.pick(1, 1, 2, -1)
        return self.net.op("Slice", x, ints(start), ints(1000 * step), ints(axis), ints(step))

    def relabel(self, x):
        rank = len(x.shape)
        match self.pick("Flatten", "Reshape", "Transpose", "Squeeze", "Unsqueeze"):
            case "Flatten":
                return self.net.op("Flatten", x)
            case "Reshape":
                return self.net.op(
                    "Reshape", x, ints(1, self.pick(*(n for n in (1, 2, 3, 4) if x.value.size % n == 0)), -1)
                )
            case "Transpose":
                return self.net.op("Transpose", x, perm=[0, *self.random.sample(range(1, rank), rank - 1)])
            case "Squeeze":
                require(rank > 2 and 1 in x.shape[1:])
                return self.net.op("Squeeze", x, ints(x.shape.index(1, 1)))
        require(rank < 4)
        return self.net.op("Unsqueeze", x, ints(self.number(1, rank)))

    def upsample(self, x):
        require(len(x.shape) == 4)
        if x.shape[1] % 4 == 0:
            return self.net.op("DepthToSpace", x, blocksize=2, mode=self.pick("DCR", "CRD"))
        scales = [1, 1, self.pick(1, 2, 3), self.pick(1.5, 2, 3)]
        return self.net.op("Resize", x, None, scales, coordinate_transformation_mode="asymmetric", nearest_mode="floor")

    # The graph

    def input(self, shape):
        return self.pick(self.int_quant, self.int_quant, self.int_quant, self.qcdq, self.bipolar)(
            self.net.raw_input(*shape)
        )

    def grow(self, x):
        layers = [self.dense, self.conv, self.conv, self.conv, self.pool, self.pool, self.reduce, self.pad, self.join]
        layers += [self.join, self.concat, self.split, self.slice, self.relabel, self.relabel, self.upsample]
        while True:
            before = list(self.net.inputs), list(self.net.nodes)
            with suppress(DoesNotFit):
                y = self.pick(*layers)(x)
                require(1 < y.value.size <= LARGEST_TENSOR and np.isfinite(y.value).all() and np.ptp(y.value) > 0)
                return y
            self.net.inputs, self.net.nodes = before

    def ending(self, x):
        match self.number(0, 7):
            case 0:
                return self.net.op(
                    "ArgMax", x, axis=self.number(0, len(x.shape) - 1), select_last_index=self.number(0, 1)
                )
            case 1 | 2:
                size = self.number(2, 6)
                y = self.net.op(
                    "Gemm", self.net.op("Flatten", x, axis=0), self.weights((x.value.size, size), 1), self.bias(size)
                )
                return self.pick(y, self.net.ops("TopK", 2, y, ints(1))[1], self.net.op("Relu", y))
        return x

    def model(self, layers):
        spatial = [self.number(2, 9) for _ in range(self.pick(0, 1, 2, 2))]
        x = self.input((1, self.number(1, 5) if spatial else self.number(2, 24), *spatial))
        while np.ptp(x.value) == 0:
            self.net.inputs, self.net.nodes = [], []
            x = self.input(x.shape)
        for _ in range(layers):
            self.earlier.append(x)
            x = self.grow(x)
        outputs = [self.ending(x)]
        if layers > 1 and self.chance(0.2):
            outputs.append(self.pick(*self.earlier[1:]))
        return self.net.model(*outputs)


def random_model(seed, layers):
    return RandomGraph(seed).model(layers)


def random_interval(seed):
    """None for the default, and otherwise anything from fully parallel to deeply folded."""
    chance = random.Random(f"interval {seed}")
    return None if chance.random() < 0.2 else int(2 ** chance.uniform(0, 12))
