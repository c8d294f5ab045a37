"""A random graph from a seed: a few recipes in a row, with or without quantizers between them."""

import format_recipes
import formula_recipes
import layer_recipes
import numpy as np
import recurrent_recipes
import spectral_recipes
import transformer_recipes
from drawing import Drawing, Unfit
from graph_builder import FITTING_SAMPLES, QONNX
from stimuli import kinds_of
from tensors import Promise

BOOKS = layer_recipes, formula_recipes, spectral_recipes, format_recipes, transformer_recipes, recurrent_recipes
RECIPES = {recipe: share for book in BOOKS for recipe, share in book.RECIPES.items()}
SHARES = np.array(list(RECIPES.values())) / sum(RECIPES.values())
MOST_ELEMENTS = 64
SUMS = {"Add", "Sub", "Sum", "ReduceSum", "ReduceMean", "AveragePool", "GlobalAveragePool"}
FLOAT64_ERROR = 2.0**-46
ORDINARY = kinds_of(FITTING_SAMPLES) == "random"


def require_sensible(result, added):
    """The result is finite and varies, and float32 has room for every step to it."""
    if result.size > MOST_ELEMENTS or len(result.shape) > 4 or not np.all(abs(result.values) < 1e30):
        raise Unfit
    if not np.ptp(result.values[ORDINARY], axis=0).any():
        raise Unfit
    for tensor in added:
        sizes = abs(tensor.values[np.isfinite(tensor.values) & (tensor.values != formula_recipes.MASKS[-1])])
        if not 1e-25 < sizes.max(initial=0) < 1e30:
            raise Unfit
        # The mean of a centred row is zero. What float64 leaves of it is no reference for a later division.
        if tensor.op in SUMS and sizes.max() < FLOAT64_ERROR * min(source.reach for source in tensor.sources):
            raise Unfit


def attempt(g, recipe):
    """Add a recipe's result to the graph's, or leave the graph as it was."""
    lists = g.nodes, g.constants, g.inputs, g.tensors, g.results
    lengths = [len(entries) for entries in lists]
    try:
        with np.errstate(all="ignore"):
            result = recipe(g)
            require_sensible(result, g.tensors[lengths[3] :])
    except Unfit:
        for entries, length in zip(lists, lengths, strict=True):
            del entries[length:]
        return False
    g.results.append(result)
    return True


def quantize_last(g):
    if not g.results[-1].grid and attempt(g, lambda g: g.quantized(g.results[-1])):
        del g.results[-2]


def upsampling(g):
    """Upsample left ONNX after opset 9, where most other ops had other operands."""
    x = g.op("Upsample", g.operand(1, 2, 2, g.number(1, 3)), [1, 1, g.number(1, 2), 2], mode="nearest")
    return g.quant(g.op("MatMul", x, g.weights(x.shape[-1], 2)))


def choose_outputs(g):
    """What nothing reads, and most quantizers, so that the judge can begin each stretch from the hardware's codes."""
    read = {source for tensor in g.tensors for source in tensor.sources}
    for tensor in g.tensors:
        if tensor in read and not tensor.grid:
            continue
        if tensor in read and tensor.sources[0].promise <= Promise.SCALED and g.chance(0.35):
            continue
        name = tensor.name
        if tensor not in read and not tensor.grid and tensor.shape and g.chance(0.1):
            name = g.node(g.pick("Softmax", "LogSoftmax"), [tensor], axis=-1)  # the host's, so the port gives `tensor`
        g.outputs[name] = tensor


def random_graph(seed):
    g = Drawing(seed)
    g.opsets[QONNX] = g.pick(1, 1, 2)  # Trunc has six operands in the second
    if g.chance(0.01) and attempt(g, upsampling):
        g.opsets[""] = 9
    else:
        count = g.number(5, 8) if g.chance(0.03) else g.pick(1, 2, 2, 2, 3, 3, 4)
        quantized_share = g.pick(0, 0.3, 0.6, 1)
        while count:
            if attempt(g, list(RECIPES)[g.rng.choice(len(RECIPES), p=SHARES)]):
                count -= 1
                if g.chance(quantized_share if count else 0.8):
                    quantize_last(g)
    choose_outputs(g)
    return g
