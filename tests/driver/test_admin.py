# SPDX-License-Identifier: GPL-2.0
"""Admin commands with effects, events, resets, sysfs and udev."""

import errno
import json

import pytest

from generate import RESET
from ngvm.machine import Drive, Machine, Namespace
from rig import DISK, FIRST, NODE, SECOND

CONTROLLER = "/dev/nvme64"
UUID = "11111111-2222-3333-4444-555555555555"
MACHINE = Machine(
    [
        Drive(
            [
                Namespace(properties={"shared": "off", "uuid": UUID, "eui64": 0x0102030405060708}),
                Namespace(properties={"detached": "on", "ms": 8}),
            ],
            {"serial": "A/B C"},
            subsystem={},
        ),
        Drive([Namespace(properties={"zoned": "on", "zoned.zone_size": 1 << 20})]),
    ]
)
ATTACH = {"opcode": 0x15, "nsid": 2, "len": 4096, "fill": 0, "hex": "01000000"}
SYSFS = "/sys/class/ngpoll/nvme64"
TRUE_IDS = "quirks=1b36:0010:^bogus_ids"


@pytest.mark.parametrize("via", ["admin", "irq-admin"])
def test_the_geometry_is_new_as_soon_as_a_format_returns(guest, via):
    guest.load()
    format_to = {"node": CONTROLLER, "via": via, "opcode": 0x80, "len": 0}
    read = {"node": NODE, "len": 512}
    replies = guest.send_all([format_to | {"cdw10": 4}, read, format_to, read])
    assert [reply["res"] for reply in replies] == [0, -errno.EINVAL, 0, 0]


@pytest.mark.parametrize(("node", "start_mib"), [(DISK, 0), (f"{DISK}p1", 1)])
def test_a_format_leaves_no_old_blocks_in_the_cache_of_an_open_node(guest, node, start_mib):
    guest.load()
    guest.partition(DISK)
    guest.store((start_mib + 1) << 20, b"old")
    read = f"dd if={node} bs=1M skip=1 count=1 status=none | tr -d '\\0'"
    format_it = f"send {CONTROLLER} via=admin opcode=0x80 len=0 >/dev/null"
    assert guest.run(f"exec 3<{node}; {read}; {format_it}; {read}") == "old"


@pytest.mark.parametrize("via", ["admin", "irq-admin"])
def test_nodes_come_and_go_with_attach_and_detach(guest, via):
    guest.load(parameters=f"devices={FIRST}")
    attach = ATTACH | {"node": CONTROLLER, "via": via}
    read = {"node": "/dev/ng64n2", "nsid": 2, "mlen": 8}
    assert [reply["res"] for reply in guest.send_all([attach, read])] == [0, 0]
    detach = " ".join(f"{key}={value}" for key, value in (attach | {"cdw10": 1}).items())
    flush = "import fcntl; fcntl.ioctl(5, 0xC0484E43, bytes([0, 0, 0, 0, 2]) + bytes(67))"
    result = guest.attempt(
        f"exec 5</dev/ng64n2; send {CONTROLLER} {detach}; ls /dev/ng*; python3 -c '{flush}'"
    )
    assert NODE in result.stdout
    assert "ng64n2" not in result.stdout
    assert "No such device" in result.stderr


@pytest.mark.slow
@pytest.mark.machine(
    Machine(
        [
            Drive([Namespace(properties={"detached": "on"})], subsystem={}),
            Drive([], {"subsys": "subsystem0", "serial": "NGPOLL0"}),
        ]
    )
)
@pytest.mark.parametrize("masked", [False, True], ids=["interrupts", "no interrupts"])
def test_an_event_adds_and_removes_a_node_that_another_controller_attached(guest, masked):
    guest.load()
    guest.mask_interrupts(SECOND, masked)
    to_the_second = ATTACH | {"via": "admin", "nsid": 1, "hex": "01000100"}
    for _ in range(2):
        assert guest.send(CONTROLLER, **to_the_second)["res"] == 0
        guest.eventually(lambda: "ng65n1" in guest.nodes(), "the node to come")
        # This waits for the new disk's partition scan, whose reads a detach would fail.
        guest.run("nvme ns-rescan /dev/nvme65")
        assert guest.send(CONTROLLER, cdw10=1, **to_the_second)["res"] == 0
        guest.eventually(lambda: "ng65n1" not in guest.nodes(), "the node to go")
        guest.run("nvme reset /dev/nvme65")


