"""Find the simulators and Yosys. This imports only the standard library, so that `make setup` can use it."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from c4ml.errors import C4mlError, ToolError

SIMULATORS = ("verilator", "icarus")
OLDEST_YOSYS = (0, 40)
# One command for both, since a second `create` in the same folder would replace the first.
_CONDA = "micromamba create -p ./.tools -c conda-forge verilator yosys, then add .tools/bin to the end of PATH"


@dataclass(frozen=True)
class _Kind:
    """How to find a tool and check its version, and what to say if it is missing."""

    program: str
    flag: str
    least: tuple[int, int]
    companions: tuple[str, ...]
    purpose: str
    remedy: str


_KINDS = {
    # cocotb 2 does not compile against older Verilators, Debian 12's 5.006 among them.
    "verilator": _Kind("verilator", "--version", (5, 36), ("make",), "fast simulation", _CONDA),
    "icarus": _Kind(
        "iverilog", "-V", (11, 0), ("vvp",), "simulation", "apt-get install iverilog, or brew install icarus-verilog"
    ),
    "yosys": _Kind("yosys", "-V", OLDEST_YOSYS, (), "synthesis", _CONDA),
}


@dataclass(frozen=True)
class Tool:
    """A tool as it was found on this machine. It is usable if `problem` is None."""

    name: str
    purpose: str
    path: str | None
    version: str | None
    problem: str | None
    remedy: str

    def is_at_least(self, release: tuple[int, int]) -> bool:
        """Tell whether the tool's version is known, and is this one or later."""
        found = re.match(r"(\d+)\.(\d+)", self.version or "")
        return found is not None and (int(found[1]), int(found[2])) >= release


def _folders() -> list[str]:
    """Return the folders to search: PATH, and then the one beside the virtual environment that `make setup` fills."""
    return [*os.get_exec_path(), str(Path(sys.prefix).parent / ".tools" / "bin")]


def _examine(name: str, path: str) -> Tool:
    """Ask a program for its version, and check that it and its companions can be used."""
    kind = _KINDS[name]
    try:
        banner = subprocess.run([path, kind.flag], capture_output=True, text=True, errors="replace", timeout=30).stdout
    except (OSError, subprocess.TimeoutExpired):
        banner = ""
    found, problem = re.search(r"(\d+)\.(\d+)", banner), None
    search = os.pathsep.join([*os.get_exec_path(), str(Path(path).parent)])
    if not found:
        problem = "does not run"
    elif (int(found[1]), int(found[2])) < kind.least:
        problem = f"{found[0]} is too old"
    elif missing := [program for program in kind.companions if not shutil.which(program, path=search)]:
        problem = f"needs {missing[0]}"
    return Tool(name, kind.purpose, path, found[0] if found else None, problem, kind.remedy)


def find_tool(name: str) -> Tool:
    """Return the first usable installation of a tool, or else the first unusable one, or else one that is not found."""
    kind, unusable = _KINDS[name], []
    for path in dict.fromkeys(shutil.which(kind.program, path=folder) for folder in _folders()):
        if path:
            if not (tool := _examine(name, path)).problem:
                return tool
            unusable.append(tool)
    return unusable[0] if unusable else Tool(name, kind.purpose, None, None, "not found", kind.remedy)


def find_tools() -> list[Tool]:
    return [find_tool(name) for name in _KINDS]


def choose_simulator(name: str | None, long_run: bool) -> Tool:
    """Return the named simulator, or else Verilator for a long run and Icarus for a short one, if it is usable."""
    if name not in (None, *SIMULATORS):
        raise C4mlError(f"the simulator {name!r} is unknown. Use verilator or icarus.")
    tools = []
    for candidate in [name] if name else SIMULATORS if long_run else SIMULATORS[::-1]:
        tools.append(find_tool(candidate))
        if not tools[-1].problem:
            return tools[-1]
    problems = "; ".join(f"{tool.name}: {tool.problem}" for tool in tools)
    remedy = min(tools, key=lambda tool: tool.name).remedy
    raise ToolError(f"no usable simulator ({problems}). To get one: {remedy}. `c4ml doctor` lists the tools.")


def environment_for(tool: Tool) -> dict[str, str]:
    """Return the environment with the tool's folder first on PATH, where conda's Verilator has its compiler."""
    folder = str(Path(tool.path or "").parent)
    return {**os.environ, "PATH": os.pathsep.join([folder, *os.get_exec_path()])}
