# SPDX-License-Identifier: GPL-2.0
"""What a guest consists of, and the QEMU options that say so."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from .boot import ARCH, DEFAULT_KERNEL

Properties = dict[str, str | int]

QEMU, CONSOLE = {
    "amd64": ("qemu-system-x86_64", "ttyS0"),
    "arm64": ("qemu-system-aarch64", "ttyAMA0"),
}[ARCH]
IOMMU_MODES = {
    "amd64": {
        "pt": "intel_iommu=on iommu=pt",
        "translate": "intel_iommu=on iommu=nopt",
        "off": "intel_iommu=off",
    },
    "arm64": {
        "pt": "iommu.passthrough=1",
        "translate": "iommu.passthrough=0 iommu.strict=0",
        "off": "",
    },
}[ARCH]

# The root bus has 32 slots, so the ports of later drives are functions of a few.
PORTS_WITH_OWN_SLOT = 16
SHARED_SLOTS = (0x1C, 0x1D, 0x1E)

# Any warning, oops or hang panics the guest, and a panic ends QEMU.
FATAL_WARNINGS = (
    "panic=-1 oops=panic panic_on_warn=1 softlockup_panic=1 "
    "sysctl.kernel.hung_task_panic=1 sysctl.kernel.panic_on_rcu_stall=1 "
    "unknown_nmi_panic=1 panic_print=0xc0"
)

# These make a guest cheaper to emulate. For example, QEMU runs "rep movsb" a byte at a time.
QUICK_CPU = "max,erms=off,fsrm=off,fsrs=off,fzrm=off,fsrc=off,la57=off"
QUICK_KERNEL = "init_on_alloc=0 audit=0 lsm=capability nokaslr"


@dataclass
class Namespace:
    """A namespace. `properties` are those of QEMU's nvme-ns device."""

    size: int = 64 << 20
    block_size: int = 512
    image: Path | None = None
    """The file that holds the data; by default a temporary one."""
    null: bool = False
    """Store nothing, and answer as fast as QEMU can."""
    latency_ms: int = 0
    """For a null namespace: how long each command takes, in the host's time."""
    bad_sector: int | None = None
    """Reads and writes of this 512-byte sector fail."""
    properties: Properties = field(default_factory=dict)

    def blockdev(self, name: str, scratch: Path) -> dict[str, object]:
        node: dict[str, object]
        if self.null:
            node = {"driver": "null-co", "size": self.size, "read-zeroes": False}
            node["latency-ns"] = self.latency_ms * 1_000_000
        else:
            image = self.image or scratch / f"{name}.img"
            if not image.exists():
                with image.open("wb") as file:
                    file.truncate(self.size)
            node = {"driver": "file", "filename": str(image)}
        if self.bad_sector is not None:
            faults = [
                {"event": event, "iotype": kind, "sector": self.bad_sector}
                for event, kind in (("read_aio", "read"), ("write_aio", "write"))
            ]
            node = {"driver": "blkdebug", "image": node, "inject-error": faults}
        return {"driver": "raw", "node-name": name, "file": node}


@dataclass
class Drive:
    """A controller. `properties` are those of QEMU's nvme device."""

    namespaces: list[Namespace] = field(default_factory=lambda: [Namespace()])
    properties: Properties = field(default_factory=dict)
    subsystem: Properties | None = None
    """Those of QEMU's nvme-subsys device, which FDP and attaching namespaces need."""

    def qemu_options(self, index: int, scratch: Path) -> list[str]:
        name = f"drive{index}"
        port = f"port{index}"
        # Without shadow doorbells the drive behaves like a physical one.
        controller: Properties = {"serial": f"NGPOLL{index}", "dbcs": "off", "bus": port}
        place: Properties = {"id": port, "chassis": index + 1}
        if index >= PORTS_WITH_OWN_SLOT:
            slot, function = divmod(index - PORTS_WITH_OWN_SLOT, 8)
            place |= {"addr": f"{SHARED_SLOTS[slot]:x}.{function}", "multifunction": "on"}
        options = device("pcie-root-port", place)
        if self.subsystem is not None:
            controller["subsys"] = f"subsystem{index}"
            options += device("nvme-subsys", {"id": f"subsystem{index}", **self.subsystem})
        options += device("nvme", controller | self.properties | {"id": name})
        for number, namespace in enumerate(self.namespaces, 1):
            node = f"{name}n{number}"
            layout: Properties = {
                "id": f"{node}-ns",
                "bus": name,
                "drive": node,
                "logical_block_size": namespace.block_size,
                "physical_block_size": namespace.block_size,
            }
            options += ["-blockdev", json.dumps(namespace.blockdev(node, scratch))]
            options += device("nvme-ns", layout | namespace.properties)
        return options


