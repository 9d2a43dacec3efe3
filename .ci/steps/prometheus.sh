#!/usr/bin/env bash
# Reads a day of known load from a real Prometheus. Then overloads a real llama.cpp, has Prometheus scrape it,
# and diagnoses through that and directly.
set -euo pipefail

# shellcheck source=.ci/llama.sh
. .ci/llama.sh
llama_install
prometheus=$CI_TOOLS/prometheus
if [[ ! -e $prometheus.done ]]; then
  rm -rf "$prometheus"
  micromamba create -q -y -p "$prometheus" -c conda-forge prometheus=2.34.0
  touch "$prometheus.done"
fi

NO_PROXY=127.0.0.1 no_proxy=127.0.0.1 python .ci/prometheus_load.py "$prometheus/bin/prometheus"

scratch=$(mktemp -d)
prometheus_pid=
stop() {
  llama_stop
  if [[ -n $prometheus_pid ]]; then
    kill -KILL "$prometheus_pid" 2>/dev/null || true
    wait "$prometheus_pid" 2>/dev/null || true
  fi
  rm -rf "$scratch"
}
trap stop EXIT

llama_start -np 2 --threads-http 160
port=$(python -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
cat >"$scratch/prometheus.yml" <<YAML
global: {scrape_interval: 2s}
scrape_configs: [{job_name: llama, static_configs: [{targets: ["${LLAMA_URL#http://}"]}]}]
YAML
"$prometheus/bin/prometheus" --config.file="$scratch/prometheus.yml" --storage.tsdb.path="$scratch/data" \
  --web.listen-address="127.0.0.1:$port" >"$scratch/prometheus.log" 2>&1 &
prometheus_pid=$!

NO_PROXY=127.0.0.1 no_proxy=127.0.0.1 python - "$LLAMA_URL" "http://127.0.0.1:$port" <<'PYTHON'
import http.client, json, subprocess, sys, threading, time

llama, prometheus = sys.argv[1:]
clients = []


def overload():
    """Two requests a second of 1,000 tokens each, which is many times what one thread completes."""
    body = json.dumps({"prompt": "Once upon a time", "max_tokens": 1000, "ignore_eos": True, "stream": True})
    for _ in range(150):
        clients.append(http.client.HTTPConnection(llama.removeprefix("http://")))
        clients[-1].request("POST", "/v1/completions", body, {"Content-Type": "application/json"})
        time.sleep(0.5)


def diagnose(*args):
    done = subprocess.run(["berth", "diagnose", "--json", *args], capture_output=True, text=True)
    return json.loads(done.stdout) if done.returncode == 0 else {"summary": done.stderr, "primary": None}


threading.Thread(target=overload, daemon=True).start()
deadline = time.monotonic() + 70
through = ["--prometheus", prometheus, "--duration=1m", "--interval=2s"]
for source in ([*through, "--label=job=llama"], ["--url", llama, "--duration=5s"]):
    # A busy machine delays scrapes, so it asks until enough of them are in.
    while (got := diagnose(*source))["primary"] != "queue":
        if time.monotonic() > deadline:
            sys.exit(f"{source[0]} found no growing queue: {got['summary']}")
        time.sleep(2)
    assert got["engine"] == "llamacpp" and got["figures"]["peak_running"] <= 2, got["figures"]
    print(f"{source[0]}: {got['summary']}")
other = diagnose(*through, "--label=job!=llama")
assert other["status"] == "inconclusive", other["summary"]
PYTHON
