"""`plan`, `replay` and `sweep` from Python."""

import dataclasses
import json
import os
import pickle
import signal
import subprocess
import sys
import threading
from concurrent.futures import Executor, ProcessPoolExecutor, ThreadPoolExecutor

import berth
import pytest
from berth.planning import plan, replay, sweep

TRAFFIC = {"rate": 20, "prompt": 600, "output": 60, "spread": 0.5, "requests": 300}
JOB = {**TRAFFIC, "ttft": "p99:500ms", "tpot": "p99:25ms", "silicon": ["h100-sxm", "l40s"], "tp": [1, 2]}
CASE = {
    "model": "llama3-8b",
    "silicon": "h100-sxm",
    "prompt_tokens": 500,
    "output_tokens": 50,
    "load": "closed",
}
CASES = [{**CASE, "concurrency": clients} for clients in range(1, 17)] + [{**CASE, "silicon": "h1000"}]


def command(name, options, *files):
    flags = list(files)
    for option, value in options.items():
        for item in value if isinstance(value, list) else [value]:
            flags.append(f"--{option.replace('_', '-')}={item}")
    script = "import sys, _berth; sys.exit(_berth.berth())"
    return json.loads(subprocess.check_output([sys.executable, "-c", script, name, "--json", *flags]))


@pytest.fixture(scope="module")
def local_plan():
    return plan("llama3-8b", **JOB)


def test_a_plan_is_the_command_lines(local_plan):
    assert local_plan.to_dict() == command("plan", {"model": "llama3-8b", **JOB})
    assert local_plan.pick.verdict == "passes"
    assert local_plan.pick.ttft_ms.p99 <= 500
    assert "\nLaunch    vllm serve" in str(local_plan)
    assert pickle.loads(pickle.dumps(local_plan)) == local_plan


@pytest.mark.parametrize(
    "options",
    [
        {"replicas": 2, "kv_dtype": "fp8", "routing": "round-robin", "slowdown": 1.5, "ttft": "p90:1s"},
        {"prefill_replicas": 2, "prefill_tp": 2, "kv_link_gb_s": 10, "prices": "h100-sxm=2"},
        {"draft_tokens": 3, "acceptance_rate": 0.7, "shared_prefix": 256, "concurrency": 8},
    ],
)
def test_a_replay_is_the_command_lines(options):
    options = {"silicon": "h100-sxm", **TRAFFIC, **options}
    assert replay("llama3-8b", **options).to_dict() == command("replay", {"model": "llama3-8b", **options})


def test_a_saved_plan_replays_to_its_figures(tmp_path):
    pick = plan("llama3-8b", **JOB, out=tmp_path / "plan.json", html=tmp_path / "plan.html").pick
    again = replay(plan=tmp_path / "plan.json", **TRAFFIC, html=tmp_path / "replay.html")
    assert (again.ttft_ms, again.price_hr, again.targets) == (pick.ttft_ms, pick.price_hr, pick.targets)
    assert all("<svg" in (tmp_path / name).read_text() for name in ("plan.html", "replay.html"))


def test_a_plan_goes_where_a_plan_file_goes(local_plan, tmp_path):
    assert replay(plan=local_plan).ttft_ms == local_plan.pick.ttft_ms
    assert plan(plan=pickle.loads(pickle.dumps(local_plan))) == local_plan
    local_plan.save(tmp_path / "plan.json")
    assert command("replay", {"plan": tmp_path / "plan.json"}) == replay(plan=local_plan).to_dict()
    assert local_plan.to_html(tmp_path / "plan.html") == (tmp_path / "plan.html").read_text(encoding="utf-8")
    assert "<svg" in local_plan.to_html()


def test_capacity_is_the_command_lines_on_any_executor():
    asked = {"silicon": "l40s", "gpus": 1, "prompt": 300, "output": 10, "ttft": "p90:1s"}
    found = berth.capacity("llama3-8b", **asked)
    assert found.to_dict() == command("capacity", {"model": "llama3-8b", **asked})
    assert replay(plan=found).ttft_ms == found.pick.ttft_ms
    with ThreadPoolExecutor(2) as executor:
        assert berth.capacity("llama3-8b", **asked, executor=executor) == found


