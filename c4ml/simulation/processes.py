"""Run an outside program so that nothing of it outlives the call, whether it ends, hangs or is interrupted."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

import psutil

from c4ml.errors import C4mlError, ToolError

TICK_SECONDS = 0.2
_GRACE_SECONDS = 3
_PATIENCE_SECONDS = 3600


class Finished(NamedTuple):
    status: int | None  # None if it ran out of time
    log: str

    @property
    def last_words(self) -> str:
        lines = [line.strip() for line in self.log.splitlines() if line.strip()]
        return " | ".join(([line for line in lines if "error" in line.lower()] or lines[::-1])[:3])[:500]


def cores() -> int:
    """That this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _stop(process: "subprocess.Popen[bytes]") -> None:
    """Ends a process and its descendants, since compilers have children. A first, gentle signal lets them tidy up."""
    if process.poll() is not None:
        return
    family = []
    try:
        with suppress(psutil.Error):
            family.append(psutil.Process(process.pid))
            family += family[0].children(recursive=True)
        for member in family:
            with suppress(psutil.Error):
                member.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(_GRACE_SECONDS)
    finally:
        for member in family:
            with suppress(psutil.Error):
                member.kill()
        process.wait()


@contextmanager
def started(command: Sequence[str], **options: Any) -> Iterator["subprocess.Popen[bytes]"]:
    try:
        # In its own session Ctrl-C does not reach it, so `_stop` finds its family whole. Windows ignores the option.
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True, **options)
    except OSError as error:
        raise ToolError(f"cannot run {command[0]}: {error.strerror}. Try `c4ml doctor`.") from None
    try:
        yield process
    finally:
        _stop(process)


def text_of(file: IO[bytes]) -> str:
    file.seek(0)
    return file.read().decode(errors="replace")


def _patience(allowance: float) -> float:
    if not (given := os.environ.get("C4ML_TIMEOUT")):
        return _PATIENCE_SECONDS + allowance
    with suppress(ValueError):
        if float(given) > 0:
            return float(given)
    raise C4mlError(f"C4ML_TIMEOUT is {given!r}. Give a number of seconds above 0.")


def run(
    command: Sequence[str],
    folder: Path,
    environment: Mapping[str, str],
    seconds: float | None = None,
    tick: Callable[[], object] = lambda: None,
    allowance: float = 0.0,
    name: str | None = None,
) -> Finished:
    """`tick` is called a few times a second, and a change in what it returns is a sign of life.

    Without a limit in `seconds`, a program that gives no such sign for an hour and `allowance` seconds counts as hung.
    """
    limit, began, sign = _patience(allowance) if seconds is None else seconds, time.monotonic(), None
    with (
        tempfile.TemporaryFile() as log,
        started(command, cwd=folder, env=environment, stdout=log, stderr=subprocess.STDOUT) as process,
    ):
        while process.poll() is None and time.monotonic() < began + limit:
            with suppress(subprocess.TimeoutExpired):
                process.wait(TICK_SECONDS)
            if sign != (sign := tick()) and seconds is None:
                began = time.monotonic()
        if (status := process.poll()) is None and seconds is None:
            raise ToolError(
                f"{name or Path(command[0]).name} seems to hang, and was stopped after {limit:g} s. "
                "If it is only slow, set C4ML_TIMEOUT to more seconds."
            )
        return Finished(status, text_of(log))
