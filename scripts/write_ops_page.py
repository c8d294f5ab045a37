"""Write docs/ops.md from the registry that `c4ml ops` prints. `make docs` runs this."""

from pathlib import Path

from c4ml.cli.listing import built_in_ops, rows

PAGE = Path(__file__).resolve().parent.parent / "docs" / "ops.md"
INTRODUCTION = """# Supported ops

`make docs` writes this page from the registry that `c4ml ops` prints. Any other standard op is supported where its
operands are constant, model-local ONNX functions are inlined, and a [plug-in](plugins.md) adds more.

| group | ops | limits |
| --- | --- | --- |
"""


def page() -> str:
    lines = (
        [group, ", ".join(f"`{op}`" for op in ops), limits.replace("|", "\\|")]
        for group, ops, limits in rows(built_in_ops())
    )
    return INTRODUCTION + "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
