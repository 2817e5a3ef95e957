# SPDX-License-Identifier: GPL-2.0
"""Who is compared, and which workloads each can run."""

from ..results import Contender, Workload

CONTENDERS = {
    contender.name: contender
    for contender in (
        Contender("intree-libaio", "In-tree, libaio", "nvme", "ngbench", "libaio"),
        Contender("intree-uring", "In-tree, io_uring", "nvme", "ngbench", "uring"),
        Contender("intree-uring-cmd", "In-tree, io_uring_cmd", "nvme", "ngbench", "uring_cmd"),
        Contender("intree-fio", "In-tree, fio", "nvme", "fio", "uring_cmd"),
        Contender("intree-t-io-uring", "In-tree, t/io_uring", "nvme", "t/io_uring", "uring_cmd"),
        Contender("ngpoll-libaio", "ngpoll, libaio", "ngpoll", "ngbench", "libaio"),
        Contender("ngpoll-uring", "ngpoll, io_uring", "ngpoll", "ngbench", "uring"),
        Contender("ngpoll-uring-cmd", "ngpoll, io_uring_cmd", "ngpoll", "ngbench", "uring_cmd"),
        Contender("ngpoll-fio", "ngpoll, fio", "ngpoll", "fio", "uring_cmd"),
        Contender("ngpoll-t-io-uring", "ngpoll, t/io_uring", "ngpoll", "t/io_uring", "uring_cmd"),
        Contender("ngpoll-dedicated", "ngpoll, dedicated queue", "ngpoll", "ngbench", "dedicated"),
        Contender("ngpoll-batch", "ngpoll, batch ring", "ngpoll", "ngbench", "batch"),
        Contender("vfio", "VFIO poller", "vfio-pci", "ngbench", "vfio"),
        Contender("spdk-perf", "SPDK, nvme perf", "vfio-pci", "spdk_nvme_perf", "spdk"),
        Contender("spdk-bdevperf", "SPDK, bdevperf", "vfio-pci", "bdevperf", "spdk"),
        Contender("spdk-fio", "SPDK, fio plugin", "vfio-pci", "spdk_fio", "spdk"),
    )
}
SPDK_QUEUE_LIMIT = 192
RING_ENGINES = ("uring", "uring_cmd", "dedicated")


def obstacle(contender: Contender, workload: Workload) -> str | None:
    """Why the workload means nothing for the contender, on any machine."""
    if not workload.polled and contender.driver == "vfio-pci":
        return "it always polls"
    if workload.sqpoll and (contender.engine not in RING_ENGINES or contender.tool == "t/io_uring"):
        return "it has no SQPOLL"
    if workload.vectored and contender.tool != "fio":
        return "it has no vectored mode"
    if workload.rw != "randread" and contender.tool == "t/io_uring":
        return "it covers a drive only with random reads"
    if (workload.offset or workload.size) and contender.tool not in ("ngbench", "fio", "spdk_fio"):
        return "it cannot keep to a part of a drive"
    if contender.engine == "spdk" and workload.threads > workload.cores * (1 + workload.smt):
        return "it runs one thread on each CPU"
    if contender.tool in ("bdevperf", "spdk_fio") and workload.depth > SPDK_QUEUE_LIMIT:
        return f"it keeps at most {SPDK_QUEUE_LIMIT} commands on a queue"
    return None
