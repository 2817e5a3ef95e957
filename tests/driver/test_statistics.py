# SPDX-License-Identifier: GPL-2.0
"""What monitors see: the disk's statistics and the temperature sensors."""

import json
import struct
from contextlib import contextmanager
from types import SimpleNamespace

import pytest

from injection import RESET, inject
from ngvm.machine import Drive, Machine, Namespace
from rig import CONTROLLER, DISK, FIRST, NODE, PARAMETERS, SECOND
from workload import INTERRUPTED, under_load

MIB = 1 << 20
LATENCY_MS = 40
MACHINE = Machine(
    [Drive([Namespace(), Namespace(null=True, latency_ms=LATENCY_MS), Namespace(block_size=4096)])]
)
SLOW_NODE, SLOW_DISK = "/dev/ng64n2", "/dev/nvme64n2"
FIELDS = [
    *("reads", "_", "read_sectors", "read_ms", "writes", "_", "write_sectors", "write_ms"),
    *("in_flight", "busy_ms", "waiting_ms"),
    *("discards", "_", "discard_sectors", "_", "flushes", "_"),
]
IOSTATS = "/sys/block/nvme64n1/queue/iostats"
MIX = "--rw randrw --rwmixread 70 --destroy-data"
# Each differs in the path by which its commands are posted or reaped.
LOADS = [
    "--engine uring_cmd",
    "--engine uring_cmd -p0 -B0",
    "--engine uring_cmd -b64k -B0 -d8",
    "--engine batch -d600 -s600 -c600",
    "--engine batch -d600 -s600 -c600 -p0",
    "--engine batch -d1",
    "--engine batch -b64k -d8 --pool",
]


def statistics(guest, disk=DISK):
    text = guest.read(f"/sys/class/block/{disk.removeprefix('/dev/')}/stat")
    return dict(zip(FIELDS, map(int, text.split()), strict=True))


@contextmanager
def counted(guest, disk=DISK):
    """Yield what has, after the block, the growth of each field."""
    growth, before = SimpleNamespace(), statistics(guest, disk)
    yield growth
    vars(growth).update({name: n - before[name] for name, n in statistics(guest, disk).items()})


@contextmanager
def as_the_drive_counts(guest, disk=DISK, namespace=1):
    before = guest.block_stats(namespace=namespace)
    with counted(guest, disk) as ours:
        yield ours
    drive = {
        name: guest.block_stats(namespace=namespace)[name] - before[name]
        for name in ("rd_operations", "rd_bytes", "wr_operations", "wr_bytes")
    }
    assert [ours.reads, ours.read_sectors * 512, ours.writes, ours.write_sectors * 512] == list(
        drive.values()
    )
    assert ours.in_flight == 0


@pytest.mark.every_kernel
@pytest.mark.parametrize("parameters", ["", "io_queue_depth=8"], ids=["deep", "backlogged"])
def test_every_path_counts_what_the_drive_counts(guest, parameters):
    guest.load(parameters=parameters)
    for options in LOADS:
        with as_the_drive_counts(guest) as ours:
            guest.bench(f"{options} {MIX} --ios 700 {FIRST}/1")
        assert (ours.reads + ours.writes, ours.flushes) == (700, 1), options


def test_vectored_commands_count_too(guest):
    guest.load()
    with as_the_drive_counts(guest):
        job = guest.start_io(f"exec gather-writes {FIRST}/1", "wr_operations", 500)
        job.signal("INT")
        job.wait()
        guest.await_close()


def test_iostat_shows_it_and_block_requests_count_once(guest):
    before = guest.block_stats()
    guest.load()
    for engine in ("batch", "uring_cmd", "uring"):
        guest.bench(f"--engine {engine} {MIX} -b8k --ios 300 {FIRST}/1")
    report = json.loads(guest.run("iostat -dk -o JSON nvme64n1"))
    (disk,) = report["sysstat"]["hosts"][0]["statistics"][0]["disk"]
    drive = guest.block_stats()
    assert [disk["kB_read"], disk["kB_wrtn"]] == [
        (drive[name] - before[name]) // 1024 for name in ("rd_bytes", "wr_bytes")
    ]


@pytest.mark.parametrize("via", ["poll", "irq", "ioctl", "batch", "batch-irq"])
def test_each_kind_of_command_counts_in_its_own_field(guest, via):
    guest.load()
    ranges = struct.pack("<IIQIIQ", 0, 3, 100, 0, 7, 200).hex()
    command = {"node": "/dev/ng64n3", "nsid": 3, "via": via}
    with counted(guest, "/dev/nvme64n3") as ours:
        replies = guest.send_all(
            command | settings
            for settings in (
                {"opcode": 0x08, "len": 0, "cdw12": 4},
                {"opcode": 0x05, "len": 8192, "cdw12": 1, "fill": 0},
                {"opcode": 0x09, "len": 32, "hex": ranges, "cdw10": 1, "cdw11": 4},
                {"opcode": 0x09, "len": 32, "hex": ranges, "cdw10": 1, "cdw11": 1},
                {"opcode": 0x00, "len": 0},
                {"opcode": 0x0C, "len": 0},
            )
        )
    assert [reply["res"] for reply in replies] == [0] * 6
    assert (ours.writes, ours.write_sectors, ours.reads, ours.read_sectors) == (1, 40, 1, 16)
    assert (ours.discards, ours.discard_sectors, ours.flushes, ours.in_flight) == (1, 80, 1, 0)


