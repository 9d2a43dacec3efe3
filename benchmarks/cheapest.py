"""Compare the price of `berth plan`'s pick with that of enumeration through `berth replay`.

For each seeded job, every fleet that is cheaper than the pick is replayed at the slow end of its error band, under
each token budget. One that meets the targets there, with the room for sampling error that `passes` asks for, should
have been the pick. TRACE is any trace of at least 4,000 requests, such as Azure's conversation trace of 2023.
"""

from __future__ import annotations

import argparse
import json
import math
import random
import subprocess
from collections.abc import Iterator
from itertools import count, product
from pathlib import Path
from typing import Any

REQUESTS = 4000
BUDGETS = (256, 384, 512, 768, 1024, 1536, 2048, 3072, 4096, 6144, 8192)
FLEETS = [
    ("qwen3-32b", "h100-sxm"),
    ("llama3-8b", "l40s"),
    ("llama3-8b", "rtx-4090"),
    ("qwen3-32b", "a100-80g"),
    ("llama3-70b", "h200-sxm"),
    ("qwen3-30b-a3b", "a100-80g"),
]
TENSOR_SIZES = (1, 2, 4)
# The percentile below which a p99 has room for 1.645 standard errors.
STRICT_PERCENTILE = 99 + 100 * 1.645 * math.sqrt(0.01 * 0.99 / REQUESTS)


def answer(berth: str, *args: str) -> Any:
    """The JSON of a command, or None if it has no answer."""
    done = subprocess.run([berth, *args, "--json"], check=False, capture_output=True, text=True)
    return json.loads(done.stdout) if done.returncode == 0 else None


def cheaper_prices(
    berth: str, job: list[str], limits_ms: tuple[int, int], price_hr: float
) -> Iterator[float]:
    """The prices of the fleets under `price_hr` that pass."""
    ttft_ms, tpot_ms = limits_ms
    targets = [f"--ttft=p{STRICT_PERCENTILE}:{ttft_ms}ms", f"--tpot=p{STRICT_PERCENTILE}:{tpot_ms}ms"]
    for tp in TENSOR_SIZES:
        one = answer(berth, "replay", *job, f"--tp={tp}")
        if one is None:
            continue
        for replicas in count(1):
            if replicas * one["price_hr"] >= price_hr - 1e-6:
                break
            for budget in BUDGETS:
                fleet = [f"--tp={tp}", f"--replicas={replicas}", f"--max-num-batched-tokens={budget}"]
                fleet.append(f"--max-num-seqs={min(budget, one['max_num_seqs'])}")
                slow = answer(
                    berth, "replay", *job, *fleet, *targets, f"--slowdown={one['evidence']['step_factor']}"
                )
                if slow and all(target["met"] for target in slow["targets"]):
                    yield slow["price_hr"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", type=Path)
    parser.add_argument("--berth", default="target/release/berth")
    parser.add_argument("--jobs", type=int, default=6, help="for each model")
    args = parser.parse_args()
    dice, planned, beaten = random.Random(1), 0, 0
    for (model, silicon), _ in product(FLEETS, range(args.jobs)):
        job = [f"--model={model}", f"--silicon={silicon}", f"--trace={args.trace}", f"--requests={REQUESTS}"]
        job += [f"--rate={dice.uniform(2, 8):.1f}", "--too-long=clip"]
        limits_ms = (dice.choice((1000, 2000, 5000, 10000)), dice.choice((30, 45, 60, 100, 150, 250)))
        targets = [f"--ttft={limits_ms[0]}ms", f"--tpot={limits_ms[1]}ms"]
        plan = answer(args.berth, "plan", *job, *targets, f"--tp={','.join(map(str, TENSOR_SIZES))}")
        if plan is None:
            continue
        price_hr = plan["pick"]["price_hr"]
        cheapest = min(cheaper_prices(args.berth, job, limits_ms, price_hr), default=price_hr)
        planned, beaten = planned + 1, beaten + (cheapest < price_hr)
        print(f"{price_hr:7.2f} {cheapest:7.2f}  {model} {silicon} {job[4]} {' '.join(targets)}", flush=True)
    print(f"enumeration beat the pick in {beaten} of {planned} jobs")


if __name__ == "__main__":
    main()
