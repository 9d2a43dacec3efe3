"""`berth sound`, and its records as Python objects."""

from collections.abc import Iterable, Sequence
from os import PathLike

from _berth._native import calibration as _native
from berth.traces import TraceRecord

from . import _run

__all__ = ["load_jsonl", "main", "save_jsonl"]


def load_jsonl(path: str | PathLike[str]) -> list[TraceRecord]:
    """The records of a file of schema 1 to 5. A mix of mock and measured ones is a `ValueError`."""
    return [TraceRecord._from_json(line) for line in _native.read_records(path)]


def save_jsonl(traces: Iterable[TraceRecord], path: str | PathLike[str]) -> None:
    """Replaces the file in one step."""
    _native.write_records([trace._to_json() for trace in traces], path)


def main(argv: Sequence[str] | None = None) -> None:
    _run("sound", argv)


if __name__ == "__main__":
    main()
