"""The FFT in its three spellings, and log-mel energies."""

import numpy as np

from c4ml.arith.arrays import Array, is_power_of_two
from c4ml.errors import UnsupportedError
from c4ml.frontend.registry import decomposes
from c4ml.frontend.site import Site, Tensor
from c4ml.ops.fft import FFT_c4ml
from c4ml.primitives import Fourier

LENGTHS = "a power of two from 4 to 65536"


def _fourier(site: Site, x: Tensor, parts: int) -> Tensor:
    if not (is_power_of_two(x.shape[-2]) and 4 <= x.shape[-2] <= 65536):
        raise UnsupportedError(f"an FFT of {x.shape[-2]} points is not supported. Pad the frames to {LENGTHS}")
    return site.emit(Fourier(parts=parts), x)


def _real_spectrum(site: Site, window: Array, size: int) -> Tensor:
    x = site.tensor()
    if x.shape[-1] != size or window.size not in (1, size):
        raise UnsupportedError(
            f"fft_size is {size}, the frames hold {x.shape[-1]} samples and the window {window.size}. Make them equal"
        )
    return _fourier(site, site.reshape(site.affine(x, window.ravel()), *x.shape, 1), parts=1)


@decomposes("FFT_c4ml", limits=LENGTHS)
def _fft_c4ml(site: Site) -> Tensor:
    return _real_spectrum(site, FFT_c4ml(site.node).window(), site.attributes.get("fft_size", site.tensor().shape[-1]))


@decomposes("FFTreal", limits=LENGTHS)
def _fft_real(site: Site) -> Tensor:
    return site.reshape(_real_spectrum(site, site.constant(1), site.constant(2).item()), *site.tensor().shape)


@decomposes("DFT", limits=f"{LENGTHS}; no one-sided inverse")
def _dft(site: Site) -> Tensor:
    x, inverse, one_sided = site.tensor(), site.attributes.get("inverse"), site.attributes.get("onesided")
    axis = range(x.rank)[int(np.ravel(site.setting("axis", 2, 1 if site.opset < 20 else -2))[0])]
    if axis == x.rank - 1 or x.shape[-1] > 2:
        raise UnsupportedError("its input needs a last axis of 1 or 2 for the real and imaginary parts. Add one")
    if inverse and one_sided:
        raise UnsupportedError("a one-sided inverse DFT is not supported. Use the two-sided inverse")
    length = site.constant(1, x.shape[axis]).item()
    frames = site.move(site.move_axis(x, axis, -2), lambda array: array[..., :length, :])
    frames = site.pad(frames, [*[(0, 0)] * (x.rank - 2), (0, length - frames.shape[-2]), (0, 0)])
    conjugate = np.array([1.0, -1.0])
    if inverse:
        spectrum = _fourier(site, site.affine(frames, conjugate[: x.shape[-1]]), parts=2)
        spectrum = site.affine(spectrum, conjugate / length)
    else:
        spectrum = _fourier(site, frames, parts=2)
    if one_sided:
        spectrum = site.move(spectrum, lambda array: array[..., : length // 2 + 1, :])
    return site.move_axis(spectrum, -2, axis)


@decomposes("lmfe")
def _lmfe(site: Site) -> Tensor:
    banks, bins = site.constant(1), site.constant(2).item() // 2 + 1
    power = site.apply("square", site.affine(site.move(site.tensor(), lambda array: array[..., :bins]), bias=1.0))
    return site.apply("floor", site.apply("log2", site.matrix(power, banks.T)))
