# SPDX-License-Identifier: GPL-2.0
"""Seeded nonsense from two processes at once. The sanitizer kernel makes the most of it."""

import itertools
import time

import pytest

from ngvm.machine import Drive, Machine, Namespace
from rig import DISK, NOBODY, NODE

MACHINE = Machine([Drive([Namespace(size=1 << 20)], {"mdts": 5})], iommu="translate")
SETTINGS = ["map_cache_mb=1", "use_sgl=0 io_queue_depth=8", "poll_queues=0 dedicated_queues=9"]
STEPS = 1500


def fuzz(guest, seed, users):
    guest.switch("ngpoll", f"{SETTINGS[seed % len(SETTINGS)]} partition_group=65534")
    assert guest.send(via="admin", opcode=0x80, len=0, cdw10=seed // len(SETTINGS) % 2)["res"] == 0
    guest.run(
        f"set-partition add {DISK} 1 4096 {100 << 10}; chmod a+rw {NODE} /dev/nvme64 {DISK}p1"
    )
    with guest.iommu_traffic() as traffic:
        jobs = [
            guest.start(f"{user} fuzz {2 * seed + index} {STEPS} {NODE} /dev/nvme64 {DISK}p1")
            for index, user in enumerate(users)
        ]
        for job in jobs:
            result = job.wait(timeout=900)
            assert result.status == 0, (job.script, result)
            assert min(map(int, result.stdout.split())) > STEPS // 20
        guest.await_close()
    assert traffic.mapped == traffic.unmapped
    assert guest.pinned_pages() == 0
    assert guest.leased_queues() == []
    assert guest.send(via="admin", opcode=6, cdw10=1, len=4096)["res"] == 0


@pytest.mark.parametrize(("seed", "first_user"), [(0, ""), (1, NOBODY), (5, "")])
def test_a_short_run(guest, seed, first_user):
    fuzz(guest, seed, [first_user, NOBODY])


@pytest.mark.slow
@pytest.mark.parametrize("length", [120], indirect=True)
def test_new_seeds_for_so_many_seconds(guest, length):
    end = time.monotonic() + length
    for seed in itertools.takewhile(lambda _: time.monotonic() < end, itertools.count(6)):
        fuzz(guest, seed, ["" if seed % 4 else NOBODY, NOBODY])
