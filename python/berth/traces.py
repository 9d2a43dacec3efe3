"""Records of measured cells."""

from __future__ import annotations

import json
from dataclasses import dataclass, field, fields, replace
from typing import Any

from _berth._native import calibration as _native

from .workload import MODELS, ComputeSignature, WorkloadSpec, profile

__all__ = ["TraceRecord"]


@dataclass(frozen=True)
class TraceRecord:
    """`batch` equal requests, sent together to an idle server.

    `measured_ttft_ms` is the batch's tail, and `measured_tpot_ms` its mean. `source` is `measured` or `mock`.
    `extra` holds every other key of the record's line, such as the layout that `berth sound` writes.
    """

    silicon: str
    model_name: str
    batch: int
    avg_prompt_tokens: int
    avg_output_tokens: int
    measured_ttft_ms: float
    measured_tpot_ms: float
    t: float = 0.0
    w_bytes: float = 2.0
    kv_bytes: float = 2.0
    source: str = "measured"
    silicon_provenance: str = "self_reported"
    power_w: float | None = None
    power_provenance: str | None = None
    extra: dict[str, Any] = field(default_factory=dict, repr=False, hash=False, kw_only=True)

    def __post_init__(self) -> None:
        _native.check_records([self._to_json()])

    def signature(self) -> ComputeSignature:
        """The cell as a workload for `estimate`. Its model must be in `MODELS`."""
        model = replace(MODELS[self.model_name], bytes_per_param=self.w_bytes, bytes_per_kv=self.kv_bytes)
        return profile(WorkloadSpec(model, self.avg_prompt_tokens, self.avg_output_tokens, self.batch))

    def _to_json(self) -> str:
        own = {name: getattr(self, name) for name in _KEYS}
        return json.dumps({**self.extra, **own, "schema": _native.SCHEMA}, allow_nan=False, default=float)

    @classmethod
    def _from_json(cls, line: str) -> TraceRecord:
        extra = json.loads(line)
        del extra["schema"]
        return cls(**{name: extra.pop(name) for name in _KEYS}, extra=extra)


_KEYS = [entry.name for entry in fields(TraceRecord) if entry.name != "extra"]
