"""`c4ml verify` on several designs and models."""

import json
import shlex
from xml.etree import ElementTree

import onnx
from checks import needs
from nets import mlp
from test_cli import c4ml_command
from test_verify import built, edit


@needs("icarus")
def test_each_design_gets_its_verdict_and_a_failure_can_be_reproduced(tmp_path):
    onnx.save(mlp(4, 3, 2), model := tmp_path / "good <&>.onnx")
    broken = built(tmp_path, mlp(4, 3, 2))
    edit(broken / "rtl/top_m_axis.v", "out_last = beat_last;", "out_last = 1'b1;")
    report = tmp_path / "reports/junit.xml"
    done = c4ml_command(
        "verify", model, broken, tmp_path / "absent", "--sim", "icarus", "--seed", 41, "--junit", report
    )
    assert done.exit_code == 1
    assert done.stdout.splitlines()[-1] == "1 of 3 passed, with seed 41."

    suites = ElementTree.parse(report).getroot()
    assert [suite.get("name") for suite in suites][:2] == [f"{model} (icarus)", f"{broken} (icarus)"]
    counts = [[int(suite.get(key)) for key in ("tests", "failures", "errors")] for suite in (*suites, suites)]
    assert counts == [[8, 0, 0], [8, 3, 0], [1, 0, 1], [17, 3, 1]]

    command = next(line for line in done.stdout.splitlines() if "To reproduce" in line).split(": ", 1)[1]
    assert command == f"c4ml verify {broken} --sim icarus --seed 41"
    again = json.loads(c4ml_command(*shlex.split(command)[1:], "--json").stdout)
    assert again["failures"][0] == suites[1].find("testcase/failure").get("message")


def test_junit_replaces_only_an_earlier_report(tmp_path):
    (tmp_path / "notes.xml").write_text("mine")
    assert "not a JUnit report" in c4ml_command("verify", tmp_path, "--junit", tmp_path / "notes.xml").stderr
    assert (tmp_path / "notes.xml").read_text() == "mine"
    for _ in range(2):
        done = c4ml_command("verify", tmp_path / "absent.onnx", "--junit", tmp_path / "junit.xml")
        assert (done.exit_code, "absent.onnx" in done.stderr) == (2, True)
    assert ElementTree.parse(tmp_path / "junit.xml").getroot().get("errors") == "1"
