"""The keyword arguments of `plan` and `replay`: the command line's flags, with underscores."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal, TypeAlias, TypedDict

from .silicon import SiliconProfile

if TYPE_CHECKING:
    import pandas

Path: TypeAlias = str | os.PathLike[str]
Table: TypeAlias = "Path | pandas.DataFrame | Iterable[Mapping[str, object]]"
Silicon: TypeAlias = Path | SiliconProfile
PriceSource: TypeAlias = Path | Mapping[str, float]


class _Common(TypedDict, total=False):
    # Traffic
    trace: Table
    rate: float
    prompt: int
    output: int
    spread: float
    burstiness: float
    requests: int
    seed: int
    window: str
    rate_scale: float
    too_long: Literal["clip", "drop"]
    time_column: str
    time_unit: Literal["s", "ms", "us", "ns"]
    prompt_column: str
    output_column: str
    block_tokens: int
    shared_prefix: int
    # Targets
    ttft: str | Sequence[str]
    tpot: str | Sequence[str]
    e2e: str | Sequence[str]
    # The engine
    engine: str
    kv_dtype: str
    gpu_memory_utilization: float
    max_num_seqs: int
    max_num_batched_tokens: int
    max_model_len: int
    block_size: int
    kv_cache_tokens: int
    node_link_gb_s: float
    dp_attention: bool
    # The deployment
    routing: Literal["round-robin", "least-load", "cache-affinity"]
    prefix_caching: bool
    kv_link_gb_s: float
    spare: int
    draft_tokens: int
    acceptance_rate: float
    draft_cost: float
    draft_model: str
    # Prices and constants
    prices: PriceSource | Sequence[PriceSource]
    spot: bool
    region: str
    profile: Path
    # Written files
    html: Path


class PlanOptions(_Common, total=False):
    silicon: Silicon | Sequence[Silicon]
    tp: int | Sequence[int]
    pp: int | Sequence[int]
    ep: int | Sequence[int]
    weight_dtype: str | Sequence[str]
    max_replicas: int
    measured_only: bool
    disaggregation: bool
    api_price: tuple[float, float]
    out: Path


class ReplayOptions(_Common, total=False):
    plan: Path
    silicon: Silicon
    replicas: int
    tp: int
    pp: int
    ep: int
    weight_dtype: str
    prefill_silicon: Silicon
    prefill_replicas: int
    prefill_tp: int
    prefill_pp: int
    prefill_ep: int
    prefill_dp_attention: bool
    prefill_max_num_batched_tokens: int
    concurrency: int
    slowdown: float
    requests_out: Path
    emit_program: Path
    metrics_out: Path
    metrics_interval: str
