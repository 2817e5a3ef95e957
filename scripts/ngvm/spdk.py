# SPDX-License-Identifier: GPL-2.0
"""Running the tools of the SPDK that SPDK_DIR names, in a guest."""

import json
import os
import shlex
import subprocess

from .boot import BUILD

SPDK_DIR = os.environ.get("SPDK_DIR", "")
"""A source tree that was built with --with-shared. Empty if there is none."""
WITH_LIBRARIES = f"env LD_LIBRARY_PATH={SPDK_DIR}/build/lib:{SPDK_DIR}/dpdk/build/lib"
PERF = f"{SPDK_DIR}/build/bin/spdk_nvme_perf"
CONFIGURATION = "/tmp/bdevs.json"
SET_UP = """
sysctl -q vm.nr_hugepages=200; mkdir -p /dev/hugepages
mountpoint -q /dev/hugepages || mount -t hugetlbfs none /dev/hugepages"""
SMALL_POOLS = {"small_pool_count": 1024, "large_pool_count": 128}


def configure(method: str, *parameters: dict[str, object]) -> str:
    """A script that prepares the guest, and has bdevperf call `method` for each of its bdevs."""
    calls: dict[str, list[tuple[str, object]]] = {
        "iobuf": [("iobuf_set_options", SMALL_POOLS)],
        "bdev": [
            ("bdev_set_options", {"bdev_io_pool_size": 4095}),
            *((method, each) for each in parameters),
        ],
    }
    subsystems = [
        {"subsystem": name, "config": [{"method": call, "params": given} for call, given in made]}
        for name, made in calls.items()
    ]
    return f"{SET_UP}\necho {shlex.quote(json.dumps({'subsystems': subsystems}))} >{CONFIGURATION}"


def bdevperf(arguments: str) -> str:
    return (
        f"{WITH_LIBRARIES} LD_PRELOAD={BUILD}/lib/ngpoll-bdev.so "
        f"{SPDK_DIR}/build/examples/bdevperf --json {CONFIGURATION} {arguments}"
    )


def has_perf() -> bool:
    return bool(SPDK_DIR) and os.path.exists(PERF)


def perf(arguments: str) -> str:
    return f"{WITH_LIBRARIES} {PERF} {arguments}"


def version() -> str:
    """spdk_nvme_perf cannot tell it."""
    command = f"{WITH_LIBRARIES} {SPDK_DIR}/build/examples/bdevperf --version".split()
    return subprocess.check_output(command, text=True).strip()
