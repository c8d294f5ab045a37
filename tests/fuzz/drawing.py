"""The random choices that recipes share: inputs, operands, weights and quantizers."""

import numpy as np
from float_ops import ROUNDINGS, code_range
from graph_builder import GraphBuilder, ints, single
from tensors import Grid

MOST_INPUTS = 3
SHAPES = [(), (1,), (5,), (1, 2), (1, 3), (1, 4), (1, 6), (1, 8), (1, 12), (2, 3), (1, 2, 4), (1, 3, 5), (1, 2, 2, 3)]


class Unfit(Exception):
    """The recipe does not suit its operand, or made something that nobody would write."""


class Drawing(GraphBuilder):
    def __init__(self, seed):
        super().__init__(np.random.default_rng(seed))
        self.results = []  # of the recipes so far, for later ones to read
        self.wide = self.chance(0.5)  # whether units lie far from 1, and from each other

    def chance(self, share):
        return self.rng.random() < share

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def number(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def between(self, low, high):
        """Uniform in the logarithm."""
        return float(np.exp(self.rng.uniform(np.log(low), np.log(high))))

    def scale(self, about):
        if not 1e-30 < about < 1e30:
            raise Unfit
        return float(2.0 ** np.ceil(np.log2(about)) if self.chance(0.5) else single(about))

    def unit(self):
        return self.between(1e-9, 1e9) if self.wide and self.chance(0.6) else self.between(1e-3, 1)

    def axis(self, x):
        """One with several elements."""
        if x.size == 1:
            raise Unfit
        axis = self.pick(*(axis for axis, size in enumerate(x.shape) if size > 1))
        return axis - len(x.shape) * self.number(0, 1)

    def noise(self, x, *shape):
        return self.rng.normal(size=shape) * x.reach / 3

    def epsilon(self, x):
        return x.reach * self.between(1e-12 if self.chance(0.3) else 1e-6, 1e-2)

    # Operands

    def code_format(self, bits, signed):
        """A Quant's zero point and attributes."""
        narrow = int(bits > 1 and self.chance(0.2))
        zero = self.number(*code_range(bits, signed, narrow)) if bits > 1 and self.chance(0.25) else 0
        mode = self.pick(*ROUNDINGS) if self.chance(0.5) else "ROUND"
        return zero, {"signed": signed, "narrow": narrow, "rounding_mode": mode}

    def new_input(self, shape, about=None):
        bits = 24 if self.chance(0.02) else self.pick(self.number(1, 16), self.number(4, 10))
        scale, signed = self.scale(about / 2 ** (bits - 1) if about else self.unit()), int(self.chance(0.75))
        if bits == 1 and signed:
            return self.input(shape, Grid(2 * scale, -scale), (0, 1), "BipolarQuant", scale)
        zero, attributes = self.code_format(bits, signed)
        if np.frexp(scale)[0] != 0.5:
            attributes["rounding_mode"] = "ROUND"  # else the grid's own values lie on rounding edges
        codes = tuple(code - zero for code in code_range(bits, signed, attributes["narrow"]))
        return self.input(shape, Grid(scale), codes, "Quant", scale, zero, bits, **attributes)

    def operand(self, *shape):
        """Mostly the latest result, and sometimes an earlier one, which makes a fork. It is brought to `shape`."""
        if not self.results:
            self.results.append(self.new_input(shape or self.pick(*SHAPES)))
        x = self.results[-1] if self.chance(0.85) else self.pick(*self.results)
        return self.shaped(x, shape) if shape else x

    def row(self):
        """An operand with several elements along its last axis."""
        x = self.operand() if self.results else self.operand(*self.pick(*SHAPES[2:]))
        return x if x.shape and x.shape[-1] > 1 else self.shaped(x, (1, x.size if x.size > 1 else 3))

    def shaped(self, x, shape):
        size = int(np.prod(shape))
        if x.size != size:
            x = x if x.shape == (1, x.size) else self.op("Reshape", x, ints(1, -1))
            if x.size > size:
                x = self.op("Slice", x, ints(0), ints(size), ints(1))
            else:
                x = self.op("MatMul", x, self.weights(x.size, size))
        return x if x.shape == shape else self.op("Reshape", x, ints(*shape))

    def partner(self, x, alike=False):
        """Another tensor of the shape of `x`. If `alike`, its values are of a like size."""
        earlier = [y for y in self.results if y.shape == x.shape and y is not x]
        if earlier and self.chance(0.6):
            y = self.pick(*earlier)
        elif len(self.inputs) < MOST_INPUTS and self.chance(0.6):
            ratio = 2.0 ** self.rng.uniform(-40, 40) if self.wide and not alike else self.between(0.2, 5)
            return self.new_input(x.shape, x.reach * ratio)
        elif x.size > 1 and self.chance(0.5):
            y = self.op("Slice", x, ints(-1), ints(-(2**31)), ints(self.axis(x)), ints(-1))
        else:
            y = self.op(self.pick("Tanh", "Sigmoid", "Cos", "Relu"), self.within(x, 3))
        return self.within(y, x.reach) if alike else y

    def within(self, x, reach):
        """`x`, times a constant if its reach is far from this one."""
        if not x.reach or not reach:
            raise Unfit
        return x if 0.3 < reach / x.reach < 2 else self.op("Mul", x, self.scale(reach / x.reach / 1.4))

    def positive(self, x):
        """Something of `x` that is never negative."""
        if x.op in ("Relu", "Abs", "Exp", "Sigmoid", "ReduceSumSquare", "ReduceL1", "ReduceL2"):
            return x
        return self.op("Mul", x, x) if self.chance(0.3) else self.op(self.pick("Relu", "Abs"), x)

    def guarded(self, x):
        """`x`, which is not negative, kept off zero."""
        return self.op(self.pick("Add", "Add", "Max", "Clip"), x, self.epsilon(x))

    def weights(self, *shape, channel_axis=-1):
        unit, kept = self.unit() if self.chance(0.3) else 0.1, self.rng.random(shape) < self.pick(1, 1, 0.6)
        if self.chance(0.35):
            return self.constant(self.rng.normal(size=shape) * unit * kept)
        bits, scale = self.number(1, 8), self.scale(unit)
        if bits == 1:
            return self.op("BipolarQuant", self.rng.normal(size=shape), scale, grid=Grid(2 * scale, -scale))
        if self.chance(0.3):
            channels = np.ones(len(shape), int)
            channels[channel_axis] = shape[channel_axis]
            scale = single(scale * self.rng.uniform(0.3, 3, channels))
        zero = self.number(-1, 1) if self.chance(0.1) else 0
        codes = self.rng.integers(-(2 ** (bits - 1)), 2 ** (bits - 1), shape) * kept
        values = (codes + self.rng.uniform(-0.4, 0.4, shape)) * scale
        return self.op("Quant", values, scale, zero, bits, signed=1, narrow=0, rounding_mode="ROUND", grid=Grid(scale))

    # Quantizers

    def quantized(self, x):
        if not x.reach:
            raise Unfit
        return self.pick(*[self.quant] * 9, self.quantize_linear, self.thresholds, self.bipolar)(x)

    def fitting_scale(self, x, low, high):
        """For codes that are `low` to `high` from the zero point. Some saturate."""
        return self.scale(x.reach * self.pick(0.5, 1, 1.3, 2) / max(-low, high, 1))

    def quant(self, x, bits=None):
        bits = bits or self.pick(self.number(1, 16), self.number(4, 8))
        signed = int(self.chance(0.9 if np.any(x.values < 0) else 0.2))
        zero, attributes = self.code_format(bits, signed)
        scale = self.fitting_scale(x, *(code - zero for code in code_range(bits, signed, attributes["narrow"])))
        if x.shape and self.chance(0.1):
            scale = single(scale * self.rng.uniform(0.5, 2, x.shape[-1]))
        leap = -zero * scale if attributes["rounding_mode"] == "UP" else None
        grid = Grid(2 * scale, -scale) if bits == 1 and signed else Grid(scale, leap=leap)
        return self.op(self.pick("Quant", "Quant", "IntQuant"), x, scale, zero, bits, grid=grid, **attributes)

    def bipolar(self, x):
        scale = self.scale(self.unit())
        return self.op("BipolarQuant", x, scale, grid=Grid(2 * scale, -scale))

    def quantize_linear(self, x):
        kind = self.pick(np.int8, np.uint8, np.int8, np.uint8, np.int16, np.uint16)
        low, high = np.iinfo(kind).min, np.iinfo(kind).max
        zero = self.pick((low + high + 1) // 2, self.number(low, high))
        scale = self.fitting_scale(x, low - zero, high - zero)
        with self.reference_only():
            y = self.op("QuantizeLinear", x, scale, zero, low, high, grid=Grid(scale))
        self.node(
            "DequantizeLinear", [self.node("QuantizeLinear", [x, scale, kind(zero)]), scale, kind(zero)], [y.name]
        )
        return y

    def thresholds(self, x):
        if len(x.shape) < 2:
            return self.quant(x)
        layout = self.pick(*{2: ["NC"], 3: ["NWC", "NCW"], 4: ["NCHW", "NHWC"]}.get(len(x.shape), ["NC"]))
        bits, channels = self.number(1, 4), self.pick(1, x.shape[layout.index("C")])
        places = (np.arange(2**bits - 1) + self.rng.uniform(0.3, 1, (channels, 2**bits - 1))) / 2**bits
        levels = x.reach * (2 * places - 1 if np.any(x.values < 0) else places)
        step, origin = self.pick(1.0, 2.0, self.scale(self.unit())), self.pick(0.0, -(2.0 ** (bits - 1)))
        grid = Grid(step, origin * step)
        attributes = {"out_scale": step, "out_bias": grid.origin, "data_layout": layout, "out_dtype": "INT8"}
        return self.op("MultiThreshold", x, levels, grid=grid, **attributes)

    def whole_numbers(self, x, bits):
        """Unsigned codes with a scale of 1, as FINN's ops take them."""
        x = self.within(x, 2.0**bits)
        return self.op("Quant", x, 1.0, 0, bits, signed=0, narrow=0, rounding_mode="ROUND", grid=Grid(1.0))
