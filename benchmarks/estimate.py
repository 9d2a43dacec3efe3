"""Time `berth estimate` over the whole catalog as a process, beside the original's if it is given.

Usage: python benchmarks/estimate.py BERTH [OTHER_BERTH...]
"""

import os
import statistics
import subprocess
import sys
import time

RUNS = 50


def run_ms(program: str) -> tuple[float, float]:
    """CPU time and wall time of one run."""
    start = time.perf_counter()
    command = [program, "estimate", "--model", "llama3-70b"]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"{program} failed")
    return 1e3 * (usage.ru_utime + usage.ru_stime), 1e3 * (time.perf_counter() - start)


for program in sys.argv[1:] or sys.exit(__doc__):
    cpu_ms, wall_ms = map(statistics.median, zip(*(run_ms(program) for _ in range(RUNS)), strict=True))
    print(f"{program}: {cpu_ms:.1f} ms of CPU and {wall_ms:.1f} ms elapsed, median of {RUNS} runs")
