"""What is served: a model, a steady workload, and the work that it asks of any hardware."""

from __future__ import annotations

import os
import warnings
from dataclasses import dataclass, field, replace

from _berth._native import placement as _native

__all__ = ["MODELS", "ComputeSignature", "ModelSpec", "WorkloadSpec", "profile"]


@dataclass(frozen=True)
class ModelSpec:
    """A model by the figures of its model card. Parameters are in billions.

    One from `MODELS` or `load` also carries its whole architecture (experts, windows, recurrent
    layers) in `detail`, which is opaque and counts for as long as the sizes are unchanged.
    """

    name: str
    total_params_b: float
    active_params_b: float
    n_layers: int
    n_kv_heads: int
    head_dim: int
    n_heads: int
    bytes_per_param: float = 2.0
    bytes_per_kv: float = 2.0
    attn: str = "gqa"
    kv_lora_rank: int = 0
    qk_rope_head_dim: int = 0
    weight_fmt: str = ""
    kv_fmt: str = ""
    detail: str | None = field(default=None, repr=False, kw_only=True)

    def __post_init__(self) -> None:
        _native.model_bytes(self)  # refuses sizes that make no sense

    @staticmethod
    def load(model: str | os.PathLike[str]) -> ModelSpec:
        """A catalog key, a `config.json` or its folder, your own `.toml`, or a Hugging Face id."""
        spec, assumptions = _native.load_model(os.fspath(model))
        for assumption in assumptions:
            warnings.warn(f"{spec.name}: {assumption}", stacklevel=2)
        return spec

    @property
    def weight_bytes(self) -> float:
        return _native.model_bytes(self)[0]

    @property
    def kv_bytes_per_token(self) -> float:
        """Over all attention layers, before any window fills."""
        return _native.model_bytes(self)[1]

    @property
    def quant_label(self) -> str:
        """The two formats, such as `w:fp8/kv:bf16`; a width stands for a format without a name."""

        def label(name: str, width: float) -> str:
            return name or ("bf16" if width == 2 else f"{8 * width:g}bit")

        return f"w:{label(self.weight_fmt, self.bytes_per_param)}/kv:{label(self.kv_fmt, self.bytes_per_kv)}"

    def quantized(
        self, w_bytes: float, kv_bytes: float | None = None, w_fmt: str = "", kv_fmt: str = ""
    ) -> ModelSpec:
        """This model with weights of `w_bytes` each, and perhaps a narrower KV cache."""
        weights = replace(self, bytes_per_param=w_bytes, weight_fmt=w_fmt, kv_fmt=kv_fmt or self.kv_fmt)
        return weights if kv_bytes is None else replace(weights, bytes_per_kv=kv_bytes, kv_fmt=kv_fmt)


@dataclass(frozen=True)
class WorkloadSpec:
    """Requests of mean lengths, `target_batch` of them decoding together on a replica.

    The `p99_` fields are SLOs that a feasible placement meets. With `arrival_rps`, replicas are added
    until they carry that rate.
    """

    model: ModelSpec
    avg_prompt_tokens: int = 1024
    avg_output_tokens: int = 256
    target_batch: int = 16
    p99_ttft_ms: float | None = None
    p99_tpot_ms: float | None = None
    arrival_rps: float | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.model, ModelSpec):
            raise TypeError(f"`model` must be a ModelSpec, such as ModelSpec.load({self.model!r})")
        _native.work(self)  # refuses numbers that make no sense


@dataclass(frozen=True)
class ComputeSignature:
    """A workload in the quantities that decide its time on any hardware."""

    model: ModelSpec
    batch: int
    avg_context: int
    prefill_flops_per_req: float
    decode_flops_per_token: float
    decode_ai: float
    """Operations for each byte that a decode step reads."""
    p99_ttft_ms: float | None
    p99_tpot_ms: float | None
    arrival_rps: float | None
    avg_output_tokens: int

    @property
    def avg_prompt_tokens(self) -> int:
        return self.avg_context - self.avg_output_tokens // 2


def profile(w: WorkloadSpec) -> ComputeSignature:
    """The signature to give to `estimate` or to a `PlacementClient`."""
    context = w.avg_prompt_tokens + w.avg_output_tokens // 2
    targets = w.p99_ttft_ms, w.p99_tpot_ms, w.arrival_rps
    return ComputeSignature(w.model, w.target_batch, context, *_native.work(w), *targets, w.avg_output_tokens)


MODELS: dict[str, ModelSpec] = {model.name: model for model in _native.models()}
