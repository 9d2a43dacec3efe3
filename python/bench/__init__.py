"""`python -m bench.NAME` for `berth sound`, `berth validate` and `berth fit-overhead`."""

import sys
from collections.abc import Sequence
from typing import NoReturn

from _berth import _native, enter


def _run(command: str, argv: Sequence[str] | None) -> NoReturn:
    sys.exit(enter(_native.berth, ["berth", command, *(sys.argv[1:] if argv is None else argv)]))
