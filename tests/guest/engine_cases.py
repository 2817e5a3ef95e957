# SPDX-License-Identifier: GPL-2.0
"""Usage: engine_cases.py free|stalled DRIVE. What the bindings can show only on a drive."""

import asyncio
import mmap
import sys
from glob import glob
from pathlib import Path

from ngpoll.library import Engine, Namespace, Pool, Queue, commands
from ngpoll.library.aio import AsyncQueue

DRIVE, IO_BYTES = sys.argv[2], 64 << 10


def leases():
    return sum(int(Path(file).read_text()) for file in glob("/sys/class/ngpoll/*/queue*/leased"))


async def copy_blocks(queue, memory):
    async with AsyncQueue(queue) as drive:
        await asyncio.gather(*(drive.write(n, bytes([n]) * 512, fua=n == 3) for n in range(12)))
        await drive.flush()
        await drive.readv(2, [memory[4:516], memory[1024:1536]])
    assert bytes(memory[4:516]) + bytes(memory[1024:1536]) == b"\2" * 512 + b"\3" * 512


def free():
    for engine, polled in ((Engine.BATCH, False), (Engine.BATCH, True), (Engine.URING_CMD, False)):
        region = mmap.mmap(-1, IO_BYTES)
        with Namespace(DRIVE, engine, write=True) as ns, Pool(region) as pool:
            settings = {"buffer_bytes": 512, "pool": pool, "polled": polled, "dedicated": True}
            with Queue([ns], depth=4, max_io_bytes=IO_BYTES, **settings) as queue:
                kept = queue.buffer[:4]
                assert leases() == 1
                with memoryview(region) as memory:
                    asyncio.run(copy_blocks(queue, memory))
                block = bytearray(512)
                queue.execute(commands.read(ns, 7, block))
                assert block == b"\7" * 512
                queue.execute(commands.compare(ns, 8, b"\10" * 512))
            assert leases() == 0
            kept[:] = b"safe"
        region.close()


def stalled():
    with (
        Namespace(DRIVE, Engine.URING_CMD) as ns,
        Queue([ns], depth=1, max_io_bytes=IO_BYTES) as queue,
    ):
        queue.read(0, bytearray(IO_BYTES))
        queue.prepare(commands.raw(2, data=bytearray(512), timeout_ms=700), 5)
        assert queue.reap(timeout=0.05) == []
        assert [done.user_data for done in queue.reap()] == [5]


globals()[sys.argv[1]]()
