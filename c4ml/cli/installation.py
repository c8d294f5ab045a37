"""The commands `c4ml ops` and `c4ml doctor`, which say what this installation can do."""

from dataclasses import asdict

from c4ml.cli.common import Json, Plugins, load_plugins, reporting, show


def ops(plugin: Plugins = None, as_json: Json = False) -> None:
    """List the supported ops."""
    from c4ml.cli.listing import supported_ops
    from c4ml.cli.printing import print_ops

    with reporting(as_json):
        load_plugins(plugin)
        show({"ops": supported_ops()}, as_json, print_ops)


def doctor(as_json: Json = False) -> None:
    """Show which tools were found, and how to get the rest."""
    from c4ml.cli.printing import print_tools
    from c4ml.simulation.tools import SIMULATORS, find_tool
    from c4ml.synthesis.tools import synthesis_tools

    tools = [*map(find_tool, SIMULATORS), *synthesis_tools()]
    show({"tools": [asdict(tool) for tool in tools]}, as_json, print_tools)
