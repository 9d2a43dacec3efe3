"""The `pyserq` package."""

import _thread
import json
import math
import pickle
import subprocess
import sys
import threading
from pathlib import Path
from xml.etree import ElementTree

import pyserq
import pytest

ROOT = Path(__file__).parents[2]
DESKS = """
use "std/args";
def effort() { 2 }
fn main() {
  let sessions = args.number("sessions", 3);
  stage desk[2] : fifo;
  pool seats { cap 5; }
  gauge line = queue(desk[1]);
  claim all_served : at end (count(done) == sessions);
  workload { arrive batch(sessions); }
  server { hold seats (cost(seats, 1)) { run desk[1] (cost(desk, effort())); } observe done = now; }
}
"""
ENDLESS = "fn main() { stage s : delay; workload { arrive closed(1); } server { loop { tool on s (1); } } }"


@pytest.fixture
def report():
    return pyserq.run(pyserq.compile(source=DESKS, horizon=10))


def test_three_jobs_of_two_seconds_end_in_turn(report):
    done = report.observe("done")
    assert (done.samples, done.times, done.sessions, done.turns) == (
        [2, 4, 6],
        [2, 4, 6],
        [0, 1, 2],
        [1, 1, 1],
    )
    assert (done.count, done.mean, done.ci, done.p99) == (3, 4, math.inf, 6)
    assert [(row.index, row.completed) for row in report.stages_named("desk")] == [(0, 0), (1, 3)]
    assert (report.pool("seats").index, report.pool("seats").mean_used) == (None, pytest.approx(1.2))
    assert (report.gauges["line"].times, report.gauge("line").values) == ([0, 2, 4, 6], [3, 2, 1, 0])
    assert report.claim("all_served").result == "holds"
    assert report.client["response"].mean == 4
    assert report.observe("response") is None and report.stages_named("none") == []


def test_every_json_field_is_an_attribute(report):
    fields = json.loads(report.json())
    rows = [(report, fields), (report.stages[1], fields["stages"][1]), (report.pools[0], fields["pools"][0])]
    for row, written in rows:
        for name, value in written.items():
            if not isinstance(value, dict | list):
                held = getattr(row, name)
                assert held == value or (value is None and not math.isfinite(held)), name


def test_results_are_read_only_and_have_no_constructor(report):
    for row in (report, report.stages[0], report.pools[0], report.observes["done"], report.gauge("line")):
        with pytest.raises(AttributeError):
            row.name = "other"
        with pytest.raises(TypeError):
            type(row)()


def test_inputs_and_definitions_are_replaced():
    program = pyserq.compile(
        source=DESKS, horizon=10, sets={"sessions": "1 + 1"}, defs={"effort": "serial + 1"}
    )
    assert pyserq.run(program).observe("done").samples == [1, 3]


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"horizon": None}, ValueError),
        ({"path": "also.sq"}, ValueError),
        ({"path": "missing.sq", "source": None}, ValueError),
        ({"sets": {"sessions": math.nan}}, ValueError),
        ({"sets": None}, TypeError),
        ({"seed": 1.5}, TypeError),
        ({"seed": -1}, OverflowError),
    ],
)
def test_bad_arguments_raise_what_pyserq_raises(arguments, error):
    with pytest.raises(error):
        pyserq.compile(**{"source": DESKS, "horizon": 10} | arguments)


def test_programs_and_reports_pickle(report):
    program = pickle.loads(pickle.dumps(pyserq.compile(source=DESKS, horizon=10)))
    copy = pickle.loads(pickle.dumps(pyserq.run(program)))
    assert (copy.json(), copy.observe("done").samples) == (report.json(), [2, 4, 6])


def test_a_report_pickled_in_version_1_opens_and_a_newer_one_is_refused(report):
    stored = pickle.loads((ROOT / "tests/fixtures/formats/report-v1.pickle").read_bytes())
    assert stored.client["response"].samples == [3, 6]
    restore, (version, data) = report.__reduce__()
    with pytest.raises(ValueError, match="version 2"):
        restore(version + 1, data)


def test_a_json_path_is_a_compiled_program_whose_settings_are_replaced(tmp_path):
    path = tmp_path / "desks.json"
    path.write_text(pyserq.compile(source=DESKS, horizon=10).to_json())
    assert pyserq.run(pyserq.compile(path, horizon=5)).observe("done").count == 2
    with pytest.raises(ValueError, match="no inputs"):
        pyserq.compile(path, sets={"sessions": 1})


def test_another_thread_runs_meanwhile_and_can_interrupt():
    program = pyserq.compile(source=ENDLESS, horizon=1e15)
    threading.Timer(0.2, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        pyserq.run(program)


def test_the_generator_gives_the_chacha12_stream():
    rng = pyserq.Rng(1)
    assert [rng.next_u64(), rng.next_u64()] == [17971643333364160609, 12751046405260142922]
    assert pyserq.Rng(1).random_f64() == 0.9742447372584028
    with pytest.raises(ValueError, match="empty"):
        rng.range_u32(3, 2)


def test_a_trace_is_read_by_session(tmp_path):
    path = tmp_path / "turns.csv"
    path.write_text("session,turn,new,out,think\n0,0,10,5,1.5\n0,1,20,6,0\n1,0,30,7,0\n")
    assert pyserq.read_trace(path) == [[(10, 5, 1.5, 0), (20, 6, 0, 0)], [(30, 7, 0, 0)]]


def test_a_diagram_needs_no_horizon_and_is_well_formed():
    image = ElementTree.fromstring(pyserq.draw(ROOT / "examples/chat.sq", format="svg"))
    assert "while turn_no < 10 && ~bernoulli(0.8)" in image.itertext()
    assert pyserq.draw(pyserq.compile(source=DESKS, horizon=1)) == pyserq.draw(source=DESKS)
    with pytest.raises(ValueError, match="svg and tikz"):
        pyserq.draw(source=DESKS, format="png")


def test_the_stubs_match_the_module(tmp_path):
    pytest.importorskip("mypy")
    command = [sys.executable, "-m", "mypy.stubtest", "_berth._native.serq", "pyserq"]
    checked = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert checked.returncode == 0, checked.stdout
