"""The keyword arguments of each function. Generated from crates/berth-scenario/data/options.toml."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypedDict

from ._results import Plan
from ._types import Path, PriceSource, Silicon, Table


class PlanOptions(TypedDict, total=False):
    silicon: Silicon | Sequence[Silicon]
    scenario: Path
    plan: Path | Plan
    name: str
    profile: Path
    ttft: str | Sequence[str]
    tpot: str | Sequence[str]
    e2e: str | Sequence[str]
    trace: Table
    prometheus: str
    since: str
    label: str | Sequence[str]
    only_model: str
    rate: float
    prompt: int
    output: int
    spread: float
    burstiness: float
    requests: int
    seed: int
    window: str
    rate_scale: float
    too_long: str
    shared_prefix: int
    concurrency: int
    warmup: str
    grow: float
    workload: str
    turns: int
    turn_tokens: int
    think: str
    no_sessions: bool
    time_column: str
    time_unit: str
    prompt_column: str
    output_column: str
    block_tokens: int
    tp: int | Sequence[int]
    pp: int | Sequence[int]
    ep: int | Sequence[int]
    dp_attention: bool
    weight_dtype: str | Sequence[str]
    engine: str | Sequence[str]
    kv_dtype: str | Sequence[str]
    gpu_memory_utilization: float
    max_num_seqs: int
    max_num_batched_tokens: int
    max_model_len: int
    block_size: int
    kv_cache_tokens: int
    node_link_gb_s: float
    autoscale: bool | str
    scale_on: str
    cold_start: str
    routing: str
    prefix_caching: bool
    kv_offload_gb: float
    priority_scheduling: bool
    spare: int
    confidence: float
    kv_link_gb_s: float
    draft_tokens: int
    acceptance_rate: float
    draft_cost: float
    draft_model: str
    measured_only: bool
    disaggregation: bool
    max_replicas: int
    deadline: str
    explore: bool
    prices: PriceSource | Sequence[PriceSource]
    spot: bool
    region: str
    own: dict[str, int] | str | Sequence[str]
    api_price: Sequence[float]


class CapacityOptions(TypedDict, total=False):
    silicon: Silicon | Sequence[Silicon]
    scenario: Path
    plan: Path | Plan
    name: str
    profile: Path
    ttft: str | Sequence[str]
    tpot: str | Sequence[str]
    e2e: str | Sequence[str]
    trace: Table
    prometheus: str
    since: str
    label: str | Sequence[str]
    only_model: str
    rate: float
    prompt: int
    output: int
    spread: float
    burstiness: float
    requests: int
    seed: int
    window: str
    rate_scale: float
    too_long: str
    shared_prefix: int
    concurrency: int
    warmup: str
    grow: float
    workload: str
    turns: int
    turn_tokens: int
    think: str
    no_sessions: bool
    time_column: str
    time_unit: str
    prompt_column: str
    output_column: str
    block_tokens: int
    tp: int | Sequence[int]
    pp: int | Sequence[int]
    ep: int | Sequence[int]
    dp_attention: bool
    weight_dtype: str | Sequence[str]
    engine: str | Sequence[str]
    kv_dtype: str | Sequence[str]
    gpu_memory_utilization: float
    max_num_seqs: int
    max_num_batched_tokens: int
    max_model_len: int
    block_size: int
    kv_cache_tokens: int
    node_link_gb_s: float
    routing: str
    prefix_caching: bool
    kv_offload_gb: float
    spare: int
    confidence: float
    kv_link_gb_s: float
    draft_tokens: int
    acceptance_rate: float
    draft_cost: float
    draft_model: str
    measured_only: bool
    gpus: int
    prices: PriceSource | Sequence[PriceSource]
    spot: bool
    region: str
    own: dict[str, int] | str | Sequence[str]


class ReplayOptions(TypedDict, total=False):
    silicon: Silicon
    scenario: Path
    plan: Path | Plan
    name: str
    profile: Path
    ttft: str | Sequence[str]
    tpot: str | Sequence[str]
    e2e: str | Sequence[str]
    trace: Table
    prometheus: str
    since: str
    label: str | Sequence[str]
    only_model: str
    rate: float
    prompt: int
    output: int
    spread: float
    burstiness: float
    requests: int
    seed: int
    window: str
    rate_scale: float
    too_long: str
    shared_prefix: int
    concurrency: int
    warmup: str
    grow: float
    workload: str
    turns: int
    turn_tokens: int
    think: str
    no_sessions: bool
    time_column: str
    time_unit: str
    prompt_column: str
    output_column: str
    block_tokens: int
    tp: int
    pp: int
    ep: int
    dp_attention: bool
    weight_dtype: str
    engine: str
    kv_dtype: str
    gpu_memory_utilization: float
    max_num_seqs: int
    max_num_batched_tokens: int
    max_model_len: int
    block_size: int
    kv_cache_tokens: int
    node_link_gb_s: float
    replicas: int
    autoscale: bool | str
    scale_on: str
    cold_start: str
    routing: str
    prefix_caching: bool
    kv_offload_gb: float
    priority_scheduling: bool
    spare: int
    confidence: float
    kv_link_gb_s: float
    draft_tokens: int
    acceptance_rate: float
    draft_cost: float
    draft_model: str
    slowdown: float
    prefill_replicas: int
    prefill_silicon: Silicon
    prefill_tp: int
    prefill_pp: int
    prefill_ep: int
    prefill_dp_attention: bool
    prefill_max_num_batched_tokens: int
    prices: PriceSource | Sequence[PriceSource]
    spot: bool
    region: str
    own: dict[str, int] | str | Sequence[str]


class TrafficOptions(TypedDict, total=False):
    scenario: Path
    name: str
    trace: Table
    prometheus: str
    since: str
    label: str | Sequence[str]
    only_model: str
    rate: float
    prompt: int
    output: int
    spread: float
    burstiness: float
    requests: int
    seed: int
    window: str
    rate_scale: float
    too_long: str
    concurrency: int
    warmup: str
    grow: float
    workload: str
    turns: int
    turn_tokens: int
    think: str
    no_sessions: bool
    time_column: str
    time_unit: str
    prompt_column: str
    output_column: str
    block_tokens: int
    max_model_len: int


class InspectOptions(TypedDict, total=False):
    silicon: Silicon
    tp: int
    pp: int
    ep: int
    dp_attention: bool
    weight_dtype: str
    engine: str
    kv_dtype: str
    gpu_memory_utilization: float
    max_num_seqs: int
    max_num_batched_tokens: int
    max_model_len: int
    block_size: int
    kv_cache_tokens: int
    node_link_gb_s: float
    prefix_caching: bool


class DiagnoseOptions(TypedDict, total=False):
    silicon: Silicon
    scenario: Path
    plan: Path | Plan
    name: str
    profile: Path
    ttft: str | Sequence[str]
    tpot: str | Sequence[str]
    e2e: str | Sequence[str]
    prompt: int
    output: int
    tp: int
    pp: int
    ep: int
    dp_attention: bool
    weight_dtype: str
    engine: str
    kv_dtype: str
    gpu_memory_utilization: float
    max_num_seqs: int
    max_num_batched_tokens: int
    max_model_len: int
    block_size: int
    kv_cache_tokens: int
    node_link_gb_s: float
    routing: str
    prefix_caching: bool
    kv_offload_gb: float
    spare: int
    confidence: float
    kv_link_gb_s: float
    draft_tokens: int
    acceptance_rate: float
    draft_cost: float
    draft_model: str
    prices: PriceSource | Sequence[PriceSource]
    spot: bool
    region: str
