"""Recipes for formulas that users write by hand: quotients, norms, guards, masks and logic."""

import numpy as np
from graph_builder import ints

LAST = ints(-1)
MASKS = -np.inf, -1e9, float(np.finfo(np.float32).min)


def meeting(g):
    x, op = g.operand(), g.pick("Add", "Add", "Sub", "Mul", "Mul", "Max", "Min", "Sum")
    others = [g.partner(x, alike=g.chance(0.5)) for _ in range(2 if op == "Sum" else 1)]
    return g.op(op, x, *others)


def product_plus_stream(g):
    x = g.operand()
    product = g.op("Mul", x, g.partner(x))
    return g.op("Add", product, g.partner(product, alike=g.chance(0.7)))


def concatenation(g):
    x = g.row()
    y = g.partner(x)
    both = g.op("Concat", x, y, axis=-1)
    if g.chance(0.4):
        return both
    # Trained weights make up for their operands' units.
    units = np.repeat([x.reach or 1, y.reach or 1], x.shape[-1])[:, None]
    return g.op(
        "MatMul", both, g.rng.normal(size=(len(units), 3)) / units if g.chance(0.6) else g.weights(len(units), 3)
    )


def quotient(g):
    x = g.operand()

    def zero_for_zero():
        inverse = g.op("Reciprocal", x) if g.chance(0.5) else g.op("Div", g.partner(x) if g.chance(0.6) else 1.0, x)
        return g.op("Where", g.op("Equal", x, 0.0), 0.0, inverse)

    def wiener_mask():
        signal, noise = g.positive(x), g.positive(g.partner(x, alike=True))
        return g.op("Div", signal, g.guarded(g.op("Add", signal, noise)))

    return g.pick(
        zero_for_zero,
        wiener_mask,
        lambda: g.op("Div", x, g.guarded(g.op("Abs", x))),
        lambda: g.op("Div", g.partner(x), g.guarded(g.positive(x))),
        lambda: g.op("Reciprocal", g.guarded(g.positive(x))),
    )()


def root_or_logarithm(g):
    x = g.positive(g.operand())
    return g.pick(
        lambda: g.op("Log", g.guarded(x)),
        lambda: g.op("Log", g.op("Add", g.within(x, g.between(1, 1e6)), 1.0)),
        lambda: g.op("Where", g.op("Greater", x, 0.0), g.op("Log", x), 0.0),
        lambda: g.op("Sqrt", g.guarded(x) if g.chance(0.4) else x),
        lambda: g.op("Pow", x, g.pick(0.3, 0.5, 1.5)),
        lambda: g.op("Pow", g.guarded(x), g.pick(-0.5, -1.0, -2.0, 0.25)),
    )()


def power(g):
    x = g.operand()
    return g.op("Pow", x, g.pick(2.0, 3.0)) if g.chance(0.6) else g.op("Pow", g.pick(2.0, 10.0, 0.5), g.within(x, 3))


def length(g, x):
    if g.chance(0.5):
        return g.guarded(g.op("ReduceL2", x, LAST))
    return g.op("Sqrt", g.guarded(g.op("ReduceSum", g.op("Mul", x, x), LAST)))


def normalization(g):
    x = g.row()

    def root_mean_square(x):
        root = g.op("Sqrt", g.guarded(g.op("ReduceMean", g.op("Pow", x, 2.0), LAST)))
        y = g.op("Div", x, root) if g.chance(0.5) else g.op("Mul", x, g.op("Reciprocal", root))
        return g.op("Mul", y, g.rng.normal(1, 0.3, x.shape[-1])) if g.chance(0.4) else y

    def cosine_similarity():
        y = g.partner(x)
        return g.op("Div", g.op("ReduceSum", g.op("Mul", x, y), LAST), g.op("Mul", length(g, x), length(g, y)))

    return g.pick(
        lambda: g.op("Div", x, length(g, x)),
        lambda: g.op("Div", x, g.guarded(g.op("ReduceMax", g.op("Abs", x), LAST))),
        lambda: root_mean_square(x),
        lambda: root_mean_square(g.op("Sub", x, g.op("ReduceMean", x, LAST))),
        cosine_similarity,
    )()


def masked(g, x):
    """`x` with some elements, never a whole row, far below the others."""
    fill, width = g.pick(*MASKS), x.shape[-1]
    kept = g.rng.permutation(width) < g.number(1, width - 1)
    return g.pick(
        lambda: g.op("Add", x, np.where(kept, 0, fill)),
        lambda: g.op("Where", kept, x, fill),
        lambda: g.op("Where", g.op("Or", g.op("Greater", g.partner(x), 0.0), kept), x, fill),
        lambda: g.op("Pad", x, ints(*[0] * (2 * len(x.shape) - 1), g.number(1, 2)), fill),
    )()


