# SPDX-License-Identifier: GPL-2.0
"""The machine's NVMe controllers as sysfs shows them, and the names that people give them."""

import os
import re
from ctypes import byref, c_uint32, create_string_buffer
from dataclasses import dataclass
from pathlib import Path

from . import Refusal
from .library import ffi
from .sysfs import attribute

PCI_DEVICES = Path("/sys/bus/pci/devices")
NVME_CLASS = "0x010802"
NAME_MAX = 255


@dataclass(frozen=True)
class Drive:
    """A controller. Each property reads sysfs afresh, so it is right after a rebind."""

    address: str

    @property
    def pci_dir(self) -> Path:
        return PCI_DEVICES / self.address

    @property
    def driver(self) -> str | None:
        link = self.pci_dir / "driver"
        return link.resolve().name if link.exists() else None

    @property
    def override(self) -> str:
        return attribute(self.pci_dir / "driver_override").replace("(null)", "")

    @property
    def numa_node(self) -> int:
        return int(attribute(self.pci_dir / "numa_node") or -1)

    @property
    def iommu_group(self) -> Path | None:
        link = self.pci_dir / "iommu_group"
        return link.resolve() if link.exists() else None

    @property
    def controller(self) -> Path | None:
        """Its directory under a kernel driver."""
        found = [*self.pci_dir.glob("nvme/nvme*"), *self.pci_dir.glob("ngpoll/nvme*")]
        return found[0].resolve() if found else None

    def fact(self, name: str) -> str:
        controller = self.controller
        return attribute(controller / name) if controller else ""

    def _namespace_nodes(self, pattern: str) -> list[Path]:
        controller = self.controller
        if not controller:
            return []
        # With multipath, the nodes belong to the subsystem.
        subsystems = Path("/sys/class/nvme-subsystem").glob(f"*/{controller.name}")
        parents = [
            controller,
            *(link.parent for link in subsystems if link.resolve() == controller),
        ]
        found = [
            child.resolve()
            for parent in parents
            for child in parent.iterdir()
            if re.fullmatch(pattern, child.name)
        ]
        return sorted(found, key=lambda path: (len(path.name), path.name))

    @property
    def generic_nodes(self) -> list[Path]:
        return self._namespace_nodes(r"ng\d+n\d+")

    @property
    def disks(self) -> list[Path]:
        return self._namespace_nodes(r"nvme\d+n\d+")

    @property
    def disks_by_nsid(self) -> dict[int, Path]:
        return {int(attribute(disk / "nsid") or 0): disk for disk in self.disks}

    @property
    def hidden_disks(self) -> list[Path]:
        """With multipath, the queues that do the work are these."""
        return sorted(self.pci_dir.glob("nvme/nvme*/nvme*c*n*"))

    @property
    def queues(self) -> dict[str, Path]:
        """By a name that outlasts a new binding."""
        return {
            attribute(disk / "nsid") + ("" if disk in self.disks else " path"): disk / "queue"
            for disk in self.disks + self.hidden_disks
        }

    @property
    def block_devices(self) -> list[Path]:
        """The disks and their partitions."""
        return [
            device
            for disk in self.disks
            for device in (disk, *sorted(file.parent for file in disk.glob("*/partition")))
        ]

    @property
    def character_devices(self) -> list[Path]:
        if self.driver == "vfio-pci" and (group := self.iommu_group):
            return [Path("/sys/class/vfio", group.name), *self.pci_dir.glob("vfio-dev/*")]
        controller = self.controller
        return [controller, *self.generic_nodes] if controller else [*self.pci_dir.glob("uio/*")]


def all_drives() -> list[Drive]:
    return [
        Drive(device.name)
        for device in sorted(PCI_DEVICES.glob("*"))
        if attribute(device / "class") == NVME_CLASS
    ]


def complete_drive(_context: object, _parameter: object, typed: str) -> list[str]:
    """For the shell, which splits words at a PCI address's colons."""
    drives = all_drives()
    names = [f"/dev/{node.name}" for drive in drives for node in drive.generic_nodes + drive.disks]
    names += [drive.controller.name for drive in drives if drive.controller]
    return [name for name in names if name.startswith(typed)]


def _find(text: str, nsid: object) -> Drive:
    address, error = create_string_buffer(NAME_MAX + 1), ffi.ErrorText()
    if ffi.call("find_drive", os.fsencode(text.strip()), address, nsid, byref(error)):
        raise Refusal(error.text.decode(errors="replace"))
    return Drive(address.value.decode())


def find_drive(text: str) -> Drive:
    """Take a PCI address, a node or its name, a link to a node or a serial number. No partition."""
    return _find(text, None)


def find_namespace(text: str) -> tuple[Drive, int | None]:
    """Likewise. The ID is None unless the text names a namespace."""
    nsid = c_uint32()
    return _find(text, byref(nsid)), nsid.value or None
