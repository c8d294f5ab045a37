"""Random spectral models, from a seed, spelled as PyTorch's exporter spells them."""

import numpy as np
from nets import ints, mel_bank
from random_graphs import MODES, RandomGraph

LENGTHS = [
    2,
    3,
    4,
    5,
    6,
    7,
    8,
    9,
    10,
    12,
    13,
    15,
    16,
    18,
    20,
    22,
    24,
    30,
    32,
    36,
    45,
    50,
    60,
    64,
    75,
    96,
    128,
    200,
    256,
]
LONG_LENGTHS = [400, 480, 512, 960, 1024]


class RandomSpectrum(RandomGraph):
    """Complex tensors are [1, frames, bins, 2]."""

    def length(self, most=256):
        return self.pick(*(n for n in LENGTHS + LONG_LENGTHS if n <= most))

    def signal(self, *shape):
        bits = self.number(5, 16)
        step, unsigned = self.pick(1.0, self.scale(2.0 ** (1 - bits))), self.chance(0.1)
        options = {"signed": 0, "zero": 2 ** (bits - 1)} if unsigned else {"narrow": self.number(0, 1)}
        return self.net.input(*shape, bits=bits, scale=step, **options)

    def window(self, size):
        return self.pick(np.hamming, np.hanning, np.blackman, np.ones)(size + 2)[1:-1]

    def quantized(self, x, bits=None):
        bits = bits or self.number(6, 16)
        # UP jumps by two steps at zero, which no noise budget can meet.
        mode = self.pick("ROUND", "ROUND", "ROUND", *(mode for mode in MODES if mode != "UP"))
        return self.net.quant(x, bits + self.pick(0, 2, 12), self.scale(self.net.fitting_scale(x, bits)), mode=mode)

    def dft(self, x, length, axis=2, **attributes):
        y = self.net.op("DFT", x, np.int64(length), np.int64(axis), **attributes)
        return self.net.op("Mul", y, self.pick(length**-0.5, 1 / length)) if self.chance(0.2) else y

    def parts(self, z):
        if self.chance(0.5):
            return [self.net.op("Gather", z, np.int64(part), axis=-1) for part in range(2)]
        sliced = (self.net.op("Slice", z, ints(part), ints(part + 1), ints(-1)) for part in range(2))
        return [self.net.op("Squeeze", part, ints(-1)) for part in sliced]

    def joined(self, real, imaginary):
        return self.net.op("Concat", *(self.net.op("Unsqueeze", p, ints(-1)) for p in (real, imaginary)), axis=-1)

    # Sources of a complex tensor

    def transform(self):
        points, parts = self.length(1024), self.number(1, 2)
        x = self.signal(1, self.number(1, 3), max(points + self.pick(0, 0, 0, -3, 2), 2), parts)
        if self.chance(0.4):
            x = self.net.op("Mul", x, self.window(x.shape[2])[:, None])
        inverse = self.chance(0.2)
        return self.dft(x, points, inverse=int(inverse), onesided=int(parts == 1 and not inverse and self.chance(0.7)))

    def two_dimensional(self):
        rows, columns, parts = self.length(16), self.length(24), self.number(1, 2)
        y = self.dft(self.signal(1, rows, columns, parts), columns, onesided=2 - parts)
        return self.dft(y, rows, axis=1, inverse=int(self.chance(0.3)))

    def short_time(self):
        size, parts = max(self.length(400), 4), self.pick(1, 1, 1, 2)
        hop = self.number(max(size // 5, 1), size + 2)
        x = self.signal(1, size + hop * self.number(0, 4) + self.number(0, hop), parts)
        if self.chance(0.6):
            pads = ints(0, size // 2, 0, 0, size // 2, 0)
            x = self.net.op("Pad", x, pads, mode=self.pick("reflect", "reflect", "constant", "edge"))
        margin = self.pick(0, 0, size // 5)
        window = np.pad(self.window(size - 2 * margin), margin)
        return self.net.op("STFT", x, np.int64(hop), window, np.int64(size), onesided=2 - parts)

    def from_polar(self):
        shape = (1, self.number(1, 2), self.length(32))
        radius, phase = (
            self.signal(*shape),
            self.net.input(*shape, bits=(bits := self.number(5, 12)), scale=2.0 ** (3 - bits)),
        )
        return self.joined(*(self.net.op("Mul", radius, self.net.op(wave, phase)) for wave in ("Cos", "Sin")))

    def pairs(self):
        return self.signal(1, self.number(1, 2), self.length(32), 2)

    # Complex to complex

    def product(self, z):
        net, (a, b) = self.net, self.parts(z)
        c, d = self.parts(self.signal(*z.shape)) if self.chance(0.4) else net.noise(2, z.shape[2])
        real = net.op("Sub", net.op("Mul", a, c), net.op("Mul", b, d))
        return self.joined(real, net.op("Add", net.op("Mul", a, d), net.op("Mul", b, c)))

    def conjugate(self, z):
        real, imaginary = self.parts(z)
        return self.joined(real, self.net.op("Neg", imaginary))

    def sum(self, z):
        other = self.signal(*z.shape)
        return self.net.op("Add", z, self.net.op("Mul", other, np.abs(z.value).max() / np.abs(other.value).max()))

    # Endings

    def power(self, z):
        if self.chance(0.5):
            return self.net.op("Pow", self.magnitude(z), 2.0)
        return self.net.op("Add", *(self.net.op("Pow", part, 2.0) for part in self.parts(z)))

    def magnitude(self, z):
        return self.net.op("ReduceL2", z, ints(-1), keepdims=0)

    def angle(self, z):
        return atan2(self.net, *reversed(self.parts(self.quantized(z))))

    def inverse(self, z):
        bins = z.shape[2]
        if self.chance(0.3) or bins > 129:
            return self.dft(z, self.length(256), inverse=1)
        return self.dft(z, 2 * bins - self.pick(2, 2, 1), inverse=1, onesided=1)

    def features(self, z):
        net, bins = self.net, z.shape[2]
        y = self.pick(self.power, self.power, self.magnitude)(z)
        if bins > 16:
            bank = mel_bank(self.number(3, min(bins // 4, 24)), bins)
            transposed = self.chance(0.5) and net.op("Transpose", y, perm=[0, 2, 1])
            y = net.op("MatMul", bank, transposed) if transposed else net.op("MatMul", y, bank.T)
        floor = np.abs(y.value).max() * 10.0 ** -self.number(2, 7) + 1e-12
        y = net.op("Log", net.op("Add", y, floor) if self.chance(0.5) else net.op("Clip", y, floor))
        y = net.op("Mul", y, self.pick(1, 10 / np.log(10)))
        if self.chance(0.25):
            size = y.shape[2]
            y = net.op("MatMul", y, np.cos(np.pi / size * np.outer(np.arange(size) + 0.5, np.arange(min(size, 5)))))
        return net.quant(y, 12, self.scale(net.fitting_scale(y, self.number(5, 8))))

    def chisel4ml(self):
        net, points, frames = self.net, 2 ** self.number(2, 10), self.number(1, 3)
        y = net.op("FFTreal", self.signal(1, frames, points), self.window(points), np.int64(points), np.int64(frames))
        y = self.quantized(y) if self.chance(0.8) else y
        if points >= 32 and self.chance(0.6):
            bands = self.number(3, min(points // 6, 24))
            y = net.op("lmfe", y, mel_bank(bands, points // 2 + 1), *map(np.int64, (points, bands, frames)))
            y = net.quant(y, 8, 1.0, signed=self.number(0, 1))
        return self.dense(net.op("Flatten", y)) if self.chance(0.3) else y

    def model(self):
        if self.chance(0.12):
            return self.net.model(self.chisel4ml())
        sources = [self.transform] * 3 + [self.short_time] * 3 + [self.two_dimensional, self.from_polar, self.pairs]
        z = self.pick(*sources)()
        if self.chance(0.3):
            z = self.pick(self.product, self.product, self.conjugate, self.sum, self.quantized)(z)
        ending = self.pick(None, None, self.power, self.magnitude, self.angle, self.inverse, self.features)
        y = ending(z) if ending else z
        return self.net.model(y if ending == self.features or self.chance(0.15) else self.quantized(y))


def atan2(net, y, x):
    arctangent = net.op("Atan", net.op("Div", y, x))
    turned = net.op(
        "Where", net.op("Greater", y, 0.0), net.op("Add", arctangent, np.pi), net.op("Sub", arctangent, np.pi)
    )
    angle = net.op("Where", net.op("Less", x, 0.0), turned, arctangent)
    return net.op("Where", net.op("IsNaN", angle), 0.0, angle)


def random_spectral_model(seed):
    return RandomSpectrum(seed).model()


def random_spectral_interval(seed, default):
    """From eight samples to a clock to so few that a memory-based FFT will do; None for the default."""
    share = [None, None, None, 1 / 8, 1 / 4, 1 / 2, 1 / 2, 2, 3, 10, 40][seed % 11]
    return share and max(round(default * share), 1)
