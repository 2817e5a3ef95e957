# SPDX-License-Identifier: GPL-2.0
"""What physical drives do and QEMU's does not, by injection where it takes that."""

import json
import re
import struct

import pytest

from injection import RESET, inject
from ngvm.machine import Drive, Machine, Namespace
from rig import CONTROLLER, DISK, FIRST, NODE, PARAMETERS, PCI, trace_field
from workload import INTERRUPTED, under_load

MACHINE = Machine([Drive()])
MANY = 1000
REBIND = f"cd /sys/bus/pci/drivers/ngpoll; echo {FIRST} >unbind; echo {FIRST} >bind"
RESCAN = f"echo 1 >{CONTROLLER}/rescan_controller"


def test_the_optional_identify_page_is_asked_for_once_for_each_firmware(guest):
    guest.load(
        "ngpoll-inject", f"inject_refused_opcode=6 inject_refused_cns=6 inject_refusals={MANY}"
    )
    guest.run(f"{RESCAN}; {RESET}; {RESCAN}")
    assert guest.read(f"{PARAMETERS}/inject_refusals") == str(MANY - 1)
    assert guest.send()["res"] == 0
    inject(guest, refusals=0, firmware=1)
    with guest.trace("pci_nvme_identify_ctrl_csi") as asked:
        guest.run(f"{RESET}; {RESCAN}")
    assert len(asked) == 1


def pointers(guest, action):
    with guest.trace("pci_nvme_map_prp", "pci_nvme_map_sgl") as events:
        action()
    return {event.split()[0].rpartition("_")[2] for event in events}


def test_block_requests_go_by_sgls_only_where_their_segments_are_long(guest):
    guest.load()
    guest.run("sysctl vm.nr_hugepages=4")
    for options, expected in (
        ("-b512", "prp"),
        ("-b8k --huge-pages", "prp"),
        ("-b64k --huge-pages", "sgl"),
    ):
        command = f"--engine uring {options} -d4 --ios 20 {DISK}"
        assert pointers(guest, lambda command=command: guest.bench(command)) == {expected}, options
    fua = f"dd if=/dev/zero of={DISK} bs=4k seek=99 count=1 oflag=direct,dsync"
    assert pointers(guest, lambda: guest.run(fua)) == {"prp"}
    scattered = f"block-io scattered {DISK}"
    assert pointers(guest, lambda: guest.run(scattered)) == {"prp"}


@pytest.mark.parametrize(("quirks", "expected"), [("", "sgl"), ("no_sgl_for_dsm", "prp")])
def test_a_quirk_keeps_sgls_from_dataset_management_alone(guest, quirks, expected):
    guest.load(parameters=quirks and f"quirks=1b36:0010:{quirks}")
    ranges = {"opcode": 9, "len": 32, "cdw10": 1, "cdw11": 4}
    ranges["hex"] = struct.pack("<IIQIIQ", 0, 8, 0, 0, 8, 16).hex()
    for way in (
        {"via": "poll", "fixed": 1},
        {"via": "irq", "piece": 16, "gap": 8},
        {"via": "batch"},
    ):
        with guest.trace(
            "pci_nvme_dsm_deallocate", "pci_nvme_map_prp", "pci_nvme_map_sgl"
        ) as events:
            guest.send(**ranges, **way)
        assert f"pci_nvme_map_{expected}" in events[0], way
        assert [trace_field(event, "slba") for event in events[1:]] == [0, 16]
    assert pointers(guest, guest.send) == {"sgl"}


def test_queues_follow_the_size_that_the_drive_allows_after_a_reset(guest):
    guest.load("ngpoll-inject")
    with under_load(guest, INTERRUPTED):
        for mqes, size in ((7, 7), (0, 1023), (2, 2)):
            inject(guest, mqes=mqes)
            with guest.trace("pci_nvme_create_*") as created:
                guest.run(f"{RESET}; sleep 0.5")
            assert {trace_field(event, "qsize") for event in created} == {size}
            assert guest.read(f"{CONTROLLER}/sqsize") == str(size)
    guest.bench(f"--engine batch -d64 --rw randrw --destroy-data --verify --ios 500 {NODE}")


@pytest.mark.machine(Machine([Drive([Namespace(null=True)], {"mqes": 63})]))
@pytest.mark.parametrize(
    ("driver", "engine"), [("ngpoll", "uring_cmd"), ("ngpoll", "batch"), ("vfio-pci", "vfio")]
)
def test_a_quarter_of_a_polled_completion_queue_stays_free(guest, driver, engine):
    guest.load(driver)
    with guest.trace("pci_nvme_mmio_doorbell_*") as doorbells:
        guest.bench(f"--engine {engine} -d4 -s1 -c1 --ios 500 {FIRST}")
    since_return = [0]
    for event in doorbells:
        if "doorbell_sq" in event and trace_field(event, "sqid"):
            since_return[-1] += 1
        elif "doorbell_cq" in event and trace_field(event, "cqid"):
            since_return.append(0)
    assert 8 <= max(since_return) <= 48


def power_tables(guest):
    return re.findall(r"APST (\d): (\w+) (\w+) (\w+)", guest.take_log())


