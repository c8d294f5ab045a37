"""Tensors in which some elements are constants, such as padding and the results of dead neurons."""

import numpy as np
import pytest
from checks import random_inputs
from nets import Net
from numpy.lib.stride_tricks import sliding_window_view

import c4ml


@pytest.mark.parametrize("pads", [(0, 1), (1, 0)])
@pytest.mark.parametrize("place", [0, 1])
@pytest.mark.parametrize("constant", [0, -64])
def test_a_max_pools_padding_is_below_every_code_and_every_other_constant(pads, place, constant):
    net = Net()
    parts = [net.input(1, 1, 4, bits=4, scale=1.0)]
    parts.insert(place, np.full((1, 1, 1), float(constant)))
    pooled = net.op("MaxPool", net.op("Concat", *parts, axis=2), kernel_shape=[2], pads=pads)
    design = c4ml.compile(net.model(net.quant(pooled, 8, 1.0)), check=False)

    (inputs,) = random_inputs(design, 200)
    joined = np.insert(inputs.reshape(-1, 4), 4 * place, constant, axis=1)
    expected = sliding_window_view(np.pad(joined, [(0, 0), pads], constant_values=-np.inf), 2, axis=1).max(axis=-1)
    np.testing.assert_equal(design.predict(inputs).reshape(expected.shape), expected)
