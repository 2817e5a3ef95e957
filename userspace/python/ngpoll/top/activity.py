# SPDX-License-Identifier: GPL-2.0
"""Reading the driver's counters, and turning two readings into rates."""

import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from ..drives import Drive
from ..sysfs import attribute

# Each reading is an admin command, which also wakes an idle drive.
TEMPERATURE_SECONDS = 5


class Load(Struct, kw_only=True):
    iops: float = 0
    bytes_per_second: float = 0
    depth: int = 0
    waiting: int = 0
    commands: int = 0
    bytes: int = 0
    errors: int = 0


class Holder(Struct):
    pid: int
    name: str


class QueueActivity(Load, kw_only=True):
    id: int
    polled: bool
    dedicated: bool
    leased: bool
    holder: Holder | None


class DriveActivity(Load, kw_only=True):
    address: str
    name: str
    model: str
    serial: str
    state: str
    resets: int
    celsius: float | None
    queues: list[QueueActivity]


def _number(path: Path) -> int:
    return int(attribute(path) or 0)


def _read_queue(folder: Path) -> QueueActivity:
    leased = bool(_number(folder / "leased"))
    pid = leased and _number(folder / "holder")
    return QueueActivity(
        id=int(folder.name.removeprefix("queue")),
        commands=_number(folder / "completed"),
        bytes=_number(folder / "bytes"),
        depth=_number(folder / "in_flight"),
        waiting=_number(folder / "waiting"),
        errors=_number(folder / "errors"),
        polled=bool(_number(folder / "polled")),
        dedicated=bool(_number(folder / "dedicated")),
        leased=leased,
        holder=Holder(pid, attribute(Path(f"/proc/{pid}/comm"))) if pid else None,
    )


def _total(queues: Sequence[Load]) -> dict[str, int]:
    return {name: sum(getattr(queue, name) for queue in queues) for name in Load.__struct_fields__}


class Thermometer:
    """It reads in a thread, because a drive that hangs would freeze the view for a minute."""

    def __init__(self, controller: Path) -> None:
        self._controller = controller
        self._reader: threading.Thread | None = None
        self._due = 0.0
        self.celsius: float | None = None

    def _read(self) -> None:
        texts = [attribute(file) for file in self._controller.glob("hwmon*/temp1_input")]
        self.celsius = next((int(text) / 1000 for text in texts if text), None)

    def refresh(self) -> None:
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + TEMPERATURE_SECONDS
        if self._reader and self._reader.is_alive():
            self.celsius = None
            return
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()


class Watch:
    """One binding of a drive. Its counters start from 0 with the next."""

    def __init__(self, drive: Drive, controller: Path) -> None:
        self._drive, self._controller = drive, controller
        self._thermometer = Thermometer(controller)
        self._last: dict[int, tuple[float, QueueActivity]] = {}

    def _follow(self, folder: Path) -> QueueActivity:
        now, queue = time.monotonic(), _read_queue(folder)
        if queue.id in self._last:
            then, before = self._last[queue.id]
            # The files of a drive that is being unbound read as 0.
            queue.iops = max(queue.commands - before.commands, 0) / (now - then)
            queue.bytes_per_second = max(queue.bytes - before.bytes, 0) / (now - then)
        self._last[queue.id] = now, queue
        return queue

    def read(self) -> DriveActivity:
        self._thermometer.refresh()
        queues = [self._follow(folder) for folder in self._controller.glob("queue[0-9]*")]
        return DriveActivity(
            address=self._drive.address,
            name=self._controller.name,
            model=attribute(self._controller / "model"),
            serial=attribute(self._controller / "serial"),
            state=attribute(self._controller / "state"),
            resets=_number(self._controller / "resets"),
            celsius=self._thermometer.celsius,
            queues=sorted(queues, key=lambda queue: queue.id),
            **_total(queues),
        )


class Monitor:
    def __init__(self) -> None:
        self._watches: dict[int, Watch] = {}

    def read(self, drives: Sequence[Drive]) -> list[DriveActivity]:
        """For those that are on ngpoll. The rates are since the last call."""
        before, self._watches = self._watches, {}
        for drive in drives:
            for controller in drive.pci_dir.glob("ngpoll/nvme*"):
                with suppress(FileNotFoundError):
                    binding = controller.stat().st_ino
                    self._watches[binding] = before.get(binding) or Watch(drive, controller)
        return [watch.read() for watch in self._watches.values()]
