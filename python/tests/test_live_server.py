"""sound, calibrate and replay against a real llama.cpp, which `.ci/steps/measuring.sh` starts."""

import json
import os
import subprocess
from pathlib import Path

import pytest

URL = os.environ.get("BERTH_TEST_LLAMA_URL", "")
CPU = Path(__file__).parents[2] / "examples/cpu.toml"
SERVER = ["--model=smollm2-135m", f"--silicon={CPU}", "--engine=llamacpp", "--weight-dtype=int8"]
# The load on a shared machine can change several times over between two requests.
NOISE = 6

pytestmark = pytest.mark.skipif(not URL, reason="needs a llama.cpp server: run .ci/steps/measuring.sh")


def berth(*args):
    done = subprocess.run(["berth", *args, "--json"], stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout)


def test_a_calibrated_replay_predicts_the_server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    grid = ["--batches=1,3", "--prompts=24,96", "--outputs=8", "--reps=2"]
    records = berth("sound", f"--base-url={URL}", *SERVER, *grid)["records"]
    sizes = [(r["batch"], r["avg_prompt_tokens"], r["avg_output_tokens"]) for r in records]
    assert sorted(sizes) == [(batch, prompt, 8) for batch in (1, 3) for prompt in (24, 24, 96, 96)]

    assert berth("calibrate", "traces.jsonl", "--out=profile.json")["silicon"][0]["rows"] == 8

    Path("trace.csv").write_text("arrival_s,prompt_tokens,output_tokens\n0,64,8\n2,64,8\n4,64,8\n")
    traffic = [*SERVER, "--trace=trace.csv", "--profile=profile.json"]
    replayed, played = berth("replay", *traffic), berth("sound", f"--base-url={URL}", *traffic)
    assert played["completed"] == replayed["completed"] == 3
    assert played["predicted"]["e2e_ms"]["p50"] == pytest.approx(replayed["e2e_ms"]["p50"], rel=0.01)
    assert 1 / NOISE < replayed["e2e_ms"]["p50"] / played["e2e_ms"]["p50"] < NOISE


def test_a_chat_template_is_counted_in_the_prompt(tmp_path):
    grid = ["--batches=1", "--prompts=64", "--outputs=8", "--reps=1", f"--out={tmp_path / 'chat.jsonl'}"]
    (record,) = berth("sound", f"--base-url={URL}", "--chat", *SERVER, *grid)["records"]
    assert (record["avg_prompt_tokens"], record["avg_output_tokens"]) == (64, 8)


def test_the_server_is_not_taken_for_a_larger_model(tmp_path):
    command = ["berth", "sound", f"--base-url={URL}", "--model=llama3-8b", "--silicon=l40s"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 2 and "0.13B parameters" in done.stderr
    assert not list(tmp_path.iterdir())