def test_a_plan_keeps_the_table_that_it_was_made_from():
    rows = [{"arrival_s": at, "prompt_tokens": 100, "output_tokens": 10} for at in range(400)]
    found = plan("llama3-8b", trace=rows, silicon="l40s", tp=1, ttft="p50:1s")
    assert replay(plan=found).completed == 400


def test_traffic_inspect_and_diagnose_are_the_command_lines():
    assert berth.traffic(**TRAFFIC).to_dict() == command("traffic", TRAFFIC)
    replica = {"model": "llama3-8b", "silicon": "l40s", "tokens": 4000}
    assert berth.inspect(**replica).to_dict() == command("inspect", replica)
    scrapes = os.path.join(os.path.dirname(__file__), "../../tests/fixtures/captures/vllm-kv.prom")
    assert berth.diagnose(scrapes, interval="2s").to_dict() == command(
        "diagnose", {"interval": "2s"}, scrapes
    )


def test_a_replay_writes_the_command_lines_files(tmp_path):
    def written(folder, run):
        folder.mkdir()
        names = {"requests_out": "requests.csv", "emit_program": "fleet.sq", "metrics_out": "scrapes"}
        files = {option: folder / name for option, name in names.items()}
        run({**TRAFFIC, "model": "llama3-8b", "silicon": "l40s", "metrics_interval": "5s", **files})
        return {path.name: path.read_bytes() for path in folder.rglob("*.*")}

    files = written(tmp_path / "python", lambda options: replay(**options))
    assert files == written(tmp_path / "command", lambda options: command("replay", options))
    assert {"requests.csv", "fleet.sq", "fleet.trace.csv", "00002.prom"} <= files.keys()


@pytest.mark.parametrize("function, output", [(plan, "out"), (replay, "requests_out")])
def test_an_input_is_never_overwritten(tmp_path, function, output):
    trace, requests = tmp_path / "trace.csv", "arrival_s,prompt_tokens,output_tokens\n0,10,10\n"
    trace.write_text(requests)
    with pytest.raises(ValueError, match="is an input"):
        function("llama3-8b", silicon="l40s", ttft="2s", trace=trace, **{output: trace})
    assert trace.read_text() == requests


def test_no_fleet_is_an_answer_with_the_closest():
    found = plan("llama3-8b", **{**JOB, "tpot": "p99:0.1ms"})
    assert found.pick is None
    assert found.closest.verdict == "fails"
    with pytest.raises(ValueError, match="no pick"):
        replay(plan=found)


def test_your_own_accelerator_counts_with_its_efficiency_and_price():
    h100 = berth.FLEET["h100-sxm"]
    slow = dataclasses.replace(h100, name="mine", bw_eff=h100.bw_eff / 2, base_price_hr=1.25)
    usual, own = (
        replay(berth.MODELS["llama3-8b"], silicon=chip, replicas=2, **TRAFFIC) for chip in (h100, slow)
    )
    assert (own.silicon, own.price_hr) == ("mine", 2.5)
    assert own.tpot_ms.p50 > 1.4 * usual.tpot_ms.p50


