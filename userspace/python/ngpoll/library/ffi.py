# SPDX-License-Identifier: GPL-2.0
"""libngpoll.h and private.h, for ctypes."""

import ctypes
import errno
import operator
import os
import weakref
from ctypes import (
    POINTER,
    Structure,
    c_bool,
    c_char,
    c_char_p,
    c_int,
    c_int32,
    c_int64,
    c_size_t,
    c_uint,
    c_uint8,
    c_uint16,
    c_uint32,
    c_uint64,
    c_void_p,
)
from functools import cache
from typing import TYPE_CHECKING, Any

from .. import bundle

if TYPE_CHECKING:
    from collections.abc import Buffer

SONAME = "libngpoll.so.1"


class Error(OSError):
    """A call failed. The text gives the cause and the remedy."""


class StatusError(Error):
    """The drive ended a command with `status`, which is not an errno."""

    def __init__(self, status: int, text: str) -> None:
        super().__init__(errno.EIO, text)
        self.status = status


def fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class ErrorText(Structure):
    _fields_ = (("text", c_char * 1024),)


class RawInfo(Structure):
    _fields_ = (
        ("engine", c_int),
        *fields(c_char_p, "path driver address model serial firmware block_node generic_node"),
        ("blocks", c_uint64),
        *fields(c_uint32, "block_size nsid max_transfer"),
        ("numa_node", c_int),
        ("no_polling", c_char_p),
        ("metadata_size", c_uint32),
        ("metadata_extended", c_bool),
        *fields(c_uint8, "protection_type command_set"),
        ("capabilities", c_uint32),
        ("zone_blocks", c_uint64),
        *fields(c_uint32, "max_open_zones max_active_zones max_append partition"),
    )


class QueueOptions(Structure):
    _fields_ = (*fields(c_uint32, "size flags depth max_io_bytes"), ("buffer_bytes", c_uint64))


class Io(Structure):
    _fields_ = (
        *fields(c_uint64, "user_data lba"),
        ("buffer", c_void_p),
        ("blocks", c_uint32),
        *fields(c_uint16, "ns op"),
    )


class Vector(Structure):
    _fields_ = (("base", c_void_p), ("len", c_size_t))


class VectoredIo(Structure):
    _fields_ = (
        *fields(c_uint64, "user_data lba"),
        ("vectors", POINTER(Vector)),
        ("blocks", c_uint32),
        *fields(c_uint16, "ns op"),
        ("count", c_uint32),
    )


class RawCompletion(Structure):
    _fields_ = (*fields(c_uint64, "user_data result"), ("status", c_int32), ("reserved", c_uint32))


class RawCommand(Structure):
    _fields_ = (
        ("opcode", c_uint8),
        *fields(c_uint32, "nsid cdw2 cdw3 cdw10 cdw11 cdw12 cdw13 cdw14 cdw15"),
        *fields(c_uint32, "data_bytes metadata_bytes"),
        *fields(c_void_p, "data metadata"),
        ("timeout_ms", c_uint32),
        ("invalid", c_char_p),
    )


class Range(Structure):
    _fields_ = (("lba", c_uint64), ("blocks", c_uint32))