@dataclass
class Machine:
    """A guest. Drive N is at PCI address 0000:0(N+1):00.0 and has the serial number NGPOLLN."""

    drives: list[Drive] = field(default_factory=lambda: [Drive()])
    cpus: int = 2
    threads_per_core: int = 1
    memory_mib: int = 1024
    iommu: str = "pt"
    count_instructions: bool = False
    """One guest instruction takes one guest nanosecond."""
    kernel_options: str = ""
    kernel: str = DEFAULT_KERNEL
    """A series, such as 7.3."""
    hotplug: bool = False
    """Linux runs the PCIe slots itself, and the links to the host outlast a sleep."""
    plugin: str = ""
    """The value of QEMU's -plugin."""
    cpus_take_turns: bool = False
    """QEMU 10 can abort when one emulated CPU remaps a device while another does I/O."""

    @property
    def is_measured(self) -> bool:
        """Such a guest gets the CPU and the kernel settings of an ordinary server."""
        return self.count_instructions or bool(self.plugin)

    def _pc(self, kvm: bool) -> list[str]:
        options = ["-machine", "q35,kernel-irqchip=split,sata=off,usb=off,i8042=off"]
        # Under emulation, only an Intel CPU model shows its SMT siblings.
        smt_vendor = ",vendor=GenuineIntel" if self.threads_per_core > 1 and not kvm else ""
        options += ["-cpu", ("max" if kvm or self.is_measured else QUICK_CPU) + smt_vendor]
        if self.hotplug:
            options += ["-global", "ICH9-LPC.acpi-pci-hotplug-with-bridge-support=off"]
        return options + (device("intel-iommu", {"intremap": "on"}) if self.iommu != "off" else [])

    def _arm_server(self) -> list[str]:
        smmu = "none" if self.iommu == "off" else "smmuv3"
        return ["-machine", f"virt,gic-version=3,iommu={smmu}", "-cpu", "neoverse-n1"]

    def qemu_options(self, scratch: Path, kvm: bool) -> list[str]:
        options = self._arm_server() if ARCH == "arm64" else self._pc(kvm)
        emulator = "tcg,thread=single" if self.cpus_take_turns else "tcg"
        options += ["-accel", "kvm" if kvm else emulator, "-m", str(self.memory_mib)]
        options += ["-smp", f"{self.cpus},threads={self.threads_per_core}"]
        if self.count_instructions:
            options += ["-icount", "shift=0,sleep=off"]
        if self.plugin:
            options += ["-plugin", self.plugin]
        for index, drive in enumerate(self.drives):
            options += drive.qemu_options(index, scratch)
        return options

    def link_to_host(self, number: int, kind: str, properties: Properties) -> list[str]:
        """A virtio device. Only behind a port can it promise to keep its state in a sleep."""
        if not self.hotplug:
            return device(kind, properties)
        port = f"link{number}"
        return device("pcie-root-port", {"id": port, "chassis": 200 + number}) + device(
            kind, properties | {"bus": port, "x-pcie-pm-no-soft-reset": "on"}
        )

    def kernel_command_line(self) -> str:
        # With norandmaps, the emulator reuses the code that it translated for the last process.
        return (
            f"console={CONSOLE} loglevel=5 mitigations=off no_timer_check cryptomgr.notests "
            f"norandmaps {FATAL_WARNINGS} {IOMMU_MODES[self.iommu]} "
            f"{'' if self.is_measured else QUICK_KERNEL} {self.kernel_options}"
        )


def device(kind: str, properties: Properties) -> list[str]:
    # QEMU reads a doubled comma as a literal one.
    pairs = (f"{key}={str(value).replace(',', ',,')}" for key, value in properties.items())
    return ["-device", ",".join([kind, *pairs])]
