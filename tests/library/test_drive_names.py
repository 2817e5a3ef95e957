# SPDX-License-Identifier: GPL-2.0
"""The names of a drive, which ngbench and the ngpoll command look up with the same code."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ngpoll import Refusal
from ngpoll.drives import find_drive
from ngvm.boot import BUILD, PROJECT
from ngvm.machine import Drive, Machine, Namespace
from rig import DISK, FIRST, NODE, PCI, SECOND, shell

THIRD = "0000:03:00.0"
# The last two are controllers of one subsystem, and share its namespace.
pytestmark = pytest.mark.sequential
MACHINE = Machine(
    [
        Drive([Namespace(), Namespace()]),
        Drive([Namespace(properties={"shared": "on"})], subsystem={}),
        Drive([], {"subsys": "subsystem1", "serial": "NGPOLL1"}),
    ]
)
LOOK_UP = """
import json, sys
from ngpoll import Refusal, drives
for name in sys.argv[2:]:
    try:
        print(json.dumps(getattr(drives, sys.argv[1])(name), default=lambda drive: drive.address))
    except Refusal as refusal:
        print(json.dumps(str(refusal)))
"""


def look_up(guest, function, names):
    """In a directory whose files have the names of drives, and must not hide those."""
    (guest.exchange / "look_up.py").write_text(LOOK_UP)
    output = guest.run(
        "export LD_LIBRARY_PATH=$PWD/build/guest/lib PYTHONPATH=$PWD/userspace/python;"
        f"cd $(mktemp -d); touch NGPOLL0 nvme64; python3 -B /run/jobs/look_up.py {function} {names}"
    )
    return [json.loads(line) for line in output.splitlines()]


@given(
    bus=st.integers(0, 255),
    slot=st.integers(0, 31),
    function=st.integers(0, 7),
    form=st.sampled_from(["abc:{:02x}:{:02x}.{}", "0ABC:{:02X}:{:02X}.{}/2", " abc:{:x}:{:x}.{} "]),
)
def test_a_pci_address_is_the_same_however_it_is_typed(bus, slot, function, form):
    with pytest.raises(
        Refusal, match=f"no NVMe controller at 0abc:{bus:02x}:{slot:02x}.{function}"
    ):
        find_drive(form.format(bus, slot, function))


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("", "is not a node"),
        ("no-such-drive", "is not a node"),
        ("/dev/null", "is not an NVMe node"),
        ("/", "is not an NVMe node"),
        (__file__, "is not an NVMe drive on the PCI bus"),
    ],
)
def test_what_is_no_drive_is_refused_with_cause_and_remedy(name, cause):
    with pytest.raises(Refusal, match=f'{cause}.*"ngpoll list" shows'):
        find_drive(name)


def test_an_installed_ngpoll_finds_its_library_under_any_prefix(tmp_path):
    settings = f"BUILD={BUILD} PREFIX={tmp_path} UDEVDIR={tmp_path}/udev DESTDIR=/"
    shell(f"make -s {settings} install-tools", PROJECT)
    output = shell("! bin/ngpoll doctor no-such-drive 2>&1", tmp_path, LD_LIBRARY_PATH="")
    assert "no-such-drive is not a node" in output


def test_a_name_gives_its_controller_and_any_namespace_that_it_names(guest):
    guest.load(parameters=f"devices={FIRST}")
    guest.partition(DISK)
    names = f"1:0.0 NGPOLL0 nvme64 {NODE} nvme64n2 {FIRST}/2 {DISK}p1"
    *drives, refusal = look_up(guest, "find_drive", names)
    assert drives == [FIRST] * 6
    assert "is a partition, and this command works on a whole drive" in refusal
    assert f"If you mean all of it, name {FIRST}" in refusal
    *found, partition, too_large = look_up(guest, "find_namespace", f"{names} {FIRST}/{2**32 + 1}")
    assert found == [[FIRST, nsid] for nsid in (None, None, None, 1, 2, 2)]
    assert "is a partition" in partition
    assert "No such file" in too_large
    assert "IDs start at 1" in look_up(guest, "find_namespace", f"{FIRST}/0")[0]


def test_a_namespace_with_two_controllers_names_neither_but_can_be_measured(guest):
    guest.load("nvme")
    disk = guest.describe(SECOND)["block_node"]
    names = f"{disk} NGPOLL1 {guest.controller(THIRD)}"
    by_disk, by_serial, by_controller = look_up(guest, "find_drive", names)
    assert "could be any of 2 controllers. Give the PCI address" in by_disk
    assert "2 controllers have the serial number" in by_serial
    assert by_controller == THIRD
    guest.bench(f"--ios 1 {disk}")


def test_a_node_of_vfio_names_its_drive(guest):
    guest.load("vfio-pci")
    group = f"/dev/vfio/$(basename $(readlink {PCI}/iommu_group))"
    assert look_up(guest, "find_drive", group) == [FIRST]
