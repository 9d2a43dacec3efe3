"""The wheel's commands, which enter the Rust command line."""

import signal
import sys
from collections.abc import Callable
from typing import NoReturn

from . import _native


def enter(command: Callable[[list[str]], int], args: list[str]) -> NoReturn:
    # Python would hold back Ctrl-C until the command returns.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(command(args))


def berth() -> NoReturn:
    enter(_native.berth, sys.argv)


def ibl() -> NoReturn:
    enter(_native.ibl, sys.argv)