@pytest.mark.parametrize("polled", [0, 1])
def test_resets_and_rescans_under_a_verifying_load_lose_nothing(guest, polled):
    guest.load()
    job = guest.start_io(
        f"exec ngbench -p{polled} -n2 -d16 --size 4m --rw randrw --destroy-data --verify {NODE}"
    )
    with guest.trace("pci_nvme_mmio_start_success") as starts:
        guest.run(
            f"for i in 1 2 3; do echo 1 >{SYSFS}/reset_controller & reset=$!;"
            f"nvme ns-rescan {CONTROLLER} & nvme reset {CONTROLLER}; wait $reset; wait; done"
        )
    job.signal("INT")
    assert job.wait().status == 0
    # A reset joins one that is under way, so each pair starts the controller once or twice.
    assert 3 <= len(starts) <= 6
    assert guest.read(f"{SYSFS}/state") == "live"


def test_a_reset_ends_a_stuck_command_and_the_open_file_goes_on(guest):
    guest.load(parameters="io_queue_depth=4")
    with guest.throttled(bytes_per_second=64):
        burst = guest.start_io(f"taskset -c 0 ring-cases burst {NODE} irq 10")
        with guest.trace("pci_nvme_mmio_start_success") as starts:
            reset = guest.start(f"send {CONTROLLER} via=request request={RESET}")
            guest.eventually(lambda: "resetting" in guest.take_log(), "the reset to begin")
            assert '"res": 0,' in reset.wait().stdout
    results = [int(line) for line in burst.wait().stdout.split()]
    assert len(starts) == 1
    assert 1 <= results.count(-errno.EINTR) <= 3
    assert results.count(-errno.EINTR) + results.count(0) == 10


def test_unbinding_during_resets_and_formats_leaves_nothing_behind(guest):
    guest.load()
    guest.run(
        f"for i in 1 2 3 4; do"
        f"  while echo 1 >{SYSFS}/reset_controller; do :; done 2>/dev/null &"
        f"  while send {CONTROLLER} via=irq-admin opcode=0x80 len=0; do :; done &>/dev/null &"
        f"  sleep 0.$((i * 2)); echo {FIRST} >/sys/bus/pci/drivers/ngpoll/unbind; wait;"
        f"  echo {FIRST} >/sys/bus/pci/drivers/ngpoll/bind; done"
    )
    assert guest.send()["res"] == 0


def test_a_command_that_asks_for_more_than_its_buffer_holds_fills_only_that(guest):
    guest.load()
    effects = {"node": CONTROLLER, "via": "admin", "opcode": 2, "nsid": 0, "digest": 1}
    identify = effects | {"opcode": 6, "cdw10": 1}

    def log(dwords, size, **more):
        return effects | {"cdw10": (dwords - 1 & 0xFFFF) << 16 | 5, "len": size} | more

    pairs = [(log(1024, 4096), log(dwords, 4096)) for dwords in (1025, 5000)]
    pairs += [(log(4, 16), log(1024, 16, via="irq-admin", offset=1))]
    pairs += [(identify | {"len": 24}, identify | {"len": 24, "uid": 65534})]
    for exact, short in map(guest.send_all, pairs):
        assert exact == short
        assert (short["res"], short["guards_intact"]) == (0, True)

    past_the_limit = log(1024, 4096, cdw11=0x100)
    sends = effects | {"opcode": 0x11, "cdw10": 1024, "len": 4096}
    assert {reply["res"] for reply in guest.send_all([past_the_limit, sends])} == {-errno.EINVAL}


