"""Answers each line of JSON with what the importable `pyserq` makes of that program."""

import json
import signal
import sys

import pyserq

# The timer's default action ends the process, which stops even a run that ignores signals.
TIMEOUT_CPU_S = 2

for line in sys.stdin:
    request = json.loads(line)
    signal.setitimer(signal.ITIMER_VIRTUAL, TIMEOUT_CPU_S)
    refusal = "refused"
    try:
        program = pyserq.compile(source=request["source"], **request["settings"])
        refusal = "failed"
        answer = {"report": json.loads(pyserq.run(program).json()) if request["run"] else {}}
    except ValueError as error:
        answer = {refusal: str(error)}
    except BaseException as panic:  # noqa: BLE001 (a Rust panic is not an Exception)
        answer = {"died": repr(panic)}
    signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    print(json.dumps(answer), flush=True)
