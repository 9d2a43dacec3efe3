"""Plan, estimate and calibrate the serving of language models."""

from _berth._native import __version__

from . import queueing
from .backend import Backend, SimBackend
from .calibrate import CalibrationReport, calibrate
from .client import PlacementClient, PlacementHandle, PlacementPolicy, min_cost, min_tpot
from .deploying import deploy
from .diagnosing import diagnose
from .estimate import Estimate, estimate
from .planning import Candidate, Plan, Replay, Sweep, capacity, inspect, plan, replay, sweep, traffic
from .queueing import FleetSizing, concurrent_prefill_ttft_ms, erlang_c, size_replicas
from .silicon import FLEET, SiliconProfile
from .traces import TraceRecord
from .workload import MODELS, ComputeSignature, ModelSpec, WorkloadSpec, profile

__all__ = [
    "FLEET",
    "MODELS",
    "Backend",
    "CalibrationReport",
    "Candidate",
    "ComputeSignature",
    "Estimate",
    "FleetSizing",
    "ModelSpec",
    "PlacementClient",
    "PlacementHandle",
    "PlacementPolicy",
    "Plan",
    "Replay",
    "SiliconProfile",
    "SimBackend",
    "Sweep",
    "TraceRecord",
    "WorkloadSpec",
    "__version__",
    "calibrate",
    "capacity",
    "concurrent_prefill_ttft_ms",
    "deploy",
    "diagnose",
    "erlang_c",
    "estimate",
    "inspect",
    "min_cost",
    "min_tpot",
    "plan",
    "profile",
    "queueing",
    "replay",
    "size_replicas",
    "sweep",
    "traffic",
]
