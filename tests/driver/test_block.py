# SPDX-License-Identifier: GPL-2.0
"""The block node: its limits, commands, errors and names, beside the in-tree driver's."""

import errno
import json
import random

import pytest

from ngvm.machine import Drive, Machine, Namespace
from rig import DISK, FIRST, NOBODY, NODE, PARAMETERS, SECOND, trace_field

MIB = 1 << 20
BAD_SECTOR = 4096
ZONED = {"zoned": "on", "zoned.zone_size": MIB, "zoned.max_open": 4, "zoned.max_active": 6}
OTHERS = {
    "large blocks": Namespace(8 * MIB, block_size=4096),
    "metadata": Namespace(8 * MIB, properties={"ms": 8}),
    "protected": Namespace(8 * MIB, properties={"ms": 8, "pi": 1}),
    "protected, type 3": Namespace(8 * MIB, properties={"ms": 8, "pi": 3}),
    "protected, long guard": Namespace(8 * MIB, properties={"ms": 16, "pi": 1, "pif": 2}),
    "protected, with more metadata": Namespace(8 * MIB, properties={"ms": 64, "pi": 1}),
    "protected, extended": Namespace(8 * MIB, properties={"ms": 8, "pi": 1, "mset": 1}),
    "extended": Namespace(8 * MIB, properties={"ms": 64, "mset": 1}),
    "zoned": Namespace(16 * MIB, block_size=4096, properties=ZONED),
    "faulty": Namespace(8 * MIB, bad_sector=BAD_SECTOR),
}
pytestmark = pytest.mark.sequential
MACHINE = Machine([Drive(), Drive(list(OTHERS.values()))], iommu="translate")
QUEUE_FILES = (
    "logical_block_size physical_block_size minimum_io_size optimal_io_size max_hw_sectors_kb "
    "atomic_write_* write_cache fua rotational discard_max_hw_bytes max_discard_segments "
    "write_zeroes_max_bytes zoned nr_zones chunk_sectors max_*zones "
    "zone_append_max_bytes io_poll dma_alignment"
)
FUA = 1 << 30


def other(name):
    return f"/dev/nvme65n{list(OTHERS).index(name) + 1}"


def disks(guest, address):
    """In the order of their namespaces, which the in-tree driver's names need not follow."""
    lines = guest.run(
        f"grep -Hx {address} /sys/block/nvme*/device/address | cut -d/ -f4 |"
        "while read -r name; do echo $(</sys/block/$name/nsid) $name; done | sort -n"
    )
    return [f"/dev/{name}" for name in lines.split()[1::2]]


def errno_of(guest, statement):
    script = (
        f"import fcntl, mmap, os, sys\ntry: {statement}\nexcept OSError as e: sys.exit(e.errno)"
    )
    (guest.exchange / "statement.py").write_text(script)
    return guest.attempt("python3 /run/jobs/statement.py").status


@pytest.mark.every_kernel
def test_every_format_has_the_limits_that_the_in_tree_driver_gives_it(guest):
    seen = {}
    for driver in ("nvme", "ngpoll"):
        guest.switch(driver)
        names = " ".join(disk.removeprefix("/dev/") for disk in disks(guest, SECOND))
        seen[driver] = guest.run(
            f"for name in {names}; do cd /sys/block/$name; grep -H . nsid size ro removable;"
            "[ $(<size) = 0 ] && continue; grep -H . integrity/{format,tag_size} wwid;"
            f"cd queue; shopt -s nullglob; grep -H . {QUEUE_FILES}; done"
        ).splitlines()
        guest.take_log()
    assert seen["ngpoll"] == seen["nvme"]
    assert seen["ngpoll"].count("size:0") == 1


def test_discards_have_the_granularity_that_the_drive_prefers(guest):
    guest.load()
    preferred = (json.loads(guest.run(f"nvme id-ns -o json {DISK}"))["npdg"] + 1) * 512
    assert int(guest.run(f"lsblk -bdno DISC-GRAN {DISK}")) == preferred > 512


