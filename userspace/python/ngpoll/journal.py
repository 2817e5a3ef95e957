# SPDX-License-Identifier: GPL-2.0
"""Changes to the system, each written down before it is made, and their undoing.

The journal holds what each thing was before its first change. Undoing makes it so again, which
is right whether the change was made or not, and however often the undoing is interrupted.
"""

import fcntl
import re
import struct
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from msgspec import Struct

from . import Refusal, storage
from .binding import detach, move, uninterrupted
from .drives import Drive
from .lock import STATE_DIRECTORY, system_lock
from .sysfs import attribute, await_condition, setting
from .usage import users_of

PATH = STATE_DIRECTORY / "journal.json"
FORMAT, VERSION = "ngpoll-journal", 1
# A new binding resets all of these. A change of scheduler resets those after it.
QUEUE_SETTINGS = (
    "scheduler nr_requests iosched/* wbt_lat_usec iostats iostats_passthrough nomerges "
    "max_sectors_kb read_ahead_kb rq_affinity add_random io_timeout rotational write_cache "
    "discard_max_bytes"
)
BLKROSET = 0x125D
# udev opens a new disk for a moment, and a closed ring lets go of its files late.
RELEASE_SECONDS = 10


class DiskState(Struct):
    nsid: str
    queue: dict[str, str]


class DriveState(Struct):
    driver: str | None
    override: str
    disks: list[DiskState]
    read_only: list[str]
    moved: bool = False


class Record(Struct, kw_only=True):
    format: str = FORMAT
    version: int = VERSION
    settings: dict[str, str] = {}
    drives: dict[str, DriveState] = {}
    modules: list[str] = []
    helpers: list[str] = []
    """The modules that came in with those."""


def _put(path: Path, value: str) -> None:
    if path.exists() and setting(path) != value:
        # An empty write would not reach the file.
        path.write_text(value or "\n")


def _block_devices(drive: Drive) -> dict[str, Path]:
    """By a name that outlasts a new binding: the namespace ID, and the partition if it is one."""
    return {
        f"{attribute(disk / 'nsid')}:{attribute(device / 'partition')}": device
        for disk in drive.disks
        for device in (disk, *(file.parent for file in disk.glob("*/partition")))
    }


def _snapshot(drive: Drive) -> DriveState:
    disks = [
        DiskState(
            nsid,
            {
                str(file.relative_to(queue)): value
                for pattern in QUEUE_SETTINGS.split()
                for file in sorted(queue.glob(pattern))
                if (value := setting(file))
            },
        )
        for nsid, queue in drive.queues.items()
    ]
    devices = _block_devices(drive)
    read_only = [name for name, device in devices.items() if attribute(device / "ro") == "1"]
    return DriveState(drive.driver, drive.override, disks, read_only)


def await_release(drive: Drive) -> None:
    await_condition(lambda: not users_of(drive), RELEASE_SECONDS)


def _move_when_free(drive: Drive, driver: str, afresh: bool) -> None:
    await_release(drive)
    move(drive, driver, afresh)


def _restore_drive(drive: Drive, state: DriveState) -> None:
    if not drive.pci_dir.exists():
        return
    if state.moved and state.driver:
        # Afresh, since a driver takes its parameters when it binds.
        _move_when_free(drive, state.driver, afresh=state.driver != "vfio-pci")
    elif state.moved:
        await_release(drive)
        detach(drive)
    if drive.override != state.override:
        (drive.pci_dir / "driver_override").write_text(state.override + "\n")

    await_condition(lambda: len(drive.queues) >= len(state.disks), RELEASE_SECONDS)
    queues = drive.queues
    for disk in state.disks:
        for name, value in disk.queue.items() if disk.nsid in queues else ():
            _put(queues[disk.nsid] / name, value)
    for name, device in _block_devices(drive).items():
        # A partition inherits its disk's flag, and one of its own would outlast that.
        if name in state.read_only and attribute(device / "ro") != "1":
            with open(f"/dev/{device.name}", "rb") as node:
                fcntl.ioctl(node, BLKROSET, struct.pack("i", 1))


