"""Turn a table of measured `berth replay` commands into cases for `berth fit` and `berth sweep`.

Each row has `source`, `args`, `stat` and the measured figures. Rows that replay a trace or use an
option that a case cannot state are left out, and counted on standard error.
"""

from __future__ import annotations

import argparse
import csv
import math
import sys
from pathlib import Path

RENAMED = {"prompt": "prompt_tokens", "output": "output_tokens", "requests": "num_requests"}
SETTINGS = [
    "model",
    "silicon",
    "engine",
    "tp",
    "pp",
    "ep",
    "dp_attention",
    "weight_dtype",
    "kv_dtype",
    "gpu_memory_utilization",
    "max_num_seqs",
    "max_num_batched_tokens",
    "max_model_len",
    "replicas",
    "prefill_replicas",
    "prefill_tp",
    "prefill_ep",
    "prefill_dp_attention",
    "prefill_max_num_batched_tokens",
    "draft_tokens",
    "acceptance_rate",
    "prompt_tokens",
    "output_tokens",
    "length_spread",
    "concurrency",
    "num_requests",
]
MEASURED = ["source", "stat", "ttft_ms", "tpot_ms", "output_tok_s"]


def options(args: str) -> dict[str, str]:
    """Each flag's value under its column's name; `true` for a flag without a value."""
    pairs = (f"{flag} true".split()[:2] for flag in f" {args}".split(" --")[1:])
    return {RENAMED.get(name, name.replace("-", "_")): value for name, value in pairs}


def case(row: dict[str, str]) -> dict[str, str] | None:
    cells = options(row["args"])
    # The requests of a case share no prefix.
    cells.pop("no_prefix_caching", None)
    # `--spread` is a standard deviation. Beyond what uniform lengths can have, they count as unknown.
    half_range = float(cells.pop("spread", 0)) * math.sqrt(3)
    cells["length_spread"] = f"{half_range:.3f}" if half_range <= 1 else ""
    cells["model"] = Path(cells["model"]).name.removesuffix(".json").replace("--", "/")
    return cells | {name: row[name] for name in MEASURED} if set(cells) <= set(SETTINGS) else None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    with parser.parse_args().table.open(newline="", encoding="utf-8") as file:
        cases = [case(row) for row in csv.DictReader(file)]
    writer = csv.DictWriter(sys.stdout, SETTINGS + MEASURED, lineterminator="\n")
    writer.writeheader()
    writer.writerows(filter(None, cases))
    print(f"{cases.count(None)} of {len(cases)} rows left out", file=sys.stderr)


if __name__ == "__main__":
    main()
