"""Fills a real Prometheus with a day of known load, and holds `berth traffic --prometheus` to it.

Usage: python .ci/prometheus_load.py PROMETHEUS_BINARY

The samples go in by remote write, because a scrape cannot reach into the past.
"""

from __future__ import annotations

import json
import math
import socket
import struct
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path
from typing import Any

MINUTES = 24 * 60
RESTART_MINUTE = 500
PASSWORD = "open-sesame"
Labels = dict[str, str]


def chat_requests(minute: int) -> int:
    """What each of two vLLM replicas serves in a minute: 30 requests, and 150 during one hour."""
    return 150 if 720 <= minute < 780 else 30


def vllm_counters(pod: str, requests: int) -> Iterator[tuple[str, Labels, float]]:
    """Nine prompts in ten have 150 tokens and the tenth has 3,500. Half of all prompt tokens are cached."""
    labels = {"model_name": "chat", "pod": pod}
    for name, each in {
        "request_prompt_tokens_count": 1,
        "request_prompt_tokens_sum": 485,
        "request_generation_tokens_sum": 75,
        "prefix_cache_queries_total": 485,
        "prefix_cache_hits_total": 242.5,
    }.items():
        yield f"vllm:{name}", labels, each * requests
    for bound, share in {"100.0": 0, "200.0": 0.9, "2000.0": 0.9, "5000.0": 1, "+Inf": 1}.items():
        yield "vllm:request_prompt_tokens_bucket", {**labels, "le": bound}, share * requests


def sglang_counters(requests: int) -> Iterator[tuple[str, Labels, float]]:
    """A split fleet without histograms, whose prefill side counts each request too."""
    for side, output in ("prefill", 1), ("decode", 400):
        labels = {"model_name": "coder", "engine_type": side}
        yield "sglang:num_requests_total", labels, requests
        yield "sglang:prompt_tokens_total", labels, 8000 * requests
        yield "sglang:generation_tokens_total", labels, output * requests


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number: int, body: bytes) -> bytes:
    return varint(number << 3 | 2) + varint(len(body)) + body


def encoded_sample(name: str, labels: Labels, value: float, unix_s: int) -> bytes:
    """One series of a protobuf `WriteRequest`."""
    pairs = sorted({"__name__": name, **labels}.items())
    encoded = b"".join(field(1, field(1, key.encode()) + field(2, text.encode())) for key, text in pairs)
    return field(1, encoded + field(2, b"\x09" + struct.pack("<d", value) + b"\x10" + varint(unix_s * 1000)))


def fill(url: str) -> None:
    start_unix_s = int(time.time()) - MINUTES * 60
    steady = restarted = 0
    message = b""
    for minute in range(MINUTES + 1):
        counters = [*vllm_counters("a", steady), *vllm_counters("b", restarted), *sglang_counters(6 * minute)]
        message += b"".join(encoded_sample(*counter, start_unix_s + minute * 60) for counter in counters)
        steady += chat_requests(minute)
        restarted = chat_requests(minute) + (0 if minute == RESTART_MINUTE else restarted)
        if minute % 30 == 0:
            # Snappy's block format, with the whole message as one literal.
            body = varint(len(message)) + b"\xfc" + struct.pack("<I", len(message) - 1) + message
            urllib.request.urlopen(f"{url}/api/v1/write", body).close()
            message = b""


def berth(*args: str | Path) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(["berth", *args], capture_output=True, text=True, check=False)
    assert PASSWORD not in done.stdout + done.stderr
    return done


def describe(*args: str) -> Any:
    done = berth("traffic", "--json", *args)
    assert done.returncode == 0, done.stderr
    assert "within each bucket are made up" in done.stderr, done.stderr
    return json.loads(done.stdout)


def check(url: str, scratch: Path) -> None:
    source = "--prometheus=" + url.replace("://", f"://user:{PASSWORD}@")
    chat = describe(source, "--since=1d", "--only-model=chat")
    coder = describe(source, "--since=1d", "--only-model=coder")
    all_chat = 2 * sum(map(chat_requests, range(MINUTES)))
    for name, value, right in [
        ("requests", chat["requests"], all_chat),
        ("peak rate", chat["peak_rate_rps"], 5),
        ("mean prompt", chat["prompt_tokens"]["mean"], 485),
        ("mean output", chat["output_tokens"]["mean"], 75),
        ("cached share", chat["cached_share"], 0.5),
        ("requests of a split fleet", coder["requests"], 6 * MINUTES),
        ("its mean output", coder["output_tokens"]["mean"], 400),
        ("one pod's requests", describe(source, "--since=1d", "--label=pod=a")["requests"], all_chat / 2),
        ("the hours that a week has data for", describe(source)["duration_s"] / 3600, 24),
    ]:
        assert math.isclose(value, right, rel_tol=0.01), f"{name}: {value}, not {right}"
    prompts = chat["prompt_tokens"]
    assert 100 < prompts["p50"] < 200, prompts
    assert 3500 < prompts["p99"] < 6000, prompts

    assert "2 models are merged: `chat`" in berth("traffic", source).stderr
    for wrong, cause in [
        ("--only-model=cha", "give the whole name of one of `chat`"),
        ('--label=pod=a"} or up{x="', "no metrics of vLLM or SGLang"),
        ("--label=pod=~(", "Prometheus says"),
    ]:
        done = berth("traffic", source, wrong)
        assert done.returncode == 2, done.stderr
        assert cause in done.stderr, done.stderr

    plan = scratch / "plan.json"
    job = ["--model=llama3-8b", "--silicon=h100-sxm", "--ttft=p99:2s", "--since=1h", "--only-model=chat"]
    done = berth("plan", source, *job, "--out", plan)
    assert done.returncode == 0, done.stderr
    assert PASSWORD not in plan.read_text()
    print(f"--prometheus: {chat['requests']:,} requests of {all_chat:,} in a day, across a restart")


def wait_until_ready(url: str) -> None:
    deadline = time.monotonic() + 30
    while True:
        try:
            urllib.request.urlopen(f"{url}/-/ready").close()
            return
        except OSError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.1)


def main() -> None:
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{free.getsockname()[1]}"
    with tempfile.TemporaryDirectory() as scratch:
        flags = ["--config.file=/dev/null", "--web.enable-remote-write-receiver"]
        flags += [f"--storage.tsdb.path={scratch}/data", f"--web.listen-address={address}"]
        with subprocess.Popen([sys.argv[1], *flags], stderr=subprocess.DEVNULL) as server:
            try:
                wait_until_ready(f"http://{address}")
                fill(f"http://{address}")
                check(f"http://{address}", Path(scratch))
            finally:
                server.kill()


if __name__ == "__main__":
    main()
