"""The command `c4ml package`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from c4ml.cli.common import Folder, Json, Plugins, load_plugins, reporting, show


def _print_package(package: dict[str, Any]) -> None:
    from c4ml.cli.printing import line

    line(f"Wrote {package['folder']}, with the Verilog in rtl/, and {', '.join(package['drivers'])}.")
    line(f"The top module is {package['top']}, and its identity is {package['identity']}.")
    line("README.md shows how to use it, and says what has been tested.")


def package(
    folder: Folder,
    system: Annotated[str, Option("--for", metavar="axi|litex|pynq", help="The kind of system to fit.")],
    output: Annotated[Path, Option("--output", "-o", metavar="OUT", help="Where to write the package.")],
    plugin: Plugins = None,
    as_json: Json = False,
) -> None:
    """Wrap a design for a processor's bus, with a driver."""
    from c4ml.api.design import files_of, load
    from c4ml.packages.systems import write_package

    with reporting(as_json):
        load_plugins(plugin)
        report = write_package(files_of(load(folder)), system, output)
    show(report._asdict() | {"folder": str(output)}, as_json, _print_package)