def _is_loaded(module: str) -> bool:
    return Path("/sys/module", module.replace("-", "_")).exists()


def _try_to_unload(module: str) -> str:
    """Returns why the module is still there, or nothing."""
    if not _is_loaded(module):
        return ""
    run = subprocess.run(["rmmod", module], capture_output=True, text=True, close_fds=False)
    return run.stderr.strip() if _is_loaded(module) else ""


def _unload(module: str) -> None:
    await_condition(lambda: not _try_to_unload(module), RELEASE_SECONDS)
    if cause := _try_to_unload(module):
        remedy = " Close what uses its drives." * ("in use" in cause)
        raise Refusal(f"the {module} module could not be unloaded ({cause}).{remedy}")


def _missing_helpers(module: str) -> list[str]:
    """What modprobe would load with `module`, in its order."""
    steps = subprocess.run(["modprobe", "--show-depends", module], capture_output=True, text=True)
    names = dict.fromkeys(re.findall(r"^insmod \S*/([^/.]+)\.ko", steps.stdout, re.M))
    return [name for name in names if name != module and not _is_loaded(name)]


def _undo(record: Record) -> None:
    problems = []

    def attempt(what: str, step: Callable[[], None]) -> None:
        try:
            step()
        except (Refusal, OSError) as error:
            problems.append(f"{what}: {error}")

    for path, value in record.settings.items():
        attempt(path, partial(_put, Path(path), value))
    for address, state in record.drives.items():
        attempt(address, partial(_restore_drive, Drive(address), state))
    # Unloading would take a drive away that could not be moved because it is in use.
    for module in [] if problems else reversed(record.modules):
        attempt(module, partial(_unload, module))
    # One that something else has begun to use stays.
    for module in [] if problems else reversed(record.helpers):
        _try_to_unload(module)
    if problems:
        raise Refusal(
            f"not everything could be put back. {' '.join(problems)} Then run: ngpoll restore"
        )


def _restore() -> bool:
    if not PATH.exists():
        return False
    with uninterrupted():
        _undo(storage.load(PATH, Record, FORMAT, VERSION))
        PATH.unlink()
    return True


def restore() -> bool:
    """Undo what a killed run has left. Returns whether there was anything."""
    with system_lock():
        return _restore()


class Journal:
    """The only way in which a run changes the system."""

    def __init__(self) -> None:
        self._record = Record()

    def _save(self) -> None:
        storage.save(PATH, self._record)

    def set(self, path: Path, value: object) -> None:
        """A file that this kernel lacks is no loss."""
        if path.exists() and setting(path) != str(value):
            self._record.settings.setdefault(str(path), setting(path))
            self._save()
            path.write_text(str(value))

    def load_module(self, name: str, command: list[str]) -> None:
        if _is_loaded(name):
            return
        self._record.helpers += _missing_helpers(name) if command[0] == "modprobe" else []
        self._record.modules.append(name)
        self._save()
        result = subprocess.run(command, capture_output=True, text=True, close_fds=False)
        if result.returncode:
            raise Refusal(f"the {name} module could not be loaded ({result.stderr.strip()}).")

    def watch(self, drive: Drive) -> DriveState:
        """Call it before a module is loaded, which may take a drive that has no driver."""
        if drive.address not in self._record.drives:
            self._record.drives[drive.address] = _snapshot(drive)
            self._record.drives[drive.address].moved = not drive.driver
            self._save()
        return self._record.drives[drive.address]

    def move(self, drive: Drive, driver: str, afresh: bool = False) -> None:
        if afresh or drive.driver != driver:
            self.watch(drive).moved = True
            self._save()
            _move_when_free(drive, driver, afresh)

    def tune_queues(self, drive: Drive, settings: dict[Path, str]) -> None:
        self.watch(drive)
        for file, value in settings.items():
            # A disk may lack a feature, such as the write throttle, and yet have its file.
            with suppress(OSError):
                _put(file, value)


@contextmanager
def changes(on_leftovers: Callable[[], None]) -> Iterator[Journal]:
    with system_lock():
        if _restore():
            on_leftovers()
        try:
            yield Journal()
        finally:
            _restore()
