"""Choosing an accelerator by a policy, and moving when another is better by enough."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from _berth._native import placement as _native

from .backend import Backend
from .estimate import Estimate
from .silicon import SiliconProfile
from .workload import ComputeSignature, WorkloadSpec, profile

__all__ = ["PlacementClient", "PlacementHandle", "PlacementPolicy", "min_cost", "min_tpot"]


def min_cost(e: Estimate) -> float:
    return e.cost_per_mtok


def min_tpot(e: Estimate) -> float:
    return e.tpot_ms


@dataclass(frozen=True)
class PlacementPolicy:
    """The lowest `objective` among the feasible estimates that satisfy every constraint.

    `migrate` moves only to lower the objective by more than the share `min_improvement`.
    """

    objective: Callable[[Estimate], float]
    constraints: tuple[Callable[[Estimate], bool], ...] = ()
    min_improvement: float = 0.0

    def __post_init__(self) -> None:
        _native.check_policy(self)


@dataclass
class PlacementHandle:
    """Chips that are bound to a workload."""

    allocation_id: str
    silicon: str
    signature: ComputeSignature
    policy: PlacementPolicy
    estimate: Estimate


class PlacementClient:
    """Places workloads on a backend.

    `profile_resolver(silicon, signature)` may give the profile to predict with, in place of the fleet's.
    """

    def __init__(
        self,
        backend: Backend,
        profile_resolver: Callable[[str, ComputeSignature], SiliconProfile] | None = None,
    ) -> None:
        self._backend = backend
        self._resolver = profile_resolver

    def profile(self, workload: WorkloadSpec) -> ComputeSignature:
        return profile(workload)

    def estimate(self, sig: ComputeSignature) -> list[Estimate]:
        """One estimate for each accelerator at today's price: the feasible first, cheapest first."""
        return _native.estimates(self._offers(sig), sig)

    def place(self, sig: ComputeSignature, policy: PlacementPolicy) -> PlacementHandle:
        """Binds the chips of every replica. Raises `RuntimeError` if nothing satisfies the policy."""
        return self._place(sig, policy, None)

    def migrate(self, handle: PlacementHandle) -> PlacementHandle:
        """The placement at today's prices: the same allocation, or a new one bound before it is released."""
        return self._place(handle.signature, handle.policy, (handle.silicon, handle.allocation_id))

    def _place(
        self, sig: ComputeSignature, policy: PlacementPolicy, current: tuple[str, str] | None
    ) -> PlacementHandle:
        allocation_id, estimate = _native.place(self._offers(sig), sig, policy, current)
        return PlacementHandle(allocation_id, estimate.silicon, sig, policy, estimate)

    def _offers(self, sig: ComputeSignature) -> tuple[Backend, dict[str, SiliconProfile]]:
        fleet, resolve = self._backend.fleet(), self._resolver
        return self._backend, fleet if resolve is None else {key: resolve(key, sig) for key in fleet}
