"""How the CPU time and memory of a replay grow with the sessions and the replicas.

Usage: python benchmarks/sessions.py [BERTH]

It fails if ten times the sessions take over twelve times the CPU time, or 100,000 turns over 500 MB.
"""

from __future__ import annotations

import json
import sys

from traffic import cost

MOST_TIME_RATIO = 12.0
MOST_MB = 500.0
RUNS = 3
FLEET = "--model gpt-oss-120b --silicon h200-sxm"
AGENTS = f"{FLEET} --workload agent --routing session --kv-offload-gb 200"
SINGLE = f"{FLEET} --prompt 1000 --output 20 --requests 100000 --routing least-load"


def replay(berth: str, name: str, flags: str) -> tuple[float, float]:
    """The least CPU seconds and the most MB of a few runs."""
    runs = [cost(berth, "replay", *flags.split(), "--json") for _ in range(RUNS)]
    cpu_s, peak_mb = min(run[0] for run in runs), max(run[1] for run in runs)
    report = json.loads(runs[0][2])
    if report["completed"] != report["requests"]:
        sys.exit(f"{name}: not every request was answered")
    print(
        f"{name:<34} {report['completed']:>8,} requests {cpu_s:6.2f} s {peak_mb:5.0f} MB  "
        f"hit ratio {report['prefix_hit_ratio']:.3f}"
    )
    return cpu_s, peak_mb


def main() -> None:
    berth = sys.argv[1] if len(sys.argv) > 1 else "target/release/berth"
    few_s, _ = replay(
        berth, "50 agents on 4 replicas", f"{AGENTS} --concurrency 50 --replicas 4 --requests 10000"
    )
    longer_s, longer_mb = replay(
        berth, "the same, ten times as long", f"{AGENTS} --concurrency 50 --replicas 4 --requests 100000"
    )
    wider_s, wider_mb = replay(
        berth, "500 agents on 40 replicas", f"{AGENTS} --concurrency 500 --replicas 40 --requests 100000"
    )
    replay(berth, "single requests on 10 replicas", f"{SINGLE} --replicas 10 --rate 50")
    replay(berth, "single requests on 1,000 replicas", f"{SINGLE} --replicas 1000 --rate 5000")

    ratios, peak_mb = (longer_s / few_s, wider_s / few_s), max(longer_mb, wider_mb)
    print(
        f"Ten times the sessions take {ratios[0]:.1f} times the time one after another, and {ratios[1]:.1f} "
        f"times side by side. 100,000 turns take {peak_mb:.0f} MB."
    )
    if max(ratios) > MOST_TIME_RATIO or peak_mb > MOST_MB:
        sys.exit(f"That is over {MOST_TIME_RATIO:.0f} times, or over {MOST_MB:.0f} MB.")


if __name__ == "__main__":
    main()
