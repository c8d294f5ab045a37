"""Synthesize, place and pack a top level, and write the folder that `c4ml bitstream` leaves."""

import json
import logging
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from c4ml.boards.checking import PinCheck, plan_check
from c4ml.boards.top_level import DESIGN_INSTANCE, TopLevel
from c4ml.design.derived import check_derived, write_derived
from c4ml.emit.verilog import environment
from c4ml.errors import HardwareError
from c4ml.simulation.staging import staged
from c4ml.synthesis.flow import SynthesisReport, area_report, route_netlist, synthesis_script
from c4ml.synthesis.netlist import MappedNetlist
from c4ml.synthesis.tools import find_nextpnr, find_program, find_yosys, require_all, run, yosys
from c4ml.targets import GENERIC

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class BitstreamReport:
    """What `c4ml bitstream` made. Its fields are the keys of `--json`."""

    board: str
    part: str
    bitstream: str  # the file's name in its folder
    program: str  # the command that loads it, from within that folder
    clock_mhz: float  # at which the board runs it
    routed_mhz: float | None  # which nextpnr found it to reach
    area: dict[str, int]  # of the whole top level
    capacity: dict[str, int]
    tools: dict[str, str | None]  # the version of each that was run
    checked: PinCheck | None
    notes: list[str]


def _script(top: TopLevel) -> list[str]:
    """Return Yosys's commands. A design for another family is read with its portable cells, and the PLL never is."""
    manifest, target = top.on.files.manifest, top.on.target
    primitives = manifest.target in (GENERIC.name, target.name)
    design = synthesis_script(manifest.sources, top.module, target, top.on.part, primitives)
    return [f"read_verilog {' '.join(top.sources)}", *design]


def _place(top: TopLevel, folder: Path) -> SynthesisReport:
    """Place and route the netlist in `folder` on the board's pins, or refuse a design that is too large or too slow."""
    on, manifest = top.on, top.on.files.manifest
    document = json.loads((folder / "netlist.json").read_bytes())
    blocks = [block.name for block in manifest.blocks] + [front.name for front in top.fronts]
    netlist = MappedNetlist(document["modules"][top.module], on.target, blocks, within=[DESIGN_INSTANCE])
    report = replace(area_report(netlist, on.part, manifest), goal_mhz=on.clocking.hertz / 1e6)
    if report.fits:
        part = replace(on.part, nextpnr_options=top.fill_in(on.flow.nextpnr_options))
        route_netlist(report, netlist, on.target, part, document, top.module, folder)
    if report.failures:
        raise HardwareError(f"there is no bitstream of {manifest.top} for {on.board.name}: {report.failures[0]}")
    return report


def _notes(top: TopLevel) -> list[str]:
    manifest, hertz, notes = top.on.files.manifest, top.on.clocking.hertz, []
    if manifest.clock and round(manifest.clock) != round(hertz):
        notes.append(f"The board cannot make {manifest.clock / 1e6:.10g} MHz, and runs at {hertz / 1e6:.6g} MHz.")
    if manifest.target not in (GENERIC.name, top.on.target.name):
        notes.append(f"The design was built for {manifest.target}. With --part {top.on.part.name} it may be smaller.")
    return notes


def write_bitstream(top: TopLevel, output: Path, check: bool, simulator: str | None) -> BitstreamReport:
    """Make a bitstream and its folder. With `check`, first run the design's vectors through the pins."""
    on, packing = top.on, top.on.flow.packer
    check_derived(output)
    packer = find_program(packing.name, "bitstreams", packing.package)
    tools = [find_yosys(), find_nextpnr(on.target), packer]
    require_all(*tools)
    run_check = plan_check(top, simulator) if check else None
    files, script = {**on.files.rtl, **top.rtl, top.constraints_file: top.constraints}, _script(top)
    _log.info("Making a bitstream of %s for %s ...", on.files.manifest.top, on.board.name)
    with staged(files) as folder:
        yosys(script, folder)
        placed = _place(top, folder)
        run(packer, top.fill_in(packing.arguments).split(), folder)
        files |= {name: (folder / name).read_bytes() for name in (top.bitstream_file, "script.ys")}
        checked = run_check(folder) if run_check else None
    report = BitstreamReport(
        board=on.board.name,
        part=on.part.name,
        bitstream=top.bitstream_file,
        program=on.board.program.replace("{bitstream}", top.bitstream_file),
        clock_mhz=on.clocking.hertz / 1e6,
        routed_mhz=placed.mhz,
        area=placed.area,
        capacity=placed.capacity,
        tools={tool.name: tool.version for tool in tools},
        checked=checked,
        notes=_notes(top) + placed.notes,
    )
    readme = environment().get_template("board/README.md.j2").render(top=top, report=report)
    files |= {name: content for front in top.fronts for name, content in front.files.items()}
    write_derived(output, files | {"README.md": readme.encode()}, {"top": top.module, **asdict(report)})
    return report
