"""Write the files that start a plan on Kubernetes or with Docker Compose."""

from __future__ import annotations

import json
import os
import pathlib
import warnings
from collections.abc import Mapping
from typing import Literal

from _berth._native import deploying as _native

from ._results import Plan
from ._types import Path

__all__ = ["deploy"]


def deploy(
    plan: Plan | Path,
    *,
    to: Literal["kubernetes", "compose"],
    out: Path,
    force: bool = False,
    name: str | None = None,
    workload: str | None = None,
    image: str | None = None,
    router_image: str | None = None,
    checkpoint: Path | None = None,
    draft_model: Path | None = None,
    drain: str | None = None,
    namespace: str | None = None,
    node_selector: Mapping[str, str] | None = None,
    prefill_node_selector: Mapping[str, str] | None = None,
    token_secret: str | None = None,
    cache_claim: str | None = None,
    prometheus: str | None = None,
    gateway: str | None = None,
    listen: str | None = None,
) -> list[pathlib.Path]:
    """Write into the folder `out` what `berth deploy` writes, and return the files' paths.

    The options are that command's flags, with underscores, and its notes become warnings:

        deploy(found, to="kubernetes", out="manifests", namespace="llm", node_selector={"pool": "h100"})
    """
    options = {
        "to": to,
        "force": force,
        "name": name,
        "workload": workload,
        "image": image,
        "router_image": router_image,
        "checkpoint": checkpoint,
        "draft_model": draft_model,
        "namespace": namespace,
        "node_selector": _labels(node_selector),
        "prefill_node_selector": _labels(prefill_node_selector),
        "token_secret": token_secret,
        "cache_claim": cache_claim,
        "prometheus": prometheus,
        "gateway": gateway,
        "listen": listen,
    }
    saved = plan._saved_json().encode() if isinstance(plan, Plan) else plan
    deployed = json.loads(_native.deploy(saved, json.dumps(options, default=os.fspath), drain, out))
    for note in deployed["notes"]:
        warnings.warn(note, stacklevel=2)
    return [pathlib.Path(path) for path in deployed["files"]]


def _labels(labels: Mapping[str, str] | None) -> list[str]:
    return [f"{key}={value}" for key, value in dict(labels or {}).items()]
