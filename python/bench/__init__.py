"""`python -m bench.NAME` for `berth sound`, `berth validate` and `berth fit-overhead`."""

import sys
from collections.abc import Sequence
from typing import NoReturn

from berth import _commands, _native


def _run(command: str, argv: Sequence[str] | None) -> NoReturn:
    _commands.enter(_native.berth, ["berth", command, *(sys.argv[1:] if argv is None else argv)])
