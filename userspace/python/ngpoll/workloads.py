# SPDX-License-Identifier: GPL-2.0
"""A workload in words."""

from collections.abc import Collection

from .results import Workload
from .values import plural, size_text

PATTERNS = {
    "read": "sequential read",
    "write": "sequential write",
    "rw": "sequential mix",
    "randread": "random read",
    "randwrite": "random write",
    "randrw": "random mix",
}


def workload_text(workload: Workload, without: Collection[str | None] = ()) -> str:
    parts = {
        "io_size": size_text(workload.io_size),
        "rw": PATTERNS[workload.rw],
        "read_percent": f"{workload.read_percent}% reads" * workload.rw.endswith("rw"),
        "depth": f"depth {workload.depth}",
        "batch": f"batch {workload.batch}",
        "drives": plural(workload.drives, "drive"),
        "cores": plural(workload.cores, "core") + " with SMT" * workload.smt,
        "threads": plural(workload.threads, "thread") * (workload.threads != workload.cores),
        "polled": "interrupts" * (not workload.polled),
        "sqpoll": "SQPOLL" * workload.sqpoll,
        "vectored": "vectored" * workload.vectored,
        "size": f"within {size_text(workload.size)}" * bool(workload.size),
        "offset": f"from {size_text(workload.offset)} on" * bool(workload.offset),
    }
    return ", ".join(text for name, text in parts.items() if text and name not in without)
