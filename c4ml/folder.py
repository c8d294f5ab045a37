"""Read and write a design's folder. It appears whole or not at all, and no file of the user's is lost."""

import hashlib
import io
import json
import os
import shutil
import tempfile
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from c4ml.arith.arrays import Array
from c4ml.emit.manifest import FORMAT
from c4ml.errors import C4mlError

MANIFEST = "manifest.json"


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def npz_bytes(arrays: Mapping[str, Array]) -> bytes:
    """`np.savez` would write the time of day."""
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as file:
        for name, array in arrays.items():
            np.save(content := io.BytesIO(), array)
            file.writestr(zipfile.ZipInfo(f"{name}.npy"), content.getvalue(), zipfile.ZIP_DEFLATED)
    return archive.getvalue()


def _read_manifest(folder: Path) -> dict[str, Any]:
    path = folder / MANIFEST
    try:
        manifest = json.loads(path.read_bytes())
        version, names = manifest["format"], [*manifest["sources"], *manifest["files"]]
        escapes = [name for name in names if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts]
    except OSError as error:
        raise C4mlError(f"cannot read {path}: {error.strerror}. Give a folder that `c4ml build` wrote.") from None
    except (ValueError, KeyError, TypeError):
        raise C4mlError(f"{path} is not a c4ml manifest. Build the design again, into a new folder.") from None
    if version != FORMAT:
        raise C4mlError(f"{path} has format {version!r}, and this c4ml reads format {FORMAT}. Upgrade c4ml.")
    if escapes:
        raise C4mlError(f"{path} lists {escapes[0]!r}, which is outside its folder. Build the design again.")
    return dict(manifest)


def read_folder(folder: Path) -> dict[str, bytes]:
    manifest = _read_manifest(folder)
    try:
        return {name: (folder / name).read_bytes() for name in (MANIFEST, *manifest["files"], *manifest["sources"])}
    except OSError as error:
        raise C4mlError(f"cannot read {error.filename}: {error.strerror}. Build the design again.") from None


def _replaceable(folder: Path, files: Mapping[str, bytes]) -> list[str]:
    """The files of an earlier design, which are all that a new one may remove."""
    if not any(folder.iterdir()):
        return []
    try:
        digests = _read_manifest(folder)["files"]
    except C4mlError:
        raise C4mlError(f"{folder} is not empty and holds no c4ml design. Choose a new or empty folder.") from None
    present = [name for name in dict.fromkeys([*digests, *files]) if os.path.lexists(folder / name)]
    for name in present:
        path = folder / name
        if name != MANIFEST and not (path.is_file() and digest(path.read_bytes()) == digests.get(name)):
            raise C4mlError(f"{path} is yours or has been edited. Move it away, or choose another folder.")
    return present


def _swap(folder: Path, old: list[str], new: list[str], scratch: Path) -> None:
    """The manifest leaves first and arrives last, so a folder that has one is whole."""
    moves = [(folder / name, scratch / "old" / name) for name in sorted(old, key=MANIFEST.__ne__)]
    moves += [(scratch / "new" / name, folder / name) for name in sorted(new, key=MANIFEST.__eq__)]
    done = []
    try:
        for source, target in moves:
            target.parent.mkdir(parents=True, exist_ok=True)
            source.replace(target)
            done.append((source, target))
    except BaseException:
        for source, target in reversed(done):
            target.replace(source)
        raise


def write_folder(folder: Path, files: Mapping[str, bytes], beside_others: bool = False) -> None:
    """With `beside_others`, a folder that holds no design will do if none of its files is in the way."""
    scratch = None
    try:
        exists = os.path.lexists(folder)
        clear = beside_others and not any(os.path.lexists(folder / name) for name in files)
        old = _replaceable(folder, files) if exists and not clear else []
        if not exists:
            folder.parent.mkdir(parents=True, exist_ok=True)
        scratch = Path(tempfile.mkdtemp(prefix=".c4ml-", dir=folder if exists else folder.parent))
        for name, content in files.items():
            (path := scratch / "new" / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        if exists:
            _swap(folder, old, list(files), scratch)
        else:
            (scratch / "new").rename(folder)
    except OSError as error:
        raise C4mlError(f"cannot write {folder}: {error.strerror}. Choose a folder that can be written.") from None
    finally:
        if scratch:
            shutil.rmtree(scratch, ignore_errors=True)


def write_new_file(path: Path, content: bytes) -> Path:
    """Under a numbered name if this one is taken."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        for number in range(1, 1 << 20):
            free = path if number == 1 else path.with_stem(f"{path.stem}_{number}")
            with suppress(FileExistsError), free.open("xb") as file:
                file.write(content)
                break
    except OSError as error:
        raise C4mlError(f"cannot write {path}: {error.strerror}. Choose a place that can be written.") from None
    return free
