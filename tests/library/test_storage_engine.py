# SPDX-License-Identifier: GPL-2.0
"""The caller's memory, vectors, FUA, flushes and waiting, on every engine."""

import errno

import pytest

from ngvm.machine import Drive, Machine, Namespace
from rig import FIRST, PYTHON, trace_field

SIZE = 4 << 20
pytestmark = pytest.mark.keeps_driver
MACHINE = Machine([Drive([Namespace(SIZE), Namespace(SIZE, properties={"ms": 64})])])
PLAIN, WITH_METADATA = f"{FIRST}/1", f"{FIRST}/2"
POLLED, REGISTERED, SQPOLL, DEFER_TASKRUN = 1, 6, 16, 32
FUA = 1 << 30

BATCH = [("ngpoll", "batch", POLLED), ("ngpoll", "batch", 0)]
VFIO = [("vfio-pci", "vfio", POLLED)]
WITH_IO_URING = [
    ("ngpoll", "uring_cmd", POLLED | REGISTERED),
    ("ngpoll", "uring_cmd", DEFER_TASKRUN),
    ("ngpoll", "uring_cmd", SQPOLL),
    ("ngpoll", "uring", POLLED | REGISTERED),
    ("ngpoll", "uring", REGISTERED),
    ("nvme", "uring_cmd", 0),
]
LIBAIO, PSYNC = [("ngpoll", "libaio", 0)], [("ngpoll", "psync", 0)]
EVERY_ENGINE = BATCH + VFIO + WITH_IO_URING + LIBAIO + PSYNC


def on(paths):
    return pytest.mark.parametrize(("driver", "engine", "flags"), paths)


def load(guest, driver, parameters=""):
    guest.load(driver, parameters)
    if driver == "vfio-pci":
        guest.run("sysctl vm.nr_hugepages=8")


def run_stalled(guest, command):
    """The drive takes the command's first read, and stands still until it says so."""
    with guest.throttled(bytes_per_second=256):
        job, _ = guest.start_and_read(command)
    result = job.wait()
    assert result.status == 0, result


@on(BATCH[:1] + VFIO + WITH_IO_URING[1:2] + LIBAIO + PSYNC)
def test_queues_share_regions_that_are_pinned_once_and_can_be_replaced(
    guest, driver, engine, flags
):
    load(guest, driver)
    guest.run(f"engine-cases regions {engine} {PLAIN} {flags}")


@on(BATCH[:1] + VFIO)
@pytest.mark.parametrize("case", ["limits", "threads"])
def test_a_full_pool_and_one_that_changes_under_another_thread(guest, driver, engine, flags, case):
    load(guest, driver)
    guest.run(f"engine-cases {case} {engine} {PLAIN} {flags}")


@pytest.mark.parametrize("drive", [PLAIN, WITH_METADATA])
def test_an_io_may_lie_across_the_seam_between_two_of_the_drivers_buffers(guest, drive):
    guest.load()
    guest.run(f"engine-cases seam batch {drive} {POLLED}")


@pytest.mark.parametrize(("driver", "engine"), [("ngpoll", "batch"), ("vfio-pci", "vfio")])
def test_ngbench_writes_and_verifies_in_a_pool(guest, driver, engine):
    load(guest, driver)
    guest.store(0, bytes(SIZE))
    options = "--pool --rw write --destroy-data --verify --ios 1024"
    guest.run(f"ngbench --engine {engine} {options} {PLAIN}")
    assert bytes(512) not in guest.stored(0, SIZE)


def check_shapes(guest, engine, flags):
    guest.store(0, bytes(SIZE))
    with guest.trace("pci_nvme_flush_ns") as flushed:
        fuas, flushes = map(int, guest.run(f"engine-cases shapes {engine} {PLAIN} {flags}").split())
    model = (guest.exchange / "model").read_bytes()
    assert guest.stored(0, SIZE) == model + bytes(SIZE - len(model))
    # The kernel flushes after a synchronous write with RWF_DSYNC too.
    assert len(flushed) >= flushes > 0
    assert len(flushed) == flushes or engine == "psync"
    return fuas


