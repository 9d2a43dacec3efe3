"""The two-file dialect, against what pyserq 0.1.6 does with the cases in tests/conformance-current."""

import json
import shutil
from pathlib import Path

import pyserq
import pytest

ROOT = Path(__file__).parents[2]
CASES = {
    path.stem: json.loads(path.read_text()) for path in (ROOT / "tests/conformance-current").glob("*.json")
}
SLIPS = [pytest.param(name, slip, id=slip["what"]) for name in sorted(CASES) for slip in CASES[name]["slips"]]


@pytest.fixture
def cases_folder(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "tests/conformance-current", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def leaves(value, path=""):
    if isinstance(value, dict | list):
        pairs = value.items() if isinstance(value, dict) else enumerate(value)
        return {place: leaf for key, inner in pairs for place, leaf in leaves(inner, f"{path}.{key}").items()}
    return {} if path in (".events", ".serq_version") else {path: value}


def close_to(leaf):
    return pytest.approx(leaf, rel=1e-9, abs=1e-12) if isinstance(leaf, float) else leaf


@pytest.mark.parametrize("name", sorted(CASES))
def test_a_case_gives_its_report_also_after_being_stored(name, cases_folder):
    program = pyserq.compile(f"{name}.sq", **CASES[name]["options"])
    for runnable in (program, pyserq.Program.from_json(program.to_json())):
        report = json.loads(pyserq.run(runnable).json())
        assert leaves(report) == {
            path: close_to(leaf) for path, leaf in leaves(CASES[name]["report"]).items()
        }


@pytest.mark.parametrize(("name", "slip"), SLIPS)
def test_a_slip_is_refused_at_its_line(name, slip, cases_folder):
    for file, old, new in slip["edits"]:
        Path(file).write_text(Path(file).read_text().replace(old, new, 1))
    options = CASES[name]["options"] | slip.get("options", {})
    place = slip["error_line"] and rf"^(\S+: )?{slip['error_line']}:\d+: "
    with pytest.raises(ValueError, match=place):
        pyserq.run(pyserq.compile(f"{name}.sq", **options))


def test_an_error_names_its_file_and_a_pair_is_drawn():
    desk, visitors = ROOT / "examples/desk.sq", ROOT / "examples/visitors.sq"
    assert "desk" in pyserq.draw(desk, workload=visitors, format="svg")
    with pytest.raises(ValueError, match=r"^workload: 7:34: the reply does not carry `end_at`"):
        pyserq.compile(desk, workload_source=visitors.read_text().replace("done_at", "end_at"), horizon=10)
    with pytest.raises(ValueError, match=r"^deployment: 5:26: `turn_no` is the workload's"):
        pyserq.compile(source=desk.read_text().replace("pages +", "turn_no +"), workload=visitors, horizon=10)


@pytest.mark.parametrize("stages", ["a", "a, b"], ids=["processor sharing", "flows"])
def test_of_two_jobs_that_end_together_the_one_created_first_completes_first(stages):
    # The first job arrives at 1, when the second has as much work left as it has.
    share = ", share = share.maxmin" if "b" in stages else ""
    deployment = f"""use "std/share";
    fn main() {{
      stage a : ps(1);
      stage b : ps(1);
      server {{
        run b (cost(b, 0));
        run {stages} (cost({stages}, 1 + serial), latency = 1 - serial{share});
        observe who = serial;
      }}
    }}"""
    program = pyserq.compile(source=deployment, workload_source="workload { arrive batch(2); }", horizon=9)
    who = pyserq.run(program).observes["who"]
    assert (who.times, who.samples) == ([3, 3], [0, 1])
