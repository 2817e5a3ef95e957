# SPDX-License-Identifier: GPL-2.0
"""A queue in an asyncio loop."""

from __future__ import annotations

import asyncio
import errno
import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Self

from . import ffi
from .commands import Command
from .queue import Completion, Queue

if TYPE_CHECKING:
    from collections.abc import Buffer


class AsyncQueue:
    """Takes over an idle queue, in the running loop. Any number of tasks may await its I/O.

    The loop sleeps on the queue's descriptor, or spins while a polled queue has I/O. The I/O of a
    task that is cancelled goes on, and the end of an `async with` block waits for it.
    """

    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self._loop = asyncio.get_running_loop()
        self._room = asyncio.Semaphore(queue.depth)
        self._tags = itertools.count()
        self._pending: dict[int, asyncio.Future[Completion]] = {}
        self._scheduled = False
        try:
            self._descriptor: int | None = queue.fileno()
        except ffi.Error as error:
            if error.errno != errno.EOPNOTSUPP:
                raise
            self._descriptor = None
        queue.before_close.append(lambda: self._fail_all(ValueError("the queue has been closed")))

    def _reap_soon(self) -> None:
        """So that one system call sends what all tasks prepare in this pass of the loop."""
        if not self._scheduled:
            self._scheduled = True
            self._loop.call_soon(self._reap)

    def _fail_all(self, error: Exception) -> None:
        if self._pending and self._descriptor is not None:
            self._loop.remove_reader(self._descriptor)
        while self._pending:
            self._pending.popitem()[1].set_exception(error)

    def _reap(self) -> None:
        self._scheduled = False
        if not self._pending:
            return
        try:
            for done in self._queue.reap(0):
                if ending := self._pending.pop(done.user_data, None):
                    ending.set_result(done)
        except ffi.Error as error:
            self._fail_all(error)
        if self._descriptor is None:
            if self._pending:
                self._reap_soon()
        elif not self._pending:
            self._loop.remove_reader(self._descriptor)

    async def _run(self, what: str, prepare: Callable[[int], None]) -> int:
        await self._room.acquire()
        tag = next(self._tags)
        try:
            prepare(tag)
        except BaseException:
            self._room.release()
            raise
        if self._descriptor is not None and not self._pending:
            self._loop.add_reader(self._descriptor, self._reap)
        self._pending[tag] = self._loop.create_future()
        ending = self._pending[tag]
        ending.add_done_callback(lambda _: self._room.release())
        self._reap_soon()
        done = await asyncio.shield(ending)
        if done.status:
            raise ffi.failure(
                done.status, f"{what} failed with {ffi.status_text(done.status)}.".encode()
            )
        return done.result

    async def read(self, lba: int, into: Buffer, *, ns: int = 0) -> None:
        await self.readv(lba, [into], ns=ns)

    async def readv(self, lba: int, into: Sequence[Buffer], *, ns: int = 0) -> None:
        await self._run("the read", lambda tag: self._queue.prepare_readv(lba, into, tag, ns=ns))

    async def write(self, lba: int, data: Buffer, *, ns: int = 0, fua: bool = False) -> None:
        await self.writev(lba, [data], ns=ns, fua=fua)

    async def writev(
        self, lba: int, data: Sequence[Buffer], *, ns: int = 0, fua: bool = False
    ) -> None:
        await self._run(
            "the write", lambda tag: self._queue.prepare_writev(lba, data, tag, ns=ns, fua=fua)
        )

    async def flush(self, *, ns: int = 0) -> None:
        await self._run("the flush", lambda tag: self._queue.prepare_flush(tag, ns=ns))

    async def execute(self, command: Command, *, ns: int = 0) -> int:
        """Return the command's result."""
        return await self._run("the command", lambda tag: self._queue.prepare(command, tag, ns=ns))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        while self._pending:
            await asyncio.wait(self._pending.values())