def test_every_call_works_from_a_32_bit_program(guest):
    guest.load()
    lines = [line.split() for line in guest.run(f"calls-i386 {NODE} {CONTROLLER}").splitlines()]
    vendor_id_low_byte = 0x36
    for name, result, first_byte in lines:
        data = vendor_id_low_byte if "ADMIN" in name else 32 if "IO" in name else 0
        assert (name, int(result), int(first_byte)) == (name, int(name == "ID"), data)
    assert len(lines) == 13


def test_sysfs_has_the_in_tree_drivers_attributes_with_the_same_values(guest):
    of_controller = "model serial firmware_rev state numa_node address transport cntlid subsysnqn"
    of_namespace = "nsid csi size metadata_bytes wwid queue/logical_block_size"
    seen = []
    for driver in ("nvme", "ngpoll"):
        guest.switch(driver, f"dedicated_queues=0 {TRUE_IDS}" if driver == "ngpoll" else "")
        drive = guest.describe(SECOND)
        controller = f"/sys/class/{driver}/{guest.controller(SECOND).removeprefix('/dev/')}"
        node = drive["block_node" if driver == "nvme" else "generic_node"]
        kind = "block" if driver == "nvme" else "ngpoll-generic"
        namespace = f"/sys/class/{kind}/{node.removeprefix('/dev/')}"
        seen.append(
            guest.run(
                f"cd {controller}; grep . {of_controller} sqsize queue_count;"
                f"cd {namespace}; grep . {of_namespace} queue/max_hw_sectors_kb"
            ).splitlines()
        )
    assert seen[0] == seen[1]
    assert guest.run("cd /sys/class/ngpoll-generic/ng64n1; cat wwid uuid eui").splitlines() == [
        f"uuid.{UUID}",
        UUID,
        "01 02 03 04 05 06 07 08",
    ]


def test_the_queue_counters_agree_with_the_device(guest):
    guest.load(parameters="io_queue_depth=16")
    with guest.trace("pci_nvme_mmio_doorbell_*") as doorbells:
        guest.run(f"ring-cases burst {NODE} poll 100")
    lines = guest.run(f"cd {SYSFS}/queue2; grep . *").split()
    assert {name: int(value) for name, value in (line.split(":") for line in lines)} == {
        "polled": 1,
        "dedicated": 0,
        "leased": 0,
        "submitted": 100,
        "completed": 100,
        "bytes": 100 * 512,
        "backlogged": 85,
        **dict.fromkeys(("errors", "holder", "in_flight", "waiting"), 0),
        "doorbells": len(doorbells),
    }


def test_udev_makes_stable_links_that_the_tools_take(guest):
    guest.load(parameters=TRUE_IDS)
    guest.run_udev("-s ngpoll-generic")
    links = set(guest.run("ls /dev/ngpoll/by-id").split())
    assert {f"nvme-uuid.{UUID}", "nvme-QEMU_NVMe_Ctrl_A_B_C_1"} <= links
    assert guest.describe(f"/dev/ngpoll/by-id/nvme-uuid.{UUID}")["path"] == NODE
    guest.take_log()


def test_a_zoned_namespace_takes_appends_and_management(guest):
    guest.load(parameters=f"devices={SECOND}")
    assert guest.read("/sys/class/ngpoll-generic/ng64n1/csi") == "2"
    append = {"node": NODE, "opcode": 0x7D, "cdw10": 2048, "len": 1024, "cdw12": 1}
    replies = guest.send_all([append, append | {"via": "ioctl64"}, append | {"len": 512}])
    assert [(reply["res"], reply["result"]) for reply in replies] == [
        (0, 2048),
        (0, 2050),
        (-errno.EINVAL, 0),
    ]
    zones = json.loads(guest.run(f"nvme zns report-zones -d 2 -o json {NODE}"))["zone_list"]
    assert [zone["wp"] for zone in zones] == [0, 2052]
