"""`sound` over TLS, against a server with a certificate of its own."""

import json
import os
import shutil
import ssl
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

pytestmark = pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")


class Engine(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.send_response(200 if self.headers["authorization"] == "Bearer sk-test" else 401)
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        usage = {"prompt_tokens": len(request["prompt"].split()), "completion_tokens": request["max_tokens"]}
        events = [{"choices": [{"text": "a"}]}] * request["max_tokens"] + [{"choices": [], "usage": usage}]
        for data in [*map(json.dumps, events), "[DONE]"]:
            time.sleep(0.02)
            event = f"data: {data}\n\n".encode()
            self.wfile.write(b"%x\r\n%s\r\n" % (len(event), event))

    protocol_version = "HTTP/1.1"


def test_a_certificate_is_verified(tmp_path):
    make = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=engine -addext"
    extensions = ["subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=critical,CA:FALSE"]
    subprocess.run([*make.split(), *extensions], cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert.pem", tmp_path / "key.pem")

    with ThreadingHTTPServer(("127.0.0.1", 0), Engine) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        command = [
            sys.executable,
            "-m",
            "bench.sounding",
            f"--base-url=https://127.0.0.1:{server.server_port}",
        ]
        command += ["--model=smollm2-135m", "--model-id=smollm2", "--silicon=b200", "--json"]
        command += ["--batches=2", "--prompts=32", "--outputs=16", "--reps=1", f"--out={tmp_path / 'out'}"]

        def sound(**trust):
            env = {**os.environ, "BERTH_API_KEY": "sk-test", **trust}
            return subprocess.run(command, env=env, capture_output=True, text=True, check=False)

        untrusted, trusted = sound(), sound(SSL_CERT_FILE=str(tmp_path / "cert.pem"))
        server.shutdown()

    assert untrusted.returncode == 1 and "certificate" in untrusted.stderr
    assert json.loads(trusted.stdout)["records"][0]["avg_output_tokens"] == 16
