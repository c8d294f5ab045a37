"""The `c4ml` command."""

from c4ml.cli import synth  # noqa: F401 (registers the command)
from c4ml.cli.commands import main

__all__ = ["main"]
