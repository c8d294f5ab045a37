"""Write a design for every block and every kind of plug-in into a folder, for `make regress`."""

import sys
from pathlib import Path

from test_blocks import DESIGNS
from test_plugins import KINDS, example_model

import c4ml

if __name__ == "__main__":
    for build in DESIGNS:
        build().write(Path(sys.argv[1], build.__name__))
    for kind in KINDS:
        c4ml.compile(example_model(kind)).write(Path(sys.argv[1], f"plugin_{kind}"))