def masked_maximum(g):
    if g.chance(0.7):
        return g.op("ReduceMax", masked(g, g.row()), LAST, keepdims=g.number(0, 1))
    padded = g.op("Pad", g.operand(1, 2, 5), ints(0, 0, 1, 0, 0, 1), g.pick(*MASKS))
    return g.op("MaxPool", padded, kernel_shape=[3], strides=[g.number(1, 2)])


def softmax(g):
    """Or its logarithm, or the log-sum-exp."""
    shift = g.chance(0.7)
    x = g.within(g.row(), g.between(1, 300 if shift else 25))
    logits = masked(g, x) if g.chance(0.4) else x
    top = shift and g.op("ReduceMax", logits, LAST)
    powers = g.op("Exp", g.op("Sub", logits, top) if top else logits)
    total = g.op("ReduceSum", powers, LAST)
    if g.chance(0.5):
        return g.op("Div", powers, total)
    log_sum = g.op("Add", g.op("Log", total), top) if top else g.op("Log", total)
    return g.op("Sub", x, log_sum) if g.chance(0.3) else log_sum


def top_decibels(g):
    level = g.op("Mul", g.op("Log", g.guarded(g.positive(g.row()))), 10 / np.log(10))
    floor = g.op("Sub", g.op("ReduceMax", level, keepdims=0), g.pick(10.0, 40.0, 80.0))
    return g.op(g.pick("Clip", "Clip", "Max"), level, floor)


def computed_clip(g):
    x = g.row()
    limit = g.op("ReduceMean", g.op("Abs", g.partner(x, alike=True) if g.chance(0.5) else x), keepdims=0)
    return g.op("Clip", x, g.op("Neg", limit) if g.chance(0.6) else None, limit)


def condition(g, x):
    op = g.pick("Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Equal")
    if op == "Equal":
        return g.op(op, x, 0.0 if g.chance(0.6) else g.partner(x, alike=True))
    return g.op(op, x, g.partner(x, alike=True) if g.chance(0.4) else g.pick(0.0, g.noise(x)))


def logic(g):
    x = g.operand()
    truth = condition(g, x)
    if g.chance(0.4):
        truth = g.op(g.pick("And", "Or"), truth, condition(g, x))
    if g.chance(0.25):
        truth = g.op("Not", truth)
    return g.pick(
        lambda: g.op("Cast", truth, to=1),
        lambda: g.op("Mul", x, g.op("Cast", truth, to=1)),
        lambda: g.op("Where", truth, x, g.partner(x)),
        lambda: g.op("Where", truth, g.noise(x), x),
    )()


def whole_part(g):
    op, x = g.pick("Floor", "Ceil", "Round", "Sign"), g.operand()
    return g.op(op, x if op == "Sign" else g.within(x, g.between(2, 50)))


def winner(g):
    """An index, as a float."""
    x, op = g.row(), g.pick("ArgMax", "ArgMax", "ArgMin", "TopK", "Softmax", "LogSoftmax")
    if op in ("Softmax", "LogSoftmax"):
        x = g.within(x, 4)
    if op != "ArgMin" and g.chance(0.3):
        x = masked(g, x)
    if op in ("ArgMax", "ArgMin"):
        index = g.op(op, x, axis=-1, keepdims=g.number(0, 1), select_last_index=g.number(0, 1))
        return g.op("Cast", index, to=1)
    with g.reference_only():
        index = g.op("ArgMax", x, axis=-1, keepdims=1)  # a softmax keeps the order
        top = op == "TopK" and g.op("ReduceMax", x, LAST)
    if top:
        g.node("TopK", [x, ints(1)], [top.name, index.name], axis=-1)
        g.results.append(top)
    else:
        g.node("ArgMax", [g.node(op, [x], axis=-1)], [index.name], axis=-1, keepdims=1)
    return g.op("Cast", index, to=1)


RECIPES = {
    meeting: 9,
    product_plus_stream: 2,
    concatenation: 3,
    quotient: 6,
    root_or_logarithm: 6,
    power: 2,
    normalization: 5,
    masked_maximum: 2,
    softmax: 4,
    top_decibels: 1.5,
    computed_clip: 1,
    logic: 5,
    whole_part: 2,
    winner: 3,
}
