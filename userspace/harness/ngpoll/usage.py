# SPDX-License-Identifier: GPL-2.0
"""What uses a drive, and so would lose it if the drive changed drivers."""

import errno
import os
import re
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from . import Refusal
from .drives import Drive, attribute

# A node's file type and device number, and the name to call it by.
Nodes = dict[tuple[int, int], str]


def _nodes(drive: Drive) -> Nodes:
    nodes = {}
    kinds = {stat.S_IFBLK: drive.block_devices, stat.S_IFCHR: drive.character_devices}
    for kind, devices in kinds.items():
        for device in devices:
            if number := attribute(device / "dev"):
                major, minor = map(int, number.split(":"))
                name = f"vfio/{device.name}" if device.name.isdigit() else device.name
                nodes[kind, os.makedev(major, minor)] = f"/dev/{name}"
    return nodes


def _node_at(path: str | Path, nodes: Nodes) -> str | None:
    try:
        info = os.stat(path)
    except OSError:
        return None
    return nodes.get((stat.S_IFMT(info.st_mode), info.st_rdev))


def _lines(path: str | Path) -> list[str]:
    """Files under /proc vanish with their process."""
    try:
        return os.fsdecode(Path(path).read_bytes()).split("\n")[:-1]
    except OSError:
        return []


def _unescape(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)


def _mounts(nodes: Nodes) -> Iterator[str]:
    for line in _lines("/proc/self/mountinfo"):
        fields = line.split(" ")
        major, minor = map(int, fields[2].split(":"))
        # Btrfs shows a device number of its own, so the source counts as well.
        source = _unescape(fields[fields.index("-") + 2])
        node = nodes.get((stat.S_IFBLK, os.makedev(major, minor)))
        if node := node or (source.startswith("/dev/") and _node_at(source, nodes)) or None:
            yield f"{node} is mounted on {_unescape(fields[4])!r}"


def _swaps(nodes: Nodes) -> Iterator[str]:
    for line in _lines("/proc/swaps")[1:]:
        if node := _node_at(_unescape(line.split()[0]), nodes):
            yield f"{node} is swap"


def _stacked_devices(drive: Drive, nodes: Nodes) -> Iterator[str]:
    for device in drive.block_devices:
        for holder in device.glob("holders/*"):
            mapping = attribute(holder / "dm/name")
            yield f"/dev/{device.name} is held by {holder.name}" + (mapping and f" ({mapping})")
    for backing in Path("/sys/block").glob("loop*/loop/backing_file"):
        if node := _node_at(attribute(backing), nodes):
            yield f"{node} is held by {backing.parent.parent.name}"


def _files_of(process: Path) -> Iterator[str | Path]:
    try:
        descriptors = list((process / "fd").iterdir())
    except OSError:
        return
    for descriptor in descriptors:
        yield descriptor
        # An io_uring keeps its registered files open after their descriptors are closed.
        if os.path.realpath(descriptor).endswith("[io_uring]"):
            for line in _lines(process / "fdinfo" / descriptor.name):
                if match := re.fullmatch(r"\s*\d+: (?:/dev/|/)?([\w/]+)", line):
                    yield Path("/dev", match[1])


def _processes(nodes: Nodes) -> Iterator[str]:
    for process in Path("/proc").glob("[0-9]*"):
        if process.name != str(os.getpid()):
            for node in sorted({_node_at(file, nodes) or "" for file in _files_of(process)} - {""}):
                yield f"{node} is open in {attribute(process / 'comm')} (pid {process.name})"


def users_of(drive: Drive) -> list[str]:
    """Only root sees other users' processes."""
    nodes = _nodes(drive)
    if not nodes:
        return []
    return [*_mounts(nodes), *_swaps(nodes), *_stacked_devices(drive, nodes), *_processes(nodes)]


@contextmanager
def claim(drive: Drive) -> Iterator[None]:
    """Refuse a drive in use, and keep its disks from being mounted until the block ends."""
    users = users_of(drive)
    with ExitStack() as claims:
        for disk in [] if users else drive.disks:
            try:
                claims.callback(os.close, os.open(f"/dev/{disk.name}", os.O_RDONLY | os.O_EXCL))
            except OSError as error:
                if error.errno == errno.EBUSY:
                    users.append(
                        f"the kernel holds /dev/{disk.name}, as it does for a mount in a "
                        "container or a member of a pool"
                    )
        if users:
            raise Refusal(f"{drive.address} is in use: {'; '.join(users)}. Release it first.")
        yield
