"""Random graphs over a long time axis, from a seed: front ends, layers along time, and heads."""

import re
from contextlib import suppress

import numpy as np
from nets import ints, mel_bank
from random_graphs import DoesNotFit, RandomGraph, require

import c4ml
from c4ml.errors import HopError, IntervalError


class RandomStream(RandomGraph):
    """Tensors are [1, channels, time], or [1, channels, bins, time]."""

    def geometry(self, x, pooling=False):
        taps, stride = self.number(1 + pooling, 4), self.pick(1, 1, 1, 2, 3)
        dilation = 1 if pooling else self.pick(1, 1, 2, 3)
        reach = (taps - 1) * dilation
        pads = self.pick((0, 0), (0, 0), (0, 0), (reach, 0), (reach, 0), (reach // 2, reach - reach // 2))
        require(x.shape[-1] - reach > 2 * stride)
        across = [(self.pick(1, 3), 1, 1, self.number(0, 1) * (not pooling))] * (len(x.shape) == 4)
        require(all(x.shape[2] >= size and pad < size for size, _, _, pad in across))
        kernel, strides, dilations, before = map(list, zip(*across, (taps, stride, dilation, pads[0]), strict=True))
        return kernel, {"strides": strides, "dilations": dilations, "pads": [*before, *before[:-1], pads[1]]}

    def convolution(self, x):
        kernel, attributes = self.geometry(x)
        group, channels = self.pick((1, self.number(1, 4)), (1, 3), (x.shape[1], x.shape[1]))
        weights = self.weights((channels, x.shape[1] // group, *kernel), 0)
        return self.finish(self.net.op("Conv", x, weights, self.net.noise(channels), group=group, **attributes))

    def pooling(self, x):
        kernel, attributes = self.geometry(x, pooling=True)
        if self.chance(0.5):
            return self.net.op("MaxPool", x, kernel_shape=kernel, **attributes)
        return self.quantizer(self.net.op("AveragePool", x, kernel_shape=kernel, **attributes))

    def cut(self, x, start, stop, step=1):
        return self.net.op("Slice", x, ints(start), ints(stop), ints(-1), ints(step))

    def crop(self, x):
        require(x.shape[-1] > 12)
        return self.cut(x, self.number(0, 3), x.shape[-1] - self.number(0, 3), self.pick(1, 1, 2))

    def skip(self, x):
        """A branch along time, joined to its input at any delay."""
        taps, dilation = self.number(2, 3), self.number(1, 3)
        require((length := x.shape[-1] - (reach := (taps - 1) * dilation)) > 4)
        ones = [1] * (len(x.shape) - 3)
        weights = self.weights((x.shape[1], x.shape[1], *ones, taps), 0)
        branch = self.finish(self.net.op("Conv", x, weights, dilations=[*ones, dilation]))
        other = self.cut(x, start := self.number(0, reach), start + length)
        if self.chance(0.3):
            return self.net.op("Concat", branch, other, axis=1)
        return self.quantizer(self.net.op(self.pick("Add", "Add", "Mul"), branch, other))

    def normalize(self, x):
        return self.quantizer(self.net.op("Sub", x, self.quantizer(self.net.op("ReduceMean", x, ints(-1)))))

    def emphasize(self, x):
        return self.quantizer(self.net.op("Mul", x, np.linspace(0.5, 1, x.shape[-1])))

    def spectrum(self):
        """[channels, frames, bins, 2], and the window and hop."""
        net, size, channels = self.net, self.pick(8, 12, 16, 32), self.pick(1, 1, 1, 2)
        hop, window = self.pick(size // 2, size // 2, size // 4, 3), np.hamming(size)
        x = net.input(channels, size + hop * self.number(9, 18) + self.pick(0, 0, 1, 2), bits=8, scale=2.0**-7)
        if self.chance(0.3):
            pads = self.pick(ints(0, size // 2, 0, size // 2), ints(0, size - hop, 0, 0))
            x = net.op("Pad", x, pads, mode=self.pick("constant", "reflect"))
        return net.op("STFT", net.op("Unsqueeze", x, ints(-1)), np.int64(hop), window), window, hop

    def features(self):
        net = self.net
        power = net.op("ReduceSumSquare", self.spectrum()[0], ints(-1), keepdims=0)
        if self.chance(0.5):
            power = net.op("Log", net.op("Add", net.op("MatMul", power, mel_bank(4, power.shape[-1]).T), 0.1))
        x = net.op("Transpose", net.quant(power, 6), perm=[0, 2, 1])
        return x if x.shape[0] == 1 and self.chance(0.6) else net.op("Unsqueeze", x, ints(0))

    def audio(self):
        net, (spectrum, window, hop) = self.net, self.spectrum()
        power = net.quant(net.op("ReduceSumSquare", spectrum, ints(-1), keepdims=0), 5, signed=0)
        mask = net.op("Unsqueeze", net.relu(net.dense(power, power.shape[-1])), ints(-1))
        return net.quant(net.op("ISTFT", net.op("Mul", spectrum, mask), window, hop_length=hop), 8)

    def head(self, x):
        net = self.net
        match self.pick("dense", "pool", "last", "none", "none"):
            case "none":
                return x
            case "pool":
                x = self.quantizer(net.op(self.pick("GlobalAveragePool", "GlobalMaxPool"), x))
            case "last":
                x = self.cut(x, -self.number(1, 2), x.shape[-1])
        return net.dense(net.op("Flatten", x), 3)

    def model(self, layers):
        if self.chance(0.12):
            return self.net.model(self.audio())
        sizes = (self.number(1, 3), *[self.number(3, 5)] * self.chance(0.2), self.number(20, 60))
        x = self.features() if self.chance(0.3) else self.net.input(1, *sizes, signed=self.pick(0, 1))
        first = x
        for _ in range(layers):
            usual = [self.convolution] * 6 + [self.pooling, self.skip] * 3 + [self.crop]
            with suppress(DoesNotFit):
                x = self.pick(*usual * 2, self.normalize, self.emphasize)(x)
        return self.net.model(self.head(x), *[self.net.op("Neg", first)] * self.chance(0.1))


def random_stream(number):
    """A model, and the options of an endless design for it."""
    graph = RandomStream(number)
    model = graph.model(layers=1 + number % 4)
    length, options = model.graph.input[0].type.tensor_type.shape.dim[-1].dim_value, {"stream": 1}
    try:
        c4ml.compile(model, **options)
    except HopError as error:
        options["stream"] = error.least
    options["stream"] *= min(graph.pick(1, 1, 1, 2, 3, 5, 16), length // options["stream"])
    if graph.chance(0.3):
        options["interval"] = graph.pick(1, 4, 20, 100, 1000)
    elif graph.chance(0.4):
        options |= {"sample_rate": 1000, "clock": graph.pick(1000, 2500, 10_300, 50_000, 200_000)}
    return model, options


def compile_stream(model, options):
    try:
        return c4ml.compile(model, **options)
    except IntervalError as error:
        least = int(re.findall(r"\d+", str(error))[-1])
        slower = {"clock" if "--clock" in str(error) else "interval": least}
        return compile_stream(model, options | slower)
