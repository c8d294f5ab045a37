"""report.html. tests/browser opens it in Chromium."""

from checks import needs_simulator
from nets import log_mel, mlp
from test_cli import c4ml_command

import c4ml


def test_names_stay_text():
    model = mlp()
    for node in model.graph.node:
        node.name = '"><script>alert(1)</script>{{ 7 * 7 }}' + node.name
    model.graph.input[0].name = model.graph.node[0].input[0] = "<script>"
    page = c4ml.compile(model)._files["report.html"].decode()
    assert "<script" not in page
    assert "&lt;script&gt;alert(1)&lt;/script&gt;{{ 7 * 7 }}" in page


@needs_simulator
def test_verify_adds_its_results_unless_the_page_was_edited(tmp_path):
    (design := c4ml.compile(log_mel(16, 1, 3, bits=8))).write(tmp_path)
    assert c4ml_command("verify", tmp_path).exit_code == 0
    page = tmp_path / "report.html"
    assert all(words in page.read_text() for words in ("<b>Passed</b>", "<h3>Spectrum", "<h3>Output"))
    design.write(tmp_path)
    assert "Not verified yet" in page.read_text()
    page.write_text("mine")
    assert "has been edited" in c4ml_command("verify", tmp_path).stderr
    assert page.read_text() == "mine"
