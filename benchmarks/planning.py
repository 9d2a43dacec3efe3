"""CPU time and peak memory of replays, plans and a sweep, each as a whole process.

TRACE is the Azure LLM inference trace of 2023 (conversation); CASES is a table for `berth sweep`.
"""

from __future__ import annotations

import argparse
import json
import tempfile
from pathlib import Path

from traffic import cost

TARGETS = ["--ttft", "p99:2s", "--tpot", "p99:60ms"]
FLEET = ["--silicon", "h100-sxm", "--tp", "4", "--replicas", "2"]
LONG_ANSWERS = ["--model=llama3-8b", "--rate=400", "--prompt=200", "--output=2000"]
AGENTS = ["--model=gpt-oss-120b", "--workload=agent", "--concurrency=200", "--ttft=p90:5s", "--tpot=p90:50ms"]


def tile(plain: Path, rows: int) -> Path:
    """The trace repeated back to back until it has this many rows."""
    header, *lines = plain.read_text().splitlines()
    requests = [(float(time), rest) for time, rest in (line.split(",", 1) for line in lines)]
    period_s = requests[-1][0] * len(requests) / (len(requests) - 1)
    tiled = plain.with_name(f"{rows}.csv")
    with tiled.open("w") as out:
        out.write(header + "\n")
        for row in range(rows):
            repeat, index = divmod(row, len(requests))
            time, rest = requests[index]
            out.write(f"{time + repeat * period_s:.6f},{rest}\n")
    return tiled


def report(name: str, runs: int, *command: str | Path) -> None:
    cpu_s, peak_mb, output = min(cost(*command, "--json") for _ in range(runs))
    answer = json.loads(output)
    if isinstance(answer, list):
        detail = f"{len(answer):,} rows"
    elif "pick" in answer:
        detail = f"{answer['searched']['fleets_simulated']} fleets, ${answer['pick']['price_hr']:.2f}/h"
    else:
        detail = f"{answer['completed'] / cpu_s:,.0f} requests a CPU-second"
    print(f"{name:<28}{cpu_s:8.3f} CPU-s {peak_mb:6.0f} MB   {detail}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path)
    parser.add_argument("--cases", type=Path)
    parser.add_argument("--models", type=Path, default=Path(), help="the folder of the cases' configs")
    parser.add_argument("--berth", default="target/release/berth")
    parser.add_argument("--long", action="store_true", help="also heavy traffic and millions of rows")
    args = parser.parse_args()
    replay = [args.berth, "replay", "--model", "llama3-70b", *FLEET, "--trace"]
    plan = [args.berth, "plan", "--model", "llama3-70b", *TARGETS, "--trace"]

    report("replay", 5, *replay, args.trace)
    report("plan", 3, *plan, args.trace)
    report("plan --disaggregation", 1, *plan, args.trace, "--disaggregation")
    if args.cases:
        report("sweep", 1, args.berth, "sweep", args.cases, "--models", args.models)
    if args.long:
        report("plan, 1,000 requests/s", 1, *plan[:-1], "--rate=1000", "--prompt=1000", "--output=200")
        report("plan, long answers", 1, args.berth, "plan", *TARGETS, *LONG_ANSWERS)
        report("plan, 200 agents", 1, args.berth, "plan", *AGENTS)
        with tempfile.TemporaryDirectory() as scratch:
            plain = Path(scratch, "plain.csv")
            cost(args.berth, "traffic", "--trace", args.trace, "--out", plain)
            report("replay, 1 million rows", 1, *replay, tile(plain, 1_000_000))
            report("plan, 5 million rows", 1, *plan, tile(plain, 5_000_000))


if __name__ == "__main__":
    main()