POINT = c_void_p
ON_BLOCKS = (RawCommand, POINT, c_uint64, c_uint32, POINT)
ON_VALUE = (RawCommand, c_char_p, c_size_t, POINT, c_uint32)
# The result, and then the arguments.
PROTOTYPES: dict[str, tuple[Any, ...]] = {
    "open": (c_int, c_char_p, c_int, c_uint, POINT, POINT),
    "close": (None, POINT),
    "info": (POINTER(RawInfo), POINT),
    "admin": (c_int, POINT, POINT, POINT, POINT),
    "status_text": (c_char_p, c_int, POINT, c_size_t),
    "queue_create": (c_int, POINT, c_uint, POINT, POINT, POINT),
    "queue_buffer": (POINT, POINT),
    "queue_error": (c_char_p, POINT),
    "queue_outstanding": (c_uint, POINT),
    "queue_fd": (c_int, POINT),
    "queue_attach": (c_int, POINT, POINT),
    "pool_create": (c_int, POINT, POINT),
    "pool_destroy": (None, POINT),
    "register": (c_int, POINT, POINT, c_size_t, POINT),
    "unregister": (c_int, POINT, POINT, POINT),
    "prepare": (c_int, POINT, POINT, c_uint),
    "prepare_vectored": (c_int, POINT, POINT, c_uint),
    "prepare_cmd": (c_int, POINT, c_uint, POINT, c_uint64),
    "submit": (c_int, POINT),
    "reap_within": (c_int, POINT, POINT, c_uint, c_uint, c_int64),
    "flush": (c_int, POINT),
    "read": (c_int, POINT, c_uint, c_uint64, c_uint32, POINT),
    "write": (c_int, POINT, c_uint, c_uint64, c_uint32, POINT),
    "execute": (c_int, POINT, c_uint, POINT, POINT),
    "cmd_identify": (RawCommand, c_uint8, c_uint8, c_uint32, POINT),
    "cmd_get_log": (RawCommand, c_uint8, c_uint32, c_uint64, POINT, c_uint32),
    "nvm_flush": (RawCommand,),
    "nvm_read": ON_BLOCKS,
    "nvm_write": ON_BLOCKS,
    "nvm_compare": ON_BLOCKS,
    "nvm_write_zeroes": (RawCommand, POINT, c_uint64, c_uint32),
    "nvm_verify": (RawCommand, c_uint64, c_uint32),
    "nvm_deallocate": (RawCommand, POINT, c_uint, POINT),
    "nvm_copy": (RawCommand, POINT, POINT, c_uint, c_uint64, POINT),
    "zns_append": ON_BLOCKS,
    "zns_manage": (RawCommand, c_uint64, c_uint),
    "zns_report": (RawCommand, c_uint64, POINT, c_uint32),
    "kv_store": ON_VALUE,
    "kv_retrieve": ON_VALUE,
    "kv_list": ON_VALUE,
    "kv_delete": (RawCommand, c_char_p, c_size_t),
    "kv_exist": (RawCommand, c_char_p, c_size_t),
    # private.h
    "version": (c_char_p,),
    "queue_dismantle": (None, POINT, POINT),
    "queue_reaches": (c_bool, POINT, POINT, c_size_t),
    "find_drive": (c_int, c_char_p, POINT, POINT, POINT),
    "parse_value": (c_int, c_int, c_char_p, c_uint64, c_uint64, POINT, POINT),
}
UNSIGNED = (c_uint8, c_uint16, c_uint32, c_uint64, c_uint, c_size_t)


@cache
def shared_library() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(bundle.locate(SONAME))
        for name, (result, *arguments) in PROTOTYPES.items():
            function = getattr(library, f"ngpoll_{name}")
            function.restype, function.argtypes = result, arguments
    # The library of another release may lack a call.
    except (OSError, AttributeError) as error:
        remedy = bundle.library_remedy(str(error)) or (
            'Build it with "make tools", and add build/lib to LD_LIBRARY_PATH'
        )
        raise Error(errno.ENOENT, f"{error}. {remedy}.") from None
    return library


def fitting(kind: Any, value: Any) -> Any:
    """ctypes would cut a number down without a word, and the drive would get another block."""
    if kind not in UNSIGNED:
        return value
    number, limit = operator.index(value), 1 << 8 * ctypes.sizeof(kind)
    if not 0 <= number < limit:
        raise OverflowError(f"{number} is not from 0 to {limit - 1}")
    return number


def call(name: str, *arguments: object) -> Any:
    checked = map(fitting, PROTOTYPES[name][1:], arguments)
    return getattr(shared_library(), f"ngpoll_{name}")(*checked)


def fill(structure: Structure, **values: object) -> Any:
    kinds = {field[0]: field[1] for field in structure._fields_}
    for name, value in values.items():
        setattr(structure, name, fitting(kinds[name], value))
    return structure


def source(data: "Buffer") -> memoryview:
    """Bytes that have an address for the drive to read from, which may take a copy."""
    view = memoryview(data)
    return memoryview(bytearray(view)) if view.readonly or not view.c_contiguous else target(view)


def target(into: "Buffer") -> memoryview:
    """The bytes of `into`, for the drive to write. The view outlasts a release of the caller's."""
    view = memoryview(into)
    if view.readonly or not view.c_contiguous:
        raise TypeError("a buffer to read into must be writable and contiguous, as a bytearray is")
    return view.cast("B") if view.nbytes else memoryview(bytearray())


def address_of(memory: memoryview) -> int | None:
    return ctypes.addressof(c_char.from_buffer(memory)) if memory.nbytes else None


def failure(status: int, text: bytes) -> Error:
    message = text.decode(errors="replace")
    return StatusError(status, message) if status > 0 else Error(-status, message)


def checked(name: str, *arguments: object) -> None:
    """For a call whose last argument is a struct ngpoll_error."""
    error = ErrorText()
    if status := call(name, *arguments, ctypes.byref(error)):
        raise failure(status, error.text)


def status_text(status: int) -> str:
    """Describe a completion's status, with the name that NVMe gives it."""
    text = ctypes.create_string_buffer(256)
    return bytes(call("status_text", status, text, len(text))).decode()


def call_when_unused(owner: object, name: str, pointer: int | None, *kept: object) -> None:
    """Free `pointer` once `owner` has gone. What is `kept` lives until then."""
    creator = os.getpid()

    def free(*_kept: object) -> None:
        # A forked child must leave the drive, which it shares, to its parent.
        if os.getpid() == creator:
            call(name, pointer)

    weakref.finalize(owner, free, *kept)