@pytest.mark.parametrize(
    ("engine", "depth", "parameters"),
    [
        ("uring_cmd", 4, ""),
        ("batch", 4, ""),
        ("batch", 1, ""),
        ("batch -p0", 4, ""),
        ("uring_cmd", 4, "io_queue_depth=2"),
    ],
)
def test_the_times_add_up(guest, engine, depth, parameters):
    """With a steady depth, the time that the reads wait is the depth times the busy time."""
    guest.load(parameters=parameters)
    with counted(guest, SLOW_DISK) as ours:
        report = guest.bench(f"--engine {engine} -d{depth} -s1 -c1 --ios 60 {SLOW_NODE}")
        guest.run("sleep 1")
    runtime_ms = report["jobs"][0]["job_runtime"]
    assert (ours.reads, ours.write_ms) == (60, 0)
    assert 0.9 * 60 * LATENCY_MS <= ours.read_ms <= (depth + 0.1) * runtime_ms
    assert ours.read_ms / (depth + 0.1) <= ours.busy_ms <= 2 * ours.read_ms / depth
    assert ours.busy_ms <= runtime_ms + 300, "the idle second does not count"


@pytest.mark.parametrize("engine", ["uring_cmd -d8 -c8", "batch -d8 -c8", "batch -d1"])
def test_a_stalled_drive_shows_as_busy_and_iostats_can_change_under_it(guest, engine):
    guest.load()
    with guest.throttled(bytes_per_second=1024):
        job = guest.start_io(f"exec ngbench --engine {engine} {NODE}")
        with counted(guest) as ours:
            guest.run("sleep 1")
        assert statistics(guest)["in_flight"] in range(1, 9)
        assert ours.busy_ms >= 990
    for setting in "0101":
        guest.run(f"echo {setting} >{IOSTATS}; sleep 0.3")
    job.signal("INT")
    assert job.wait().status == 0
    assert statistics(guest)["in_flight"] == 0


@pytest.mark.machine(Machine())
def test_io_on_the_controllers_node_counts_in_its_only_disk(guest):
    guest.load()
    with as_the_drive_counts(guest) as ours:
        assert guest.send("/dev/nvme64", via="ioctl")["res"] == 0
    assert ours.reads == 1


def test_nothing_is_counted_without_iostats(guest):
    guest.load()
    guest.bench(f"--engine batch --ios 100 {NODE}")
    guest.run(f"echo 0 >{IOSTATS}")
    with counted(guest) as ours:
        for options in LOADS:
            guest.bench(f"{options} {MIX} --ios 100 {FIRST}/1")
    assert set(vars(ours).values()) == {0}


def test_a_ring_on_a_partition_counts_there_and_in_the_disk(guest):
    guest.load()
    guest.run(f"set-partition add {DISK} 1 {MIB} {8 * MIB}")
    for mode in ("-p1", "-p0", "-d1"):
        with as_the_drive_counts(guest), as_the_drive_counts(guest, f"{DISK}p1") as ours:
            guest.bench(f"--engine batch {mode} {MIX} --ios 300 {DISK}p1")
        assert (ours.reads + ours.writes, ours.flushes) == (300, 1)


def test_nothing_stays_in_flight_after_a_reset(guest):
    guest.load()
    with under_load(guest, INTERRUPTED):
        guest.run(RESET)
    assert statistics(guest)["in_flight"] == 0
    assert guest.read(f"{CONTROLLER}/resets") == "1"


TWO_DRIVES = Machine([Drive(), Drive()])


@pytest.mark.machine(TWO_DRIVES)
def test_the_sensors_are_those_of_the_in_tree_driver(guest):
    guest.load(parameters=f"devices={FIRST}")
    guest.run(
        f"modprobe nvme; until [ -e /sys/bus/pci/devices/{SECOND}/nvme/*/hwmon* ]; do :; done"
    )
    chips = json.loads(guest.run("sensors -j"))
    assert chips["nvme-pci-0100"] == chips["nvme-pci-0200"]
    kelvin = json.loads(guest.run("nvme smart-log -o json /dev/nvme64"))["temperature"]
    assert chips["nvme-pci-0100"]["Composite"]["temp1_input"] == pytest.approx(kelvin - 273.15)

    guest.run(f"cd {CONTROLLER}/hwmon*; echo 29850 >temp1_max; echo -999999 >temp1_min")
    assert guest.read(f"{CONTROLLER}/hwmon*/temp1_{{max,min,alarm}}").split() == [
        "29850",
        "-273150",
        "1",
    ]
    guest.run(f"echo 69850 >$(echo {CONTROLLER}/hwmon*)/temp1_max")
    guest.take_log()


@pytest.mark.machine(TWO_DRIVES)
def test_only_the_sensors_that_a_drive_has_are_shown_and_none_is_read_during_a_reset(guest):
    quirks = "quirks=1b36:0010:no_sensor_limits:fixed_temperature_limits"
    guest.load("ngpoll-inject", f"devices={FIRST} inject_sensors=0x82 {quirks}")
    (chip,) = json.loads(guest.run("sensors -j")).values()
    assert list(chip) == ["Adapter", "Composite", "Sensor 2", "Sensor 8"]
    assert chip["Sensor 8"] == {"temp9_input": pytest.approx(308 - 273.15)}
    assert guest.run(f"stat -c%a {CONTROLLER}/hwmon*/temp1_max") == "444\n"

    inject(guest, start_ms=3000)
    result = guest.attempt(
        f"{RESET} & until [ $(<{CONTROLLER}/state) = resetting ]; do :; done;"
        f"cat {CONTROLLER}/hwmon*/temp1_input; wait $!"
    )
    assert "temporarily unavailable" in result.stderr
    assert result.status == 0
    guest.run(f"echo 0 >{PARAMETERS}/inject_start_ms; cat {CONTROLLER}/hwmon*/temp1_input")
