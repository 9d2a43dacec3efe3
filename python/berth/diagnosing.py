"""Say why a server is slow."""

from __future__ import annotations

import json
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from _berth._native import planning as _native

from ._options import DiagnoseOptions
from ._results import Diagnosis
from ._types import Path
from .workload import ModelSpec

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["Diagnosis", "diagnose"]


def diagnose(
    scrapes: Path | Sequence[Path] = (),
    *,
    url: str | Sequence[str] = (),
    prometheus: str | None = None,
    interval: str | None = None,
    duration: str | None = None,
    start: str | float | None = None,
    end: str | float | None = None,
    label: str | Sequence[str] = (),
    timeout: str | None = None,
    thresholds: Path | None = None,
    model: Path | ModelSpec | None = None,
    out: Path | None = None,
    html: Path | None = None,
    **options: Unpack[DiagnoseOptions],
) -> Diagnosis:
    """Diagnose saved scrapes, a console log, a live `url` or `prometheus`, as `berth diagnose` does.

    With a `model` and `silicon`, or a `plan`, the fixes are also rehearsed in the simulator:

        diagnose("scrapes/", interval="15s", plan=berth.plan(...))
    """
    source = {"scrapes": _listed(scrapes), "url": _listed(url), "prometheus": prometheus}
    times = {"interval": interval, "duration": duration, "start": start, "end": end, "timeout": timeout}
    files = {"thresholds": thresholds, "out": out, "html": html}
    fields, text = _native.diagnose(
        {**source, **times, **files, "label": _listed(label), "model": model, **options}
    )
    return Diagnosis(json.loads(fields), text)


def _listed(one_or_more: Path | Sequence[Path]) -> list[Path]:
    return [one_or_more] if isinstance(one_or_more, (str, os.PathLike)) else list(one_or_more)
