"""CPU time and peak memory of diagnosing a day of scrapes at 15 s: 5,760 files of 50 kB.

Usage: python benchmarks/diagnose_day.py [BERTH]
"""

from __future__ import annotations

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from traffic import cost

FILES, FILE_BYTES = 5_760, 50_000


def write_day(berth: str, folder: Path) -> None:
    """A simulated day, each scrape filled up with series that no adapter reads, as a real one is."""
    load = ["--rate=0.5", "--requests=43200", "--prompt=1000", "--output=200"]
    scrapes = [f"--metrics-out={folder}", "--metrics-interval=15s"]
    command = [berth, "replay", "--model=llama3-8b", "--silicon=l40s", *load, *scrapes]
    subprocess.run(command, check=True, capture_output=True)
    for index, path in enumerate(sorted(folder.iterdir())):
        if index >= FILES:
            path.unlink()
            continue
        text = path.read_text()
        line = 'vllm:other_bucket{{engine="0",le="{:04}",model_name="llama3-8b"}} {:08}.0\n'
        count = (FILE_BYTES - len(text)) // len(line.format(0, 0)) + 1
        path.write_text(text + "".join(line.format(bound, index) for bound in range(count)))


def main() -> None:
    berth = sys.argv[1] if len(sys.argv) > 1 else "target/release/berth"
    with tempfile.TemporaryDirectory() as scratch:
        write_day(berth, Path(scratch))
        size_mb = sum(path.stat().st_size for path in Path(scratch).iterdir()) / 1e6
        cpu_s, peak_mb, output = min(cost(berth, "diagnose", scratch, "--json") for _ in range(3))
    samples = json.loads(output)["period"]["trace_samples"]
    print(f"{samples:,} scrapes, {size_mb:.0f} MB: {cpu_s:.2f} CPU-seconds, {peak_mb:.0f} MB")


if __name__ == "__main__":
    main()