@pytest.mark.parametrize("pointers", ["use_sgl=1", "use_sgl=0"])
def test_any_size_and_alignment_reaches_the_right_blocks(guest, pointers):
    guest.load(parameters=f"{pointers} io_queue_depth=16")
    content = random.Random(pointers).randbytes(3 * MIB + 512)
    (guest.exchange / "content").write_bytes(content)
    for size, flag in (("4M", "direct"), ("12800", "direct"), ("64k", "nocache")):
        guest.store(512, bytes(len(content)))
        guest.run(
            f"dd if=/run/jobs/content of={DISK} bs={size} seek=512B oflag={flag} conv=fsync;"
            f"dd if={DISK} bs={size} skip=512B count={len(content)}B iflag={flag} |"
            "cmp - /run/jobs/content"
        )
        assert guest.stored(512, len(content)) == content
    guest.run(
        f"fio --name=v --filename={DISK} --direct=1 --ioengine=io_uring --hipri --iodepth=64 "
        "--iodepth_batch=16 --rw=randwrite --bsrange=512-256k --iomem_align=1028 --size=8m "
        "--verify=crc32c --verify_state_save=0 --verify_fatal=1"
    )


@pytest.mark.every_kernel
def test_each_format_with_metadata_holds_data_for_both_drivers(guest):
    usable = [i for i, name in enumerate(OTHERS) if "protected" in name or name == "metadata"]
    check = "cmp -n 544K -i 0:68K /tmp/content $disk"
    write = "dd if=/tmp/content of=$disk bs=68k seek=1 oflag=direct"
    for driver, steps in (("ngpoll", [write]), ("nvme", [check, write]), ("ngpoll", [check])):
        guest.switch(driver)
        found = disks(guest, SECOND)
        for step in steps:
            if step == write:
                guest.run("head -c 544K /dev/urandom >/tmp/content")
            guest.run(f"for disk in {' '.join(found[i] for i in usable)}; do {step}; done")
    guest.take_log()


def test_a_block_that_fails_its_guard_is_an_error_and_not_data(guest):
    guest.load()
    disk, nsid = other("protected"), list(OTHERS).index("protected") + 1
    guest.run(f"dd if=/dev/urandom of={disk} bs=4k count=2 seek=256 oflag=direct")
    guest.store(MIB + 4096, b"changed behind the drive's back", drive=1, namespace=nsid)
    read = f"os.preadv(os.open('{disk}', os.O_DIRECT), [mmap.mmap(-1, 4096)], %d)"
    assert [errno_of(guest, read % offset) for offset in (MIB, MIB + 4096)] == [0, errno.EILSEQ]
    guest.take_log()


def test_a_format_that_cannot_be_a_disk_says_so_and_keeps_its_passthrough(guest):
    guest.load()
    name = other("extended").removeprefix("/dev/")
    assert f"{name} has size 0, because its metadata is not in a separate" in guest.take_log()
    nsid = int(guest.read(f"/sys/block/{name}/nsid"))
    assert guest.send(other("extended"), via="ioctl", nsid=nsid, len=576)["res"] == 0


@pytest.mark.every_kernel
def test_zones_are_reported_written_appended_to_and_managed(guest):
    guest.load()
    disk = other("zoned")
    guest.run(
        f"fio --name=z --filename={disk} --direct=1 --zonemode=zbd --max_open_zones=3 --size=4m "
        "--ioengine=libaio --iodepth=8 --rw=randwrite --bs=16k --verify=crc32c "
        f"--verify_state_save=0; blkzone reset {disk}; blkzone finish -o 2048 -c 1 {disk};"
        f"dd if=/dev/zero of={disk} bs=8k count=1 oflag=direct; blkzone close -c 1 {disk};"
        f"blkzone open -o 4096 -c 1 {disk}"
    )
    report = guest.run(f"blkzone report {disk}").splitlines()
    assert [line.split("(")[1][:2] for line in report] == ["cl", "fu", "oe"] + ["em"] * 13
    assert "wptr 0x000010" in report[0]
    too_many = guest.attempt(f"blkzone open -o 8192 -c 8 {disk}")
    assert "Too many references" in too_many.stderr
    guest.run(f"blkzone reset {disk}")
    guest.take_log()


