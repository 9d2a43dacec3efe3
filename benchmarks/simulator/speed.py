"""CPU time of the simulator beside pyserq 0.1.5, and how it grows with the horizon, replicas and batch.

pip install --target peer pyserq==0.1.5
python benchmarks/simulator/speed.py --peer peer
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
TIMED = """
import json, sys, time, pyserq
source, options, runs = json.load(sys.stdin)
times = []
for _ in range(runs):
    start = time.process_time()
    report = pyserq.run(pyserq.compile(source=source, **options))
    report.json()
    times.append(time.process_time() - start)
print(json.dumps([min(times), report.events, report.client["response"].mean]))
"""


def timed(source: str, options: dict[str, Any], runs: int, peer: Path | None = None) -> tuple[float, Any]:
    """The least CPU time of compile, run and `json()`, and enough of the report to tell runs apart."""
    environment = os.environ | ({"PYTHONPATH": str(peer)} if peer else {})
    job = json.dumps([source, options, runs])
    output = subprocess.check_output([sys.executable, "-c", TIMED], input=job, env=environment, text=True)
    seconds, *outcome = json.loads(output)
    return seconds, outcome


def program(name: str) -> str:
    return (HERE / f"{name}.sq").read_text(encoding="utf-8")


def fleet(replicas: int) -> tuple[str, dict[str, Any]]:
    """Round robin, since a program's own `choose` over all replicas grows with them."""
    choice = "choose j in replicas by (holders(rep[j].reqs) + queued(rep[j].reqs));"
    source = program("fleet").replace(choice, "set j = serial - floor(serial, replicas);")
    return source.replace("replicas = 32", f"replicas = {replicas}"), {"horizon": 30}


def batch(size: int) -> tuple[str, dict[str, Any]]:
    """A closed population. Steps take a fixed time, so both sizes run as many iterations."""
    source = program("engine").replace("poisson(rate)", f"closed({size})")
    source = source.replace("forward (1e-3 + ", "forward (0.01 + 0 * ").replace("+ fetch", "+ 0 * fetch")
    return source, {"horizon": 150, "sets": {"slots": size, "blocks": 200 * size}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", type=Path, help="the folder that holds pyserq 0.1.5")
    peer = parser.parse_args().peer
    for name, options in (
        json.loads((HERE / "cases.json").read_text(encoding="utf-8")).items() if peer else ()
    ):
        (ours, outcome), (theirs, same) = (
            timed(program(name), options, 5),
            timed(program(name), options, 2, peer),
        )
        if outcome != same:
            sys.exit(f"{name}: the reports differ, {outcome} against {same}")
        print(f"{name:<8}{ours * 1e3:8.1f} ms, pyserq {theirs * 1e3:5.0f} ms: {theirs / ours:5.1f} times")
    growth = {
        "horizon, 150 to 1,500 s": [(program("engine"), {"horizon": horizon}) for horizon in (150, 1500)],
        "replicas, 32 to 320": [fleet(32), fleet(320)],
        "batch, 100 to 1,000": [batch(100), batch(1000)],
    }
    for name, cases in growth.items():
        small, large = (timed(*case, 5)[0] for case in cases)
        print(f"{name:<26}{small * 1e3:7.1f} to {large * 1e3:6.1f} ms: {large / small:4.1f} times")


if __name__ == "__main__":
    main()
