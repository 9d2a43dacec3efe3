"""CPU time to compile each example program, with whichever `pyserq` is importable."""

import time
import timeit
from functools import partial
from pathlib import Path

import pyserq

COMPILES = 200

for name in ("queue", "engine", "chat", "fleet", "split"):
    source = (Path(__file__).parents[1] / "examples" / f"{name}.sq").read_text()
    once = partial(pyserq.compile, source=source, horizon=1)
    best_s = min(timeit.repeat(once, timer=time.process_time, number=COMPILES, repeat=3))
    print(f"{name:8}{best_s / COMPILES * 1e6:8.0f} µs")
