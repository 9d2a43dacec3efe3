"""How fast the page of `berth ui` follows a target, and how its server bears a crowd.

It needs Linux, Chromium and `pip install playwright`. It exits with status 1 if either goal is missed.
"""

from __future__ import annotations

import argparse
import collections
import contextlib
import gzip
import http.client
import json
import random
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from playwright.sync_api import sync_playwright

MAX_TIME_RATIO = 1.5
MAX_MEMORY_MB = 500
CLIENTS, REQUESTS = 20, 200
TPOT_TARGETS = ["p99:40ms", "p99:50ms", "p99:70ms", "p99:80ms", "p99:100ms"]

# Resolves with the milliseconds from the keystroke to the first frame that is painted with the new answer.
CHANGE_TARGET = """target => new Promise(resolve => {
  const [field, sections] = ["option-tpot", "sections"].map(id => document.getElementById(id));
  const start = performance.now();
  field.value = target;
  field.dispatchEvent(new Event("input"));
  new MutationObserver((_, observer) => {
    if (sections.classList.contains("stale")) return;
    observer.disconnect();
    requestAnimationFrame(() => setTimeout(() => resolve(performance.now() - start)));
  }).observe(sections, {attributes: true});
})"""


@dataclass(frozen=True)
class Request:
    kind: str
    method: str
    path: str
    body: bytes
    # After this long the client leaves without its answer.
    patience_s: float | None = None
    # The client promises this many more bytes than it sends.
    missing_bytes: int = 0


@contextlib.contextmanager
def serve(berth: str) -> Iterator[tuple[str, int]]:
    """The host and process id of a new server."""
    with subprocess.Popen(
        [berth, "ui", "--no-open", "--port=0"], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            assert server.stdout
            yield server.stdout.readline().strip().removeprefix("http://"), server.pid
        finally:
            server.kill()


def first_question(host: str) -> dict[str, object]:
    with contextlib.closing(http.client.HTTPConnection(host)) as connection:
        connection.request("GET", "/page/setup")
        return dict(json.load(connection.getresponse())["first"])


def follows_a_target(berth: str) -> bool:
    ratios = []
    with serve(berth) as (host, _), sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(f"http://{host}")
        question = first_question(host)
        for target in TPOT_TARGETS:
            # The command is timed while the server is idle, so that the two do not share the cores.
            page.wait_for_selector("main[aria-busy=false]", timeout=0)
            flags = [f"--{key}={value}" for key, value in (question | {"tpot": target}).items()]
            start = time.perf_counter()
            subprocess.run([berth, "plan", *flags], capture_output=True, check=True)
            command_s = time.perf_counter() - start
            page_s = page.evaluate(CHANGE_TARGET, target) / 1000
            ratios.append(page_s / command_s)
            print(
                f"--tpot {target:<10} command {command_s:6.3f} s   page {page_s:6.3f} s   {ratios[-1]:.2f}×"
            )
    print(f"median {statistics.median(ratios):.2f}×, where the goal is {MAX_TIME_RATIO}×")
    return statistics.median(ratios) <= MAX_TIME_RATIO


def mixed_requests(question: dict[str, object]) -> list[Request]:
    draw = random.Random(0)

    def asking(kind: str, path: str, patience_s: float | None = None, **changes: object) -> Request:
        scenario = question | changes
        body = {"scenario": scenario} if path.startswith("/page") else scenario
        return Request(kind, "POST", path, json.dumps(body).encode(), patience_s)

    def trace() -> bytes:
        row = f"1,{draw.randint(100, 9999)},200\n".encode()
        return b"arrival_s,prompt_tokens,output_tokens\n" + row * 1_000_000

    def one() -> Request:
        wait_s = draw.uniform(0.01, 1)
        makers = [
            lambda: asking("plan", "/api/plan", rate=draw.randint(1, 20), silicon="h100-sxm"),
            lambda: asking("replay", "/api/replay", silicon="h100-sxm", tp=4, replicas=2),
            lambda: asking("bad target", "/api/plan", ttft="soon"),
            lambda: asking("no such upload", "/api/plan", model="absent.json"),
            lambda: asking("too much traffic", "/api/plan", requests=40_000_000),
            lambda: Request("not JSON", "POST", "/api/plan", draw.randbytes(5000)),
            lambda: asking("abandoned plan", "/api/plan", wait_s, rate=300, spread=1, requests=200_000),
            lambda: asking("abandoned page", "/page/view/plan", wait_s, rate=draw.randint(1, 100)),
            lambda: Request("upload", "PUT", "/api/files/trace.csv", trace()),
            lambda: Request(
                "half an upload", "PUT", "/api/files/half.csv.gz", gzip.compress(trace()), 0.2, 999
            ),
        ]
        return draw.choice(makers)()

    return [one() for _ in range(REQUESTS)]


def send(host: str, request: Request) -> str:
    with contextlib.closing(http.client.HTTPConnection(host, timeout=3600)) as connection:
        length = len(request.body) + request.missing_bytes
        connection.request(request.method, request.path, request.body, {"Content-Length": str(length)})
        if request.patience_s:
            time.sleep(request.patience_s)
            return f"{request.kind}: left"
        response = connection.getresponse()
        json.load(response)
        return f"{request.kind}: {response.status}"


def bears_a_crowd(berth: str) -> bool:
    with serve(berth) as (host, pid), ThreadPoolExecutor(CLIENTS) as clients:
        question = first_question(host)
        requests = mixed_requests(question)
        start = time.perf_counter()
        outcomes = collections.Counter(clients.map(lambda request: send(host, request), requests))
        last = send(host, Request("plan", "POST", "/api/plan", json.dumps(question).encode()))
        peak_mb = int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024 / 1e6
    for outcome, count in sorted(outcomes.items()):
        print(f"{count:4} × {outcome}")
    print(f"afterwards, {last}; {time.perf_counter() - start:.0f} s in all")
    print(f"peak memory {peak_mb:.0f} MB, where the goal is {MAX_MEMORY_MB} MB")
    has_failed = any(outcome.endswith(": 500") for outcome in outcomes)
    return last == "plan: 200" and not has_failed and peak_mb < MAX_MEMORY_MB


def main() -> None:
    benchmarks = {"target": follows_a_target, "crowd": bears_a_crowd}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--berth", default="target/release/berth")
    parser.add_argument("--only", choices=benchmarks)
    args = parser.parse_args()
    met = [run(args.berth) for name, run in benchmarks.items() if args.only in (None, name)]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
