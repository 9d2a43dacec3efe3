"""Find the cheapest fleet, replay one fleet, or predict a table of cases."""

from __future__ import annotations

import csv
import functools
import io
import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor, Future
from typing import TYPE_CHECKING, Any

from _berth._native import __version__
from _berth._native import planning as _native

from ._options import CapacityOptions, InspectOptions, PlanOptions, ReplayOptions, TrafficOptions
from ._results import Candidate, Capacity, Inspection, Percentiles, Plan, Prediction, Replay, Sweep, Traffic
from ._types import Path, Table
from .workload import ModelSpec

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = [
    "Candidate",
    "Percentiles",
    "Plan",
    "Prediction",
    "Replay",
    "Sweep",
    "capacity",
    "inspect",
    "plan",
    "replay",
    "sweep",
    "traffic",
]


def plan(
    model: Path | ModelSpec | None = None,
    *,
    out: Path | None = None,
    html: Path | None = None,
    executor: Executor | None = None,
    workers: int | None = None,
    **options: Unpack[PlanOptions],
) -> Plan:
    """The cheapest fleet that meets the targets, as `berth plan` finds it; `pick` is None if none does.

    The options are that command's flags, with underscores:

        plan("llama3-70b", trace="conv.csv", ttft="p99:2s", tpot="p99:60ms", silicon=["h100-sxm", "b200"])

    With `deadline` it plans a batch, and with `explore` it adds `frontier` and `levers`. For a `scenario` of
    several workloads, the result has `price_hr` and `pools` in place of a pick.

    `trace` may also be a DataFrame or dicts, and `plan` an earlier result. With an `executor`, the search's
    simulations run on it, and the result is the same. `workers` limits the threads in this process.
    """
    given = {"model": model, "out": out, "html": html, "workers": workers, **options}
    return Plan(*_search(_native.plan, given, executor))


def capacity(
    model: Path | ModelSpec | None = None,
    *,
    out: Path | None = None,
    html: Path | None = None,
    executor: Executor | None = None,
    workers: int | None = None,
    **options: Unpack[CapacityOptions],
) -> Capacity:
    """The highest rate that some accelerators or a plan's fleet can serve, as `berth capacity` finds it.

    The options and the `executor` are as for `plan`:

        capacity("llama3-70b", silicon="h100-sxm", gpus=8, workload="chat", ttft="p99:2s", tpot="p99:60ms")
    """
    given = {"model": model, "out": out, "html": html, "workers": workers, **options}
    return Capacity(*_search(_native.capacity, given, executor))


def _search(
    native: Callable[..., tuple[tuple[str, str], str | None, str]],
    options: dict[str, object],
    executor: Executor | None,
) -> tuple[dict[str, Any], str, str | None, str, bytes | None]:
    given = _with_trace(options)
    (fields, text), saved, page = native(given, _on(executor))
    table = given["trace"] or getattr(given.get("plan"), "_table", None)
    return json.loads(fields), text, saved, page, table if isinstance(table, bytes) else None


def replay(
    model: Path | ModelSpec | None = None,
    *,
    requests_out: Path | None = None,
    emit_program: Path | None = None,
    metrics_out: Path | None = None,
    metrics_interval: str | None = None,
    html: Path | None = None,
    **options: Unpack[ReplayOptions],
) -> Replay:
    """Simulate one fleet on one trace, as `berth replay` does.

    The options are that command's flags, with underscores. `plan` is a `Plan` or a saved one's path:

        replay("llama3-70b", silicon="h100-sxm", tp=4, replicas=2, trace="conv.csv")
        replay(plan=found, rate_scale=1.5)
    """
    files = {"requests_out": requests_out, "emit_program": emit_program, "html": html}
    metrics = {"metrics_out": metrics_out, "metrics_interval": metrics_interval}
    (fields, text), requests = _native.replay(_with_trace({"model": model, **files, **metrics, **options}))
    return Replay(json.loads(fields), text, requests)


def traffic(*, out: Path | None = None, **options: Unpack[TrafficOptions]) -> Traffic:
    """Describe a trace or synthetic traffic, as `berth traffic` does, and write it to `out` as plain CSV."""
    fields, text = _native.traffic(_with_trace({"out": out, **options}))
    return Traffic(json.loads(fields), text)


def inspect(
    model: Path | ModelSpec, *, tokens: int | Sequence[int] = (), **options: Unpack[InspectOptions]
) -> Inspection:
    """Size a model, or with a `silicon` one replica of it, as `berth inspect` does.

    `tokens` are the request lengths for which to count the requests that fit.
    """
    lengths = [tokens] if isinstance(tokens, int) else list(tokens)
    fields, text = _native.inspect({"model": model, "tokens": lengths, **options})
    return Inspection(json.loads(fields), text)


def sweep(
    cases: Table,
    *,
    models: Path | None = None,
    profile: Path | None = None,
    confidence: float | None = None,
    executor: Executor | None = None,
    workers: int | None = None,
) -> Sweep:
    """Predict each row of a CSV file, a DataFrame or dicts, as `berth sweep` does.

    A row that cannot be predicted gets a note. An `executor` and `workers` are as for `plan`.
    """
    options: dict[str, object] = {
        "models": models,
        "profile": profile,
        "confidence": confidence,
        "workers": workers,
    }
    predictions, table = _native.sweep(_path_or_csv(cases), options, _on(executor))
    return Sweep(json.loads(predictions), table)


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
