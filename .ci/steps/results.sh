#!/usr/bin/env bash
# Holds published benchmark results to their known figures. They are third-party files, so they live outside
# the project.
set -euo pipefail

samples=${BERTH_SAMPLE_RESULTS:-../shared/samples/results}
if [[ ! -f $samples/expected.csv ]]; then
  echo "skipped: no expected.csv in $samples (set BERTH_SAMPLE_RESULTS)"
  exit 0
fi

python - "$samples" <<'PYTHON'
import csv, json, math, pathlib, subprocess, sys

folder, wrong = pathlib.Path(sys.argv[1]), []
rows = list(csv.DictReader((folder / "expected.csv").read_text().splitlines()))
for row in rows:
    file, run = row.pop("file"), int(row.pop("run"))
    row["output_tok_s"] = row.pop("output_tokens_per_s")
    done = subprocess.run(["berth", "import", "--json", folder / file], capture_output=True)
    if done.returncode != (0 if float(row["mean_output_tokens"]) else 2):
        wrong.append(f"{file}: exit status {done.returncode}")
    elif done.returncode == 0:
        got = json.loads(done.stdout)["runs"][run]
        for name, known in row.items():
            if not (math.isclose(float(got[name] or 0), float(known), abs_tol=6e-4) if known else got[name] is None):
                wrong.append(f"{file}, run {run}: {name} is {got[name]}, not {known}")
if wrong or not rows:
    sys.exit("\n".join(wrong) or "expected.csv has no rows")
print(f"{len(rows)} runs import to their known figures")
PYTHON
