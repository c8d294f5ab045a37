"""Read samples from .npy, .npz, WAV and CSV files, and write results. Whatever changes the data is said."""

import io
import warnings
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from c4ml.arith.arrays import Array, ceil_div
from c4ml.cli.csvfiles import read_csv
from c4ml.errors import C4mlError
from c4ml.files import replace_file
from c4ml.host import HostPort

Say = Callable[[str], None]
_MOST_CHANNELS = 8  # an innermost axis up to this long, beside a longer one, is taken for channels


def _audio(path: Path, say: Say) -> Array:
    """[time, channels], with full scale at 1."""
    from scipy.io import wavfile

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")  # most are about chunks of metadata
        data = wavfile.read(path)[1]
    if any("EOF" in str(warning.message) for warning in caught):
        say("it ends before its header says, so it may have been cut short.")
    if not data.size:
        raise C4mlError("it holds no sound. Record it again.")
    half = 1.0 if data.dtype.kind == "f" else 2.0 ** (8 * data.dtype.itemsize - 1)
    return (data.astype(float) / half - (data.dtype.kind == "u")).reshape(len(data), -1)


def _from_wav(path: Path, port: HostPort, say: Say) -> Array:
    audio, sizes = _audio(path, say), [size for size in port.travelling_shape if size > 1]
    channels = sizes[-1] if len(sizes) > 1 and sizes[-1] <= min(_MOST_CHANNELS, max(sizes[:-1]) - 1) else 1
    if audio.shape[1] != channels:
        if channels > 1:
            raise C4mlError(f"it has {audio.shape[1]} channels. Give one with the input's {channels}, or a .npy file.")
        say(f"mixed {audio.shape[1]} channels to one.")
        audio = audio.mean(axis=1)
    if loud := int(np.sum(np.abs(audio) > 1)):
        say(f"clipped {loud} of {audio.size} values to full scale.")
    if audio.size > port.size:
        say(f"cut into {ceil_div(audio.size, port.size)} clips of {port.size // channels} samples.")
    if missing := -audio.size % port.size:
        say(f"padded with {missing // channels} samples of silence.")
    low, high = port.entry["min"], port.entry["max"]
    middle, half = (0, max(-low, high + 1)) if low < 0 else ((low + high + 1) / 2, (high - low + 1) / 2)
    if port.entry["rounding"] == "SIGN":
        middle = 0.5
    levels = port.from_stream(np.pad(audio.ravel(), (0, missing)))
    values = port.values(middle + half * levels * np.sign(port.scale))
    return values[:, 0] if port.shape[0] == 1 else values


def _from_csv(path: Path, port: HostPort, say: Say) -> Array:
    """A row is a sample, or a row of one: along its last axis, or else along the port's innermost."""
    last, innermost = ([1, *(size for size in shape if size > 1)][-1] for shape in (port.shape, port.travelling_shape))
    table = read_csv(path.read_bytes(), 2 in (last, innermost), say)
    rows, columns = table.shape
    if table.size % port.size or columns not in (port.size, last, innermost, 1):
        raise C4mlError(
            f"it holds {rows} rows of {columns} numbers, and input {port.tensor!r} has the shape {list(port.shape)}. "
            f"Give one sample of {port.size} numbers to a row, with no column of labels or times."
        )
    by_port = columns not in (port.size, last, 1)
    values = port.from_stream(table) if by_port else table.reshape(-1, *port.shape)
    return port.in_form(values, (True, False))


def _say_clipping(port: HostPort, values: Array, say: Say) -> None:
    low, high, positions = port.entry["min"], port.entry["max"], (values - port.offset) / port.scale
    if port.entry["rounding"] != "SIGN" and (count := int(np.sum((positions < low - 0.5) | (positions >= high + 0.5)))):
        ends = np.stack([port.values(np.array(low)), port.values(np.array(high))])
        span = f"{ends.min():g} to {ends.max():g}"
        say(f"clipped {count} of {values.size} values to the range of {port.tensor!r}, {span}.")


def _read(path: Path, ports: Sequence[HostPort], say: Say) -> list[Array]:
    with path.open("rb") as file:
        start = file.read(32)
    if start.startswith(b"version https://git-lfs"):
        raise C4mlError("it is a Git LFS pointer, not the data. Fetch it with `git lfs pull`.")
    if start.startswith(b"PK\x03\x04"):
        arrays = _from_npz(path, ports)
    elif len(ports) > 1:
        raise C4mlError(f"it holds one tensor. Give a .npz file with the keys {[port.tensor for port in ports]}.")
    elif start.startswith((b"RIFF", b"RIFX", b"RF64")):
        return [_from_wav(path, ports[0], say)]
    else:
        arrays = [np.load(path) if start.startswith(b"\x93NUM") else _from_csv(path, ports[0], say)]
    for port, values in zip(ports, arrays, strict=True):
        _say_clipping(port, port.samples(values)[0], say)
    return arrays


def _from_npz(path: Path, ports: Sequence[HostPort]) -> list[Array]:
    names = [port.tensor for port in ports]
    with np.load(path) as archive:
        if "[Content_Types].xml" in archive.files or "mimetype" in archive.files:
            raise C4mlError("it is a workbook. Save its sheet as CSV.")
        if len(ports) == 1 and len(archive.files) == 1:
            return [archive[archive.files[0]]]
        if not set(names) <= set(archive.files):
            raise C4mlError(f"it has the keys {archive.files}. Save it with the keys {names}.")
        return [archive[name] for name in names]


def _say_about(path: Path, say: Say, text: str) -> None:
    say(f"{path}: {text}")


def read_inputs(paths: Sequence[Path], manifest: Mapping[str, Any], say: Say) -> tuple[list[Array], list[str]]:
    """All the samples for each input, and a label for each sample."""
    ports = [HostPort(entry) for entry in manifest["inputs"]]
    files, labels, with_batch_axis = [], [], True
    for path in paths:
        try:
            arrays = _read(path, ports, partial(_say_about, path, say))
            given = [port.samples(values) for port, values in zip(ports, arrays, strict=True)]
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
