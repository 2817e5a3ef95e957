# SPDX-License-Identifier: GPL-2.0
"""A queue. Data in its buffer or its pool is used in place, and any other buffer is copied."""

from __future__ import annotations

import ctypes
import errno
import itertools
import math
import os
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from ctypes import byref, c_char, c_size_t, c_uint64, c_void_p, sizeof
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from . import ffi
from .commands import FROM_DRIVE, Command
from .namespace import Namespace
from .pool import Pool, PoolHandle
from .staging import Loan

if TYPE_CHECKING:
    from collections.abc import Buffer

POLLED, REGISTER_BUFFER, REGISTER_FILES, HUGE_PAGES, DEDICATED = 1, 2, 4, 64, 128
WRITE, READ, FLUSH, FUA = 1, 2, 3, 256
NO_COMPLETION = -(1 << 31)
# A signal that another thread takes ends no wait, and Python's handler runs only between two.
LONGEST_WAIT_SECONDS = 0.1


class Completion(NamedTuple):
    user_data: int
    status: int
    """0, a positive NVMe status or a negative errno."""
    result: int


def memory_at(address: int | None, size: int) -> memoryview:
    return memoryview((c_char * size).from_address(address or 0)).cast("B")


def unmap(address: int | None, size: c_size_t) -> None:
    if size:
        ctypes.CDLL(None).munmap(c_void_p(address), size)


def dismantle(
    handle: c_void_p,
    mapped: c_size_t,
    pool: PoolHandle,
    loans: dict[int, Loan],
    creator: int,
    *_kept: object,
) -> None:
    # A forked child must leave the drive, which it shares, to its parent.
    if os.getpid() == creator:
        ffi.call("queue_dismantle", handle, byref(mapped))
        while loans:
            pool.staging.take_back(loans.popitem()[1])


