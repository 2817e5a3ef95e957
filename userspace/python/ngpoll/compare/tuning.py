# SPDX-License-Identifier: GPL-2.0
"""Giving each driver the drives, and its best settings."""

import math
import os
import re
from collections.abc import Iterable
from pathlib import Path

from .. import Refusal, queue_counts
from ..binding import load_command
from ..drives import Drive
from ..journal import Journal, await_release
from ..programs import Programs
from ..results import Contender, DriveFacts, Result
from ..sysfs import attribute, await_condition, setting
from ..system import governor_files
from ..usage import refuse_if_in_use

QUEUE_SETTINGS = {"scheduler": "none", "iostats": "0", "nomerges": "2", "wbt_lat_usec": "0"}
MODULES = {"nvme": ["nvme", "nvme_core"], "ngpoll": ["ngpoll"], "vfio-pci": ["vfio_pci"]}
HUGE_PAGE = 2 << 20
SPDK_PAGES = 512
MOST_POLL_QUEUES = 32
SCAN_SECONDS = 30


def queue_settings(drive: Drive, nsid: int | None = None) -> dict[Path, str]:
    """The best value for each file of one namespace's queues, or of all."""
    return {
        queue / name: value
        for queue in drive.queues.values()
        if nsid is None or attribute(queue.parent / "nsid") == str(nsid)
        for name, value in QUEUE_SETTINGS.items()
    }


def _threads_per_drive(result: Result) -> int:
    return max(math.ceil(point.workload.threads / point.workload.drives) for point in result.points)


def _queue_counts(result: Result) -> queue_counts.Counts:
    threads = _threads_per_drive(result)
    # A polled queue goes with a CPU, so threads have one each only if every CPU has.
    polled = 1 if threads == 1 else min(os.cpu_count() or 1, MOST_POLL_QUEUES)
    return {"poll_queues": polled, "dedicated_queues": threads}


def _huge_pages_needed(result: Result) -> int:
    engines = {each.name: each.engine for each in result.contenders if each.driver == "vfio-pci"}
    needs = [0]
    for point in result.points:
        if point.contender in engines:
            load = point.workload
            queues, processes = max(load.threads, load.drives), min(load.threads, load.drives)
            buffer = math.ceil(load.depth * (load.io_size + 4096) / HUGE_PAGE)
            spdk = SPDK_PAGES * processes * (engines[point.contender] == "spdk")
            needs.append(queues * (buffer + 4) + spdk)
    return max(needs)


def _reserve_huge_pages(journal: Journal, result: Result) -> None:
    """On each node with a drive, and at most half of its memory. A tool says if that is too few."""
    nodes = {drive.numa_node for drive in result.drives}
    for node in sorted(Path("/sys/devices/system/node").glob("node[0-9]*")):
        pool = node / "hugepages/hugepages-2048kB"
        if pool.exists() and nodes & {-1, int(node.name[4:])}:
            total_kib = re.findall(r"MemTotal: +(\d+)", (node / "meminfo").read_text())[0]
            have, free = (int(attribute(pool / f"{name}_hugepages")) for name in ("nr", "free"))
            wanted = have + _huge_pages_needed(result) - free
            most = int(total_kib) * 1024 // HUGE_PAGE // 2
            journal.set(pool / "nr_hugepages", max(have, min(wanted, most)))


def _settings_text(files: Iterable[Path]) -> str:
    return " ".join(dict.fromkeys(f"{file.name}={setting(file)}" for file in files))


def _describe(driver: str, result: Result) -> dict[str, str]:
    """The settings as they are, which may not be as they were asked for."""
    drives = [Drive(facts.address) for facts in result.drives]
    facts = {}
    for module in MODULES[driver]:
        folder = Path("/sys/module", module)
        facts[f"{module} module"] = _settings_text(sorted(folder.glob("*version")))
        facts[f"{module} parameters"] = _settings_text(sorted(folder.glob("parameters/*")))
    facts["block queues"] = _settings_text(
        file for drive in drives for file in queue_settings(drive) if setting(file)
    )
    if driver == "vfio-pci":
        facts["huge pages"] = _settings_text([Path("/proc/sys/vm/nr_hugepages")])
    return {what: text for what, text in facts.items() if text}


class Tuner:
    def __init__(self, journal: Journal, result: Result, programs: Programs) -> None:
        self.journal, self.result, self.programs = journal, result, programs
        self.bound: set[str] = set()
        for facts in result.drives:
            journal.watch(Drive(facts.address))
        for file in governor_files():
            if "performance" in attribute(file.with_name("scaling_available_governors")):
                journal.set(file, "performance")

    def _load(self, driver: str) -> None:
        addresses = [facts.address for facts in self.result.drives]
        try:
            self.journal.load_module(driver, load_command(driver, addresses, self.programs.module))
        except Refusal as refusal:
            remedy = (
                ' Install ngpoll-dkms, or build it with "make" and give --module ngpoll.ko.'
                * (driver == "ngpoll" and "not found" in str(refusal))
            )
            raise Refusal(f"{refusal}{remedy}") from None

    def _await_disk(self, facts: DriveFacts) -> None:
        drive = Drive(facts.address)
        await_condition(lambda: facts.nsid in drive.disks_by_nsid, SCAN_SECONDS)
        if facts.serial and (
            facts.nsid not in drive.disks_by_nsid or drive.fact("serial") != facts.serial
        ):
            raise Refusal(
                f"{facts.address} no longer has namespace {facts.nsid} of the drive with serial "
                f"number {facts.serial!r}. Check the drive, and the kernel's log."
            )

    def check_ready(self, contender: Contender, writes: bool) -> None:
        """Somebody may have mounted a drive since it was bound, and fio would not notice."""
        if contender.engine == "spdk" and " hugetlbfs " not in attribute(Path("/proc/mounts")):
            raise Refusal("SPDK needs hugetlbfs. Run: mount -t hugetlbfs none /dev/hugepages")
        for facts in self.result.drives:
            drive = Drive(facts.address)
            has_disk = contender.driver == "vfio-pci" or facts.nsid in drive.disks_by_nsid
            if not (drive.pci_dir.exists() and has_disk):
                raise Refusal(f"{facts.address}/{facts.nsid} has gone. Check the kernel's log.")
            if writes:
                await_release(drive)
                refuse_if_in_use(drive)

    def bind(self, driver: str) -> None:
        self._load(driver)
        counts = _queue_counts(self.result)
        if driver == "ngpoll":
            drives = [Drive(facts.address) for facts in self.result.drives]
            self.journal.set(queue_counts.PARAMETER, queue_counts.text_with(drives, counts))
        elif driver == "nvme":
            self.journal.set(Path("/sys/module/nvme/parameters/poll_queues"), counts["poll_queues"])
        else:
            _reserve_huge_pages(self.journal, self.result)
        for facts in self.result.drives:
            drive = Drive(facts.address)
            # One that the driver had before the run has other parameters.
            self.journal.move(drive, driver, afresh=driver not in {"vfio-pci", *self.bound})
            if driver != "vfio-pci":
                self._await_disk(facts)
                self.journal.tune_queues(drive, queue_settings(drive))
        self.bound.add(driver)
        if driver not in self.result.tuning:
            self.result.tuning[driver] = _describe(driver, self.result)