def test_flush_and_fua_reach_the_drive(guest):
    guest.load()
    write = f"dd if=/dev/zero of={DISK} bs=4k count=1"
    with guest.kernel_trace() as events:
        guest.run("echo 1 >/sys/kernel/tracing/events/ngpoll/ngpoll_submit/enable")
        guest.run(f"{write} oflag=direct conv=fsync; {write} oflag=direct,dsync")
    sent = [(trace_field(event, "opcode"), trace_field(event, "cdw12") & FUA) for event in events]
    assert sent[:3] == [(1, 0), (0, 0), (1, FUA)]


@pytest.mark.parametrize(("option", "opcode"), [("", "DSM"), ("--zeroout", "WRITE_ZEROES")])
def test_discard_and_write_zeroes_touch_their_range_alone(guest, option, opcode):
    guest.load()
    guest.store(0, b"\xff" * 4 * MIB)
    with guest.trace("pci_nvme_io_cmd", "pci_nvme_dsm_deallocate") as events:
        guest.run(f"blkdiscard -f {option} -o 1M -l 2M {DISK}")
    assert any(f"NVME_NVM_CMD_{opcode}'" in event for event in events)
    assert not any("NVME_NVM_CMD_WRITE'" in event for event in events)
    after = guest.stored(0, 4 * MIB)
    assert after[:MIB] == after[-MIB:] == b"\xff" * MIB
    if option:
        assert after[MIB:-MIB] == bytes(2 * MIB)
    else:
        (only,) = (event for event in events if "deallocate" in event)
        assert (trace_field(only, "slba"), trace_field(only, "nlb")) == (2048, 4096)


def test_a_media_error_is_retried_and_reported_as_the_in_tree_driver_does(guest):
    seen = {}
    for driver in ("nvme", "ngpoll"):
        guest.switch(driver)
        disk = disks(guest, SECOND)[-1]
        call = f"os.p%sv(os.open('{disk}', os.O_DIRECT | os.O_RDWR), [mmap.mmap(-1, 512)], %d)"
        with guest.trace("pci_nvme_read", "pci_nvme_write") as events:
            errors = [errno_of(guest, call % (way, BAD_SECTOR * 512)) for way in ("read", "write")]
        seen[driver] = (errors, len(events), errno_of(guest, call % ("read", 0)))
        guest.take_log()
    assert seen["ngpoll"] == seen["nvme"] == ([errno.ENODATA] * 2, 12, 0)


def test_passthrough_on_a_partition_needs_root(guest):
    guest.load()
    guest.partition(DISK)
    guest.run(f"chmod 666 {DISK} {DISK}p1")
    results = {
        (user, node): guest.send(node, via="ioctl", opener=user)["res"]
        for user in (0, 65534)
        for node in (DISK, f"{DISK}p1")
    }
    assert results.pop((65534, f"{DISK}p1")) == -errno.EACCES
    assert set(results.values()) == {0}
    assert "Permission denied" in guest.attempt(f"{NOBODY} nvme id-ctrl {DISK}p1").stderr
    assert json.loads(guest.run(f"nvme id-ns -o json {DISK}"))["nsze"] == 64 * MIB // 512
    guest.run(f"echo marker | dd of={DISK}p1 conv=fsync")
    assert guest.stored(MIB, 7) == b"marker\n"
    guest.store(0, bytes(512))


