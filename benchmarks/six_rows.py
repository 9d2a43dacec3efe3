#!/usr/bin/env python3
"""Calibrate on six rows of each deployment in a table of runs, and score TPOT on its other rows.

python benchmarks/six_rows.py serving.csv --models models
"""

from __future__ import annotations

import argparse
import csv
import io
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

Row = dict[str, str]

GROUP = ("source", "engine", "silicon", "model", "tp", "weight_dtype")
SPREAD_BY = ("concurrency", "rate_rps", "prompt_tokens", "output_tokens")
CALIBRATION_ROWS = 6
LEAST_GROUP_ROWS = 12
MOST_MEDIAN_PCT = 5.0


def berth(*args: str | Path) -> str:
    command = [os.environ.get("BERTH", "berth"), *map(str, args)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def written(path: Path, rows: list[Row]) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


def split(rows: list[Row]) -> tuple[list[Row], list[Row]]:
    """Evenly spaced rows in order of load and length, with the first and the last; and the others."""
    rows = sorted(rows, key=lambda row: [float(row.get(name) or 0) for name in SPREAD_BY])
    chosen = {round(i * (len(rows) - 1) / (CALIBRATION_ROWS - 1)) for i in range(CALIBRATION_ROWS)}
    return [rows[i] for i in sorted(chosen)], [row for i, row in enumerate(rows) if i not in chosen]


def tpot_errors_pct(*sweep_args: str | Path) -> list[float]:
    rows = csv.DictReader(io.StringIO(berth("sweep", *sweep_args)))
    return [100 * abs(float(row["predicted_tpot_ms"] or "inf") / float(row["tpot_ms"]) - 1) for row in rows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path)
    parser.add_argument("--models", type=Path)
    args = parser.parse_args()
    models = ["--models", args.models] if args.models else []
    groups: dict[tuple[str, ...], list[Row]] = defaultdict(list)
    with args.table.open(newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            if row["tpot_ms"]:
                groups[tuple(row.get(name, "") for name in GROUP)].append(row)

    all_before: list[float] = []
    all_after: list[float] = []
    with tempfile.TemporaryDirectory() as scratch:
        profile = Path(scratch, "profile.json")
        for group, rows in sorted(groups.items()):
            if len(rows) < LEAST_GROUP_ROWS:
                continue
            six, others = split(rows)
            profile.unlink(missing_ok=True)
            known = written(Path(scratch, "six.csv"), six)
            berth("calibrate", known, *models, "--holdout-frac", "0", "--out", profile)
            unseen = written(Path(scratch, "others.csv"), others)
            before = tpot_errors_pct(unseen, *models)
            after = tpot_errors_pct(unseen, *models, "--profile", profile)
            print(f"{median(before):5.1f}% -> {median(after):4.1f}%  {len(others):3} rows  {' '.join(group)}")
            all_before += before
            all_after += after
    print(f"{median(all_before):5.1f}% -> {median(all_after):4.1f}%  {len(all_after):3} rows  in all")
    sys.exit(median(all_after) > MOST_MEDIAN_PCT)


if __name__ == "__main__":
    main()
