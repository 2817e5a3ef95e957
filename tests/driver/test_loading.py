# SPDX-License-Identifier: GPL-2.0
"""Which drives the module takes, what it calls them, and how it lets go."""

import errno

import pytest

from ngvm.boot import MODULE
from ngvm.machine import Drive, Machine, Namespace
from rig import FIRST, NODE, SECOND, total

pytestmark = pytest.mark.sequential
MACHINE = Machine(
    [Drive(), Drive([Namespace(properties={"nsid": 3}), Namespace(properties={"nsid": 7})])]
)
FIRST_NODES = {"nvme64", "ng64n1", "nvme64n1"}


def intree_takes(guest, address):
    guest.run(
        f"modprobe nvme; until [ -e /sys/bus/pci/devices/{address}/nvme/*/ng*n1 ]; do :; done"
    )


def hand_over(guest, address, driver):
    guest.run(
        f"cd /sys/bus/pci/devices/{address}; echo {driver} >driver_override;"
        f"[ ! -e driver ] || echo {address} >driver/unbind;"
        f"echo {address} >/sys/bus/pci/drivers_probe; echo >driver_override"
    )


def test_every_free_controller_and_namespace_gets_a_node(guest):
    guest.load()
    assert guest.nodes() == FIRST_NODES | {"nvme65", "ng65n1", "ng65n2", "nvme65n1", "nvme65n2"}
    assert guest.run("nvme get-ns-id /dev/ng65n2").strip().endswith(":7")
    assert guest.attempt("nvme get-ns-id /dev/nvme65").status != 0
    assert guest.read("/sys/class/ngpoll/nvme65/serial") == "NGPOLL1"
    assert guest.read("/sys/class/ngpoll/nvme65/address") == SECOND


def test_a_write_lands_in_the_namespace_of_its_node(guest):
    guest.load()
    assert guest.send("/dev/ng65n2", opcode=1, nsid=7)["res"] == 0
    assert guest.stored(0, 512, drive=1, namespace=2) == b"\xa5" * 512
    assert guest.stored(0, 512, drive=1, namespace=1) == bytes(512)


@pytest.mark.parametrize("order", ["ngpoll first", "in-tree first"])
def test_both_drivers_work_side_by_side(guest, order):
    if order == "ngpoll first":
        guest.load(parameters=f"devices={SECOND}")
        intree_takes(guest, FIRST)
    else:
        guest.load("nvme")
        guest.run(f"echo {SECOND} >/sys/bus/pci/drivers/nvme/unbind")
        guest.load()
    assert (guest.driver_of(FIRST), guest.driver_of(SECOND)) == ("nvme", "ngpoll")
    report = guest.bench(f"-u1 -n2 --rw randrw --destroy-data --verify --ios 500 {FIRST} {NODE}")
    assert [drive["driver"] for drive in report["ngbench"]["drives"]] == ["nvme", "ngpoll"]
    assert total(report, "read") + total(report, "write") == 1000


@pytest.mark.slow
def test_twenty_loads_and_unloads_leave_a_clean_log(guest):
    results = guest.run(
        f"for i in {{1..20}}; do insmod {MODULE}; send {NODE}; rmmod ngpoll; done"
    ).splitlines()
    assert [line.startswith('{"res": 0,') for line in results] == [True] * 20
    assert guest.take_log("--level=warn+") == ""
    assert guest.nodes() == set()


def test_unloading_deletes_the_queues_and_shuts_the_drive_down(guest):
    guest.load(parameters=f"devices={FIRST}")
    with guest.trace("pci_nvme_del_*", "pci_nvme_mmio_shutdown_set") as events:
        guest.unload()
    names = [event.split()[0] for event in events]
    assert names == ["pci_nvme_del_sq", "pci_nvme_del_cq"] * 8 + ["pci_nvme_mmio_shutdown_set"]


@pytest.mark.parametrize("devices", ["01:00.0", FIRST, "1:0.0", '"0A:00.0, 01:00.0,"'])
def test_devices_chooses_the_drives_however_an_address_is_typed(guest, devices):
    guest.load(parameters=f"'devices={devices}'")
    assert guest.nodes() == FIRST_NODES
    assert guest.driver_of(SECOND) is None


