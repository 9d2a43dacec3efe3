"""Rewrites a generated program as the deployment and the workload file of serQ 0.1.6."""

import re

from dice import Dice

WORKLOAD = re.compile(r"^workload \{.*?^\}\n", re.MULTILINE | re.DOTALL)
PLAIN_RUN = re.compile(r"(run (?:desk|cpu|wait|up|down)\b[^;]*)\);")
# A queue that nothing uses is refused, so each goes unless the text has its use.
QUEUE_USES = {"store": "connector store", "wire": "on wire"}


def split(source: str, dice: Dice) -> tuple[str, str]:
    (workload,) = WORKLOAD.findall(source)
    hidden = "hidden " if "hidden o;" in workload else ""
    workload = workload.replace("hidden o;", "").replace("reply", "answer")
    workload = workload.replace("turn {", "send (tenant, past, n, o); turn {")

    deployment = PLAIN_RUN.sub(lambda run: f"{run[1]}{latency(dice)});", WORKLOAD.sub("", source))
    for queue, use in QUEUE_USES.items():
        if use not in deployment:
            deployment = re.sub(rf"^queue {queue} .*\n", "", deployment, flags=re.MULTILINE)
    if "on wire" in deployment:
        deployment = re.sub(r"^(kvt\.|nic ).*\n", "", deployment, flags=re.MULTILINE)
    roles = ["agg"] * ("decode (x) {" in deployment) + ["decode"] * ("decode (x) from" in deployment)
    deployment = deployment.replace(": decode {", f": {', '.join(roles)} {{")
    stages = re.findall(r"^stage (\w+)(\[?)", deployment, flags=re.MULTILINE)
    never = "".join(f"run {name}{index and '[0]'} (cost({name}, 1));" for name, index in stages)
    signature = f"server (tenant, past, n, {hidden}o) {{ if (0) {{ {never} }}"
    return deployment.replace("server {", signature), workload


def latency(dice: Dice) -> str:
    return dice.maybe(0.3, f", latency = {dice.pick('0', '0.5', dice.time(0.5))}", "latencies")
