"""Compile and simulate serQ programs: the interface of pyserq 0.1.5 and 0.1.6, on berth's simulator."""

from _berth._native.serq import (
    IR_VERSION,
    REPORT_VERSION,
    Claim,
    Gauge,
    Observe,
    Pool,
    Program,
    Report,
    Rng,
    Stage,
    compile,
    draw,
    read_trace,
    run,
)
from _berth._native.serq import __version__ as __version__

__all__ = [
    "IR_VERSION",
    "REPORT_VERSION",
    "Claim",
    "Gauge",
    "Observe",
    "Pool",
    "Program",
    "Report",
    "Rng",
    "Stage",
    "compile",
    "draw",
    "read_trace",
    "run",
]
