#!/usr/bin/env bash
# Sizes a model from the real Hugging Face hub, and then from the cache alone.
set -euo pipefail

model=HuggingFaceTB/SmolLM2-135M-Instruct
if ! curl -fsSL --max-time 20 -o /dev/null "${HF_ENDPOINT:-https://huggingface.co}/$model/resolve/main/config.json"; then
  echo "skipped: the Hugging Face hub cannot be reached"
  exit 0
fi

HF_HUB_CACHE=$(mktemp -d)
export HF_HUB_CACHE
trap 'rm -rf "$HF_HUB_CACHE"' EXIT
for offline in 0 1; do
  HF_HUB_OFFLINE=$offline berth inspect --model "$model" --json | grep '"total_params": 134515008'
done