def test_the_disk_has_its_new_shape_as_soon_as_a_format_returns(guest):
    guest.load()
    shape = f"blockdev --getss --getsize64 {DISK}"
    shapes = [
        guest.run(f"send /dev/nvme64 via=admin opcode=0x80 cdw10={lbaf} len=0 >/dev/null; {shape}")
        for lbaf in (4, 1, 0)
    ]
    assert [list(map(int, shape.split())) for shape in shapes] == [
        [4096, 64 * MIB],
        [512, 64 * MIB // 520 * 512],
        [512, 64 * MIB],
    ]
    guest.take_log()


def test_a_namespace_that_turns_read_only_or_shrinks_shows_on_its_disk(guest):
    guest.load("ngpoll-inject", f"devices={FIRST}")
    for protected, blocks in ((1, 1000), (0, 2000)):
        guest.run(
            f"cd {PARAMETERS}; echo {protected} >inject_protected; echo {blocks} >inject_blocks;"
            "nvme ns-rescan /dev/nvme64"
        )
        assert guest.run(f"blockdev --getro --getsz {DISK}") == f"{protected}\n{blocks}\n"
        assert guest.attempt(f"dd if=/dev/zero of={DISK} count=1 oflag=direct").status == protected


def test_udev_and_lsblk_know_the_disk_by_the_same_names_under_both_drivers(guest, kernel):
    seen = {}
    for driver in ("nvme", "ngpoll"):
        guest.switch(driver)
        (disk,) = disks(guest, FIRST)
        guest.partition(disk)
        guest.run_udev(f"{disk} {disk}p1")
        links = guest.run("cd /dev/disk; find by-id by-path -type l | sort").split()
        columns = "MODEL,SERIAL,WWN,REV,SIZE,TYPE,TRAN,ROTA,LOG-SEC,STATE"
        # The in-tree driver of 6.12 ignores the granularity that the drive prefers.
        columns += "" if kernel.startswith("6.12") else ",DISC-GRAN"
        seen[driver] = (links, json.loads(guest.run(f"lsblk -J -o {columns} {disk}")))
        guest.take_log()
    guest.store(0, bytes(512))
    assert seen["ngpoll"] == seen["nvme"]
    assert "by-id/nvme-QEMU_NVMe_Ctrl_NGPOLL0_1-part1" in seen["ngpoll"][0]
    assert f"by-path/pci-{FIRST}-nvme-1" in seen["ngpoll"][0]


def test_iostat_counts_what_the_drive_did(guest):
    guest.load()

    def kib_read():
        (host,) = json.loads(guest.run(f"iostat -dk -o JSON {DISK}"))["sysstat"]["hosts"]
        return host["statistics"][0]["disk"][0]["kB_read"]

    ours, drives = kib_read(), guest.block_stats()["rd_bytes"]
    guest.run(f"dd if={DISK} of=/dev/null bs=8k count=50 iflag=direct")
    assert (kib_read() - ours) * 1024 == guest.block_stats()["rd_bytes"] - drives == 409600


@pytest.mark.slow
def test_a_mounted_disk_is_listed_and_neither_unbound_nor_written_to(guest):
    guest.load()
    guest.run(f"mkfs.ext4 -qF {DISK}; mount {DISK} /mnt")
    writes = [
        guest.refusal(f"ngbench --engine {engine} --rw write --destroy-data --ios 1 {node}")
        for node in (DISK, NODE)
        for engine in ("uring_cmd", "batch", "libaio")
    ]
    unbind = guest.attempt(f"ngpoll unbind {FIRST}")
    first, _ = json.loads(guest.run("ngpoll list --json"))
    guest.bench(f"--ios 10 {NODE}")
    guest.run("umount /mnt")
    for message in writes:
        assert f"will not write to {DISK}: it is mounted" in message
    assert first["users"] == [f"{DISK} is mounted on '/mnt'"]
    assert (unbind.status, guest.driver_of(FIRST)) == (1, "ngpoll")
    assert first["users"][0] in unbind.stderr

    job = guest.start_io(
        f"exec ngbench --rw write --offset 63m --destroy-data {NODE}", "wr_operations"
    )
    assert guest.attempt(f"mount {DISK} /mnt").status != 0
    job.signal("INT")
    assert job.wait().status == 0
    guest.take_log()


@pytest.mark.slow
def test_fios_own_peak_script_runs_on_the_disk(guest):
    guest.load(parameters=f"devices={FIRST}")
    with guest.trace("pci_nvme_mmio_doorbell_sq") as doorbells:
        job = guest.start_io(f"cd /opt/fio; stdbuf -oL t/one-core-peak.sh {DISK}", ios=1000)
        guest.wait_until(lambda: "IOPS=" in job.stdout.read_text(), "a figure", 30)
        job.signal("INT")
        output = job.wait().stdout
    assert "polled=1" in output
    assert "QEMU NVMe Ctrl" in output
    assert 2 in {trace_field(event, "sqid") for event in doorbells}
