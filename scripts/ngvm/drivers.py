# SPDX-License-Identifier: GPL-2.0
"""Scripts that give all of a guest's drives to one driver."""

from .boot import MODULE
from .machine import Machine

DRIVERS = ("ngpoll", "ngpoll-inject", "nvme", "vfio-pci")
QEMU_NVME_ID = "1b36:0010"
HUGE_PAGES = 64


def load_script(driver: str, machine: Machine, parameters: str = "") -> str:
    """Return a script that loads `driver` and ends when the drives are usable."""
    if driver.startswith("ngpoll"):
        return f"insmod {MODULE.with_stem(driver)} {parameters}"
    if driver == "vfio-pci":
        return (
            f"modprobe vfio-pci ids={QEMU_NVME_ID} {parameters}; modprobe vfio_iommu_type1; "
            f"echo {HUGE_PAGES} >/sys/kernel/mm/hugepages/hugepages-2048kB/nr_hugepages"
        )
    # The in-tree driver scans in the background.
    namespaces = sum(
        namespace.properties.get("detached", "off") == "off"
        for drive in machine.drives
        for namespace in drive.namespaces
    )
    return (
        f"modprobe nvme poll_queues=1 {parameters}; "
        f"until [ $(ls /sys/class/nvme-generic | wc -l) -ge {namespaces} ]; do sleep 0.05; done"
    )
