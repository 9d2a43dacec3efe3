"""The Rust extension, and the wheel's commands, which enter it.

Private. It stands apart from `berth` because importing that package takes about as long as a replay.
"""

import signal
import sys
from collections.abc import Callable

from . import _native


def enter(command: Callable[[list[str]], int], args: list[str]) -> int:
    """Runs a command line and gives its exit status. `NoReturn` would import `typing` at every start."""
    # Python would hold back Ctrl-C until the command returns.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return command(args)


def berth() -> int:
    return enter(_native.berth, sys.argv)


def ibl() -> int:
    return enter(_native.ibl, sys.argv)
