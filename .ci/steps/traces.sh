#!/usr/bin/env bash
# Holds published traces to their known figures. They are third-party files, so they live outside the project.
set -euo pipefail

samples=${BERTH_SAMPLE_TRACES:-../shared/samples/traces}
if [[ ! -f $samples/expected.csv ]]; then
  echo "skipped: no expected.csv in $samples (set BERTH_SAMPLE_TRACES)"
  exit 0
fi

python - "$samples" <<'PYTHON'
import csv, json, pathlib, subprocess, sys

folder, wrong = pathlib.Path(sys.argv[1]), []
rows = list(csv.DictReader((folder / "expected.csv").read_text().splitlines()))
for row in rows:
    rate = [] if row["duration_s"] else ["--rate=1"]
    got = json.loads(subprocess.check_output(["berth", "traffic", "--json", "--trace", folder / row["file"], *rate]))
    # The known figures count failed rows too.
    count = got["requests"] + got["failed_rows"]
    figures = {
        "rows": count,
        "duration_s": got["duration_s"],
        "rows_per_s": count / got["duration_s"],
        "sum_prompt": got["prompt_tokens"]["total"] + got["failed_prompt_tokens"],
        "sum_output": got["output_tokens"]["total"],
        "max_output": got["output_tokens"]["max"],
        "zero_output_rows": got["failed_rows"],
        "block_tokens": got["block_tokens"],
        "prefix_hit_ratio": got["prefix_hit_ratio"],
    }
    if not got["failed_rows"]:
        figures["max_prompt"] = got["prompt_tokens"]["max"]
        figures["mean_prompt"] = got["prompt_tokens"]["mean"]
        figures["mean_output"] = got["output_tokens"]["mean"]
        figures["gap_cv"] = got["gap_cv"]
    for name, value in figures.items():
        if row[name] and f"{value:.{len(row[name].partition('.')[2])}f}" != row[name]:
            wrong.append(f"{row['file']}: {name} is {value}, not {row[name]}")
if wrong or not rows:
    sys.exit("\n".join(wrong) or "expected.csv lists no traces")
print(f"{len(rows)} traces load to their known figures")
PYTHON
