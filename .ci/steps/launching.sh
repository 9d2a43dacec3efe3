#!/usr/bin/env bash
# Starts a real llama.cpp and a real router with the commands that `berth replay` prints, exactly as printed.
set -euo pipefail

# shellcheck source=.ci/llama.sh
. .ci/llama.sh
router=$CI_TOOLS/sglang-router

# The commands listen on every address at fixed ports, so they run in a network of their own with only loopback.
if [[ ${1:-} != --isolated ]]; then
  llama_install
  if [[ ! -e $router.done ]]; then
    python3 -m venv --clear "$router"
    "$router/bin/pip" install -q --disable-pip-version-check sglang-router==0.3.2
    touch "$router.done"
  fi
  command -v ip >/dev/null || apt-get install -qq -y iproute2 >/dev/null
  exec unshare --map-root-user --net bash "$0" --isolated
fi
ip link set lo up
unset http_proxy https_proxy HTTP_PROXY HTTPS_PROXY

scratch=$(mktemp -d)
pids=()
stop() {
  for pid in "${pids[@]}"; do
    kill -KILL -- "-$pid" 2>/dev/null || true
    wait "$pid" 2>/dev/null || true
  done
  rm -rf "$scratch"
}
trap stop EXIT

# start NAME PORT runs the printed command in the file NAME.sh, and waits until it answers a request.
start() {
  cat "$scratch/$1.sh"
  PATH=$router/bin:$LLAMA_HOME/engine/bin:$PATH setsid bash "$scratch/$1.sh" >"$scratch/$1.log" 2>&1 &
  pids+=($!)
  for _ in $(seq 300); do
    curl -fs --max-time 30 -o "$scratch/$1.json" "http://127.0.0.1:$2/v1/completions" -H 'Content-Type: application/json' \
      -d '{"model": "smollm2", "prompt": "Once upon a time", "max_tokens": 4, "ignore_eos": true}' && return
    kill -0 "$!" 2>/dev/null || break
    sleep 0.2
  done
  tail -n 20 "$scratch/$1.log" >&2
  return 1
}

berth replay --model "$LLAMA_MODEL" --silicon examples/cpu.toml --engine llamacpp --replicas 2 --weight-dtype int8 \
  --kv-dtype int8 --max-num-seqs 3 --max-model-len 512 --max-num-batched-tokens 256 --no-prefix-caching \
  --rate 1 --prompt 64 --output 16 --requests 20 >"$scratch/replay.txt"
# The section `Launch`, without its label. The comment above the router's command divides it.
awk -v folder="$scratch" '
  /^[A-Z]/ { inside = /^Launch/ }
  /# once, as the router/ { name = "router" }
  inside { print substr($0, 11) > (folder "/" (name ? name : "replica") ".sh") }
' "$scratch/replay.txt"

export MODEL=$LLAMA_HOME/smollm2.gguf REPLICAS=127.0.0.1:8000 LLAMA_ARG_THREADS=1
start replica 8000
start router 8080

python3 - "$scratch" <<'PYTHON'
import json, pathlib, sys, urllib.request

scratch = pathlib.Path(sys.argv[1])
for name in ("replica", "router"):
    assert json.loads((scratch / f"{name}.json").read_text())["usage"]["completion_tokens"] == 4, name
props = json.load(urllib.request.urlopen("http://127.0.0.1:8000/props"))
assert (props["total_slots"], props["default_generation_settings"]["n_ctx"]) == (3, 512), props
assert b"llamacpp:requests_processing" in urllib.request.urlopen("http://127.0.0.1:8000/metrics").read()
print("both answered, with the 3 slots of 512 tokens that were simulated")
PYTHON
