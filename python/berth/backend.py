"""Where chips are rented."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Protocol, runtime_checkable

from _berth._native import placement as _native

from .silicon import FLEET, SiliconProfile

__all__ = ["Backend", "SimBackend"]


@runtime_checkable
class Backend(Protocol):
    """What a `PlacementClient` needs of a cloud or a cluster. Subclassing it is optional."""

    def fleet(self) -> dict[str, SiliconProfile]:
        """The accelerators on offer, by key."""
        raise NotImplementedError

    def price_hr(self, silicon: str) -> float:
        """US$ per chip-hour now; infinite for a chip that cannot be had."""
        raise NotImplementedError

    def bind(self, silicon: str, n_devices: int) -> str:
        """Takes chips, and gives the allocation's id."""
        raise NotImplementedError

    def release(self, allocation_id: str) -> None:
        raise NotImplementedError


class SimBackend(Backend):
    """A seeded market over `fleet` or `FLEET`, with `capacity_per_class` chips of each accelerator."""

    def __init__(
        self,
        seed: int = 0,
        capacity_per_class: int = 64,
        drift: float = 0.06,
        fleet: Mapping[str, SiliconProfile] | None = None,
    ) -> None:
        self._fleet = dict(FLEET if fleet is None else fleet)
        self._market = _native.Market(seed, capacity_per_class, drift, self._fleet)

    def fleet(self) -> dict[str, SiliconProfile]:
        return dict(self._fleet)

    def price_hr(self, silicon: str) -> float:
        return self._market.price_hr(silicon)

    def bind(self, silicon: str, n_devices: int) -> str:
        return self._market.bind(silicon, n_devices)

    def release(self, allocation_id: str) -> None:
        self._market.release(allocation_id)

    def tick(self, n: int = 1) -> None:
        """Moves every price by about `drift` of itself, `n` times, within 3× of its list price."""
        self._market.tick(n)

    def shock(self, silicon: str, multiplier: float) -> None:
        """Sets a price to `multiplier` times the list price."""
        self._market.shock(silicon, multiplier)
