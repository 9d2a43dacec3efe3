"""What `berth sound` adds to latencies, against a local server that notes when it reads and writes.

    python benchmarks/client.py [--berth target/release/berth] [--streams 256]

The truth for a request runs from the moment its bytes reach the server's socket (the kernel's timestamp) to
each token's write, so a late server is not counted against the client. Linux only.
"""

import argparse
import heapq
import json
import os
import resource
import selectors
import socket
import statistics
import struct
import subprocess
import tempfile
import time
from dataclasses import dataclass, field

SO_TIMESTAMPNS = 35
TTFT_S, TPOT_S, OUTPUT_TOKENS, PROMPT_TOKENS, WARM_UPS = 0.25, 0.02, 64, 128, 2
HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"


def chunk(event: object) -> bytes:
    data = f"data: {json.dumps(event)}\n\n".encode()
    return b"%x\r\n%s\r\n" % (len(data), data)


# As long as vLLM's events.
TOKEN = chunk({"id": "c" * 140, "choices": [{"index": 0, "text": " a", "finish_reason": None}]})


@dataclass
class Stream:
    connection: socket.socket
    received: bytes = b""
    arrived: float = 0.0
    request: dict = field(default_factory=dict)
    writes: list[float] = field(default_factory=list)

    def read(self) -> bool:
        """Whether the request is whole."""
        data, stamps, _, _ = self.connection.recvmsg(1 << 20, 64)
        if stamps:
            seconds, nanoseconds = struct.unpack("ll", stamps[0][2])
            self.arrived = seconds + nanoseconds / 1e9
        self.received += data
        return self.received.endswith(b"\r\n\r\n" if self.received.startswith(b"GET") else b"}")

    def write_token(self) -> bool:
        """Whether more follow."""
        self.writes.append(time.time())
        self.connection.sendall(TOKEN)
        if len(self.writes) < self.request["max_tokens"]:
            return True
        usage = {"prompt_tokens": len(self.request["prompt"].split()), "completion_tokens": len(self.writes)}
        self.connection.sendall(
            chunk({"choices": [], "usage": usage}) + b"e\r\ndata: [DONE]\n\n\r\n0\r\n\r\n"
        )
        self.connection.close()
        return False


def serve(listener: socket.socket, client: subprocess.Popen) -> list[Stream]:
    selector, streams, due = selectors.DefaultSelector(), [], []
    selector.register(listener, selectors.EVENT_READ)
    while client.poll() is None:
        for key, _ in selector.select(max(0.0, due[0][0] - time.time()) if due else 0.05):
            if key.fileobj is listener:
                connection, _ = listener.accept()
                selector.register(connection, selectors.EVENT_READ, Stream(connection))
            elif (stream := key.data).read():
                selector.unregister(stream.connection)
                if stream.received.startswith(b"GET"):
                    stream.connection.sendall(b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n")
                    continue
                stream.request = json.loads(stream.received.partition(b"\r\n\r\n")[2])
                stream.connection.sendall(HEAD)
                heapq.heappush(due, (stream.arrived + TTFT_S, len(streams)))
                streams.append(stream)
        while due and due[0][0] <= time.time():
            when, index = heapq.heappop(due)
            if streams[index].write_token():
                heapq.heappush(due, (when + TPOT_S, index))
    return streams[WARM_UPS:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--berth", default="target/release/berth")
    parser.add_argument("--streams", type=int, default=256)
    parser.add_argument("--reps", type=int, default=7)
    args = parser.parse_args()

    listener = socket.create_server(("127.0.0.1", 0), backlog=2 * args.streams)
    listener.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    with tempfile.TemporaryDirectory() as folder:
        command = [args.berth, "sound", f"--base-url=127.0.0.1:{listener.getsockname()[1]}"]
        command += [
            "--model=smollm2-135m",
            "--model-id=smollm2",
            "--silicon=b200",
            f"--out={folder}/out.jsonl",
        ]
        command += [f"--batches={args.streams}", f"--prompts={PROMPT_TOKENS}", f"--outputs={OUTPUT_TOKENS}"]
        client = subprocess.Popen([*command, f"--reps={args.reps}"], stdout=subprocess.DEVNULL)
        # On one core the client would wait for the server's whole round of writes.
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(client.pid, cores[-1:])
        os.sched_setaffinity(0, cores[:1])
        streams = serve(listener, client)
        if client.returncode:
            raise SystemExit("berth sound failed")
        with open(f"{folder}/out.jsonl") as lines:
            records = [json.loads(line) for line in lines]

    added_ms, added_pct = [], []
    for rep, record in enumerate(records):
        burst = streams[rep * args.streams : (rep + 1) * args.streams]
        ttft_ms = statistics.median(stream.writes[0] - stream.arrived for stream in burst) * 1e3
        tpot_ms = statistics.mean(s.writes[-1] - s.writes[0] for s in burst) / (OUTPUT_TOKENS - 1) * 1e3
        added_ms.append(record["median_ttft_ms"] - ttft_ms)
        added_pct.append((record["measured_tpot_ms"] / tpot_ms - 1) * 100)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    token_us = (usage.ru_utime + usage.ru_stime) / (len(streams) * OUTPUT_TOKENS) * 1e6
    print(f"{args.streams} streams, {args.reps} bursts: the median burst, then the worst")
    print(f"added to median TTFT  {statistics.median(added_ms):+.3f} ms  {max(added_ms, key=abs):+.3f} ms")
    print(f"added to TPOT         {statistics.median(added_pct):+.3f}%    {max(added_pct, key=abs):+.3f}%")
    print(f"client CPU            {token_us:.1f} µs a token")


if __name__ == "__main__":
    main()
