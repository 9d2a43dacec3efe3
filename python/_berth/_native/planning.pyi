from collections.abc import Callable
from os import PathLike
from typing import TypeAlias

from berth.workload import ModelSpec

_Spread: TypeAlias = Callable[[str, list[str]], list[str]]

def plan(model: ModelSpec, options: dict[str, object], spread: _Spread | None) -> tuple[str, str]: ...
def replay(model: ModelSpec | None, options: dict[str, object]) -> tuple[str, str, bytes]: ...
def sweep(
    cases: str | PathLike[str] | bytes, options: dict[str, object], spread: _Spread | None
) -> tuple[str, str]: ...
def work(version: str, shared: str, unit: str) -> str: ...
