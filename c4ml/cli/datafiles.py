"""Read samples from .npy, .npz and .wav files, and write results."""

import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from c4ml.arith.arrays import Array
from c4ml.errors import C4mlError
from c4ml.files import replace_file
from c4ml.host import HostPort

Say = Callable[[str], None]
_MOST_CHANNELS = 8  # an innermost axis up to this long, beside a longer one, is taken for channels


def _audio(path: Path) -> Array:
    """[time, channels], with full scale at 1."""
    from scipy.io import wavfile

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about chunks of metadata, and lengths that a recorder left open
        data = wavfile.read(path)[1]
    if not data.size:
        raise C4mlError("it holds no sound. Record it again.")
    half = 1.0 if data.dtype.kind == "f" else 2.0 ** (8 * data.dtype.itemsize - 1)
    return (data.astype(float) / half - (data.dtype.kind == "u")).reshape(len(data), -1)


def _from_wav(path: Path, port: HostPort, say: Say) -> Array:
    audio, sizes = _audio(path), [size for size in port.travelling_shape if size > 1]
    channels = sizes[-1] if len(sizes) > 1 and sizes[-1] <= min(_MOST_CHANNELS, max(sizes[:-1]) - 1) else 1
    if audio.shape[1] != channels:
        if channels > 1:
            raise C4mlError(f"it has {audio.shape[1]} channels. Give one with the input's {channels}, or a .npy file.")
        say(f"{path}: mixed {audio.shape[1]} channels to one.")
        audio = audio.mean(axis=1)
    if missing := -audio.size % port.size:
        say(f"{path}: padded with {missing // channels} samples of silence.")
    low, high = port.entry["min"], port.entry["max"]
    middle, half = (0, max(-low, high + 1)) if low < 0 else ((low + high + 1) / 2, (high - low + 1) / 2)
    if port.entry["rounding"] == "SIGN":
        middle = 0.5
    levels = port.from_stream(np.pad(audio.ravel(), (0, missing)))
    values = port.values(middle + half * levels * np.sign(port.scale))
    return values[:, 0] if port.shape[0] == 1 else values


def _read(path: Path, ports: Sequence[HostPort], say: Say) -> list[Array]:
    with path.open("rb") as file:
        magic = file.read(4)
    if magic not in (b"RIFF", b"RIFX", b"RF64", b"\x93NUM", b"PK\x03\x04"):
        raise C4mlError("it is not a .npy, .npz or .wav file. Convert it to one.")
    names = [port.tensor for port in ports]
    if magic != b"PK\x03\x04":
        if len(ports) > 1:
            raise C4mlError(f"it holds one tensor. Give a .npz file with the keys {names}.")
        return [np.load(path) if magic == b"\x93NUM" else _from_wav(path, ports[0], say)]
    with np.load(path) as archive:
        if len(ports) == 1 and len(archive.files) == 1:
            return [archive[archive.files[0]]]
        if not set(names) <= set(archive.files):
            raise C4mlError(f"it has the keys {archive.files}. Save it with the keys {names}.")
        return [archive[name] for name in names]


def read_inputs(paths: Sequence[Path], manifest: Mapping[str, Any], say: Say) -> tuple[list[Array], list[str]]:
    """All the samples for each input, and a label for each sample."""
    ports = [HostPort(entry) for entry in manifest["inputs"]]
    files, labels, with_batch_axis = [], [], True
    for path in paths:
        try:
            given = [port.samples(values) for port, values in zip(ports, _read(path, ports, say), strict=True)]
        except C4mlError as error:
            raise C4mlError(f"{path}: {error}") from None
        except OSError as error:
            raise C4mlError(f"cannot read {path}: {error.strerror}. Check the path.") from None
        except Exception as error:  # each reader has its own
            raise C4mlError(
                f"{path} is damaged or not supported ({error}). Save it again, as plain numbers or PCM."
            ) from None
        files.append([values for values, _ in given])
        count, with_batch_axis = len(files[-1][0]), with_batch_axis and given[0][1][1]
        if any(len(values) != count for values in files[-1]):
            raise C4mlError(f"{path}: its arrays hold different numbers of samples. Give equally many of each.")
        labels += [f"{path}[{index}]" for index in range(count)] if count > 1 else [str(path)]
    joined = [np.concatenate(parts) for parts in zip(*files, strict=True)]
    return [port.in_form(values, (True, with_batch_axis)) for port, values in zip(ports, joined, strict=True)], labels


def check_output(path: Path, names: Sequence[str], inputs: Sequence[Path]) -> None:
    if path.suffix.lower() not in ((".npz",) if len(names) > 1 else (".npy", ".npz")):
        raise C4mlError(
            f"cannot save {len(names)} outputs as {path}. Name a {'.npz' if len(names) > 1 else '.npy'} file."
        )
    if path.exists() and (path.is_dir() or any(path.samefile(given) for given in inputs)):
        raise C4mlError(f"{path} is a folder or one of the inputs. Choose another file for the results.")


def write_outputs(path: Path, outputs: Mapping[str, Array]) -> None:
    from c4ml.folder import npz_bytes

    np.save(single := io.BytesIO(), next(iter(outputs.values())))
    replace_file(path, npz_bytes(outputs) if path.suffix.lower() == ".npz" else single.getvalue())
