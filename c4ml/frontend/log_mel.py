"""The log-mel spectrogram that `c4ml.torch` exports as one node."""

from c4ml.errors import UnsupportedError
from c4ml.frontend.registry import decomposes
from c4ml.frontend.site import Site, Tensor
from c4ml.frontend.spectral import LENGTHS, short_time_spectrum


@decomposes("LogMelSpectrogram", limits=LENGTHS, group="spectral")
def _log_mel_spectrogram(site: Site) -> Tensor:
    x, window, banks = site.tensor(), site.constant(1), site.constant(2)
    if window.ndim != 1 or banks.shape[1:] != (len(window) // 2 + 1,):
        raise UnsupportedError(
            f"its window is {list(window.shape)} and its bank {list(banks.shape)}. Make them [N] and [mels, N/2+1]"
        )
    bins = short_time_spectrum(site, site.reshape(x, *x.shape, 1), window, len(window), site.attributes["hop_length"])
    energies = site.matrix(site.reduce("sum", site.apply("square", bins)), banks.T)
    return site.move_axis(site.apply("log", site.affine(energies, bias=site.attributes["epsilon"])), -1, -2)
