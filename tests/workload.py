# SPDX-License-Identifier: GPL-2.0
"""The verifying load that faults are caused under, and the checks of what it leaves behind."""

import errno
import struct
from collections import Counter
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from rig import NODE

PATHS = ["ioctl", "irq", "poll", "dedicated", "dedicated-irq", "batch", "batch-irq"]
CHUNK, CHUNKS = 4096, 256
LEDGER = "/tmp/ledger"
INTERRUPTED, GONE = -errno.EINTR, -errno.ENODEV
STARTS = "pci_nvme_mmio_start_success"


def rounds(few, many):
    return pytest.mark.parametrize("rounds", [few, pytest.param(many, marks=pytest.mark.slow)])


def wipe(guest):
    guest.store(0, bytes(CHUNK * CHUNKS))
    guest.run(f"rm -f {LEDGER}")


def start_load(guest, paths=PATHS, drive=NODE):
    job = guest.start(f"exec load {drive} {LEDGER} {' '.join(paths)}")
    guest.wait_until(lambda: job.stdout.stat().st_size or not job.running(), "the load to run")
    assert job.running(), job.wait()
    return job


def check_image(image, ledger, bounded=True):
    """Every acknowledged write is on the drive, as the host sees it."""
    records = list(struct.iter_unpack("II", ledger))
    assert any(acknowledged for acknowledged, _ in records)
    for chunk, (acknowledged, sent) in enumerate(records):
        for offset in range(chunk * CHUNK, (chunk + 1) * CHUNK, 512):
            (version,) = struct.unpack_from("I", image, offset + 4)
            assert version >= acknowledged, f"chunk {chunk}"
            assert version <= sent or not bounded, f"chunk {chunk}"
            assert (
                image[offset : offset + 512] == struct.pack("II", version and chunk, version) * 64
            )


def check_afterwards(guest):
    references = "cat /sys/module/ngpoll/refcnt || echo 0"
    guest.eventually(lambda: guest.run(references) == "0\n", "the files to close")
    guest.eventually(lambda: guest.pinned_pages() == 0, "the pins to go")
    guest.run(f"cp {LEDGER} /run/jobs/ledger")
    check_image(guest.stored(0, CHUNK * CHUNKS), (guest.exchange / "ledger").read_bytes())


@contextmanager
def under_load(guest, *may_fail_with, paths=PATHS, drive=NODE, fresh=True):
    """Yield what has, after the block, the failures by path and the controller's starts."""
    outcome = SimpleNamespace(by_path={}, failures=Counter())
    if fresh:
        wipe(guest)
    job = start_load(guest, paths, drive)
    with guest.trace(STARTS) as starts:
        yield outcome
        job.signal("INT")
        result = job.wait()
    outcome.starts = len(starts)
    assert result.status == 0, result
    for line in result.stdout.splitlines()[1:]:
        path, *counts = line.split()
        outcome.by_path[path] = dict(map(int, count.split(":")) for count in counts)
        outcome.failures.update(outcome.by_path[path])
    assert list(outcome.by_path) == paths
    assert set(outcome.failures) <= set(may_fail_with), outcome.by_path
    check_afterwards(guest)


def all_found_it_gone(outcome):
    return all(GONE in failures for failures in outcome.by_path.values())
