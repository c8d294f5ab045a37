"""The docs are true to the code."""

import runpy

import pytest
from checks import needs_simulator
from snippets import ROOT, each_page, run_page


@needs_simulator
@each_page(with_pytorch=False)
def test_the_python_examples_run(page, tmp_path):
    run_page(page, tmp_path)


def test_a_broken_example_fails_at_its_line(tmp_path):
    (tmp_path / "page.md").write_text("# Title\n\n```python\none = 1\n```\n\n```python\nassert one == 2\n```\n")
    with pytest.raises(AssertionError) as caught:
        run_page(tmp_path / "page.md", tmp_path)
    assert caught.traceback[-1].lineno + 1 == 8


def test_the_table_of_ops_is_the_registrys():
    script = runpy.run_path(str(ROOT / "scripts/write_ops_page.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"](), "run `make docs`"
