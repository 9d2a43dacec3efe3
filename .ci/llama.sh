# shellcheck shell=bash
# A real llama.cpp that serves SmolLM2-135M on loopback. Source this file, with $CI_TOOLS set, then:
#
#   llama_install            installs llama.cpp and the model into $CI_TOOLS, unless they are there
#   llama_start [FLAG...]    starts a server on a free port, waits for it and sets $LLAMA_URL
#   llama_stop               stops it; put this in the caller's EXIT trap
#
# The model is served as `smollm2`, and $LLAMA_MODEL is the folder that holds its config.json.

LLAMA_HOME=${CI_TOOLS:?set CI_TOOLS to a folder to install into}/llama
LLAMA_MODEL=$LLAMA_HOME/SmolLM2-135M-Instruct
LLAMA_CONVERTER=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)/smollm2_to_gguf.py
LLAMA_PID=

llama_install() {
  mkdir -p "$LLAMA_HOME"
  if [ ! -e "$LLAMA_HOME/engine.done" ]; then
    rm -rf "$LLAMA_HOME/engine"
    micromamba create -q -y -p "$LLAMA_HOME/engine" -c conda-forge 'llama.cpp=9222=cpu*' || return
    touch "$LLAMA_HOME/engine.done"
  fi
  if [ ! -e "$LLAMA_HOME/smollm2.gguf" ]; then
    local tools=$LLAMA_HOME/python/bin file
    python3 -m venv "$LLAMA_HOME/python" && "$tools/pip" install -q huggingface_hub gguf || return
    # One file a call: given several, `hf` lists the repository first, which not every mirror serves.
    for file in config.json tokenizer.json tokenizer_config.json generation_config.json model.safetensors; do
      "$tools/hf" download HuggingFaceTB/SmolLM2-135M-Instruct "$file" --quiet --local-dir "$LLAMA_MODEL" || return
    done
    "$tools/python" "$LLAMA_CONVERTER" "$LLAMA_MODEL" "$LLAMA_HOME/partial.gguf" &&
      mv "$LLAMA_HOME/partial.gguf" "$LLAMA_HOME/smollm2.gguf"
  fi
}

llama_start() {
  local port log
  port=$(python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
  log=$LLAMA_HOME/server-$port.log
  LLAMA_URL=http://127.0.0.1:$port
  # A later flag overrides an earlier one.
  "$LLAMA_HOME/engine/bin/llama-server" -m "$LLAMA_HOME/smollm2.gguf" --alias smollm2 \
    --host 127.0.0.1 --port "$port" --metrics --offline --no-ui -t 1 -c 4096 -np 8 "$@" >"$log" 2>&1 &
  LLAMA_PID=$!
  for _ in $(seq 300); do
    curl -fs --noproxy '*' --max-time 2 -o /dev/null "$LLAMA_URL/health" && return
    kill -0 "$LLAMA_PID" 2>/dev/null || break
    sleep 0.2
  done
  echo "llama.cpp did not start:" >&2
  tail -n 20 "$log" >&2
  llama_stop
  return 1
}

llama_stop() {
  [ -n "$LLAMA_PID" ] || return 0
  # The server would finish its queue after a gentler signal.
  kill -KILL "$LLAMA_PID" 2>/dev/null || true
  wait "$LLAMA_PID" 2>/dev/null || true
  LLAMA_PID=
}
