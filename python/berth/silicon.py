"""Accelerators."""

from __future__ import annotations

import os
import warnings
from dataclasses import dataclass, field

from _berth._native import placement as _native

__all__ = ["FLEET", "SiliconProfile"]


@dataclass(frozen=True)
class SiliconProfile:
    """One chip: dense 16-bit TFLOPS, memory bandwidth in TB/s, memory in GB and US$ per hour.

    `mfu` and `bw_eff` are the shares of the first two that kernels reach, and `prefill_overhead_ms` is
    added to every first token. The price is infinite for a chip that has none.

    One from `FLEET`, `load` or `calibrate` also carries its links and fitted constants in `detail`,
    which is opaque. Any other is taken to be one of eight chips on PCIe 5.
    """

    name: str
    silicon_class: str
    peak_tflops: float
    hbm_bw_tbs: float
    mem_gb: float
    base_price_hr: float
    mfu: float = 0.5
    bw_eff: float = 0.75
    kv_bw_ladder: dict[int, float] | None = None
    prefill_overhead_ms: float = 0.0
    tp_eff: float = 0.85
    fp8_tflops: float | None = None
    fp4_tflops: float | None = None
    detail: str | None = field(default=None, repr=False, kw_only=True)

    def __post_init__(self) -> None:
        _native.is_measured(self)  # refuses figures that make no sense
        if self.kv_bw_ladder or self.tp_eff != SiliconProfile.tp_eff:
            message = "kv_bw_ladder and tp_eff have no effect: KV reads and collectives are modelled directly"
            warnings.warn(message, stacklevel=3)

    @staticmethod
    def load(
        silicon: str | os.PathLike[str], *, profile: str | os.PathLike[str] | None = None
    ) -> SiliconProfile:
        """A catalog key or your own `.toml`, perhaps with a profile that `berth calibrate` wrote."""
        return _native.load_silicon(os.fspath(silicon), profile)

    @property
    def measured(self) -> bool:
        """Whether real measurements of this chip stand behind its predictions."""
        return _native.is_measured(self)

    @property
    def ridge_flops_per_byte(self) -> float:
        return self.peak_tflops / self.hbm_bw_tbs

    def peak_tflops_for(self, bytes_per_param: float) -> float:
        """The rate of the narrowest arithmetic that the chip has for weights of this width."""
        return _native.peak_tflops_for(self, bytes_per_param)


FLEET: dict[str, SiliconProfile] = {silicon.name: silicon for silicon in _native.fleet()}