@pytest.mark.parametrize(
    ("parameter", "message"),
    [
        ("devices=nvme0", '"nvme0" is not a PCI address; write it like'),
        ("devices=01:00.0x", "is not a PCI address"),
        ("devices=01:20.0", "is not a PCI address"),
        ("io_queue_depth=1", "io_queue_depth must be a number from 2 to 4096"),
        ("io_queue_depth=4097", "io_queue_depth must be a number from 2 to 4096"),
        ("io_timeout=0", "io_timeout must be a number from 1 to"),
        ("drive_queues=01:00.0", "write each like 01:00.0:poll_queues=2"),
        ("drive_queues=01:00.0:poll=2", "write each like"),
        ("drive_queues=01:00.0:poll_queues=65536", "with counts up to 65535"),
        ("poll_queues=-1", "poll_queues must be a number from 0 to"),
    ],
)
def test_a_bad_parameter_is_refused_with_its_rule(guest, parameter, message):
    assert guest.attempt(f"insmod {MODULE} {parameter}").status != 0
    assert message in guest.take_log()
    assert guest.nodes() == set()


def test_it_takes_no_drive_from_another_driver_and_says_how_to_get_one(guest):
    guest.load("nvme")
    guest.load(parameters=f"devices={FIRST},09:00.0")
    assert guest.driver_of(FIRST) == "nvme"
    log = guest.take_log()
    assert f"{FIRST} stays with the nvme driver" in log
    assert "there is no device at 0000:09:00.0" in log
    assert 'no drive bound: none in devices= could be taken. Hand one over with "ngpoll bind' in log


def test_a_drive_that_comes_free_later_is_left_alone_until_overridden(guest):
    guest.load("nvme")
    guest.load()
    guest.run(f"rmmod nvme; echo {FIRST} >/sys/bus/pci/drivers_probe")
    assert guest.driver_of(FIRST) is None
    hand_over(guest, FIRST, "ngpoll")
    assert guest.nodes() == FIRST_NODES


def test_a_drive_keeps_its_name_whatever_the_order_and_whoever_is_missing(guest):
    guest.load(parameters=f"devices={SECOND},01:00.5,{FIRST}")
    drivers = "cd /sys/bus/pci/drivers/ngpoll"
    guest.run(f"{drivers}; echo {FIRST} >unbind; echo {SECOND} >unbind; echo {SECOND} >bind")
    assert guest.controller(SECOND) == "/dev/nvme66"
    guest.run(f"{drivers}; echo {FIRST} >bind")
    assert guest.controller(FIRST) == "/dev/nvme64"


# The in-tree driver warns at length if its disk's name is taken, so its drive has none.
@pytest.mark.machine(Machine([Drive(), Drive([])]))
def test_a_node_whose_name_the_in_tree_driver_takes_too_is_refused(guest):
    guest.run("modprobe -r nvme nvme-core")
    guest.load(parameters=f"devices={FIRST} first_instance=0")
    guest.run("modprobe nvme; until [ -e /sys/class/nvme/nvme0 ]; do :; done")
    assert "not unique" in guest.attempt("nvme id-ctrl /dev/nvme0").stderr
    for node in ("/dev/nvme0n1", "/dev/ng0n1"):
        assert guest.send(node, via="ioctl-admin", opcode=0x80, len=0)["res"] == -errno.ENOTUNIQ
    assert total(guest.bench("--engine batch --ios 10 /dev/ng0n1"), "read") == 10
    assert "load ngpoll with a higher first_instance" in guest.take_log()
    guest.run("rmmod nvme")
    assert "NGPOLL0" in guest.run("nvme id-ctrl /dev/nvme0")
    guest.take_log()


def test_udev_has_no_alias_to_load_it_by(guest):
    assert guest.run(f"modinfo -F alias {MODULE}") == ""
    assert guest.run(f"modinfo -F license {MODULE}") == "GPL\n"


def test_a_name_in_use_is_skipped(guest):
    guest.load("nvme")
    guest.load(parameters="first_instance=0")
    taken = {name for name in guest.nodes() if len(name) == len("nvme0") and "nvme" in name}
    assert taken == {"nvme0", "nvme1"}
    (kept,) = guest.run(f"ls /sys/bus/pci/devices/{SECOND}/nvme").split()
    guest.run(f"echo {FIRST} >/sys/bus/pci/drivers/nvme/unbind")
    (freed,) = taken - {kept}
    guest.run(f"touch /dev/{freed}")
    hand_over(guest, FIRST, "ngpoll")
    assert guest.run(f"ls /sys/class/ngpoll; rm /dev/{freed}").split() == ["nvme2"]


def test_the_drive_is_shut_down_before_the_machine_powers_off(guest, pool):
    guest.load(parameters=f"devices={FIRST}")
    guest.qmp("set-action", shutdown="pause")
    with guest.trace("pci_nvme_mmio_shutdown_set") as events:
        guest.start("busybox poweroff -f")
        guest.wait_until(lambda: guest.qmp("query-status")["status"] == "shutdown", "power-off")
    pool.discard()
    assert len(events) == 1
