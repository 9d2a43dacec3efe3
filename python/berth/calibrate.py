"""Fitting accelerators to records."""

from __future__ import annotations

import json
import math
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from _berth._native import calibration as _native

from .silicon import SiliconProfile
from .traces import TraceRecord
from .workload import MODELS

__all__ = ["CalibrationReport", "calibrate"]

Interval = tuple[float, float]

_EFFICIENCIES = {"mfu": "compute_efficiency", "bw_eff": "bandwidth_efficiency"}
_ANY_SHARE = (0.0, 1.0)


@dataclass(frozen=True)
class CalibrationReport:
    """What `calibrate` found. Every dictionary is keyed as the fleet is.

    `fitted` holds `(mfu, bw_eff)` and `ci95` their bootstrap intervals. One that the records cannot tell is
    named in `not_identifiable`, and its interval is `(0, 1)`. The two errors are mean shares over the TTFT and
    TPOT of the held-out records, and NaN if none was held out.
    """

    fitted: dict[str, tuple[float, float]]
    n_traces: dict[str, int]
    mape_prior: float
    mape_calibrated: float
    ci95: dict[str, tuple[Interval, Interval]] = field(default_factory=dict)
    not_identifiable: dict[str, tuple[str, ...]] = field(default_factory=dict, kw_only=True)


def calibrate(
    prior_fleet: Mapping[str, SiliconProfile], traces: Iterable[TraceRecord], holdout_frac: float = 0.25
) -> tuple[dict[str, SiliconProfile], CalibrationReport]:
    """The fleet with each measured accelerator fitted to its records, and the held-out error.

    A mix of mock and measured records is a `ValueError`. Batched records give a `RuntimeWarning`: their TTFT
    is the batch's tail, which a single request's `Estimate.ttft_ms` must not be scored against.
    """
    traces = list(traces)
    _native.check_records([trace._to_json() for trace in traces])
    if unknown := {trace.silicon for trace in traces} - prior_fleet.keys():
        raise KeyError(f"the fleet has no {', '.join(sorted(unknown))}")
    models = [MODELS[name] for name in {trace.model_name for trace in traces} if name in MODELS]

    fleet, fits = dict(prior_fleet), {}
    for key, prior in prior_fleet.items():
        if records := [trace._to_json() for trace in traces if trace.silicon == key]:
            fleet[key], fit, remarks = _native.calibrate(prior, records, models, holdout_frac)
            fits[key] = json.loads(fit)
            for remark in remarks:
                warnings.warn(remark, RuntimeWarning, stacklevel=2)

    intervals = {key: _intervals(fit) for key, fit in fits.items()}
    return fleet, CalibrationReport(
        fitted={key: (silicon.mfu, silicon.bw_eff) for key, silicon in fleet.items()},
        n_traces={key: fits[key]["rows"] if key in fits else 0 for key in fleet},
        mape_prior=_mean_error(fit["before"] for fit in fits.values()),
        mape_calibrated=_mean_error(fit["after"] for fit in fits.values()),
        ci95={
            key: (of.get("mfu", _ANY_SHARE), of.get("bw_eff", _ANY_SHARE)) for key, of in intervals.items()
        },
        not_identifiable={
            key: tuple(n for n in _EFFICIENCIES if n not in of) for key, of in intervals.items()
        },
    )


def _intervals(fit: dict[str, Any]) -> dict[str, Interval]:
    found = {constant["constant"]: constant["interval"] for constant in fit["constants"]}
    return {name: (ends[0], ends[1]) for name, constant in _EFFICIENCIES.items() if (ends := found[constant])}


def _mean_error(scores: Iterable[dict[str, Any]]) -> float:
    each = [score for latencies in scores for score in latencies.values() if score]
    rows = sum(score["rows"] for score in each)
    return float(sum(score["mean_pct"] * score["rows"] for score in each) / rows / 100) if rows else math.nan
