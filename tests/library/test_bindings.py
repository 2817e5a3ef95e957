# SPDX-License-Identifier: GPL-2.0
"""The Python bindings' own logic, on a file."""

import array
import asyncio
import ctypes
import errno
import itertools
import mmap
import random
import sys

import pytest

from ngpoll.library import Engine, Error, Namespace, Pool, Queue
from ngpoll.library.aio import AsyncQueue

CONTENT = random.Random(1).randbytes(1 << 20)


@pytest.fixture
def file(tmp_path):
    (tmp_path / "disk").write_bytes(CONTENT)
    return tmp_path / "disk"


def new_queue(file, depth=8, **settings):
    ns = Namespace(file, Engine.PSYNC, write=True, buffered=True)
    return Queue([ns], depth=depth, max_io_bytes=64 << 10, **settings)


def blocks_of(file):
    return Namespace(file, Engine.PSYNC, buffered=True).info.block_size


def mapping_of(data):
    memory = mmap.mmap(-1, len(data))
    memory[:] = data
    return memory


WRITABLE = [
    bytearray,
    mapping_of,
    lambda data: array.array("I", data),
    lambda data: (ctypes.c_uint16 * (len(data) // 2)).from_buffer_copy(data),
    lambda data: memoryview(bytearray(b"x" + data))[1:],
    lambda data: memoryview(bytearray(data)).cast("B", (4, len(data) // 4)),
]
READABLE = [bytes, lambda data: memoryview(bytes(byte for byte in data for _ in "12"))[::2]]


@pytest.mark.parametrize("make", WRITABLE + READABLE)
def test_any_buffer_can_be_written_and_any_writable_one_read_into(file, make):
    size = blocks_of(file)
    data = random.Random(2).randbytes(2 * size)
    with new_queue(file) as queue:
        queue.write(1, make(data))
        queue.prepare_writev(3, [make(data[:size]), b"", make(data[size:])], 7, fua=True)
        assert queue.reap() == [(7, 0, 0)]
        assert (
            file.read_bytes()[: 6 * size] == CONTENT[:size] + data * 2 + CONTENT[5 * size :][:size]
        )
        into = [make(bytes(size)) for _ in range(3)]
        if make in READABLE:
            with pytest.raises(TypeError, match="writable and contiguous"):
                queue.read(0, into[0])
            return
        queue.read(0, into[0])
        queue.prepare_readv(1, into[1:], 8)
        queue.prepare_flush(9)
        assert queue.reap(2) == [(8, 0, 0), (9, 0, 0)]
    assert b"".join(map(bytes, into)) == CONTENT[:size] + data


def test_only_a_buffer_outside_the_pool_is_copied(file):
    size = blocks_of(file)
    inside, outside = bytearray(size), bytearray(size)
    with Pool(inside) as pool, new_queue(file, pool=pool) as queue:
        queue.prepare_write(0, inside, 0)
        queue.prepare_write(1, outside, 1)
        inside[0] = outside[0] = 1
        queue.reap(2)
        assert file.read_bytes()[: 2 * size : size] == b"\1\0"
        with pytest.raises(BufferError):
            inside.clear()
        with pytest.raises(Error, match="overlaps"):
            pool.register(memoryview(inside)[4:])
        pool.unregister(inside)
        inside.clear()


def test_a_refused_io_leaves_nothing_behind(file):
    with new_queue(file, depth=1) as queue:
        with pytest.raises(Error, match="See max_io_bytes"):
            queue.prepare_read(0, bytearray(128 << 10), 0)
        queue.prepare_flush(1)
        # Each copy that was kept would take more of the pool's 254 regions.
        for _ in range(50):
            with pytest.raises(Error) as refusal:
                queue.prepare_read(0, bytearray(64 << 10), 0)
            assert refusal.value.errno == errno.EBUSY
        assert len(queue._pool.regions) == 1
        assert queue.reap(5) == [(1, 0, 0)]
    with pytest.raises(ValueError, match="has been closed"):
        queue.prepare_flush(1)


def interrupt_at(step, function):
    """Python runs a signal's handler where a function starts, and after a call has returned."""
    steps = itertools.count()

    def profile(frame, event, _):
        leaves_for_good = event == "return" and frame.f_code is function.__code__
        if event != "c_call" and not leaves_for_good and next(steps) == step:
            raise KeyboardInterrupt

    sys.setprofile(profile)
    try:
        result = function(2)
        sys.setprofile(None)
    except KeyboardInterrupt:
        return None
    return result


# An interruption of a generator's clean-up cannot be raised.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_ctrl_c_at_any_step_of_a_reap_loses_and_repeats_nothing(file):
    size = blocks_of(file)
    with new_queue(file) as queue:
        for step in itertools.count():
            buffers = [bytearray(size) for _ in range(3)]
            for number, buffer in enumerate(buffers):
                queue.prepare_read(number, buffer, number)
            first = interrupt_at(step, queue.reap)
            ended = list(first or ())
            while queue.outstanding:
                ended += queue.reap()
            assert sorted(ended) == [(number, 0, 0) for number in range(3)], step
            assert b"".join(buffers) == CONTENT[: 3 * size]
            if first:
                break
    assert step > 20


def test_more_tasks_than_the_depth_get_their_own_results(file):
    size = blocks_of(file)

    async def main():
        with new_queue(file, depth=2) as queue:
            async with AsyncQueue(queue) as drive:
                buffers = [bytearray(size) for _ in range(20)]
                await asyncio.gather(*map(drive.read, itertools.count(), buffers))
                assert b"".join(buffers) == CONTENT[: 20 * size]
                for _ in range(3):
                    with pytest.raises(ValueError, match="not whole blocks"):
                        await drive.write(0, b"x")
                    with pytest.raises(Error, match="the read failed with errno"):
                        await drive.read(1 << 40, buffers[0])

    asyncio.run(asyncio.wait_for(main(), 60))


def test_closing_a_queue_fails_its_tasks_and_frees_its_descriptor(file):
    async def main():
        with new_queue(file) as queue:
            descriptor = queue.fileno()
            task = asyncio.ensure_future(AsyncQueue(queue).flush())
            await asyncio.sleep(0)
        with pytest.raises(ValueError, match="has been closed"):
            await task
        assert not asyncio.get_running_loop().remove_reader(descriptor)

    asyncio.run(asyncio.wait_for(main(), 60))
