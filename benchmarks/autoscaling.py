"""CPU time and peak memory of planning a load curve, for a fixed fleet and with an autoscaler.

CURVE is a CSV with the columns time_s, requests, prompt_tokens and output_tokens.
"""

from __future__ import annotations

import argparse
import json
from pathlib import Path

from traffic import cost

TARGETS = ["--ttft", "p99:2s", "--tpot", "p99:60ms"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("curve", type=Path)
    parser.add_argument("--model", default="llama3-8b")
    parser.add_argument("--silicon", default="l40s,h100-sxm")
    parser.add_argument("--berth", default="target/release/berth")
    args = parser.parse_args()
    plan = [args.berth, "plan", "--model", args.model, "--silicon", args.silicon, *TARGETS, "--json"]
    for flags in ([], ["--autoscale"]):
        cpu_s, peak_mb, output = cost(*plan, "--trace", args.curve, *flags)
        pick = json.loads(output)["pick"]
        name, fleet = " ".join(["plan", *flags]), " ".join(pick["replay_args"])
        print(
            f"{name:<18}{cpu_s:8.1f} CPU-s {peak_mb:6.0f} MB   ${pick['price_hr']:.2f}/h   {fleet}",
            flush=True,
        )


if __name__ == "__main__":
    main()
