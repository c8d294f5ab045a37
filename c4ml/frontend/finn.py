"""The ops that FINN's exports and transformations leave in a model, beside MultiThreshold."""

from math import prod

from qonnx.custom_op.general.quantavgpool2d import QuantAvgPool2d

from c4ml.frontend.pooling import pool_pixels
from c4ml.frontend.quantizers import UNLIMITED_CODES
from c4ml.frontend.registry import decomposes
from c4ml.frontend.site import Site, Tensor
from c4ml.frontend.windows import slide_window, window_axes


@decomposes("DebugMarker")
def _debug_marker(site: Site) -> Tensor:
    return site.tensor()


@decomposes("XnorPopcountMatMul")
def _xnor_popcount(site: Site) -> Tensor:
    weights = 2.0 * site.constant(1) - 1
    return site.affine(site.matrix(site.affine(site.tensor(), 2.0, -1.0), weights), 0.5, len(weights) / 2)


@decomposes("MaxPoolNHWC")
def _max_pool(site: Site) -> Tensor:
    x = site.tensor()
    axes = window_axes("MaxPool", site.attributes, x.shape[1:-1], site.attributes["kernel_shape"])
    return pool_pixels(site, "max", axes, x)


@decomposes("QuantAvgPool2d")
def _truncating_pool(site: Site) -> Tensor:
    channels = -1 if site.attributes.get("data_layout") == "NHWC" else 1
    pixels = site.move_axis(site.tensor(), channels, -1)
    axes = window_axes(
        "AveragePool", {"strides": [site.attributes["stride"]] * 2}, pixels.shape[1:3], (site.attributes["kernel"],) * 2
    )
    sums = site.apply("round", pool_pixels(site, "sum", axes, pixels))
    codes = site.quantize(sums, 2.0 ** -QuantAvgPool2d(site.node).get_shifts(), 0.0, UNLIMITED_CODES, "FLOOR")
    return site.mark_quantized(site.move_axis(codes, -1, channels))


@decomposes("Im2Col")
def _im2col(site: Site) -> Tensor:
    x, given = site.tensor(), site.attributes
    window = {"strides": given["stride"], "dilations": given.get("dilations", [1, 1])}
    axes = window_axes("Conv", window | {"pads": given.get("pad_amount", [0] * 4)}, x.shape[1:3], given["kernel_size"])
    windows = site.move_axis(slide_window(site, x, axes, given.get("pad_value", 0)), 3, -1)
    return site.reshape(windows, *windows.shape[:3], prod(windows.shape[3:]))
