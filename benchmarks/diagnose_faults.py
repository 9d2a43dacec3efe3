"""How often `berth diagnose` names the fault induced in a seeded, simulated server.

Usage: python benchmarks/diagnose_faults.py [BERTH [RUNS_PER_FAULT]]
"""

from __future__ import annotations

import functools
import json
import random
import subprocess
import sys
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from typing import Any

BERTH = sys.argv[1] if len(sys.argv) > 1 else "target/release/berth"
SERVERS = [
    ("llama3-8b", "h100-sxm", 1),
    ("llama3-8b", "l40s", 1),
    ("qwen2.5-7b", "a10g", 1),
    ("llama3-8b", "mi300x", 1),
    ("llama3-70b", "h200-sxm", 4),
    ("mixtral-8x7b", "a100-80g", 2),
    ("qwen3-30b-a3b", "h200-sxm", 1),
]
# Reading the KV cache can dominate only where the cache is several times the weights.
ROOMY = [SERVERS[0], SERVERS[3], SERVERS[4]]
FAULTS = ["healthy", "queue", "compute", "bandwidth", "kv", "scheduler"]
Flags = dict[str, Any]


def berth(*args: str, **flags: Any) -> Any:
    options = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
    done = subprocess.run([BERTH, *args, *options, "--json"], check=False, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{args} {options}: {done.stderr}")
    return json.loads(done.stdout)


@functools.cache
def cache_tokens(model: str, silicon: str, tp: int) -> int:
    return int(berth("inspect", model=model, silicon=silicon, tp=tp)["kv_capacity_tokens"])


def induce(fault: str, server: Flags, rng: random.Random) -> Flags:
    """The replay's flags. Each fault is made by its cause, with no look at what it does to the metrics."""
    load: Flags = {"prompt": rng.randint(100, 1200), "output": rng.randint(80, 400)}
    load |= {"spread": rng.choice([0.1, 0.3, 0.5]), "too_long": "clip", "seed": rng.randrange(1000)}
    replicas = load["replicas"] = rng.choice([1, 1, 2])
    if fault in ("healthy", "queue"):
        capacity = 4000 / berth("replay", **server, **load, rate=1e4, requests=4000)["duration_s"]
        share = rng.uniform(0.1, 0.75) if fault == "healthy" else rng.uniform(1.3, 3)
        return load | {"rate": share * capacity, "requests": 3000 if fault == "healthy" else 6000 * replicas}
    if fault == "compute":
        load |= {"prompt": rng.randint(2500, 5000), "output": rng.randint(2, 20)}
        clients = rng.randint(48, 128)
    elif fault == "bandwidth":
        load |= {"prompt": rng.randint(1000, 2500), "output": rng.randint(2000, 3500), "spread": 0.2}
        context = load["prompt"] + load["output"] / 2
        load["max_num_seqs"] = int(rng.uniform(0.55, 0.75) * cache_tokens(**server) / context)
        clients = int(load["max_num_seqs"] * rng.uniform(1.3, 2))
    elif fault == "kv":
        fit, tokens = rng.randint(12, 40), load["prompt"] + load["output"]
        load |= {"kv_cache_tokens": fit * tokens, "max_model_len": min(4 * tokens, 8192)}
        clients = int(fit * rng.uniform(2, 4))
    else:
        load["max_num_seqs"] = rng.choice([1, 2, 4, 8, 16])
        clients = int(load["max_num_seqs"] * rng.uniform(3, 8))
    return load | {"rate": 1, "concurrency": clients * replicas, "requests": 10 * clients * replicas}


def named(fault: str, diagnosis: Any) -> str:
    """The primary cause. An overload also fills a batch or a cache, so `queue` need only be supported."""
    supported = [finding["class"] for finding in diagnosis["findings"] if finding["verdict"] == "supported"]
    return (
        "queue" if fault == "queue" and "queue" in supported else diagnosis["primary"] or diagnosis["status"]
    )


def trial(fault: str, seed: int) -> tuple[str, str, bool]:
    """What is named with the cost model and without it, and whether the rehearsal reproduced the run."""
    rng = random.Random(f"{fault} {seed}")
    choices = ROOMY if fault == "bandwidth" else SERVERS
    server = dict(zip(("model", "silicon", "tp"), choices[seed % len(choices)], strict=True))
    flags = server | induce(fault, server, rng)
    interval_ms = max(1, round(berth("replay", **flags)["duration_s"] * 1e3 / rng.randint(20, 40)))
    with tempfile.TemporaryDirectory() as scrapes:
        berth("replay", **flags, metrics_out=scrapes, metrics_interval=f"{interval_ms}ms")
        diagnosis, alone = berth("diagnose", scrapes, **server), berth("diagnose", scrapes)
    if named(fault, diagnosis) != fault:
        print(f"{fault} {flags}: {diagnosis['summary']}", file=sys.stderr)
    return named(fault, diagnosis), named(fault, alone), diagnosis["rehearsal"]["reproduced"]


def main() -> None:
    runs = int(sys.argv[2]) if len(sys.argv) > 2 else 52
    physics, alone, reproduced = Counter[tuple[str, str]](), Counter[tuple[str, str]](), Counter[str]()
    with ThreadPoolExecutor(len(FAULTS)) as pool:
        for fault in FAULTS:
            for with_model, without, matched in pool.map(trial, [fault] * runs, range(runs)):
                physics[fault, with_model] += 1
                alone[fault, without] += 1
                reproduced[fault] += matched

    columns = [*FAULTS, "inconclusive"]
    print(f"| induced | {' | '.join(columns)} | right on metrics alone | reproduced |")
    print("|---" + "|--:" * (len(columns) + 2) + "|")
    for fault in FAULTS:
        cells = [physics[fault, column] for column in columns] + [alone[fault, fault], reproduced[fault]]
        print(f"| {fault} | {' | '.join(map(str, cells))} |")
    right = sum(physics[fault, fault] for fault in FAULTS) / (runs * len(FAULTS))
    alarms = sum(physics["healthy", fault] for fault in FAULTS[1:]) / runs
    print(f"\n{runs * len(FAULTS)} runs: {right:.1%} named rightly, {alarms:.1%} false alarms")
    sys.exit(right < 0.95 or alarms > 0.02)


if __name__ == "__main__":
    main()
