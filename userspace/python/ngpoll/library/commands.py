# SPDX-License-Identifier: GPL-2.0
"""NVMe commands: any one by its fields, and helpers for the admin, NVM, Zoned and KV sets."""

from __future__ import annotations

from collections.abc import Sequence
from ctypes import Array
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING

from . import ffi
from .ffi import address_of, source, target
from .namespace import Namespace

if TYPE_CHECKING:
    from collections.abc import Buffer

IDENTIFY_BYTES = 4096
DEALLOCATE_RANGE_BYTES = 16
COPY_RANGE_BYTES = 32
ALL_ZONES = (1 << 64) - 1
NOTHING = memoryview(bytearray())
FROM_DRIVE = 2
"""The bit of an opcode that says that the drive writes the command's buffers."""


class ZoneAction(IntEnum):
    CLOSE = 1
    FINISH = 2
    OPEN = 3
    RESET = 4
    OFFLINE = 5


@dataclass(frozen=True)
class Command:
    raw: ffi.RawCommand
    memory: tuple[memoryview, ...] = ()
    """What `raw` points at, kept for as long as it does."""


def raw(
    opcode: int,
    *,
    data: Buffer = NOTHING,
    metadata: Buffer = NOTHING,
    nsid: int = 0,
    cdw2: int = 0,
    cdw3: int = 0,
    cdw10: int = 0,
    cdw11: int = 0,
    cdw12: int = 0,
    cdw13: int = 0,
    cdw14: int = 0,
    cdw15: int = 0,
    timeout_ms: int = 0,
) -> Command:
    """`nsid` is for admin commands, and `timeout_ms` for those and for the uring_cmd engine."""
    data, metadata = map(target if opcode & FROM_DRIVE else source, (data, metadata))
    command = ffi.RawCommand(data=address_of(data), metadata=address_of(metadata))
    ffi.fill(command, opcode=opcode, nsid=nsid, cdw2=cdw2, cdw3=cdw3, timeout_ms=timeout_ms)
    ffi.fill(command, cdw10=cdw10, cdw11=cdw11, cdw12=cdw12, cdw13=cdw13, cdw14=cdw14, cdw15=cdw15)
    ffi.fill(command, data_bytes=data.nbytes, metadata_bytes=metadata.nbytes)
    return Command(command, (data, metadata))


def built(helper: str, *arguments: object) -> Command:
    views = tuple(value for value in arguments if isinstance(value, memoryview))
    plain = (address_of(value) if isinstance(value, memoryview) else value for value in arguments)
    command = ffi.call(helper, *plain)
    if command.invalid:
        raise ValueError(command.invalid.decode())
    return Command(command, views)


def at_least(into: Buffer, needed: int) -> memoryview:
    memory = target(into)
    if memory.nbytes < needed:
        raise ValueError(f"the command needs {needed} bytes, and was given {memory.nbytes}")
    return memory


def sized(memory: memoryview) -> tuple[memoryview, int]:
    return memory, memory.nbytes


def identify(cns: int, into: Buffer, *, nsid: int = 0, command_set: int = 0) -> Command:
    return built("cmd_identify", cns, command_set, nsid, at_least(into, IDENTIFY_BYTES))


def get_log(log: int, into: Buffer, *, nsid: int = 0xFFFFFFFF, offset: int = 0) -> Command:
    return built("cmd_get_log", log, nsid, offset, *sized(target(into)))


def flush() -> Command:
    return built("nvm_flush")


def read(ns: Namespace, lba: int, into: Buffer) -> Command:
    return built("nvm_read", ns.handle, lba, ns.info.blocks_in(into), target(into))


def write(ns: Namespace, lba: int, data: Buffer) -> Command:
    return built("nvm_write", ns.handle, lba, ns.info.blocks_in(data), source(data))


def compare(ns: Namespace, lba: int, data: Buffer) -> Command:
    return built("nvm_compare", ns.handle, lba, ns.info.blocks_in(data), source(data))


def write_zeroes(ns: Namespace, lba: int, blocks: int) -> Command:
    return built("nvm_write_zeroes", ns.handle, lba, blocks)


def verify(lba: int, blocks: int) -> Command:
    return built("nvm_verify", lba, blocks)


def range_array(ranges: Sequence[range]) -> Array[ffi.Range]:
    if any(span.step != 1 for span in ranges):
        raise ValueError("a range of blocks has a step of 1")
    filled = (ffi.fill(ffi.Range(), lba=span.start, blocks=len(span)) for span in ranges)
    return (ffi.Range * len(ranges))(*filled)


def deallocate(ranges: Sequence[range], scratch: Buffer) -> Command:
    """The drive finds the ranges in `scratch`."""
    scratch = at_least(scratch, len(ranges) * DEALLOCATE_RANGE_BYTES)
    return built("nvm_deallocate", range_array(ranges), len(ranges), scratch)


def copy(ns: Namespace, ranges: Sequence[range], to_lba: int, scratch: Buffer) -> Command:
    scratch = at_least(scratch, len(ranges) * COPY_RANGE_BYTES)
    return built("nvm_copy", ns.handle, range_array(ranges), len(ranges), to_lba, scratch)


def zone_append(ns: Namespace, zone_lba: int, data: Buffer) -> Command:
    return built("zns_append", ns.handle, zone_lba, ns.info.blocks_in(data), source(data))


def zone_manage(zone_lba: int, action: ZoneAction) -> Command:
    return built("zns_manage", zone_lba, action)


def zone_report(from_lba: int, into: Buffer) -> Command:
    return built("zns_report", from_lba, *sized(target(into)))


def kv_store(key: bytes, value: Buffer) -> Command:
    return built("kv_store", key, len(key), *sized(source(value)))


def kv_retrieve(key: bytes, into: Buffer) -> Command:
    return built("kv_retrieve", key, len(key), *sized(target(into)))


def kv_delete(key: bytes) -> Command:
    return built("kv_delete", key, len(key))


def kv_exist(key: bytes) -> Command:
    return built("kv_exist", key, len(key))


def kv_list(first_key: bytes, into: Buffer) -> Command:
    return built("kv_list", first_key, len(first_key), *sized(target(into)))
