"""CPU time and peak memory of loading a trace, beside pandas reading the same file.

Usage: python benchmarks/traffic.py [BERTH]
"""

from __future__ import annotations

import datetime
import os
import random
import subprocess
import sys
import tempfile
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
