"""The `c4ml` command."""

from c4ml.cli.commands import main

__all__ = ["main"]
