"""Replicas for Poisson arrivals, and first tokens of a batch."""

from __future__ import annotations

from dataclasses import dataclass
from math import inf

from _berth._native import placement as _native

__all__ = [
    "DEFAULT_TARGET_UTIL",
    "MAX_REPLICAS",
    "FleetSizing",
    "concurrent_prefill_ttft_ms",
    "erlang_c",
    "p99_wait_s",
    "size_replicas",
]

MAX_REPLICAS = _native.MAX_REPLICAS
DEFAULT_TARGET_UTIL = _native.DEFAULT_TARGET_UTIL


@dataclass(frozen=True)
class FleetSizing:
    feasible: bool
    replicas: int = 0
    utilization: float = 0.0
    p99_ttft_ms: float = inf
    reason: str = ""


def erlang_c(c: int, offered_load: float) -> float:
    """The chance that an arrival waits at `c` servers under `offered_load` erlangs; 1 in overload."""
    return _native.erlang_c(c, offered_load)


def p99_wait_s(c: int, mu: float, lam: float) -> float:
    """The wait that 1% of `lam` arrivals a second exceed at `c` servers of rate `mu`."""
    return _native.p99_wait_s(c, mu, lam)


def size_replicas(
    arrival_rps: float, residence_s: float, batch: int, ttft_mean_ms: float, p99_ttft_slo_ms: float | None
) -> FleetSizing:
    """The fewest replicas of `batch` slots that meet the SLO or, without one, are at most 85% busy."""
    return FleetSizing(*_native.size_replicas(arrival_rps, residence_s, batch, ttft_mean_ms, p99_ttft_slo_ms))


def concurrent_prefill_ttft_ms(
    single_req_prefill_ms: float, overhead_ms: float, batch: int, c_prefill: int = 1
) -> float:
    """The last first token of a batch that arrives at once and is prefilled `c_prefill` at a time."""
    return _native.concurrent_prefill_ttft_ms(single_req_prefill_ms, overhead_ms, batch, c_prefill)
