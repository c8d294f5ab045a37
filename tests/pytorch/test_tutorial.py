"""The tutorial works as it is written, and its commands print what it shows."""

import re
import runpy
from difflib import SequenceMatcher

from checks import needs, needs_simulator
from snippets import ROOT


def words(output):
    """Without the numbers and the rules of tables, which change with the training."""
    return re.findall(r"[A-Za-z_]{2,}", output)


@needs_simulator
@needs("yosys")
def test_the_tutorials_commands_print_what_it_shows(tmp_path):
    script = runpy.run_path(str(ROOT / "scripts/write_tutorial.py"))
    page = script["PAGE"].read_text(encoding="utf-8")
    shown, printed = (script["CONSOLE_BLOCK"].findall(text) for text in (page, script["followed"](page, tmp_path)))
    assert [command.split()[1] for command, _ in printed] == ["build", "run", "verify", "synth", "bitstream"]
    for (command, old), (_, new) in zip(shown, printed, strict=True):
        # Another training can bring a block more or less.
        assert SequenceMatcher(None, words(old), words(new), autojunk=False).ratio() > 0.85, (
            f"{command}: `make tutorial`"
        )
    assert re.findall(r"argmax (\d)", printed[1][1]) == ["0", "1", "2"]
