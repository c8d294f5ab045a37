"""Fuzz the loader: a mutated model compiles, or is refused with a `C4mlError`. `make fuzz` runs many more."""

import os
import random

import numpy as np
import pytest
from nets import Net, complex_fft, ints, log_mel, mlp
from onnx import numpy_helper

import c4ml
from c4ml.frontend.registry import DECOMPOSITIONS

COUNT, SEED = int(os.environ.get("C4ML_FUZZ_MUTANTS", 40)), int(os.environ.get("C4ML_FUZZ_SEED", 0))
BATCH = 40
WHOLE = (0, 1, -1, 2, 3, 7, 64, -100, 2**31, 2**62, -(2**63))
REAL = (0, -1, 0.5, 3, 1e-30, 1e30, np.nan, np.inf)


def cnn():
    net = Net()
    x = net.relu(net.batch_norm(net.conv(net.input(1, 2, 6, 6), 2, [3, 3], pads=[1] * 4, strides=[1, 1])))
    x = net.op("Reshape", net.op("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2]), ints(1, -1))
    return net.model(net.op("Softmax", net.dense(x, 3)))


def change_bytes(rng, model):
    content = bytearray(model.SerializeToString())
    at = rng.randrange(len(content))
    content[at : at + rng.choice([1, 1, 1, 1, 8])] = rng.randbytes(1)
    return bytes(content)


def change_constant(rng, model):
    tensor = rng.choice(model.graph.initializer)
    array = numpy_helper.to_array(tensor).copy()
    array.flat[rng.randrange(array.size)] = rng.choice(REAL if array.dtype.kind == "f" else WHOLE)
    array = rng.choice([array, array, array, array.ravel()[:-1], array[None], array.T, array > 0, array.astype(bytes)])
    tensor.CopyFrom(
        numpy_helper.from_array(np.asarray(array, object if array.dtype.kind == "S" else None), tensor.name)
    )


def change_attribute(rng, model):
    node = rng.choice([node for node in model.graph.node if node.attribute])
    attribute = rng.choice(node.attribute)
    attribute.i, attribute.s = rng.choice(WHOLE), rng.choice([b"", b"floor", b"\xff"])
    if attribute.ints:
        attribute.ints[rng.randrange(len(attribute.ints))] = rng.choice(WHOLE)
    if rng.random() < 0.2:
        node.attribute.remove(attribute)


def change_op(rng, model):
    rng.choice(model.graph.node).op_type = rng.choice(sorted(DECOMPOSITIONS))


def change_wiring(rng, model):
    graph, node = model.graph, rng.choice(model.graph.node)
    name = rng.choice(["", *(t.name for t in (*graph.input, *graph.initializer)), *(n.output[0] for n in graph.node)])
    names = rng.choice([node.input, node.input, node.output])
    at = rng.randrange(len(names))
    names[at : at + rng.randrange(2)] = [name] * rng.randrange(3)


def change_ends(rng, model):
    kind = model.graph.input[0].type.tensor_type
    match rng.randrange(5):
        case 0:
            rng.choice(kind.shape.dim).dim_value = rng.choice(WHOLE)
        case 1:
            kind.elem_type = rng.randrange(30)
        case 2:
            model.opset_import[0].version = rng.choice((*WHOLE, *range(25)))
        case 3:
            model.graph.output.add(name=rng.choice(["", "x0", *(node.output[0] for node in model.graph.node)]))
        case 4:
            model.graph.input.append(model.graph.input[0])


MUTATIONS = (change_bytes, change_bytes, change_constant, change_attribute, change_op, change_wiring, change_ends)


@pytest.mark.parametrize("first", range(0, COUNT, BATCH))
def test_a_mutated_model_compiles_or_is_refused(tmp_path, first):
    originals, refused = [mlp(4, 3, 2), cnn(), complex_fft(8, bits=8), log_mel(16, 1, 3, bits=8)], 0
    for number in range(first, first + BATCH):
        rng = random.Random(f"{SEED} {number}")
        model = type(original := rng.choice(originals))()
        model.CopyFrom(original)
        content = rng.choice(MUTATIONS)(rng, model) or model.SerializeToString()
        (path := tmp_path / f"mutant_{number}.onnx").write_bytes(content)
        try:
            c4ml.compile(path)
        except c4ml.C4mlError:
            refused += 1
        except Exception as error:
            error.add_note(f"The model is {path}")
            raise
    assert 0 < refused < BATCH
