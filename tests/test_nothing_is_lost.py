"""Builds that are killed, tools that hang, and paths with spaces. test_api.py has full disks and users' files."""

import multiprocessing
import os
import shutil
import signal
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from checks import each_simulator, needs, random_inputs
from nets import mlp
from test_api import files_in
from test_cli import c4ml_command

import c4ml


def write_until_killed(design, folder, steps):
    """In a child process, which gets SIGKILL after so many changes to the disk. True if it finished."""
    taken = count()

    def mortal(function):
        def call(*arguments, **options):
            if next(taken) >= steps:
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*arguments, **options)

        return call

    def write():
        for owner, name in ((Path, "write_bytes"), (Path, "replace"), (Path, "rename"), (shutil, "rmtree")):
            setattr(owner, name, mortal(getattr(owner, name)))
        design.write(folder)

    (child := multiprocessing.get_context("fork").Process(target=write)).start()
    child.join()
    assert child.exitcode in (0, -signal.SIGKILL)
    return child.exitcode == 0


@pytest.mark.parametrize("rebuilding", [False, True])
def test_a_build_can_be_killed_at_any_step(tmp_path, rebuilding):
    old, new, last = (c4ml.compile(mlp(2, 2, 2, seed), name=name) for seed, name in enumerate(["a", "a", "c"]))
    mine, seen = {"rtl/mine.v": b"mine"} if rebuilding else {}, set()
    for steps in count():
        folder = tmp_path / str(steps) / "design"
        if rebuilding:
            old.write(folder)
            (folder / "rtl/mine.v").write_bytes(b"mine")
        finished = write_until_killed(new, folder, steps)
        found = c4ml.load(folder).manifest if folder.exists() else None
        seen.add([old.manifest if rebuilding else None, new.manifest].index(found))
        if found:
            assert c4ml.load(folder)._files.items() <= (new if found == new.manifest else old)._files.items()
        last.write(folder)
        assert not list(folder.parent.glob(".c4ml-*"))
        assert files_in(folder) == last._files | mine
        if finished:
            break
    assert seen == {0, 1}


def test_an_edit_after_a_killed_build_is_kept(tmp_path):
    (design := c4ml.compile(mlp(2, 2, 2))).write(tmp_path)
    assert not write_until_killed(design, tmp_path, len(design._files) + 1)
    (tmp_path / "rtl/model.v").write_text("mine")
    with pytest.raises(c4ml.C4mlError, match="has been edited"):
        design.write(tmp_path)


@pytest.mark.parametrize(
    ("program", "command"),
    [
        pytest.param("iverilog", ["run", "data.npy", "--sim", "icarus"], marks=needs("icarus")),
        pytest.param("iverilog", ["verify", "--sim", "icarus"], marks=needs("icarus")),
        ("yosys", ["synth"]),
    ],
)
def test_a_hung_tool_is_stopped(tmp_path, monkeypatch, program, command):
    (tmp_path / program).write_text('#!/bin/sh\n[ "$1" = -V ] && echo version 13.0 && exit\nexec sleep 600\n')
    (tmp_path / program).chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("C4ML_TIMEOUT", "0.3")
    monkeypatch.chdir(tmp_path)
    c4ml.compile(mlp(2, 2, 2), name="hung").write("design")
    np.save("data.npy", np.zeros(2))
    done = c4ml_command(command[0], "design", *command[1:])
    assert done.exit_code == 3
    assert "seems to hang, and was stopped after 0.3 s" in done.stderr


@each_simulator
def test_paths_with_spaces(tmp_path, monkeypatch, sim):
    (spaced := tmp_path / "my files").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(spaced))
    monkeypatch.setenv("TMPDIR", str(spaced))
    (design := c4ml.compile(mlp(2, 2, 2), name="spaced")).write(spaced / "a design")
    np.save(spaced / "in put.npy", x := random_inputs(design)[0])
    done = c4ml_command("run", spaced / "a design", spaced / "in put.npy", "-o", spaced / "out put.npy", "--sim", sim)
    assert done.exit_code == 0
    assert np.array_equal(np.load(spaced / "out put.npy"), design.predict(x))
