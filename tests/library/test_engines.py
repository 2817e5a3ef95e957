# SPDX-License-Identifier: GPL-2.0
"""Every engine does the same thing to a drive, and counts it as the drive does."""

import errno
import json
import re
import struct

import pytest

from ngvm.machine import Drive, Machine, Namespace
from rig import FIRST, SECOND, total, trace_field

SIZE = 16 << 20
BAD_SECTOR = 1000
pytestmark = pytest.mark.keeps_driver
MACHINE = Machine(
    [
        Drive([Namespace(SIZE)]),
        Drive([Namespace(SIZE, block_size=4096)]),
        Drive([Namespace(SIZE, bad_sector=BAD_SECTOR)]),
    ]
)
FAULTY = "03:00.0"
ENGINES = {
    "nvme": ["uring_cmd", "uring", "libaio", "psync"],
    "ngpoll": ["uring_cmd", "batch", "uring", "libaio"],
    "vfio-pci": ["vfio"],
}
PATHS = [(driver, engine) for driver, engines in ENGINES.items() for engine in engines]
PASSTHROUGH = [path for path in PATHS if path[1] in ("uring_cmd", "batch", "vfio")]
POLLED, REGISTERED = 1, 2


@pytest.mark.slow
def test_data_written_through_any_engine_reads_back_through_every_other(guest):
    share = 1 << 20
    regions = {
        path: f"--offset {index * share} --size {share} --seed {index + 100}"
        for index, path in enumerate(PATHS)
    }
    for workload in ("-b32k -d8 --ios 64 --rw write --destroy-data", "-b8k --ios 256 --rw read"):
        for driver, engines in ENGINES.items():
            guest.switch(driver)
            for engine in engines:
                mine = [regions[driver, engine]] if "write" in workload else regions.values()
                for region in mine:
                    guest.bench(f"--engine {engine} --verify {workload} {region} {FIRST} {SECOND}")

    for drive in (0, 1):
        for offset in range(0, len(PATHS) * share, 512):
            header = struct.unpack("<QQ", guest.stored(offset, 16, drive))
            assert header == (offset, offset // share + 100)


@pytest.mark.parametrize(("driver", "engine"), PATHS)
def test_the_io_count_equals_the_devices_own(guest, driver, engine):
    guest.load(driver)
    guest.run(
        "for file in /sys/block/nvme*/queue/nomerges; do [ ! -e $file ] || echo 2 >$file; done"
    )
    for limit in ("--ios 1001 --rw randrw --rwmixread 70", "-r1 --rw randwrite -t1", "-r1"):
        before = guest.block_stats()
        report = guest.bench(f"--engine {engine} -n2 --destroy-data {limit} {FIRST}")
        after = guest.block_stats()
        assert total(report, "read") == after["rd_operations"] - before["rd_operations"]
        assert total(report, "write") == after["wr_operations"] - before["wr_operations"]
        assert total(report, "read") + total(report, "write") > 0


@pytest.mark.parametrize(("driver", "engine"), PATHS)
def test_many_threads_on_many_drives_verify_a_mix(guest, driver, engine):
    guest.load(driver)
    for shape in ("-n3 -b12k -d20 -s7 -c3", "-n1 -d1", "-n1 -b512k -d4"):
        report = guest.bench(
            f"--engine {engine} {shape} --size 4m --rw randrw --destroy-data --verify --ios 150 "
            f"{FIRST} {SECOND}"
        )
        for job in report["jobs"]:
            assert job["read"]["total_ios"] + job["write"]["total_ios"] == 150
            assert 0 < job["ngbench"]["read_back"] <= job["write"]["total_ios"]


@pytest.mark.parametrize(
    "options",
    ["-p0", "-B0 -F0 -X0", "--sqpoll", "--sqpoll -p0", "--no-defer-taskrun", "-P1 --huge-pages"],
)
@pytest.mark.parametrize(("driver", "engine"), [("ngpoll", "uring_cmd"), ("nvme", "uring")])
def test_each_ring_option_verifies(guest, driver, engine, options):
    guest.load(driver)
    guest.run("sysctl vm.nr_hugepages=8")
    report = guest.bench(
        f"--engine {engine} {options} --rw randwrite --destroy-data --verify --ios 400 {FIRST}"
    )
    assert total(report, "write") == 400
    assert report["ngbench"]["polled"] == ("-p0" not in options)


@pytest.mark.parametrize("options", ["-p0", "-p0 -d1", "-d3000 -s700 -c500", "-d1 -t1"])
def test_the_batch_engine_sleeps_and_goes_deeper_than_the_queue_on_two_drives(guest, options):
    guest.load()
    for drives in (FIRST, f"{FIRST} {SECOND}"):
        workload = "--rw randrw --destroy-data --verify" if "-t1" not in options else ""
        report = guest.bench(f"--engine batch {options} {workload} --ios 3100 {drives}")
        assert total(report, "read") + total(report, "write") == 3100


@pytest.mark.parametrize(("driver", "engine"), PATHS)
def test_a_media_error_is_counted_and_fails_the_run(guest, driver, engine):
    guest.load(driver)
    result = guest.attempt(f"ngbench --engine {engine} -R0 -b512 --ios 2000 --json - {FAULTY}")
    assert result.status == 1
    assert f"the read of 1 blocks at block {BAD_SECTOR} failed with" in result.stderr or (
        engine != "psync" and "failed with errno" in result.stderr  # merged with its neighbours
    )
    (job,) = json.loads(result.stdout)["jobs"]
    assert job["ngbench"]["failed"] >= 1
    assert job["error"] != 0
    guest.take_log()


@pytest.mark.parametrize(("driver", "engine"), PASSTHROUGH)
def test_a_read_past_the_end_is_shown_by_its_status_name(guest, driver, engine):
    guest.load(driver)
    result = guest.attempt(
        f"ngbench --engine {engine} -R0 -b512 -d1 --offset {SIZE - 512} --size 1k --past-end "
        f"--ios 2 --json - {FIRST}"
    )
    assert result.status == 1
    assert f"block {SIZE // 512} failed with NVMe status 0x4080 (LBA Out of Range)" in result.stderr
    assert "Total: reads=1, writes=0, failed=1" in result.stderr
    (job,) = json.loads(result.stdout)["jobs"]
    assert (job["error"], job["ngbench"]["nvme_status"]) == (errno.EIO, 0x4080)
    guest.take_log()


@pytest.mark.parametrize(("driver", "engine"), PASSTHROUGH)
def test_random_offsets_reach_the_last_slot_and_never_pass_it(guest, driver, engine):
    guest.load(driver)
    io_bytes = 384 << 10  # does not divide the drive
    with guest.trace("pci_nvme_read") as events:
        guest.bench(f"--engine {engine} -b{io_bytes} -d8 --seed 1 --ios 400 {FIRST}")
    offsets = {trace_field(event, "lba") * 512 for event in events}
    assert offsets == set(range(0, SIZE - io_bytes + 1, io_bytes))


@pytest.mark.parametrize(
    ("driver", "parameters", "engine", "flags"),
    [
        ("ngpoll", "use_sgl=1", "uring_cmd", POLLED | REGISTERED),
        ("ngpoll", "use_sgl=0", "uring_cmd", POLLED | REGISTERED),
        ("ngpoll", "use_sgl=1", "uring_cmd", 0),
        ("ngpoll", "use_sgl=0", "uring_cmd", 0),
        ("ngpoll", "use_sgl=1", "batch", POLLED),
        ("ngpoll", "use_sgl=0", "batch", 0),
        ("vfio-pci", "", "vfio", 0),
    ],
)
def test_a_buffer_across_two_huge_pages_that_are_apart(guest, driver, parameters, engine, flags):
    guest.load(driver, parameters)
    guest.store(0, bytes(16384))
    guest.run(f"sysctl vm.nr_hugepages=8; library-cases across-huge-pages {engine} {FIRST} {flags}")
    assert guest.stored(0, 16384) == bytes(index % 251 for index in range(16384))


@pytest.mark.parametrize(("driver", "engine"), PATHS)
def test_the_library_names_the_rule_that_an_io_breaks(guest, driver, engine):
    guest.load(driver)
    lines = guest.run(f"library-cases bad-ios {engine} {FIRST} {REGISTERED}").splitlines()
    outside = ["before", "after"] if engine in ("batch", "vfio") else []
    expected = {
        "odd": (errno.EINVAL, "multiple of 4 bytes"),
        "null": (errno.EFAULT, "no buffer"),
        **dict.fromkeys(outside, (errno.EFAULT, "not all inside")),
        "empty": (errno.EINVAL, "1 to 32 blocks, not 0"),
        "long": (errno.EINVAL, "1 to 32 blocks, not 33"),
        "namespace": (errno.EINVAL, "and no 1"),
        "operation": (errno.EINVAL, "neither a read nor a write"),
        "write": (errno.EBADF, "NGPOLL_OPEN_WRITE"),
        "full": (errno.EBUSY, "Reap some first"),
    }
    assert [line.split("|")[0] for line in lines] == list(expected)
    for name, code, text in (line.split("|") for line in lines):
        assert int(code) == -expected[name][0]
        assert expected[name][1] in text
    guest.take_log()


@pytest.mark.parametrize(("driver", "engine"), PATHS)
def test_a_run_that_wrote_ends_with_a_flush(guest, driver, engine):
    guest.load(driver)
    with guest.trace("pci_nvme_io_cmd") as events:
        guest.bench(f"--engine {engine} --rw randwrite --destroy-data --ios 5 {FIRST}")
    assert "NVME_NVM_CMD_FLUSH" in events[-1]


def test_a_buffered_write_that_the_drive_fails_is_not_called_verified(guest):
    guest.load("nvme")
    result = guest.attempt(f"ngbench -S1 -O0 --rw write --destroy-data --verify --ios 200 {FAULTY}")
    assert result.status == 1
    assert "the flush failed" in result.stderr
    guest.take_log()


def test_the_vfio_engine_shuts_the_drive_down_when_it_ends(guest):
    guest.load("vfio-pci")
    with guest.trace("pci_nvme_del_sq", "pci_nvme_mmio_shutdown_set") as events:
        guest.bench(f"--ios 10 {FIRST}")
    assert [event.split()[0] for event in events] == [
        "pci_nvme_del_sq",
        "pci_nvme_mmio_shutdown_set",
    ]


def test_the_vfio_engine_fails_its_commands_when_the_drive_stops(guest):
    guest.load("vfio-pci")
    job = guest.start_io(f"ngbench -n2 {FIRST}", ios=500)
    guest.run(f"setpci -s {FIRST} COMMAND=0:4")
    result = job.wait()
    assert result.status == 1
    assert re.search(f"errno ({errno.EIO}|{errno.ETIMEDOUT}) ", result.stderr)


def test_a_ramp_is_run_but_not_counted(guest):
    guest.load()
    before = guest.block_stats()["rd_operations"]
    report = guest.bench(f"--ramp 2s --ios 50 -t1 {FIRST}")
    assert total(report, "read") == report["jobs"][0]["read"]["clat_ns"]["N"] == 50
    assert guest.block_stats()["rd_operations"] - before >= 50 + 128


def test_latency_in_detail_samples_submissions_and_averages_windows(guest):
    guest.load()
    (job,) = guest.bench(f"-d1 --latency-detail -r 400ms {FIRST}")["jobs"]
    latency, ours = job["read"]["clat_ns"], job["ngbench"]
    assert ours["submission_ns"]["N"] == -(-latency["N"] // 64)
    assert ours["submission_ns"]["max"] <= latency["max"]
    means = {int(ns): count for ns, count in ours["window_means_ns"].items()}
    assert 0 < sum(means.values()) <= ours["runtime_ns"] / 15e6
    assert latency["min"] * 0.99 <= min(means) <= max(means) <= latency["max"] * 1.01
    assert "needs -d1" in guest.refusal(f"ngbench --latency-detail {FIRST}")
