#!/usr/bin/env bash
# Holds published scrapes to their known figures. They are third-party files, so they live outside the project.
set -euo pipefail

samples=${BERTH_SAMPLE_METRICS:-../shared/samples/metrics}
if [[ ! -d $samples ]]; then
  echo "skipped: no $samples (set BERTH_SAMPLE_METRICS)"
  exit 0
fi

python - "$samples" <<'PYTHON'
import json, math, subprocess, sys

NAMES = "running waiting kv_usage completed ttft_ms queue_ms token_gap_ms prefix_hit_ratio kv_capacity_tokens".split()
KNOWN = {
    "vllm-v1-specdecode": (1, 2, 0.001008, 52043, 72585, 68407, 170.2, 0.3046, 444608),
    "sglang-2026-tp2": (0, 0, 0, 150, 1020, 71.15, 6.36, 0.9191, 655360),
    "sglang-2025-overloaded": (162, 2826, 0.28, 11228, 213650, None, 117.1, 0.007508, None),
    "sglang-2024-legacy": (0, 0, 0.01, 2104, 309, 11827, 70.7, 0.1061, 161721),
    "dcgm-idle": (None,) * len(NAMES),
}
wrong = []
for file, known in KNOWN.items():
    figures = json.loads(subprocess.check_output(["berth", "diagnose", "--json", f"{sys.argv[1]}/{file}.prom"]))["figures"]
    for name, value in zip(NAMES, known):
        got = figures[name]
        if got != value and (None in (got, value) or not math.isclose(got, value, rel_tol=1e-3)):
            wrong.append(f"{file}: {name} is {got}, not {value}")
if wrong:
    sys.exit("\n".join(wrong))
print(f"{len(KNOWN)} scrapes give their known figures")
PYTHON
