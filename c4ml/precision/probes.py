"""Inputs on which the float model is run, to learn how an error in a tensor reaches the next quantizer."""

from enum import IntEnum
from math import prod

import numpy as np

from c4ml.arith.arrays import Array, ceil_div
from c4ml.ir import Graph
from c4ml.ir.primitives import Quantize

_PROBED_ELEMENTS = 8192  # values that each kind of probe should give in every tensor, for steady statistics
_FAINT_CODES = 8  # the codes that the faintest probe spans


class Probe(IntEnum):
    """The kinds of test input, each of which is the hardest case for some function.

    A logarithm is most sensitive on quiet inputs and beside a strong tone, a power on loud inputs, and a quotient on
    sparse ones.
    """

    LOUD = 0  # uniform over the whole range
    QUIET = 1  # over a 32nd of it
    FAINT = 2  # over a few codes
    CONSTANT = 3  # at either end of the range
    MIXED = 4  # each sample of each input with its own loudness, level and share of zeros
    TONAL = 5  # a sinusoid of half to full scale


RANDOM_PROBES = slice(Probe.CONSTANT)  # the kinds that are uniform noise


def count_samples(graph: Graph) -> int:
    """Choose the samples for each kind of probe: enough for statistics on the smallest tensor, if memory allows."""
    sizes = [prod(graph.shapes[node.output]) for node in graph.nodes]
    return 1 + min(ceil_div(_PROBED_ELEMENTS, min(sizes)), 16 * _PROBED_ELEMENTS // max(sizes) + 1, 255)


def _codes(op: Quantize, shape: tuple[int, ...], silent: Array, random: np.random.Generator) -> list[Array]:
    """Draw an input's codes for each kind of probe.

    The first axis of `shape` counts the samples, and `silent` lists those of the mixed kind that are all zero.
    """
    count, each = op.high - op.low + 1, (shape[0], *[1] * (len(shape) - 1))
    zero = np.clip(op.bias, op.low, op.high)

    def noise(share: Array | float) -> Array:
        return zero + (random.uniform(op.low - 0.5, op.high + 0.5, shape) - zero) * share

    steady = [noise(max(loudness, min(_FAINT_CODES / count, 1))) for loudness in (1.0, 2.0**-5, 0.0)]
    constant = np.resize([op.low, op.high], each) + np.zeros(shape)
    level = random.uniform(op.low - zero.max(), op.high - zero.min(), each) * (random.random(each) < 0.25)
    present = random.random(shape) < np.minimum(4 / prod(shape[1:]) ** random.random(each), 1)
    mixed = np.where(present, noise((2 / count) ** random.random(each)), zero) + level
    mixed[silent] = zero
    time = np.arange(prod(shape[1:])).reshape(shape[1:])
    wave = np.cos(np.pi * (random.uniform(0.02, 0.98, each) * time + 2 * random.random(each)))
    return [*steady, constant, mixed, (op.low + op.high) / 2 + wave * (count - 1) / 2 * random.uniform(0.5, 1, each)]


def _silent_samples(samples: int, number: int, inputs: int) -> Array:
    """Choose the samples in which an input is silent: first all inputs at once, and then each in turn.

    Only silence in a divisor alone leaves its guard to set the quotient.
    """
    together = samples // 16
    alone = range(together + number, 3 * together, inputs) if inputs > 1 else range(0)
    return np.array([*range(together), *alone], int)


def probe_inputs(graph: Graph, samples: int) -> dict[str, Array]:
    """Return real values for each input of the graph: `samples` of each kind of probe in turn."""
    random, inputs = np.random.default_rng(0), dict[str, Array]()
    for node in graph.nodes:
        if node.inputs[0] in graph.inputs and isinstance(op := node.op, Quantize):
            silent = _silent_samples(samples, len(inputs), len(graph.inputs))
            codes = np.concatenate(_codes(op, (samples, *graph.shapes[node.output]), silent, random))
            inputs[node.inputs[0]] = (np.round(codes) - op.bias) / op.gain
    return inputs