@on(EVERY_ENGINE)
def test_vectors_fua_and_flushes_do_what_a_model_does(guest, driver, engine, flags):
    load(guest, driver)
    if driver != "ngpoll":
        check_shapes(guest, engine, flags)
        return
    switch = "/sys/kernel/tracing/events/ngpoll/ngpoll_submit/enable"
    with guest.kernel_trace() as sent:
        guest.run(f"echo 1 >{switch}")
        fuas = check_shapes(guest, engine, flags)
        guest.run(f"echo 0 >{switch}")
    dwords = [trace_field(event, "cdw12") for event in sent]
    assert sum((dword & 0xFFFF) + 1 for dword in dwords if dword & FUA) == fuas > 10


@pytest.mark.parametrize("parameters", ["use_sgl=0", "io_queue_depth=4"])
def test_vectors_work_without_sgls_and_when_they_must_wait(guest, parameters):
    guest.load(parameters=parameters)
    check_shapes(guest, "batch", POLLED)


@on(BATCH[:1] + WITH_IO_URING[:1])
def test_the_library_names_the_rule_that_vectors_break(guest, driver, engine, flags):
    load(guest, driver)
    lines = guest.run(f"engine-cases bad-vectors {engine} {PLAIN} {flags}").splitlines()
    expected = {
        "none": "1 to 128 vectors, not 0",
        "many": "not 129",
        "short": "hold 512 bytes, but the I/O's 2 blocks take 1 KiB",
        "long": "hold 1 KiB",
        "wrapping": "not all inside" if engine == "batch" else "Make them agree",
        "empty": "above 0, and 0 is not",
        "odd length": "254 is not",
        "odd start": "must start at a multiple of 4",
        "null": "no buffer",
        "flush": "a flush takes no vectors",
        "read with FUA": "Only a write takes NGPOLL_FUA",
        "namespace": "and no 1",
    }
    assert [line.split("|")[0] for line in lines] == list(expected)
    for name, code, text in (line.split("|") for line in lines):
        assert -int(code) in (errno.EINVAL, errno.EFAULT)
        assert expected[name] in text


@on(BATCH + VFIO + WITH_IO_URING + LIBAIO)
def test_a_timeout_and_a_signal_end_a_wait_and_lose_nothing(guest, driver, engine, flags):
    load(guest, driver)
    run_stalled(guest, f"engine-cases waits {engine} {PLAIN} {flags}")


@pytest.mark.every_kernel
@on([path for path in EVERY_ENGINE if path[0] == "ngpoll" and not path[2] & POLLED])
def test_the_descriptor_is_readable_while_completions_are_left(guest, driver, engine, flags):
    load(guest, driver)
    disabled = 0 if engine.startswith("uring") else 2
    guest.run(
        f"sysctl kernel.io_uring_disabled={disabled};"
        "trap 'sysctl kernel.io_uring_disabled=0' EXIT;"
        f"engine-cases event-loop {engine} {PLAIN} {flags}"
    )


@pytest.mark.every_kernel
@on(BATCH)
def test_an_empty_poll_makes_no_system_call_and_a_busy_region_stays(guest, driver, engine, flags):
    load(guest, driver)
    run_stalled(guest, f"engine-cases empty-polls {engine} {PLAIN} {flags}")


def test_the_bindings_keep_a_commands_timeout_a_pool_a_lease_and_a_loop(guest):
    guest.load()
    guest.run(f"{PYTHON} tests/guest/engine_cases.py free {PLAIN}")
    with guest.throttled(bytes_per_second=256):
        job = guest.start(f"{PYTHON} tests/guest/engine_cases.py stalled {PLAIN}")
        guest.eventually(lambda: "after 700 ms" in guest.run("dmesg"), "the timeout", 180)
    result = job.wait()
    assert result.status == 0, result
    guest.take_log()
