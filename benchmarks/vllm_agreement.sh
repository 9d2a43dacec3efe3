#!/usr/bin/env bash
# Holds `berth sound` against vLLM's own metrics and `vllm bench serve`, on an idle vLLM with one model.
#
#   benchmarks/vllm_agreement.sh URL MODEL_FOLDER SILICON
set -euo pipefail
url=$1 model=$2 silicon=$3 prompt=64 output=16 requests=${REQUESTS:-8}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
traffic=(--base-url "$url" --model "$model" --silicon "$silicon" --batches 1 --prompts "$prompt" --outputs "$output")
scrape() { curl -fsS "$url/metrics" >"$work/$1.prom"; }

berth sound "${traffic[@]}" --reps 1 --out "$work/cold.jsonl" >/dev/null
# Each run of `sound` starts with two warm-up requests, which vLLM counts too. A resumed run with no cell left
# sends only those, so that they can be taken off.
scrape 0
berth sound "${traffic[@]}" --reps 1 --out "$work/cold.jsonl" --resume >/dev/null
scrape 1
berth sound "${traffic[@]}" --reps "$requests" --out "$work/berth.jsonl" >/dev/null
scrape 2
vllm bench serve --base-url "$url" --tokenizer "$model" --dataset-name random --ignore-eos --max-concurrency 1 \
  --model "$(python3 -c 'import json, sys; print(json.loads(sys.stdin.readline())["model_id"])' <"$work/berth.jsonl")" \
  --random-input-len $prompt --random-output-len $output --num-prompts "$requests" \
  --save-result --result-filename "$work/bench.json" >/dev/null 2>&1

python3 - "$work" <<'PYTHON'
import json, pathlib, re, statistics, sys

work = pathlib.Path(sys.argv[1])


def gained(series):
    a, b, c = (float(re.search(rf"^vllm:{series}{{.*}} (.+)", (work / f"{n}.prom").read_text(), re.M)[1]) for n in range(3))
    return (c - b) - (b - a)


records = [json.loads(line) for line in (work / "berth.jsonl").open()]
bench = json.loads((work / "bench.json").read_text())
print("mean, ms    berth sound  vLLM's metrics  vllm bench serve")
for name, series in [("ttft", "time_to_first_token_seconds"), ("tpot", "inter_token_latency_seconds")]:
    ours = statistics.mean(record[f"measured_{name}_ms"] for record in records)
    own = gained(f"{series}_sum") / gained(f"{series}_count") * 1e3
    print(f"{name.upper():8}{ours:15.1f}{own:16.1f}{bench[f'mean_{name}_ms']:18.1f}")
PYTHON
