import subprocess
import sys
from pathlib import Path

import berth
import pytest


@pytest.fixture(scope="module")
def found():
    return berth.plan("llama3-8b", silicon="l40s", rate=1, prompt=200, output=20, requests=200, ttft="p90:2s")


def test_a_plan_and_its_file_give_what_the_command_gives(found, tmp_path):
    found.save(tmp_path / "plan.json")
    flags = ["--plan=plan.json", "--to=kubernetes", "--out=cli", "--node-selector=pool=a", "--drain=5m"]
    program = Path(sys.executable).with_name("berth")
    subprocess.run([program, "deploy", *flags], cwd=tmp_path, check=True, capture_output=True)
    expected = (tmp_path / "cli/llama3-8b.yaml").read_text(encoding="utf-8")
    assert "terminationGracePeriodSeconds: 330" in expected
    for out, plan in {
        "object": found,
        "path": tmp_path / "plan.json",
        "text": f"{tmp_path}/plan.json",
    }.items():
        paths = berth.deploy(
            plan, to="kubernetes", out=tmp_path / out, node_selector={"pool": "a"}, drain="5m"
        )
        assert [path.read_text(encoding="utf-8") for path in paths] == [expected]


def test_notes_are_warnings_and_refusals_are_value_errors(found, tmp_path):
    with pytest.warns(UserWarning, match="Each node must have the checkpoint"):
        berth.deploy(found, to="kubernetes", out=tmp_path, checkpoint=tmp_path / "weights")
    with pytest.raises(ValueError, match="exists"):
        berth.deploy(found, to="kubernetes", out=tmp_path)
    with pytest.raises(ValueError, match="use kubernetes or compose"):
        berth.deploy(found, to="nomad", out=tmp_path)
