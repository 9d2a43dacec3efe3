import json
import math
import subprocess
import sys
from dataclasses import replace

import pytest
from bench.sounding import load_jsonl, save_jsonl
from berth import FLEET, TraceRecord, calibrate, estimate


def lone_cells(truth):
    """Batch-1 records of a chip that is exactly as `truth` says."""
    records = []
    for prompt in (128, 512, 1024, 2048, 4096, 7680):
        for output in (64, 256):
            blank = TraceRecord("l40s", "llama3-8b", 1, prompt, output, 1, 1)
            true = estimate(blank.signature(), truth, 1.0)
            records.append(replace(blank, measured_ttft_ms=true.ttft_ms, measured_tpot_ms=true.tpot_ms))
    return records


SLOW = replace(FLEET["l40s"], mfu=0.4, bw_eff=0.55)


def bench(folder, *args):
    return subprocess.run(
        [sys.executable, "-m", *args], cwd=folder, capture_output=True, text=True, check=False
    )


def test_calibration_recovers_known_efficiencies():
    records = lone_cells(SLOW)
    fleet, report = calibrate(FLEET, records)
    assert report.fitted["l40s"] == pytest.approx((0.4, 0.55), rel=0.05)
    assert report.mape_prior > 0.2 and report.mape_calibrated < 0.02
    assert (report.n_traces["l40s"], report.n_traces["b200"]) == (12, 0)
    (low, high), _ = report.ci95["l40s"]
    assert low <= fleet["l40s"].mfu <= high and report.not_identifiable["l40s"] == ()
    assert fleet["b200"] is FLEET["b200"]
    again = estimate(records[0].signature(), fleet["l40s"], 1.0)
    assert again.tpot_ms == pytest.approx(records[0].measured_tpot_ms, rel=0.02)


def test_one_tiny_prompt_cannot_tell_the_prefill_efficiency():
    _, report = calibrate(FLEET, [TraceRecord("l40s", "llama3-8b", 1, 4, 64, 40, 25)])
    assert "mfu" in report.not_identifiable["l40s"] and report.ci95["l40s"][0] == (0, 1)
    assert math.isnan(report.mape_calibrated)


def test_batched_records_warn_that_their_ttft_is_a_tail():
    with pytest.warns(RuntimeWarning, match=r"\[8\] record the batch's tail"):
        calibrate(FLEET, [TraceRecord("l40s", "llama3-8b", 8, 512, 64, 400, 26)])


def test_a_mix_of_mock_and_measured_is_refused_even_across_accelerators():
    measured = TraceRecord("l40s", "llama3-8b", 1, 512, 64, 80, 25)
    with pytest.raises(ValueError, match="mock and measured"):
        calibrate(FLEET, [measured, replace(measured, silicon="b200", source="mock")])


@pytest.mark.parametrize(
    "wrong", [{"batch": 0}, {"measured_tpot_ms": -1}, {"t": math.nan}, {"source": "guess"}]
)
def test_a_record_that_makes_no_sense_is_refused(wrong):
    with pytest.raises(ValueError):
        replace(TraceRecord("l40s", "llama3-8b", 1, 512, 64, 80, 25), **wrong)


def test_unknown_keys_survive_loading_and_saving(tmp_path):
    line = {
        "silicon": "l40s",
        "model_name": "llama3-8b",
        "batch": 1,
        "avg_prompt_tokens": 512,
        "avg_output_tokens": 64,
    }
    line |= {"measured_ttft_ms": 80, "measured_tpot_ms": 25, "rack": {"row": 4}}
    (tmp_path / "old.jsonl").write_text(json.dumps(line))
    records = load_jsonl(tmp_path / "old.jsonl")
    assert records[0].source == "measured"
    save_jsonl(records, tmp_path / "new.jsonl")
    assert json.loads((tmp_path / "new.jsonl").read_text()).items() >= (line | {"schema": 5}).items()


def test_the_bench_modules_run_the_commands(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", ":".join(sys.path))
    mock = [
        "--mock",
        "--silicon",
        "l40s",
        "--model",
        "llama3-8b",
        "--batches",
        "1,4",
        "--reps",
        "1",
        "--seed",
        "3",
        "--kv-bytes",
        "1",
    ]
    assert bench(tmp_path, "bench.sounding", *mock, "--out", "new.jsonl").returncode == 0
    assert "deprecated" in bench(tmp_path, "bench.run_sweep", *mock, "--out", "old.jsonl").stderr
    records = load_jsonl(tmp_path / "new.jsonl")
    assert records == load_jsonl(tmp_path / "old.jsonl")
    assert {(record.source, record.kv_bytes) for record in records} == {("mock", 1.0)}
    assert "bandwidth" in bench(tmp_path, "bench.validate", "new.jsonl", "--prefill-overhead-ms", "0").stdout
    floors = json.loads(bench(tmp_path, "bench.fit_overhead", "new.jsonl", "--json").stdout)
    assert floors["fits"]["l40s"]["n_lengths"] == 3