class Queue:
    """It belongs to the thread that made it. `ns` arguments are indices into `namespaces`."""

    def __init__(
        self,
        namespaces: Sequence[Namespace],
        *,
        depth: int,
        max_io_bytes: int,
        buffer_bytes: int = 0,
        pool: Pool | None = None,
        polled: bool = False,
        dedicated: bool = False,
        huge_pages: bool = False,
    ) -> None:
        handles = [namespace.handle for namespace in namespaces]
        regions = (pool or Pool()).handle
        options = ffi.fill(
            ffi.QueueOptions(size=sizeof(ffi.QueueOptions)),
            depth=depth,
            max_io_bytes=max_io_bytes,
            buffer_bytes=buffer_bytes,
        )
        options.flags = REGISTER_BUFFER | REGISTER_FILES | POLLED * bool(polled)
        options.flags |= DEDICATED * bool(dedicated) | HUGE_PAGES * bool(huge_pages)
        array, self._handle = (c_void_p * len(handles))(*handles), c_void_p()
        ffi.checked("queue_create", array, len(handles), byref(options), byref(self._handle))

        self.depth = depth
        self._infos = [namespace.info for namespace in namespaces]
        self._largest = max(
            max_io_bytes + max_io_bytes // (info.block_size or 1) * info.metadata_size
            for info in self._infos
        )
        self.before_close: list[Callable[[], None]] = []
        """For whoever watches the descriptor, which close() takes away."""
        self._tokens = itertools.count()
        self._loans: dict[int, Loan] = {}
        self._ended: dict[int, Completion] = {}
        self._raw = (ffi.RawCompletion * depth)(*[ffi.RawCompletion(status=NO_COMPLETION)] * depth)

        # Every slice of the buffer refers to `memory`, which is unmapped after the last of them.
        address, mapped = ffi.call("queue_buffer", self._handle), c_size_t()
        memory = (c_char * buffer_bytes).from_address(address or 0)
        weakref.finalize(memory, unmap, address, mapped).atexit = False  # type: ignore[misc]
        # Only the finalizer holds these, so that close() lets go of them.
        self._memory, self._pool = weakref.ref(memory), weakref.proxy(regions)
        self._dismantle = weakref.finalize(
            self,
            dismantle,
            self._handle,
            mapped,
            regions,
            self._loans,
            os.getpid(),
            memory,
            handles,
        )
        try:
            self._call("queue_attach", regions)
        except ffi.Error:
            self.close()
            raise

    def _check_open(self) -> None:
        if not self._dismantle.alive:
            raise ValueError("the queue has been closed")

    @property
    def buffer(self) -> memoryview:
        self._check_open()
        return memoryview(self._memory() or b"").cast("B")

    @property
    def outstanding(self) -> int:
        """How many I/Os have been prepared, and not yet returned by reap()."""
        self._absorb()
        return int(self._call("queue_outstanding", counts=True)) + len(self._ended)

    def fileno(self) -> int:
        """Readable when reap(0) may find a completion. A polled queue has no descriptor."""
        return int(self._call("queue_fd", counts=True))

    def _call(self, name: str, *arguments: object, counts: bool = False) -> Any:
        self._check_open()
        status = ffi.call(name, self._handle, *arguments)
        if status < 0 or (status and not counts):
            raise ffi.failure(status, ffi.call("queue_error", self._handle))
        return status

    def _blocks(self, ns: int, views: Sequence[memoryview]) -> int:
        if ns not in range(len(self._infos)):
            raise IndexError(f"the queue has namespaces 0 to {len(self._infos) - 1}, and no {ns}")
        return self._infos[ns].blocks_in(*views)

    def _place(self, loan: Loan, views: list[memoryview], from_drive: bool) -> list[memoryview]:
        """Where the drive finds `views`. What is too long is left for the library to refuse."""
        loan.kept.append(views)
        views = [view for view in views if len(view)] or views
        if not 0 < sum(map(len, views)) <= self._largest or all(
            self._call("queue_reaches", ffi.address_of(view), len(view), counts=True)
            for view in views
        ):
            return views
        return [self._pool.staging.lend(loan, views, from_drive, self._pool.register)]

    def _place_command(self, loan: Loan, command: Command) -> ffi.RawCommand:
        loan.kept.append(command)
        raw = ffi.RawCommand.from_buffer_copy(command.raw)
        for name in ("data", "metadata"):
            if size := getattr(raw, f"{name}_bytes"):
                view = memory_at(getattr(raw, name), size)
                (view,) = self._place(loan, [view], bool(raw.opcode & FROM_DRIVE))
                setattr(raw, name, ffi.address_of(view))
        return raw

    @contextmanager
    def _waiting(self) -> Iterator[Loan]:
        self._check_open()
        loan = Loan()
        try:
            yield loan
            loan.copy_back()
        finally:
            self._pool.staging.take_back(loan)

    def _transfer(self, name: str, lba: int, view: memoryview, ns: int) -> None:
        blocks = self._blocks(ns, [view])
        with self._waiting() as loan:
            (view,) = self._place(loan, [view], name == "read")
            self._call(name, ns, lba, blocks, ffi.address_of(view))

    def read(self, lba: int, into: Buffer, *, ns: int = 0) -> None:
        """This, write(), execute() and flush() wait, and need a queue that is idle."""
        self._transfer("read", lba, ffi.target(into), ns)

    def write(self, lba: int, data: Buffer, *, ns: int = 0) -> None:
        self._transfer("write", lba, ffi.source(data), ns)

    def execute(self, command: Command, *, ns: int = 0) -> int:
        """Return the command's result."""
        result = c_uint64()
        with self._waiting() as loan:
            self._call("execute", ns, byref(self._place_command(loan, command)), byref(result))
        return result.value

    def flush(self) -> None:
        self._call("flush")

    @contextmanager
    def _preparing(self, user_data: int) -> Iterator[tuple[int, Loan]]:
        """The loan is on record first, since Ctrl-C can hide that the library took the I/O."""
        self._check_open()
        token, loan = next(self._tokens), Loan(ffi.fitting(c_uint64, user_data))
        self._loans[token] = loan
        try:
            yield token, loan
        except (ffi.Error, ValueError, TypeError, OverflowError):
            self._pool.staging.take_back(self._loans.pop(token))
            raise

    def _prepare(self, op: int, lba: int, views: list[memoryview], user_data: int, ns: int) -> None:
        blocks = self._blocks(ns, views)
        with self._preparing(user_data) as (token, loan):
            views = self._place(loan, views, op == READ)
            values = {"user_data": token, "lba": lba, "blocks": blocks, "ns": ns, "op": op}
            if len(views) == 1:
                io = ffi.fill(ffi.Io(buffer=ffi.address_of(views[0])), **values)
                self._call("prepare", byref(io), 1, counts=True)
                return
            each = (ffi.Vector(ffi.address_of(view), len(view)) for view in views)
            vectors = (ffi.Vector * len(views))(*each)
            loan.kept.append(vectors)
            io = ffi.fill(ffi.VectoredIo(vectors=vectors, count=len(views)), **values)
            self._call("prepare_vectored", byref(io), 1, counts=True)

    def prepare_read(self, lba: int, into: Buffer, user_data: int, *, ns: int = 0) -> None:
        self.prepare_readv(lba, [into], user_data, ns=ns)

    def prepare_readv(
        self, lba: int, into: Sequence[Buffer], user_data: int, *, ns: int = 0
    ) -> None:
        self._prepare(READ, lba, list(map(ffi.target, into)), user_data, ns)

    def prepare_write(
        self, lba: int, data: Buffer, user_data: int, *, ns: int = 0, fua: bool = False
    ) -> None:
        self.prepare_writev(lba, [data], user_data, ns=ns, fua=fua)

    def prepare_writev(
        self, lba: int, data: Sequence[Buffer], user_data: int, *, ns: int = 0, fua: bool = False
    ) -> None:
        self._prepare(WRITE | FUA * bool(fua), lba, list(map(ffi.source, data)), user_data, ns)

    def prepare_flush(self, user_data: int, *, ns: int = 0) -> None:
        with self._preparing(user_data) as (token, _):
            io = ffi.fill(ffi.Io(op=FLUSH), user_data=token, ns=ns)
            self._call("prepare", byref(io), 1, counts=True)

    def prepare(self, command: Command, user_data: int, *, ns: int = 0) -> None:
        with self._preparing(user_data) as (token, loan):
            self._call("prepare_cmd", ns, byref(self._place_command(loan, command)), token)

    def submit(self) -> None:
        self._call("submit")

    def _absorb(self) -> None:
        """Ctrl-C can strike between any two steps, so the next call may safely repeat each."""
        stored = list(itertools.takewhile(lambda raw: raw.status != NO_COMPLETION, self._raw))
        for raw in stored:
            if loan := self._loans.get(raw.user_data):
                if not raw.status:
                    loan.copy_back()
                self._ended[raw.user_data] = Completion(loan.user_data, raw.status, raw.result)
                del self._loans[raw.user_data]
                self._pool.staging.take_back(loan)
        for raw in reversed(stored):
            raw.status = NO_COMPLETION

    def _reap_within(self, at_least: int, seconds: float) -> None:
        try:
            self._call(
                "reap_within", self._raw, at_least, self.depth, int(seconds * 1e9), counts=True
            )
        except ffi.Error as error:
            if error.errno != errno.EINTR:
                raise

    def reap(self, at_least: int = 1, *, timeout: float | None = None) -> list[Completion]:
        """Send what is prepared, and wait until `at_least` have ended or none is left.

        It returns fewer after `timeout` seconds. If Ctrl-C ends the wait, the next call returns
        what had ended.
        """
        at_least = ffi.fitting(ctypes.c_uint, at_least)
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        self._absorb()
        while True:
            left = max(deadline - time.monotonic(), 0)
            self._reap_within(max(at_least - len(self._ended), 0), min(left, LONGEST_WAIT_SECONDS))
            self._absorb()
            if len(self._ended) >= at_least or not left or self.outstanding == len(self._ended):
                break
        # Python runs no signal handler between these stores and the return.
        ended, self._ended = list(self._ended.values()), {}
        return ended

    def close(self) -> None:
        """Wait for the I/Os, and give the leases back. Slices of the buffer stay valid."""
        while self.before_close:
            self.before_close.pop()()
        self._absorb()
        self._dismantle()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
