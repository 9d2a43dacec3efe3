"""sound, calibrate and replay against a real llama.cpp, which `.ci/steps/measuring.sh` starts."""

import csv
import json
import os
import subprocess
from itertools import pairwise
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


@pytest.mark.parametrize("route", [[], ["--chat"]], ids=["completions", "chat"])
def test_turns_wait_and_hit_the_cache_as_predicted(tmp_path, monkeypatch, route):
    monkeypatch.chdir(tmp_path)
    # Two sessions of three turns. Each turn adds the last answer of 16 tokens and 48 new ones.
    pause_s, turns = 0.3, [(session, turn) for turn in range(3) for session in range(2)]
    rows = [f"{0.01 * (turn + session)},{128 + 64 * turn},16,{session},{pause_s}" for session, turn in turns]
    Path("trace.csv").write_text(
        "\n".join(["arrival_s,prompt_tokens,output_tokens,session_id,think_s", *rows])
    )
    played = berth("sound", f"--base-url={URL}", *route, *SERVER, "--trace=trace.csv", "--out=played.csv")
    assert played["completed"] == 6

    with Path("played.csv").open() as file:
        sent = [{key: float(cell or 0) for key, cell in row.items()} for row in csv.DictReader(file)]
    for session in {row["session_id"] for row in sent}:
        for before, after in pairwise(row for row in sent if row["session_id"] == session):
            assert after["arrival_s"] >= before["arrival_s"] + before["e2e_ms"] / 1e3 + pause_s
            assert after["cached_tokens"] >= before["prompt_tokens"]
            assert after["prompt_tokens"] == pytest.approx(before["prompt_tokens"] + 64, abs=12)
    # The server may count a repeated answer as other tokens than it generated, and then computes it again.
    assert played["prefix_hit_ratio"] == pytest.approx(played["predicted"]["prefix_hit_ratio"], abs=0.08)
