"""201: latency targets, policies, and moving when prices change.

Run it with `python tutorials/201_policies_and_slos.py`.
"""

from dataclasses import replace

from berth import (
    MODELS,
    PlacementClient,
    PlacementHandle,
    PlacementPolicy,
    SimBackend,
    WorkloadSpec,
    min_cost,
    min_tpot,
)

backend = SimBackend(seed=0)
client = PlacementClient(backend)


def show(label: str, handle: PlacementHandle) -> None:
    e = handle.estimate
    fleet = f"{e.replicas} × ({e.n_devices} × {e.silicon})"
    print(f"{label:<22} {fleet:<24} ${e.cost_per_mtok:5.2f}/Mtok  TPOT {e.tpot_ms:.0f} ms")


def try_out(label: str, workload: WorkloadSpec, policy: PlacementPolicy) -> None:
    handle = client.place(client.profile(workload), policy)
    show(label, handle)
    backend.release(handle.allocation_id)


chat = WorkloadSpec(model=MODELS["llama3-70b"])

# A policy is an objective: any function of an estimate, the lower the better.
try_out("cheapest", chat, PlacementPolicy(min_cost))
try_out("fastest", chat, PlacementPolicy(min_tpot))

# An SLO belongs to the workload and rules placements out. A constraint does the same for a policy.
try_out("TPOT under 30 ms", replace(chat, p99_tpot_ms=30), PlacementPolicy(min_cost))
try_out("not on AMD", chat, PlacementPolicy(min_cost, (lambda e: not e.silicon.startswith("mi"),)))

# With an arrival rate, replicas are added until queueing fits within the TTFT target.
try_out("10 requests a second", replace(chat, arrival_rps=10, p99_ttft_ms=1000), PlacementPolicy(min_cost))

# Moving has a cost of its own, so a policy can ask for a least gain: here 15%.
handle = client.place(client.profile(chat), PlacementPolicy(min_cost, min_improvement=0.15))
for multiplier in (1.1, 3.0):
    backend.shock(handle.silicon, multiplier)
    before, handle = handle, client.migrate(handle)
    show(f"price × {multiplier}: {'stays' if handle.silicon == before.silicon else 'moves'}", handle)
