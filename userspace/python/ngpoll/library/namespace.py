# SPDX-License-Identifier: GPL-2.0
"""An open namespace."""

import os
from ctypes import byref, c_uint64, c_void_p
from dataclasses import dataclass, fields
from enum import IntEnum, IntFlag
from typing import TYPE_CHECKING, Self

from . import ffi

if TYPE_CHECKING:
    from collections.abc import Buffer

    from .commands import Command

OPEN_WRITE, OPEN_BUFFERED, OPEN_SHARED = 1, 2, 4


class Engine(IntEnum):
    AUTO = 0
    URING_CMD = 1
    URING = 2
    LIBAIO = 3
    PSYNC = 4
    VFIO = 5
    NOP = 6
    BATCH = 7


class Capability(IntFlag):
    COMMANDS = 1 << 0
    DEDICATE = 1 << 1
    COMPARE = 1 << 2
    WRITE_ZEROES = 1 << 3
    DEALLOCATE = 1 << 4
    VERIFY = 1 << 5
    COPY = 1 << 6
    WRITE_CACHE = 1 << 7


@dataclass(frozen=True)
class Info:
    engine: Engine
    path: str
    driver: str
    address: str
    model: str
    serial: str
    firmware: str
    block_node: str
    generic_node: str
    blocks: int
    block_size: int
    nsid: int
    max_transfer: int
    numa_node: int
    no_polling: str | None
    metadata_size: int
    metadata_extended: bool
    protection_type: int
    command_set: int
    capabilities: Capability
    zone_blocks: int
    max_open_zones: int
    max_active_zones: int
    max_append: int
    partition: int = 0

    @classmethod
    def of(cls, raw: ffi.RawInfo) -> Self:
        values = {field.name: getattr(raw, field.name) for field in fields(cls)}
        values |= {
            name: os.fsdecode(value) for name, value in values.items() if isinstance(value, bytes)
        }
        values |= {"engine": Engine(raw.engine), "capabilities": Capability(raw.capabilities)}
        return cls(**values)

    def blocks_in(self, *memory: "Buffer") -> int:
        """How many blocks, with their metadata, fill `memory`."""
        stride = self.block_size + self.metadata_size
        size = sum(memoryview(part).nbytes for part in memory)
        if not stride or size % stride:
            raise ValueError(
                f"{size} bytes are not whole blocks of {self.path}, which take {stride}"
            )
        return size // stride


class Handle(c_void_p):
    """The C namespace is closed when the last reference to this goes, a queue's included."""


class Namespace:
    """`drive` is a node, a name such as nvme0, a PCI address or a serial number."""

    def __init__(
        self,
        drive: str | os.PathLike[str],
        engine: Engine = Engine.AUTO,
        *,
        write: bool = False,
        buffered: bool = False,
        shared: bool = False,
    ) -> None:
        name = os.fsencode(drive)
        if b"\0" in name:
            raise ValueError("a drive's name cannot hold a null character")
        handle = Handle()
        flags = OPEN_WRITE * bool(write) | OPEN_BUFFERED * bool(buffered)
        flags |= OPEN_SHARED * bool(shared)
        ffi.checked("open", name, Engine(engine), flags, byref(handle))
        ffi.call_when_unused(handle, "close", handle.value)
        self._handle: Handle | None = handle
        self.info = Info.of(ffi.call("info", handle).contents)

    @property
    def handle(self) -> Handle:
        if self._handle is None:
            raise ValueError(f"{self.info.path} has been closed")
        return self._handle

    def admin(self, command: "Command") -> int:
        """Run an admin command, and return its result."""
        result = c_uint64()
        ffi.checked("admin", self.handle, byref(command.raw), byref(result))
        return result.value

    def close(self) -> None:
        self._handle = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
