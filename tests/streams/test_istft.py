"""The inverse STFT, alone and as the end of an endless stream."""

import numpy as np
import pytest
from checks import by_qonnx, check_equals_windows, check_numpy, kinds, needs_simulator, random_inputs
from nets import Net, ints, masked_audio
from onnx import numpy_helper
from qonnx.core.modelwrapper import ModelWrapper
from qonnx.util.cleanup import cleanup_model

import c4ml


def there_and_back(size, hop, channels=1):
    net, window = Net(), np.hamming(size)
    x = net.op("Unsqueeze", net.input(channels, size + 11 * hop, bits=10, scale=1.0), ints(-1))
    return net.model(
        net.quant(net.op("ISTFT", net.op("STFT", x, np.int64(hop), window), window, hop_length=hop), 10, 1.0)
    )


@pytest.mark.parametrize(
    ("size", "hop", "channels"), [(32, 16, 1), (32, 8, 2), (20, 6, 1), (16, 16, 1), (15, 5, 1), (14, 7, 1)]
)
def test_it_undoes_an_stft_in_qonnx_in_clips_and_in_a_stream(size, hop, channels):
    whole = c4ml.compile(model := there_and_back(size, hop, channels))
    (x,) = random_inputs(whole, 3)
    np.testing.assert_array_equal(
        by_qonnx(cleanup_model(ModelWrapper(model, make_deepcopy=True)).model, x), x[..., size - hop : 12 * hop]
    )
    check_numpy(whole)
    endless = c4ml.compile(model, stream=hop)
    (chunks,) = random_inputs(endless, 30)
    given, back = (np.concatenate(parts, axis=-1) for parts in (chunks, endless.predict(chunks)))
    assert np.abs(back - np.pad(given, [(0, 0), (size - hop, 0)])[:, : back.shape[1]]).max() <= 1
    assert [node.op.frames for node in endless._graph.nodes if node.op.template == "overlap_add"] == [1] * (hop < size)


@needs_simulator
@pytest.mark.parametrize("options", [{}, {"stream": 8, "interval": 16}, {"stream": 4, "sample_rate": 1, "clock": 90}])
def test_a_masked_spectrum_comes_back_as_sound(options):
    design = c4ml.compile(model := masked_audio(channels=2), **options)
    assert "overlap_add" in kinds(design)
    assert design.verify().passed
    if options:
        check_equals_windows(model, design)


@pytest.mark.parametrize(
    ("window", "hop", "message"),
    [
        (np.ones(12), 4, r"Make them \[..., frames, N/2\+1, 2\] and \[N\]"),
        (np.ones(16), 0, "Use a hop from 1"),
        (np.ones(16), 17, "Use a hop from 1"),
        (np.ones(16), 2, "enough frames"),
        (np.hanning(16), 16, "leave some samples with no weight"),
        (np.full(16, np.nan), 8, "NaN"),
    ],
)
def test_what_has_no_inverse_is_refused(window, hop, message):
    net = Net()
    model = net.model(net.op("ISTFT", net.input(1, 4, 9, 2), np.ones(16), hop_length=8))
    model.graph.initializer[-1].CopyFrom(numpy_helper.from_array(np.float32(window), model.graph.node[-1].input[1]))
    model.graph.node[-1].attribute[0].i = hop
    with pytest.raises(c4ml.C4mlError, match=f"node 'ISTFT1': .*{message}"):
        c4ml.compile(model)
