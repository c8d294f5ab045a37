"""The command `c4ml synth`."""

from dataclasses import asdict
from typing import Annotated, Any

from typer import Exit, Option

from c4ml.cli.common import Folder, Json, reporting, say, show
from c4ml.errors import HardwareError
from c4ml.targets import family_names

_RESOURCES = {"LUTs": "luts", "FFs": "ffs", "DSPs": "dsps", "RAMs": "rams"}


def _print_report(report: dict[str, Any]) -> None:
    from c4ml.cli.printing import line, table

    columns = _RESOURCES | ({"SPRAMs": "sprams"} if report["area"]["sprams"] else {})
    rows = [[block["name"], *(block[key] or "" for key in columns.values())] for block in report["blocks"]]
    for label, key in (("total", "area"), (report["part"], "capacity")):
        rows.append([label, *(report[key][resource] for resource in columns.values())])
    table(["block", *columns], rows, list(columns))
    cells = ", ".join(f"{count} {kind}" for kind, count in report["deepest_cells"].items())
    line(f"Deepest logic: {report['logic_levels']:g} levels ({cells}).")
    if blocks := report["critical_blocks"]:
        through = f", on its way through {' > '.join(blocks)}" if len(blocks) > 1 else ""
        line(f"The {'critical' if report['mhz'] else 'deepest'} path lies in {report['critical_block']}{through}.")
    for note in report["notes"]:
        line(f"Note: {note}")
    if report["netlist_passed"] is not None:
        line(f"The netlist {'passed' if report['netlist_passed'] else 'FAILED'} the design's bench.")
    clock = f", and runs at {report['mhz']} MHz" if report["mhz"] else ""
    goal = f" for a goal of {report['goal_mhz']:.10g}" if report["mhz"] and report["goal_mhz"] else ""
    line(f"It {'fits' if report['fits'] else 'does not fit'} {report['part']}{clock}{goal}.")


def synth(
    folder: Folder,
    part: Annotated[
        str | None,
        Option(
            "--part",
            metavar="PART",
            help=f"A part, or a family ({', '.join(family_names())}). By default, the design's part or target.",
        ),
    ] = None,
    route: Annotated[bool, Option(help="Run nextpnr, for the clock.")] = True,
    check: Annotated[bool, Option("--check", help="Simulate the netlist on the design's vectors.")] = False,
    sim: Annotated[str | None, Option(metavar="verilator|icarus", help="The simulator for --check.")] = None,
    as_json: Json = False,
) -> None:
    """Measure area and clock, by Yosys and nextpnr."""
    from c4ml.api.design import files_of, load
    from c4ml.synthesis.flow import synthesize

    with reporting(as_json):
        report = synthesize(files_of(load(folder)), part, route=route, check=check, simulator=sim)
    show(asdict(report), as_json, _print_report)
    if report.failures:
        say(f"error: {report.failures[0]}")
        raise Exit(HardwareError.exit_status)
