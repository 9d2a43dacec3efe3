"""Find the cheapest fleet, replay one fleet, or predict a table of cases."""

from __future__ import annotations

import csv
import functools
import io
import json
import os
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor, Future
from typing import TYPE_CHECKING, Any

from _berth._native import __version__
from _berth._native import planning as _native

from ._options import Path, PlanOptions, ReplayOptions, Table
from ._results import Candidate, Percentiles, Plan, Prediction, Replay, Sweep
from .workload import ModelSpec

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["Candidate", "Percentiles", "Plan", "Prediction", "Replay", "Sweep", "plan", "replay", "sweep"]


def plan(
    model: Path | ModelSpec,
    *,
    executor: Executor | None = None,
    workers: int | None = None,
    **options: Unpack[PlanOptions],
) -> Plan:
    """The cheapest fleet that meets the targets, as `berth plan` finds it; `pick` is None if none does.

    The options are that command's flags, with underscores:

        plan("llama3-70b", trace="conv.csv", ttft="p99:2s", tpot="p99:60ms", silicon=["h100-sxm", "b200"])

    `trace` may also be a DataFrame or dicts. With an `executor`, the search's simulations run on it,
    about `workers` at a time (by default this machine's cores); the result is the same.
    """
    fields, text = _native.plan(_spec(model), {**_with_trace(options), "workers": workers}, _on(executor))
    return Plan(json.loads(fields), text)


def replay(model: Path | ModelSpec | None = None, **options: Unpack[ReplayOptions]) -> Replay:
    """Simulate one fleet on one trace, as `berth replay` does.

    The options are that command's flags, with underscores; `plan` names a saved plan in place of a fleet:

        replay("llama3-70b", silicon="h100-sxm", tp=4, replicas=2, trace="conv.csv")
    """
    fields, text, requests = _native.replay(None if model is None else _spec(model), _with_trace(options))
    return Replay(json.loads(fields), text, requests)


def sweep(
    cases: Table,
    *,
    models: Path | None = None,
    profile: Path | None = None,
    executor: Executor | None = None,
    workers: int | None = None,
) -> Sweep:
    """Predict each row of a CSV file, a DataFrame or dicts, as `berth sweep` does.

    A row that cannot be predicted gets a note. An `executor` and `workers` are as for `plan`.
    """
    options: dict[str, object] = {"models": models, "profile": profile, "workers": workers}
    predictions, table = _native.sweep(_path_or_csv(cases), options, _on(executor))
    return Sweep(json.loads(predictions), table)


def _spec(model: Path | ModelSpec) -> ModelSpec:
    return model if isinstance(model, ModelSpec) else ModelSpec.load(model)


def _with_trace(options: Mapping[str, Any]) -> dict[str, object]:
    trace = options.get("trace")
    return {**options, "trace": None if trace is None else _path_or_csv(trace)}


def _path_or_csv(table: Any) -> Path | bytes:
    if isinstance(table, (str, os.PathLike)):
        return table
    if hasattr(table, "to_csv"):
        return str(table.to_csv(index=False)).encode()
    rows = list(table) if isinstance(table, Iterable) else [table]
    if not all(isinstance(row, Mapping) for row in rows):
        raise TypeError("a table is a path, a DataFrame, or a dict for each row")
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(name for row in rows for name in row)))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue().encode()


def _on(executor: Executor | None) -> Callable[[str, list[str]], list[str]] | None:
    return None if executor is None else functools.partial(_spread, executor)


def _spread(executor: Executor, shared: str, units: list[str]) -> list[str]:
    futures: list[Future[str]] = []
    try:
        for unit in units:
            futures.append(executor.submit(_work, __version__, shared, unit))
        return [future.result() for future in futures]
    except BaseException:
        for future in futures:
            future.cancel()
        raise


def _work(version: str, shared: str, unit: str) -> str:
    """Pickled by this name, so a worker needs only the package."""
    return _native.work(version, shared, unit)
