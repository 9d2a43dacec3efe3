"""CPU time and peak memory of loading a trace, beside pandas reading the same file, and of loading logs
whose rows hold more and more text.

Usage: python benchmarks/traffic.py [BERTH [LOG_ROWS]]
"""

from __future__ import annotations

import datetime
import json
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

PANDAS = """
import sys, time, pandas
start = time.process_time()
pandas.read_csv(sys.argv[1], parse_dates=["TIMESTAMP"])
print(time.process_time() - start)
"""


def write_trace(path: Path, rows: int) -> None:
    """A file in Azure's format, whose dates make it the slowest of the CSV formats."""
    rng, time = random.Random(0), datetime.datetime(2024, 5, 10)
    with path.open("w", newline="\r\n") as out:
        out.write("TIMESTAMP,ContextTokens,GeneratedTokens\n")
        for _ in range(rows):
            time += datetime.timedelta(seconds=rng.expovariate(5.5))
            stamp = time.isoformat(" ", "microseconds")
            out.write(f"{stamp}0,{1 + int(rng.random() * 2300)},{1 + int(rng.random() * 420)}\n")


def gateway_row(index: int, stamp: str, text: str) -> str:
    """A row of LiteLLM's spend logs."""
    cache = {"additional_usage_values": {"prompt_tokens_details": {"cached_tokens": index % 900}}}
    row = {"request_id": f"chatcmpl-{index}", "call_type": "acompletion", "startTime": stamp, "model": "m"}
    usage = {"prompt_tokens": 1000 + index % 999, "completion_tokens": 200, "metadata": cache}
    return json.dumps({**row, **usage, "status": "success", "cache_hit": "False", "response": text})


def agent_row(index: int, stamp: str, text: str) -> str:
    """A line of Claude Code's transcripts, in sessions of 50 replies."""
    usage = {"input_tokens": 2, "cache_read_input_tokens": 9000 + index % 50 * 700, "output_tokens": 200}
    message = {"id": f"msg_{index}", "model": "m", "content": [{"text": text}], "usage": usage}
    row = {"type": "assistant", "sessionId": f"s{index // 50}", "timestamp": stamp, "message": message}
    return json.dumps(row)


def write_log(path: Path, rows: int, row: Callable[[int, str, str], str], text_bytes: int) -> None:
    """A JSON array if the name ends in `.json`, and otherwise JSON Lines."""
    start, text = datetime.datetime(2026, 5, 10), ("some words. " * text_bytes)[:text_bytes]
    opening, between, closing = ("[", ",\n", "]") if path.suffix == ".json" else ("", "\n", "\n")
    with path.open("w") as out:
        for index in range(rows):
            stamp = (start + datetime.timedelta(seconds=index / 5)).isoformat(timespec="milliseconds")
            out.write((between if index else opening) + row(index, stamp + "Z", text))
        out.write(closing)


def measure_logs(berth: str, rows: int, scratch: Path) -> None:
    for name, row in (
        ("litellm.json", gateway_row),
        ("litellm.jsonl", gateway_row),
        ("claude.jsonl", agent_row),
    ):
        for text_bytes in 0, 2000:
            path = scratch / name
            write_log(path, rows, row, text_bytes)
            cpu_s, peak_mb, output = cost(berth, "traffic", "--json", "--trace", path)
            if json.loads(output)["requests"] != rows:
                sys.exit(f"{name} did not load as {rows:,} requests")
            file_mb = path.stat().st_size / 1e6
            print(
                f"{rows:>9,} rows of {name} ({file_mb:,.0f} MB): {cpu_s:.1f} s, {peak_mb:.0f} MB", flush=True
            )
            path.unlink()


def cost(*command: str | Path) -> tuple[float, float, bytes]:
    """CPU seconds, peak MB and output of a process."""
    with subprocess.Popen(command, stdout=subprocess.PIPE) as child:
        assert child.stdout
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{command[0]} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, output


def main() -> None:
    berth = sys.argv[1] if len(sys.argv) > 1 else "target/release/berth"
    with tempfile.TemporaryDirectory() as scratch:
        measure_logs(berth, int(sys.argv[2]) if len(sys.argv) > 2 else 1_000_000, Path(scratch))
        for rows, runs in ((19_366, 9), (5_000_000, 1)):
            path = Path(scratch, "trace.csv")
            write_trace(path, rows)
            cpu_s, peak_mb, _ = min(cost(berth, "traffic", "--trace", path) for _ in range(runs))
            _, peer_mb, peer_s = cost(sys.executable, "-c", PANDAS, path)
            print(
                f"{rows:>9,} rows: berth {cpu_s * 1e3:,.1f} ms, {peak_mb:.0f} MB (whole process); "
                f"pandas {float(peer_s) * 1e3:,.1f} ms (after import), {peer_mb:.0f} MB"
            )


if __name__ == "__main__":
    main()
