# SPDX-License-Identifier: GPL-2.0
"""The two programs that are built on libngpoll as a storage engine would be."""

import re

import pytest

from ngvm import spdk
from ngvm.boot import BUILD
from ngvm.machine import Drive, Machine, Namespace
from rig import CONTROLLER, DISK, NOBODY, NODE

MIB = 1 << 20
SIZE = 32 * MIB
MACHINE = Machine([Drive([Namespace(SIZE)], {"mdts": 5})], memory_mib=1536)
STORE = f"{NOBODY} {BUILD}/examples/record-store"
CLIENT = f"{NOBODY} record-client"


def test_the_record_store_keeps_every_acknowledged_record_through_kills_and_a_reset(guest):
    guest.store(0, bytes(SIZE))
    guest.load(parameters="partition_group=65534")
    guest.run(f"set-partition add {DISK} 1 {MIB} {30 * MIB}; chown 65534 {DISK}p1")
    guest.run("rm -rf /tmp/store; install -d -o 65534 /tmp/store")
    assert "holds no store" in guest.attempt(f"{STORE} {DISK}p1 /tmp/store").stderr
    whole = guest.attempt(f"{BUILD}/examples/record-store --format {DISK} /tmp/store")
    assert "is a whole disk" in whole.stderr

    acknowledged = 0
    with guest.trace("pci_nvme_write") as writes:
        for run, option in enumerate(["--format", "", "", ""]):
            guest.run("rm -f /tmp/store/{append,fetch}")
            server = guest.start(f"exec {STORE} {option} {DISK}p1 /tmp/store")
            before, acknowledged = acknowledged, int(guest.run(f"{CLIENT} check /tmp/store"))
            assert acknowledged >= before + 20 * bool(run)
            if run < 3:
                client, _ = guest.start_and_read(f"exec {CLIENT} append /tmp/store {run}")
                if run == 1:
                    guest.run(f"echo 1 >{CONTROLLER}/reset_controller")
            server.signal("KILL")
            assert server.wait().status == 137
            if run < 3:
                # It ends by itself if it was about to send.
                guest.attempt(f"kill -KILL {client.pid()}")
                client.wait()
    assert max(int(re.search(r"count (\d+)", event)[1]) for event in writes) > 4096
    assert guest.stored(0, MIB) == guest.stored(31 * MIB, MIB) == bytes(MIB)
    guest.take_log()


with_spdk = pytest.mark.skipif(not spdk.SPDK_DIR, reason="SPDK_DIR is not set")


def start_bdevperf(guest, arguments, **parameters):
    guest.run(spdk.configure("bdev_ngpoll_create", {"name": "disk", "drive": NODE} | parameters))
    return guest.start(f"exec {spdk.bdevperf(f'--no-pci {arguments}')}")


@with_spdk
@pytest.mark.parametrize(
    ("arguments", "depth"),
    [("-q32 -o4096 -C -m3", 512), ("-q16 -o262144", 4)],
    ids=["two channels", "split and queued"],
)
def test_bdevperf_verifies_its_data_through_a_reset(guest, arguments, depth):
    guest.store(0, bytes(SIZE))
    guest.load()
    before = guest.block_stats()["wr_operations"]
    job = start_bdevperf(guest, f"{arguments} -w verify -t6", depth=depth)
    guest.wait_until(
        lambda: guest.block_stats()["wr_operations"] > before or not job.running(), "I/O"
    )
    guest.run(f"echo 1 >{CONTROLLER}/reset_controller")
    result = job.wait(600)
    assert result.status == 0, result
    assert "ERROR" not in result.stderr
    rows = re.findall(r"^\s+disk\s+:\s+\S+\s+(\S+)\s+\S+\s+(\S+)", result.stdout, re.M)
    assert len(rows) == 1 + ("-C" in arguments)
    assert all(float(iops) > 0 and float(failures) == 0 for iops, failures in rows)
    assert guest.leased_queues() == []
    assert guest.pinned_pages() == 0
    guest.take_log()


@with_spdk
@pytest.mark.parametrize(
    ("workload", "event"),
    [
        ("flush", "pci_nvme_flush_ns"),
        ("unmap", "pci_nvme_dsm_deallocate"),
        ("write_zeroes", "opname 'NVME_NVM_CMD_WRITE_ZEROES'"),
    ],
)
def test_bdevperfs_other_commands_reach_the_drive(guest, workload, event):
    guest.load()
    with guest.trace("pci_nvme_io_cmd", "pci_nvme_flush_ns", "pci_nvme_dsm_deallocate") as events:
        result = start_bdevperf(guest, f"-q4 -o4096 -w {workload} -t1").wait(600)
    assert result.status == 0, result
    assert sum(event in line for line in events) > 4


@with_spdk
def test_a_bdev_that_cannot_be_made_says_why(guest):
    guest.load()
    result = start_bdevperf(guest, "-q1 -o4096 -w read -t1", drive="/dev/null").wait(600)
    assert result.status != 0
    assert "/dev/null is not an NVMe node" in result.stderr
