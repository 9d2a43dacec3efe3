"""Runs generated programs on berth's `pyserq` and on pyserq 0.1.5, and compares the reports.

    pip install --target peer pyserq==0.1.5
    python benchmarks/agreement/agree.py --peer peer

With `--mutants`, each program has one slip, and what is compared is whether it compiles and the line
that a refusal names. With `--pairs`, each program is split into the two files of serQ 0.1.6, and the peer
must be that release. Exits 1 on any difference.
"""

import argparse
import json
import math
import os
import re
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import generate

RELATIVE_TOLERANCE = 1e-9
ABSOLUTE_TOLERANCE = 1e-12
Answer = dict[str, Any]


class Worker:
    """One implementation in a process of its own, started anew after a crash or a hang."""

    def __init__(self, folder: Path | None) -> None:
        self.environment = (
            os.environ | {"RUST_BACKTRACE": "0"} | ({"PYTHONPATH": str(folder)} if folder else {})
        )
        self.start()

    def start(self) -> None:
        command = [sys.executable, str(Path(__file__).with_name("worker.py"))]
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, env=self.environment, text=True)

    def ask(self, case: generate.Case, run: bool) -> Answer:
        assert self.process.stdin and self.process.stdout
        workload = {"workload_source": case.workload} if case.workload else {}
        request = {"source": case.source, "settings": case.settings | workload, "run": run}
        print(json.dumps(request), file=self.process.stdin, flush=True)
        if line := self.process.stdout.readline():
            return dict(json.loads(line))
        status = self.process.wait()
        if status >= 0:
            sys.exit("a worker could not import pyserq")
        self.start()
        return {"died": f"signal {-status}"}


def differences(theirs: Any, ours: Any, path: str = "") -> Iterator[str]:
    if isinstance(theirs, dict) and isinstance(ours, dict) and list(theirs) == list(ours):
        for key in theirs:
            if key != "serq_version":
                yield from differences(theirs[key], ours[key], f"{path}.{key}")
    elif isinstance(theirs, list) and isinstance(ours, list) and len(theirs) == len(ours):
        for index, (left, right) in enumerate(zip(theirs, ours, strict=True)):
            yield from differences(left, right, f"{path}[{index}]")
    elif isinstance(theirs, int | float) and isinstance(ours, int | float):
        if not math.isclose(theirs, ours, rel_tol=RELATIVE_TOLERANCE, abs_tol=ABSOLUTE_TOLERANCE):
            yield f"{path}: {theirs} and {ours}"
    elif theirs != ours:
        yield f"{path}: {str(theirs)[:200]} and {str(ours)[:200]}"


def line_of(refusal: str) -> str | None:
    place = re.match(r"((?:\w+: )?\d+):\d+: ", refusal)
    return place[1] if place else None


def summary(answer: Answer) -> str:
    ((outcome, detail),) = answer.items()
    return outcome if outcome == "report" else f"{outcome} ({detail.splitlines()[0][:160]})"


def verdict(theirs: Answer, ours: Answer) -> tuple[str, str]:
    """A heading to count the case under, and how the two differ, if they do."""
    if "died" in theirs and "died" not in ours:
        return "pyserq crashed or hung", ""
    if "report" in theirs and "report" in ours:
        return "same report", "; ".join(list(differences(theirs["report"], ours["report"]))[:3])
    if "failed" in theirs and "failed" in ours:
        return "both failed in the run", ""
    if (
        "refused" in theirs
        and "refused" in ours
        and line_of(theirs["refused"]) in (None, line_of(ours["refused"]))
    ):
        return "both refused", ""
    return "", f"pyserq: {summary(theirs)}; berth: {summary(ours)}"


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--peer", type=Path, required=True, help="the folder that holds pyserq")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--count", type=int, default=2500, help="how many programs")
    parser.add_argument("--mutants", action="store_true", help="compare refusals of programs with a slip")
    parser.add_argument("--pairs", action="store_true", help="use the two-file dialect of pyserq 0.1.6")
    arguments = parser.parse_args()
    if not (arguments.peer / "pyserq").exists():
        parser.error(f"{arguments.peer} holds no pyserq")
    peer, ours = Worker(arguments.peer), Worker(None)
    outcomes: Counter[str] = Counter()
    covered: Counter[str] = Counter()
    for seed in range(arguments.first, arguments.first + arguments.count):
        case = (generate.mutant if arguments.mutants else generate.case)(seed, arguments.pairs)
        heading, difference = verdict(*(worker.ask(case, not arguments.mutants) for worker in (peer, ours)))
        if difference:
            print(f"seed {seed}: {difference}", flush=True)
        elif heading == "same report":
            heading = "both compiled" if arguments.mutants else heading
            covered.update(case.features)
        outcomes["DIFFERENT" if difference else heading] += 1
    for counts in filter(None, (covered, outcomes)):
        print(", ".join(f"{count} {name}" for name, count in counts.most_common()))
    return 1 if outcomes["DIFFERENT"] else 0


if __name__ == "__main__":
    sys.exit(main())
