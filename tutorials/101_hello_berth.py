"""101: what a workload costs on every accelerator in the catalog.

Run it with `python tutorials/101_hello_berth.py`.
"""

from berth import MODELS, PlacementClient, SimBackend, WorkloadSpec

# A workload says what is served and nothing about hardware: here eight requests at a time, with the
# default 1,024 tokens in and 256 out.
workload = WorkloadSpec(model=MODELS["llama3-8b"], target_batch=8)

# The backend says which chips can be had and at what price. This one starts at the catalog's prices.
client = PlacementClient(SimBackend(seed=0))
sig = client.profile(workload)
print(f"A decode step does {sig.decode_ai:.0f} operations for each byte that it reads.\n")

# Estimates come cheapest first. The order is not that of peak arithmetic, since decoding waits for
# memory. A MEASURED accelerator has real runs behind its prediction; a prior has only its datasheet.
for e in client.estimate(sig):
    if e.feasible:
        print(
            f"{e.silicon:<13} ${e.cost_per_mtok:6.2f}/Mtok  premium {e.placement_premium:5.0%}  "
            f"{e.bound}-bound  {e.provenance}"
        )
    else:
        print(f"{e.silicon:<13} {e.reason}")
