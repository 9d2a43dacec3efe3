"""The types that several keyword arguments share."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, TypeAlias

from .silicon import SiliconProfile

if TYPE_CHECKING:
    import pandas

Path: TypeAlias = str | os.PathLike[str]
Table: TypeAlias = "Path | pandas.DataFrame | Iterable[Mapping[str, object]]"
Silicon: TypeAlias = Path | SiliconProfile
PriceSource: TypeAlias = Path | Mapping[str, float]
