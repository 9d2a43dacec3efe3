"""A `berth ui` of a test's own, and the command line to compare it with."""

import contextlib
import http.client
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
BERTH = os.environ.get("BERTH") or shutil.which("berth", path=Path(sys.executable).parent)
OFFLINE = {**os.environ, "HF_HUB_OFFLINE": "1"}

# Quick to plan, even in a build without optimisation.
SMALL = {
    "model": "llama3-8b",
    "silicon": ["h100-sxm", "l40s"],
    "tp": 1,
    "trace": "chat.csv",
    "requests": 200,
    "ttft": "p99:2s",
    "tpot": "p99:60ms",
}
CONFIG = {
    "model_type": "llama",
    "num_hidden_layers": 32,
    "hidden_size": 4096,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "intermediate_size": 14336,
    "vocab_size": 128256,
    "max_position_embeddings": 131072,
}


class Server:
    def __init__(self, address):
        self.address = address

    def connect(self):
        return http.client.HTTPConnection(self.address.removeprefix("http://"), timeout=300)

    def send(self, method, path, body=None, headers=None):
        with contextlib.closing(self.connect()) as connection:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return response.status, response.read().decode()

    def post(self, path, value, headers=None):
        status, text = self.send("POST", path, json.dumps(value), headers)
        return status, json.loads(text)

    def upload(self, name, contents):
        status, text = self.send("PUT", f"/api/files/{name}", contents)
        assert status == 200, text
        return json.loads(text)["name"]

    def view(self, command, scenario, flags=()):
        status, text = self.send(
            "POST", f"/page/view/{command}", json.dumps({"scenario": scenario, "flags": flags})
        )
        assert status == 200, text
        return [json.loads(line) for line in text.splitlines()]


@contextlib.contextmanager
def serve(*flags, cwd=None):
    command = [BERTH, "ui", "--no-open", "--port", "0", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, cwd=cwd, env=OFFLINE) as process:
        try:
            yield Server(process.stdout.readline().strip())
        finally:
            process.kill()


def flags_of(scenario):
    values = {key: value if isinstance(value, list) else [value] for key, value in scenario.items()}
    return [f"--{key.replace('_', '-')}={value}" for key in values for value in values[key]]


def berth_json(*args, cwd=ROOT / "examples"):
    done = subprocess.run(
        [BERTH, *args, "--json"], check=False, capture_output=True, text=True, cwd=cwd, env=OFFLINE
    )
    assert done.returncode in (0, 3), done.stderr
    return json.loads(done.stdout)
