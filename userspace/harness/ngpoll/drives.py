# SPDX-License-Identifier: GPL-2.0
"""The machine's NVMe controllers as sysfs shows them, and the names that people give them."""

import os
import re
import stat
from dataclasses import dataclass
from pathlib import Path

from . import Refusal
from .sysfs import attribute

PCI_DEVICES = Path("/sys/bus/pci/devices")
NVME_CLASS = "0x010802"
ADDRESS = re.compile(r"(?:([0-9a-f]{1,8}):)?([0-9a-f]{1,2}):([0-9a-f]{1,2})\.([0-7])", re.I)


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


def canonical_address(text: str) -> str | None:
    match = ADDRESS.fullmatch(text)
    if not match:
        return None
    domain, bus, slot, function = (int(part or "0", 16) for part in match.groups())
    return f"{domain:04x}:{bus:02x}:{slot:02x}.{function}"


def _device_of(node: Path) -> Path | None:
    info = node.stat()
    if not stat.S_ISBLK(info.st_mode) and not stat.S_ISCHR(info.st_mode):
        return None
    kind = "block" if stat.S_ISBLK(info.st_mode) else "char"
    return Path(f"/sys/dev/{kind}/{os.major(info.st_rdev)}:{os.minor(info.st_rdev)}").resolve()


def _node_named(name: str) -> Path:
    return Path(name) if "/" in name else Path("/dev", name)


def find_drive(text: str) -> Drive:
    """Take a PCI address, a node or its name, a link to a node, or a serial number."""
    name = text.strip()
    drives = all_drives()
    node = _node_named(name)
    if address := canonical_address(name):
        matches = [drive for drive in drives if drive.address == address]
    elif node.exists():
        device = _device_of(node)
        matches = [each for each in drives if device in each.block_devices + each.character_devices]
    else:
        matches = [drive for drive in drives if drive.fact("serial").lower() == name.lower()]

    if len(matches) > 1:
        addresses = ", ".join(drive.address for drive in matches)
        raise Refusal(f"{name!r} could be any of {addresses}. Give the PCI address.")
    if not matches:
        raise Refusal(
            f"{name!r} is not the PCI address, node or serial number of an NVMe drive here. "
            '"ngpoll list" shows them; a drive without a kernel driver goes by its address.'
        )
    return matches[0]


def find_namespace(text: str) -> tuple[Drive, int | None]:
    """Take what find_drive() does, or ADDRESS/NSID. The ID is None unless the text gives one."""
    address, _, nsid = text.strip().rpartition("/")
    if canonical_address(address) and re.fullmatch("[0-9]{1,10}", nsid) and int(nsid):
        return find_drive(address), int(nsid)
    drive, node = find_drive(text), _node_named(text.strip())
    device = _device_of(node) if node.exists() else None
    for number, disk in drive.disks_by_nsid.items():
        if device and device.name in (disk.name, disk.name.replace("nvme", "ng")):
            return drive, number
    if device in drive.block_devices + drive.generic_nodes:
        raise Refusal(f"{text!r} is a partition, or a namespace without blocks. Name a whole disk.")
    return drive, None
