# SPDX-License-Identifier: GPL-2.0
"""Usage: library_cases.py ENGINE DRIVE. Runs in the guest, on the drive of test_library.py."""

import errno
import gc
import os
import struct
import sys

from ngpoll.library import Capability, Engine, Error, Namespace, Queue, StatusError, commands

ENGINE, DRIVE = Engine[sys.argv[1].upper()], sys.argv[2]
PLAIN, ZONED, SEPARATE, PROTECTED = (f"{DRIVE}/{nsid}" for nsid in range(1, 5))
IO_BYTES = 64 << 10
ZONE_BLOCKS = 2048
MISCOMPARE, ZONE_FULL = 0x285, 0x1B9
CHECK_GUARD_AND_TAG = 5 << 26


def new_queue(ns):
    return Queue([ns], depth=4, max_io_bytes=IO_BYTES, buffer_bytes=4 * IO_BYTES)


def refusal(function, *arguments):
    try:
        function(*arguments)
    except (Error, ValueError, OverflowError) as error:
        return error.with_traceback(None)
    raise AssertionError(f"{function} was not refused")


def admin(ns, queue):
    page = memoryview(bytearray(4097))[1:]
    ns.admin(commands.identify(1, page))
    assert page[4:11] == b"NGPOLL0"
    assert ns.info.serial == "NGPOLL0"
    log = memoryview(bytearray(b"x" * 16384))
    ns.admin(commands.get_log(5, log, nsid=0))
    assert log[6 * 4] & 1
    assert log[-1] == ord("x")
    ns.admin(commands.raw(0x09, cdw10=4, cdw11=333))
    assert ns.admin(commands.raw(0x0A, cdw10=4)) == 333
    assert refusal(ns.admin, commands.raw(0x00, cdw10=1)).errno == errno.EACCES
    if ENGINE == Engine.VFIO:
        assert refusal(ns.admin, commands.raw(0x80, nsid=1)).errno == errno.EBUSY
    assert "Invalid Command Opcode" in str(refusal(ns.admin, commands.raw(0xD0)))


def nvm(ns, queue):
    assert ns.info.capabilities | Capability.DEDICATE == ~Capability.VERIFY
    data, back, scratch = (queue.buffer[i * IO_BYTES + 4 :][:20480] for i in range(3))
    data[:] = bytes(index % 253 + 1 for index in range(len(data)))
    queue.execute(commands.write(ns, 100, data))
    queue.execute(commands.compare(ns, 100, data))
    queue.execute(commands.verify(100, 40))
    assert refusal(queue.execute, commands.compare(ns, 101, data)).status & 0x7FF == MISCOMPARE
    queue.execute(commands.copy(ns, [range(102, 104), range(100, 101)], 200, scratch))
    queue.execute(commands.write_zeroes(ns, 100, 1))
    queue.execute(commands.deallocate([range(128, 136), range(5000, 5008)], scratch))
    queue.execute(commands.flush())
    queue.read(200, back[:1536])
    assert back[:1536] == bytes(data[1024:2048]) + bytes(data[:512])
    queue.execute(commands.read(ns, 100, back[:1024]))
    assert back[:1024] == bytes(512) + bytes(data[512:1024])


def asynchronous(ns, queue):
    # A command with every dword set leaves nothing behind for the reads that reuse its entry.
    for _ in range(4):
        refusal(queue.execute, commands.raw(0x82, cdw2=1, cdw3=1, cdw13=1 << 30, cdw15=1))
    queue.buffer[:512] = b"a" * 512
    queue.write(7, queue.buffer[:512])
    queue.prepare_read(7, queue.buffer[512:1024], 1 << 63)
    queue.prepare_write(8, queue.buffer[:512], 2)
    queue.prepare(commands.verify(1 << 40, 1), 3)
    queue.submit()
    assert refusal(queue.read, 0, queue.buffer[:512]).errno == errno.EBUSY
    assert sorted(done[:2] for done in queue.reap(3)) == [(2, 0), (3, 0x4080), (1 << 63, 0)]
    assert queue.buffer[512:1024] == b"a" * 512
    assert queue.reap() == []


