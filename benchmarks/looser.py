"""Count the jobs in which a looser TPOT target makes `berth plan` pick a dearer fleet.

A fleet that meets a target meets every looser one, so each such job shows a fleet that the search missed. The jobs
are seeded, and many have long prompts and short answers, where the batch limits matter most.
"""

from __future__ import annotations

import argparse
import math
import random

from cheapest import answer

TARGETS_MS = (12, 15, 20, 26, 35, 45, 60, 80, 120)
FLEETS = [
    ("llama3-8b", "h100-sxm"),
    ("llama3-8b", "l40s"),
    ("qwen3-32b", "h100-sxm"),
    ("gpt-oss-20b", "h100-sxm"),
    ("qwen3-30b-a3b", "a100-80g"),
]
CHOICES: dict[str, list[float | str]] = {
    "rate": [2, 4, 8, 15],
    "prompt": [300, 1500, 6000, 12000],
    "output": [10, 30, 100, 400],
    "spread": [0, 0.5],
    "ttft": ["2s", "5s", "20s"],
    "engine": ["vllm", "vllm", "sglang", "trtllm"],
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--berth", default="target/release/berth")
    parser.add_argument("--jobs", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    dice, dearer = random.Random(args.seed), 0
    for _ in range(args.jobs):
        model, silicon = dice.choice(FLEETS)
        job = [f"--model={model}", f"--silicon={silicon}", "--tp=1", "--requests=1000"]
        job += [f"--{flag}={dice.choice(values)}" for flag, values in CHOICES.items()]
        plans = [answer(args.berth, "plan", *job, f"--tpot={target}ms") for target in TARGETS_MS]
        replicas = [plan["pick"]["replicas"] if plan else math.inf for plan in plans]
        if replicas != sorted(replicas, reverse=True):
            dearer += 1
            print(*job, replicas, flush=True)
    print(f"a looser target cost more in {dearer} of {args.jobs} jobs")


if __name__ == "__main__":
    main()
