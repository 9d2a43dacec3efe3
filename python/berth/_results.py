"""What the planning functions return: the command line's JSON, with its fields as attributes."""

from __future__ import annotations

import copy
import io
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Literal, overload

from _berth._native import planning as _native

from ._types import Path

if TYPE_CHECKING:
    import pandas


class _Record:
    """Read-only, comparable and picklable. The annotations of a subclass name its main fields."""

    _nested: ClassVar[dict[str, type[_Record]]] = {}

    def __init__(self, fields: dict[str, Any], text: str = "") -> None:
        self.__dict__.update(_fields=fields, _text=text)

    def __getattr__(self, name: str) -> Any:
        fields = self.__dict__.get("_fields", {})
        if name not in fields:
            raise AttributeError(f"{type(self).__name__} has no field {name!r}")
        return _wrap(fields[name], self._nested.get(name, _Record))

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"{type(self).__name__} is read-only")

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._fields]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, type(self)) and self._fields == other._fields

    def __repr__(self) -> str:
        plain = (f"{name}={value!r}" for name, value in self._fields.items() if _is_plain(value))
        return self._text or f"{type(self).__name__.lstrip('_')}({', '.join(plain)})"

    def to_dict(self) -> dict[str, Any]:
        """Every field, as `--json` prints it."""
        return copy.deepcopy(dict(self._fields))


def _is_plain(value: object) -> bool:
    return not isinstance(value, (dict, list))


def _wrap(value: Any, record: type[_Record]) -> Any:
    if isinstance(value, list):
        return [_wrap(item, record) for item in value]
    return record(value) if isinstance(value, dict) else value


def _read_csv(table: bytes) -> pandas.DataFrame:
    import pandas

    return pandas.read_csv(io.BytesIO(table))


class Percentiles(_Record):
    """One latency over all requests, in milliseconds. Percentiles are nearest-rank."""

    mean: float
    p50: float
    p90: float
    p99: float
    max: float


class _Simulated(_Record):
    _nested: ClassVar[dict[str, type[_Record]]] = dict.fromkeys(("ttft_ms", "tpot_ms", "e2e_ms"), Percentiles)

    silicon: str
    tp: int
    replicas: int
    max_model_len: int
    price_hr: float | None
    measured: bool
    launch: str
    processes: list[dict[str, Any]]
    replay_args: list[str]
    requests: int
    completed: int
    ttft_ms: Percentiles | None
    tpot_ms: Percentiles | None
    e2e_ms: Percentiles | None
    output_tok_s: float
    cost_per_mtok: float | None
    prefix_hit_ratio: float


class Candidate(_Simulated):
    """A fleet that a plan simulated."""

    verdict: Literal["passes", "marginal", "fails"]
    reason: str


class Plan(_Record):
    """The cheapest fleet that passes, if any does, and its alternatives."""

    _nested: ClassVar[dict[str, type[_Record]]] = dict.fromkeys(
        ("pick", "closest", "alternatives", "pools"), Candidate
    )

    pick: Candidate | None
    closest: Candidate | None
    alternatives: list[Candidate]

    def __init__(
        self,
        fields: dict[str, Any],
        text: str = "",
        saved: str | None = None,
        page: str = "",
        table: bytes | None = None,
    ) -> None:
        super().__init__(fields, text)
        self.__dict__.update(_saved=saved, _page=page, _table=table)

    def _saved_json(self) -> str:
        saved: str | None = self.__dict__.get("_saved")
        if saved is None:
            raise ValueError("this plan has no pick to save or use")
        return saved

    def save(self, path: Path) -> None:
        """Write the plan as `--out` does, for other commands to take as `--plan`."""
        _native.save_plan(self._saved_json(), path)

    def to_html(self, path: Path | None = None) -> str:
        """The page that `--html` writes. With a `path`, it is also written there."""
        page: str = self._page
        if path is not None:
            _native.write_file(path, page)
        return page

    def to_pandas(self) -> pandas.DataFrame:
        """A row for each fleet, the pick or else the closest first. Nested fields are `ttft_ms.p99`."""
        import pandas

        fields = self.to_dict()
        fleets = fields.get("pools") or [fields["pick"], fields.get("closest"), *fields["alternatives"]]
        return pandas.json_normalize([fleet for fleet in fleets if fleet])


class Capacity(Plan):
    """The most traffic that some accelerators serve within the targets. It goes wherever a `Plan` goes."""

    max_rate_rps: float | None
    users: float | None
    limit: str


class Replay(_Simulated):
    """One fleet on one trace."""

    def __init__(self, fields: dict[str, Any], text: str, requests_csv: bytes) -> None:
        super().__init__(fields, text)
        self.__dict__.update(_requests_csv=requests_csv)

    def to_pandas(self) -> pandas.DataFrame:
        """A row for each request, as `--requests-out` writes them."""
        return _read_csv(self._requests_csv)


class Traffic(_Record):
    """What `berth traffic` says of some requests."""

    requests: int
    duration_s: float
    rate_rps: float | None


class Inspection(_Record):
    """What `berth inspect` says of a model or a replica."""

    total_params: int


class Diagnosis(_Record):
    """What `berth diagnose` says of a server."""

    status: str


class Prediction(_Record):
    """One case of a sweep, with its cells as text. Without figures, `note` says why."""

    predicted_ttft_ms: float | None
    predicted_tpot_ms: float | None
    predicted_output_tok_s: float | None
    ttft_band_ms: list[float] | None
    tpot_band_ms: list[float] | None
    output_band_tok_s: list[float] | None
    measured: bool
    note: str


class Sweep(Sequence[Prediction]):
    """A prediction for each case, in order."""

    def __init__(self, predictions: list[dict[str, Any]], table: str) -> None:
        self._predictions = [Prediction(fields) for fields in predictions]
        self._table = table

    @overload
    def __getitem__(self, index: int) -> Prediction: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Prediction]: ...
    def __getitem__(self, index: int | slice) -> Prediction | Sequence[Prediction]:
        return self._predictions[index]

    def __len__(self) -> int:
        return len(self._predictions)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sweep) and vars(self) == vars(other)

    def __repr__(self) -> str:
        return self._table

    def to_pandas(self) -> pandas.DataFrame:
        """The cases with their predictions, as `berth sweep` prints them."""
        return _read_csv(self._table.encode())