BOTH, SHALLOW, OFF = ("1", "6408", "7d010", "0"), ("1", "6408", "0", "0"), ("0",) * 4


@pytest.mark.parametrize(
    ("parameters", "table"),
    [
        ("", BOTH),
        ("default_ps_max_latency_us=39999", SHALLOW),
        ("default_ps_max_latency_us=0", OFF),
        ("quirks=1b36:0010:no_deepest_state", SHALLOW),
        ("quirks=1b36:0010:no_apst", OFF),
    ],
)
def test_power_states_are_set_at_the_start_and_after_a_reset(guest, parameters, table):
    guest.load("ngpoll-inject", f"inject_apst=1 {parameters}")
    guest.run(RESET)
    assert power_tables(guest) == [table] * 2


@pytest.mark.every_kernel
def test_power_states_follow_the_in_tree_drivers_limit(guest):
    theirs = "/sys/module/nvme_core/parameters/default_ps_max_latency_us"
    guest.run(f"modprobe nvme-core; echo 0 >{theirs}")
    guest.load("ngpoll-inject", "inject_apst=1")
    guest.run(f"echo 100000 >{theirs}; {REBIND}")
    assert power_tables(guest) == [OFF, BOTH]


@pytest.mark.every_kernel
def test_an_atomic_write_is_one_command_within_the_drives_unit_and_boundary(guest):
    guest.load("ngpoll-inject")
    files = "/sys/block/nvme64n1/queue/atomic_write_{unit_min,unit_max,boundary}_bytes"
    for blocks, boundary, limits in (
        (0, 0, [512, 512, 0]),
        (48, 96, [512, 512, 0]),
        (128, 32, [512, 16384, 16384]),
        (48, 64, [512, 16384, 32768]),
    ):
        inject(guest, atomic_blocks=blocks, atomic_boundary=boundary)
        guest.run(RESCAN)
        assert list(map(int, guest.read(files).split())) == limits
    guest.store(0, bytes(65536))
    with guest.trace("pci_nvme_write") as writes:
        guest.run(f"block-io atomic {DISK} 16384 16384")
        for offset, size in ((32768, 32768), (8192, 16384)):
            refused = guest.attempt(f"block-io atomic {DISK} {offset} {size}")
            assert "Invalid argument" in refused.stderr
    assert [trace_field(event, "count") for event in writes] == [16384]
    assert guest.stored(0, 65536) == bytes(16384) + b"a" * 16384 + bytes(32768)


TWIN = Drive([Namespace(properties={"eui64": 0x1234})])


@pytest.mark.machine(Machine([TWIN] * 4))
def test_drives_start_side_by_side_and_are_named_in_the_order_of_their_addresses(guest):
    with guest.trace("pci_nvme_mmio_start_success", "pci_nvme_identify_ctrl") as events:
        guest.load("ngpoll-inject", "inject_start_ms=2000 quirks=1b36:0010:^bogus_ids")
    assert ["start" in event for event in events] == [True] * 4 + [False] * 4
    assert guest.read("/sys/class/ngpoll/nvme*/serial").split() == [f"NGPOLL{n}" for n in range(4)]
    assert len(guest.nodes()) == 12
    assert guest.run("cd /sys/block; echo nvme*/eui") == "nvme64n1/eui\n"


@pytest.mark.machine(Machine([Drive(properties={"max_ioqpairs": 6})], cpus=4))
def test_a_drive_with_few_queues_keeps_half_of_them_for_ordinary_io(guest):
    guest.load()
    facts = f"{CONTROLLER}/{{queue_count,poll_queues,dedicated_queues}}"
    assert guest.read(facts).split() == ["7", "1", "2"]
    with guest.trace("pci_nvme_io_cmd") as events:
        guest.run(f"for cpu in 0 1 2 3; do taskset -c $cpu send {NODE} via=ioctl; done")
    assert len({trace_field(event, "sqid") for event in events}) == 3
    guest.run(f"echo 4 >{PARAMETERS}/dedicated_queues; {REBIND}")
    assert guest.read(facts).split() == ["7", "1", "4"]


VIRTUAL = {"sriov_max_vfs": 1, "sriov_vq_flexible": 3, "sriov_vi_flexible": 3, "msix_qsize": 65}
SHARED = Namespace(properties={"shared": "on"})


@pytest.mark.machine(Machine([Drive([SHARED], VIRTUAL, subsystem={})]))
def test_a_virtual_function_can_be_created_and_used_and_goes_before_its_parent(guest):
    function, manage = "0000:01:00.1", "nvme virt-mgmt /dev/nvme64 -c1"
    guest.load()
    guest.run(
        f"echo 0 >{PCI}/sriov_drivers_autoprobe; echo 1 >{PCI}/sriov_numvfs;"
        f"{manage} -r0 -n3 -a8; {manage} -r1 -n3 -a8; {manage} -r0 -n0 -a9"
    )
    assert "/dev/nvme65" in guest.run_ngpoll(f"bind {function}")
    assert json.loads(guest.run("nvme id-ctrl -o json /dev/nvme65"))["cntlid"] == 1
    assert "has virtual functions" in guest.ngpoll(f"unbind {FIRST}").stderr
    guest.unload()
    assert guest.read(f"{PCI}/sriov_numvfs") == "0"
