"""Unbounded proofs of the blocks that only move codes, as c4ml renders them. `make formal` runs them."""

import re
import subprocess
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from checks import TOOLS, needs

from c4ml.blocks.combine import Combine
from c4ml.blocks.fifo import Fifo
from c4ml.blocks.merge import Merge
from c4ml.blocks.repack import repack
from c4ml.blocks.stream import Format, Layout
from c4ml.emit.verilog import Renderer
from c4ml.emit.weights import WriteBus
from c4ml.targets import GENERIC

pytestmark = needs("yosys")

HERE = Path(__file__).parent
FAULTS = ("invents", "alters", "withdraws", "withholds", "blocks")  # the bits of a scoreboard's `broken`
BIT, ONE_LANE = Format(420, 0, 1), Layout(1, 1)


class Case(NamedTuple):
    harness: str
    template: str
    block: object
    parameters: dict


def through(block):
    (source,), target = block.in_layouts, block.out_layout
    sizes = {"IN_ROW": source.row, "IN_LANES": source.lanes, "OUT_ROW": target.row, "OUT_LANES": target.lanes}
    return Case("through", block.template, block, {"BITS": block.gives.bits, **sizes})


def fifo(depth):
    return through(Fifo(takes=(BIT,), gives=BIT, layout=ONE_LANE, depth=depth))


def converter(kind, source, target, codes=BIT):
    block = repack(codes, Layout(*source), Layout(*target))
    assert block.template == kind
    return through(block)


TWO_BITS = Format(420, 0, 3)
SUM = Combine(takes=(TWO_BITS, TWO_BITS), gives=Format(420, 0, 6), layout=ONE_LANE, function="add")
ALTERNATION = Merge(takes=(BIT, BIT), gives=Format(840, 0, 1), periods=420, index=np.arange(2))
CASES = {
    "skid buffer": fifo(2),
    "fifo of 3": fifo(3),
    "fifo of 4": fifo(4),
    "fork of 2": Case("forked", "cells/fork", None, {"READERS": 2}),
    "fork of 3": Case("forked", "cells/fork", None, {"READERS": 3}),
    "pipeline": Case("staged", "cells/pipeline", None, {}),
    "fast pipeline": Case("staged", "cells/fast_pipeline", None, {}),
    "join": Case("joined", "combine", SUM, {}),
    "merge": Case("merged", "merge", ALTERNATION, {}),
    "narrow 3:1": converter("narrow", (3, 3), (1, 1), TWO_BITS),
    "narrow 4:2, rows of 5": converter("narrow", (5, 4), (5, 2)),
    "widen 1:3": converter("widen", (1, 1), (3, 3), TWO_BITS),
    "widen 2:4, rows of 5": converter("widen", (5, 2), (5, 4)),
    "gearbox 2:3": converter("gearbox", (2, 2), (3, 3)),
    "gearbox 3:2": converter("gearbox", (3, 3), (2, 2)),
    "gearbox 2:3, rows of 5": converter("gearbox", (2, 2), (5, 3)),
}


def verilog(case):
    renderer = Renderer("cell")
    plan = case.block and case.block.plan
    renderer.module(case.template, "dut", block=case.block, plan=plan, origin="none", target=GENERIC, bus=WriteBus())
    return "\n".join(renderer.files.values())


def first_fault(case, text, folder):
    """The fault of the shortest counterexample, or None if there is provably none. Registers start with any value."""
    (folder / "dut.v").write_text(text)
    parameters = "".join(f" -chparam {name} {value}" for name, value in case.parameters.items())
    script = (
        f'read_verilog dut.v; read_verilog -sv -formal "{HERE}/stream.sv" "{HERE}/harnesses.sv"; '
        f"hierarchy -check -top {case.harness}{parameters}; proc; flatten; check -assert; memory_collect; memory_map; "
        "setundef -undriven -anyseq; techmap; dffunmap; aigmap; opt_clean; write_aiger -zinit proof.aig"
    )
    yosys = TOOLS["yosys"].path
    subprocess.run([yosys, "-q", "-p", script], cwd=folder, check=True)
    prove = [str(Path(yosys).with_name("yosys-abc")), "-c", "read proof.aig; strash; scorr; dc2; pdr -q -T 60"]
    log = subprocess.run(prove, cwd=folder, check=True, capture_output=True, text=True).stdout
    if found := re.search(r"Output (\d+) of miter .* was asserted", log):
        return FAULTS[int(found[1]) % len(FAULTS)]
    assert "Property proved" in log, log
    return None


@pytest.mark.parametrize("name", CASES)
def test_nothing_is_lost_repeated_or_reordered(name, tmp_path):
    assert first_fault(CASES[name], verilog(CASES[name]), tmp_path) is None


BREAKAGES = [
    ("skid buffer", "in_ready = !full", "in_ready = 1'b1", {"alters", "withholds"}),
    ("skid buffer", "(read || (out_valid && !out_ready))", "read", {"withdraws"}),
    ("fifo of 3", "out_data <= words[read_at]", "out_data <= words[0]", {"alters"}),
    ("fifo of 3", "!empty && (!out_valid || out_ready)", "!empty && out_ready", {"withholds"}),
    ("fifo of 4", "out_valid <= resetn && ", "out_valid <= ", {"invents"}),
    ("fork of 2", " & ~taken", "", {"invents"}),
    ("fork of 2", "&(taken | out_ready)", "1'b0", {"blocks"}),
    ("fork of 3", "&(taken | out_ready)", "|(taken | out_ready)", {"alters", "withdraws"}),
    ("pipeline", "out_ready || !(&full[STAGES-1:n])", "out_ready", {"invents"}),
    ("fast pipeline", "&full_d[STAGES-1:n]", "&full[STAGES-1:n]", {"alters", "withdraws"}),
    ("join", "load[0] && in1_valid", "load[0]", {"alters", "withholds"}),
    ("merge", "valids[source] && load[PICK]", "valids[source]", {"alters", "invents", "withholds"}),
    ("narrow 3:1", "load[PICK] && part_last", "load[PICK]", {"alters"}),
    ("narrow 4:2, rows of 5", " || row_beat_last", "", {"invents"}),
    ("widen 1:3", "in_ready = load[GATHER]", "in_ready = 1'b1", {"alters", "withdraws"}),
    ("widen 2:4, rows of 5", " || row_beat_last", "", {"alters", "withholds"}),
    ("gearbox 2:3", "left[0] ? ", "!left[0] ? ", {"alters"}),
    ("gearbox 3:2", "total - going", "total", {"invents", "alters"}),
    ("gearbox 2:3, rows of 5", "joined >> 2", "joined >> 3", {"alters"}),
]


@pytest.mark.parametrize(("name", "right", "wrong", "faults"), BREAKAGES)
def test_the_proof_fails_on_a_broken_copy(name, right, wrong, faults, tmp_path):
    assert right in (text := verilog(CASES[name]))
    assert first_fault(CASES[name], text.replace(right, wrong), tmp_path) in faults


def test_every_case_has_a_broken_copy():
    assert {name for name, *_ in BREAKAGES} == CASES.keys()
