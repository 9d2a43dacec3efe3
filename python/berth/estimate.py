"""One workload on one accelerator at one price."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from math import inf

from _berth._native import placement as _native

from .silicon import SiliconProfile
from .workload import ComputeSignature

__all__ = ["Estimate", "estimate"]


@dataclass(frozen=True)
class Estimate:
    """A prediction. Figures that an infeasible placement lacks are infinite."""

    silicon: str
    feasible: bool
    kv_pressure: float = 0.0
    """The share of the KV cache that the batch takes."""
    reason: str = ""
    n_devices: int = 0
    """Chips in one replica."""
    ttft_ms: float = inf
    """One request on an idle replica."""
    tpot_ms: float = inf
    """A decode step of the whole batch."""
    tokens_per_s: float = 0.0
    """Of one replica that only decodes."""
    replica_price_hr: float = 0.0
    """For all replicas."""
    cost_per_mtok: float = inf
    """US$ per million output tokens."""
    bound: str = ""
    """`memory` or `compute`."""
    placement_premium: float = 0.0
    """Over the cheapest feasible placement: 0.63 is 63% more."""
    replicas: int = 1
    utilization: float = 0.0
    p99_ttft_ms: float | None = None
    _: KW_ONLY
    measured: bool = False
    """Whether real measurements of this accelerator stand behind it."""
    ttft_band_ms: tuple[float, float] | None = None
    """Where 80% of measurements are expected; likewise the next two."""
    tpot_band_ms: tuple[float, float] | None = None
    cost_band_per_mtok: tuple[float, float] | None = None

    @property
    def provenance(self) -> str:
        return "MEASURED" if self.measured else "prior"


def estimate(sig: ComputeSignature, hw: SiliconProfile, price_hr: float) -> Estimate:
    """The workload on the fewest chips of one node that hold its batch, at `price_hr` a chip."""
    return _native.estimate(sig, hw, price_hr)
