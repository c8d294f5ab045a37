"""Run c4ml commands side by side, here or on a Dask cluster. Each has a process, so one cannot take down the rest."""

import json
import os
import sys
import tempfile
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing
from typing import Any, NamedTuple

from c4ml.errors import ToolError
from c4ml.simulation import processes
from c4ml.simulation.progress import Progress

Command = Sequence[str]  # the words after `c4ml`
_CONNECT_SECONDS = 10


class Done(NamedTuple):
    printed: dict[str, Any]  # with --json: a result or an error
    seconds: float


def _failed(cause: str, seconds: float) -> Done:
    return Done({"error": f"{cause}. Run it alone.", "exit_status": ToolError.exit_status}, seconds)


class _Running:
    def __init__(self, command: Command, stack: ExitStack, folder: str | None = None) -> None:
        self.began = time.monotonic()
        self.output, self.log = (stack.enter_context(tempfile.TemporaryFile()) for _ in range(2))  # noqa: SIM115
        # -P keeps the working directory, which may be a design's folder, off the import path.
        words = [sys.executable, "-P", "-m", "c4ml", *command, "--json"]
        self.process = stack.enter_context(processes.started(words, stdout=self.output, stderr=self.log, cwd=folder))

    def wait(self) -> Done:
        status, seconds = self.process.wait(), time.monotonic() - self.began
        try:
            return Done(json.loads(processes.text_of(self.output)), seconds)
        except ValueError:
            ended = processes.Finished(status, processes.text_of(self.log))
            return _failed(f"the job ended with status {status}: {ended.last_words}", seconds)


def _here(commands: Sequence[Command], at_once: int) -> Generator[dict[int, Done], None, None]:
    """Several times a second, what has finished since."""
    waiting, running = list(enumerate(commands)), dict[int, tuple[_Running, ExitStack]]()
    with ExitStack() as everything:
        while waiting or running:
            while waiting and len(running) < at_once:
                (index, command), stack = waiting.pop(0), everything.enter_context(ExitStack())
                running[index] = _Running(command, stack), stack
            time.sleep(processes.TICK_SECONDS / 4)
            finished = {index: run.wait() for index, (run, _) in running.items() if run.process.poll() is not None}
            for index in finished:
                running.pop(index)[1].close()
            yield finished


def _on_worker(command: Command, folder: str) -> Done:
    with ExitStack() as stack:
        return _Running(command, stack, folder).wait()


def _outcome(future: Any) -> Done:
    try:
        return future.result()
    except Exception as error:  # whatever went wrong on the worker or on the way
        return _failed(f"the cluster could not run the job ({error!r}). Workers need c4ml and this folder", 0.0)


def _on_cluster(commands: Sequence[Command], address: str) -> Generator[dict[int, Done], None, None]:
    try:
        from distributed import Client
    except ImportError:
        raise ToolError("--scheduler needs Dask. To get it: pip install distributed.") from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise ToolError(f"no Dask scheduler answers at {address} ({error}). Check the address.") from None
    with client:
        futures = dict(enumerate(client.submit(_on_worker, c, os.getcwd(), pure=False) for c in commands))
        while futures:
            time.sleep(processes.TICK_SECONDS)
            yield {index: _outcome(futures.pop(index)) for index in list(futures) if futures[index].done()}


def run_commands(
    label: str,
    commands: Sequence[Command],
    at_once: int | None,
    scheduler: str | None,
    on_done: Callable[[int, Done], None],
) -> None:
    rounds = _on_cluster(commands, scheduler) if scheduler else _here(commands, at_once or processes.cores())
    count = 0
    with Progress(label, len(commands)) as progress, closing(rounds):
        for finished in rounds:
            for index, done in finished.items():
                progress.clear()
                on_done(index, done)
            progress.show(count := count + len(finished))