def bad_input(ns, queue):
    block = queue.buffer[:512]
    assert isinstance(refusal(queue.write, 1 << 64, block), OverflowError)
    assert isinstance(refusal(queue.prepare_write, -1, block, 0), OverflowError)
    assert "not whole blocks" in str(refusal(queue.write, 0, block[:500]))
    assert "multiple of 4" in str(refusal(queue.execute, commands.read(ns, 0, queue.buffer[1:513])))
    assert "at most 64 KiB" in str(refusal(queue.execute, commands.read(ns, 0, queue.buffer)))
    assert "1 to 65536 blocks" in str(refusal(commands.write_zeroes, ns, 0, 65537))
    past_the_end = refusal(queue.read, ns.info.blocks, block)
    assert isinstance(past_the_end, StatusError)
    assert "LBA Out of Range" in str(past_the_end)


def read_only(ns, queue):
    for command in (commands.write_zeroes(ns, 0, 1), commands.raw(0x82), commands.raw(0x04)):
        assert refusal(queue.execute, command).errno == errno.EBADF
    assert refusal(ns.admin, commands.raw(0x80, nsid=1)).errno == errno.EBADF
    queue.execute(commands.verify(0, 1))


def zones(ns, queue):
    info, block, report = ns.info, queue.buffer[:1024], queue.buffer[4096:4288]
    assert (info.command_set, info.zone_blocks, info.max_append) == (2, ZONE_BLOCKS, 32768)
    assert (info.max_open_zones, info.max_active_zones) == (3, 5)
    queue.execute(commands.zone_manage(commands.ALL_ZONES, commands.ZoneAction.RESET))
    append = commands.zone_append(ns, ZONE_BLOCKS, block)
    assert [queue.execute(append) for _ in range(2)] == [ZONE_BLOCKS, ZONE_BLOCKS + 2]
    queue.execute(commands.zone_report(ZONE_BLOCKS, report))
    assert struct.unpack_from("<Q56x16xQQ", report) == (2, ZONE_BLOCKS, ZONE_BLOCKS + 4)
    queue.execute(commands.zone_manage(ZONE_BLOCKS, commands.ZoneAction.FINISH))
    full = refusal(queue.execute, append)
    assert (full.status & 0x7FF, "Zone Is Full" in str(full)) == (ZONE_FULL, True)


def metadata(ns, queue):
    blocks = 100
    size = blocks * (512 + ns.info.metadata_size)
    data, back = queue.buffer[:size], queue.buffer[2 * IO_BYTES :][:size]
    data[:] = bytes(index % 241 for index in range(size))
    # Past the partition table: its unwritten neighbours in QEMU's image would fail their checks.
    queue.execute(commands.write(ns, 203, data))
    queue.read(203, back)
    assert back == data
    queue.execute(commands.copy(ns, [range(203, 203 + blocks)], 500, back[:32]))
    checked = commands.read(ns, 500, back)
    checked.raw.cdw12 |= CHECK_GUARD_AND_TAG * bool(ns.info.protection_type)
    queue.execute(checked)
    assert back == data


def run(case, drive, write=True):
    with Namespace(drive, ENGINE, write=write) as ns, new_queue(ns) as queue:
        case(ns, queue)
        outlives_the_queue = queue.buffer[:4]
    outlives_the_queue[:] = b"safe"
    assert "has been closed" in str(refusal(queue.flush))
    del outlives_the_queue
    gc.collect()
    print(case.__name__, flush=True)


for plain_case in (admin, nvm, asynchronous, bad_input):
    run(plain_case, PLAIN)
run(read_only, PLAIN, write=False)
run(zones, ZONED)
run(metadata, SEPARATE)
run(metadata, PROTECTED)

parents = new_queue(Namespace(PLAIN, ENGINE))
if child := os.fork():
    assert os.waitpid(child, 0) == (child, 0)
    parents.read(0, parents.buffer[:512])