def test_dropped_rows_are_a_warning():
    rows = [{"arrival_s": at, "prompt_tokens": 100, "output_tokens": at} for at in range(3)]
    with pytest.warns(UserWarning, match="1 of 3 calls"):
        assert replay("llama3-8b", silicon="l40s", trace=rows).completed == 2


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"max_num_seq": 4}, TypeError, "did you mean `max_num_seqs`"),
        ({"rate": float("nan")}, ValueError, "`rate` is NaN"),
        ({"tp": -1}, ValueError, "`tp`"),
        ({"tp": 1.5}, ValueError, "`tp`"),
        ({"ttft": "p99:2"}, ValueError, "unit"),
        ({"routing": "least_lode"}, ValueError, "least-load"),
        ({"silicon": []}, ValueError, "`silicon`: the list is empty"),
        ({"silicon": "h100-smx"}, ValueError, "h100-sxm"),
        ({"prices": {"l40s": -1}}, ValueError, "price"),
        ({"draft_tokens": 3}, ValueError, "acceptance-rate"),
        ({"trace": [(0, 1, 1)]}, TypeError, "a dict for each row"),
        ({"workers": 0}, ValueError, "`workers`"),
    ],
)
def test_a_bad_option_is_named(options, error, cause):
    with pytest.raises(error, match=cause):
        plan("llama3-8b", **{**JOB, **options})


def test_a_row_that_cannot_be_predicted_gets_a_note():
    *predicted, refused = sweep(CASES)
    assert predicted[-1].predicted_output_tok_s > 4 * predicted[0].predicted_output_tok_s
    assert refused.predicted_tpot_ms is None
    assert "h1000" in refused.note


def test_results_become_data_frames(local_plan):
    pandas = pytest.importorskip("pandas")
    assert local_plan.to_pandas()["ttft_ms.p99"][0] == local_plan.pick.ttft_ms.p99
    swept = sweep(pandas.DataFrame(CASES))
    assert swept.to_pandas()["predicted_tpot_ms"][0] == pytest.approx(swept[0].predicted_tpot_ms, rel=1e-3)
    trace = pandas.DataFrame(
        {"time": pandas.date_range("2024-05-31", periods=3, freq="2s"), "isl": 90, "osl": 9}
    )
    assert list(replay("llama3-8b", silicon="l40s", trace=trace).to_pandas()["arrival_s"]) == [0, 2, 4]


def test_pandas_is_not_needed():
    script = f"import sys; sys.modules['pandas'] = None; import berth.planning as p; p.sweep({CASES[:1]})"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(("pool", "workers"), [(ThreadPoolExecutor, 1), (ProcessPoolExecutor, 7)])
def test_any_executor_gives_the_same_results(local_plan, pool, workers):
    with pool(2) as executor:
        assert plan("llama3-8b", **JOB, executor=executor, workers=workers) == local_plan
        assert sweep(CASES, executor=executor, workers=workers) == sweep(CASES)


def test_an_executors_error_is_raised_as_it_was():
    executor = ThreadPoolExecutor()
    executor.shutdown()
    with pytest.raises(RuntimeError, match="after shutdown"):
        plan("llama3-8b", **JOB, executor=executor)


class LosesAWorker(Executor):
    """Kills the process of the first worker that takes the third unit."""

    def __init__(self, inner, flag):
        self.inner, self.flag, self.units = inner, flag, 0

    def submit(self, function, /, *args):
        self.units += 1
        flag, is_doomed = self.flag, self.units == 3

        def run(*args):
            if is_doomed and not flag.exists():
                flag.touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return function(*args)

        return self.inner.submit(run, *args)


@pytest.mark.parametrize(
    "study", [lambda **on: plan("llama3-8b", **JOB, **on), lambda **on: sweep(CASES, **on)]
)
def test_a_dask_cluster_that_loses_a_worker_gives_the_same_results(study, tmp_path):
    distributed = pytest.importorskip("distributed")
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **loopback) as cluster,
        distributed.Client(cluster) as client,
    ):
        executor = LosesAWorker(client.get_executor(), tmp_path / "killed")
        assert study(executor=executor, workers=2) == study()
    assert executor.flag.exists()


def test_ctrl_c_ends_a_long_search(tmp_path):
    ctrl_c = threading.Timer(0.5, signal.raise_signal, [signal.SIGINT])
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            ctrl_c.start()
            plan("llama3-8b", **{**JOB, "requests": 1_000_000}, out=tmp_path / "plan.json")
    finally:
        ctrl_c.cancel()
        signal.signal(signal.SIGINT, before)
    assert not (tmp_path / "plan.json").exists()
