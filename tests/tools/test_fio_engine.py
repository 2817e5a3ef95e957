# SPDX-License-Identifier: GPL-2.0
"""The fio engine runs a job as fio's io_uring_cmd engine does, or refuses it."""

import json
import re
import struct

import pytest

from ngvm.boot import BUILD
from ngvm.machine import Drive, Machine, Namespace
from rig import FIRST, NODE, SECOND, trace_field

SIZE = 8 << 20
ZONES = {"zoned": "on", "zoned.zone_size": 1 << 20, "zoned.zone_capacity": 96 << 10}
FORMATS = {
    "plain": {},
    "zoned": ZONES | {"zoned.max_open": 3, "zoned.max_active": 5},
    "separate": {"ms": 64},
    "extended": {"ms": 8, "mset": 1},
    "protected": {"ms": 8, "pi": 1},
    "protected-first": {"ms": 16, "pi": 2, "pil": 1, "mset": 1},
    "long-guard": {"ms": 64, "pi": 1, "pif": 2},
}
NODES = {name: f"/dev/ng64n{nsid}" for nsid, name in enumerate(FORMATS, 1)} | {"fdp": "/dev/ng65n1"}
pytestmark = [pytest.mark.keeps_driver, pytest.mark.sequential]
MACHINE = Machine(
    [
        Drive([Namespace(SIZE, properties=extra) for extra in FORMATS.values()]),
        Drive(
            [Namespace(SIZE, 4096, properties={"shared": "off", "fdp.ruhs": "0-3"})],
            subsystem={"fdp": "on", "fdp.nruh": 4, "fdp.runs": 1 << 20},
        ),
    ]
)
FIO = "fio --output-format=json --verify_state_save=0"
ENGINE = f"--ioengine={BUILD}/lib/ngpoll-fio.so"
OURS, THEIRS = f"{FIO} {ENGINE}", f"{FIO} --ioengine=io_uring_cmd"
ALL_CHECKS = "--pi_chk=GUARD,APPTAG,REFTAG"
FUA = 1 << 30
TRACE = f"""fio version 2 iolog
{NODE} add
{NODE} open
{NODE} write 4096 8192
{NODE} sync 0 0
{NODE} read 512 65536
{NODE} trim 8192 4096
{NODE} close
"""
# A format, the job's options, and an opcode that it must send.
JOBS = {
    "fsync": ("plain", "--rw=randwrite --fsync=3 --end_fsync=1", 0x00),
    "fua": ("plain", "--rw=randrw --readfua=1 --writefua=1", 0x02),
    "trim": ("plain", "--rw=randtrim --bs=8k", 0x09),
    "ranges": ("plain", "--rw=randtrim --num_range=4", 0x09),
    "verify": ("plain", "--rw=randwrite --bsrange=512-16k --verify=crc32c", 0x02),
    "compare": (
        "plain",
        "--rw=write --verify=pattern --verify_pattern=7 --verify_mode=compare",
        0x05,
    ),
    "zeroes": ("plain", "--rw=write --write_mode=zeroes --deac=1 --bs=1m --size=2m", 0x08),
    "replay": ("plain", "--read_iolog=/run/jobs/trace", 0x09),
    "zones": ("zoned", "--rw=write --zonemode=zbd --bs=32k --size=2m --io_size=448k", 0x79),
    "fdp": ("fdp", "--rw=write --fdp=1 --fdp_pli=0,2", 0x12),
    "separate": ("separate", "--rw=write --md_per_io_size=512 --verify=crc32c", 0x02),
    "trim-first": (
        "separate",
        "--rw=trimwrite --md_per_io_size=512 --verify=pattern --verify_pattern=7",
        0x09,
    ),
    "extended": ("extended", "--rw=write --bs=4160 --size=41600 --verify=crc32c", 0x02),
    "by-drive": ("protected", f"--rw=write {ALL_CHECKS} --verify=crc32c", 0x02),
}


def jobs_of(report):
    return json.loads(report[report.index("{") :])["jobs"]


def commands(guest, script):
    """The I/O commands that reach the drives, as opcode, namespace and dwords 10 to 12."""
    switch = "echo {} >/sys/kernel/tracing/events/ngpoll/ngpoll_submit/enable"
    with guest.kernel_trace() as events:
        guest.run(f"{switch.format(1)}; {script} >/dev/null; {switch.format(0)}")
    fields = ("opcode", "nsid", "cdw10", "cdw11", "cdw12")
    sent = [event for event in events if trace_field(event, "qid")]
    return [tuple(trace_field(event, name) for name in fields) for event in sent]


def fio_name(drive):
    return "'" + drive.replace(":", "\\:") + "'"


@pytest.mark.parametrize("job", JOBS)
def test_a_job_gives_the_same_commands_as_through_fios_own_engine(guest, job):
    guest.load()
    (guest.exchange / "trace").write_text(TRACE)
    kind, options, opcode = JOBS[job]
    target = f"--filename={NODES[kind]} --size=64k" * (job != "replay")
    sent = []
    for engine in (THEIRS, OURS):
        guest.run(f"nvme zns reset-zone -a {NODES['zoned']}" if kind == "zoned" else "true")
        # Zone reports differ in how many zones each asks for.
        found = commands(guest, f"{engine} --name=same {target} {options}")
        sent.append([command for command in found if command[0] != 0x7A])
    assert sent[0] == sent[1]
    assert opcode in [command[0] for command in sent[1]]


@pytest.mark.parametrize("options", ["--sync=1", "--sync=dsync --ngpoll_engine=uring"])
def test_sync_makes_every_write_durable(guest, options):
    guest.load()
    sent = commands(guest, f"{OURS} --name=s --filename={NODE} --rw=write --size=16k {options}")
    assert [cdw12 & FUA for opcode, *_, cdw12 in sent if opcode == 1] == [FUA] * 4


def test_writes_go_to_the_placement_handles_that_the_job_names(guest):
    def room():
        status = guest.run(f"nvme fdp status {NODES['fdp']} -o json")
        return [handle["ruamw"] for handle in json.loads(status)["ruhss"]]

    guest.load()
    before = room()
    guest.run(
        f"{OURS} --name=p --filename={NODES['fdp']} --rw=write --size=32k --fdp=1 --fdp_pli=1,3"
    )
    assert [old - new for old, new in zip(before, room(), strict=True)] == [0, 4, 0, 4]


@pytest.mark.parametrize(
    ("kind", "size"), [("protected", 4096), ("protected-first", 4224), ("long-guard", 4096)]
)
def test_each_engine_accepts_the_protection_information_that_the_other_made(guest, kind, size):
    guest.load()
    job = (
        f"--name=pi --filename={NODES[kind]} --bs={size} --size={4 * size} --md_per_io_size=512 "
        "--pi_act=0 --apptag=0x77"
    )
    for writer, reader in ((OURS, THEIRS), (THEIRS, OURS)):
        guest.run(f"{writer} {job} {ALL_CHECKS} --rw=write; {reader} {job} {ALL_CHECKS} --rw=read")
    wrong = guest.attempt(f"{OURS} {job} {ALL_CHECKS} --rw=read --apptag=0x78")
    assert "Application Tag Check Error" in wrong.stderr


def test_the_block_layer_reads_what_was_written_without_checks(guest):
    guest.load()
    job = f"--name=pi --filename={NODES['protected']} --rw=write --offset=1m --size=8k"
    for options in ("", "--pi_act=0"):
        guest.run(f"{OURS} {job} {options}; {OURS} {job} --rw=read --pi_chk=guard,reftag")
        guest.run("dd if=/dev/nvme64n5 iflag=direct bs=8k skip=128 count=1 of=/dev/null")


@pytest.mark.parametrize(("driver", "engine"), [("ngpoll", "batch"), ("vfio-pci", "vfio")])
def test_zones_are_filled_finished_and_reset_by_a_trim(guest, driver, engine):
    guest.load(driver)
    job = f"{OURS} --ngpoll_engine={engine} --filename={fio_name(FIRST + '/2')} --zonemode=zbd"
    with guest.trace("pci_nvme_reset_zone", "pci_nvme_finish_zone") as events:
        report = guest.run(
            f"{job} --size=2m --name=empty --rw=trim --bs=1m "
            "--name=fill --stonewall --rw=write --bs=40k --io_size=160k --iodepth=1 "
            "--name=again --stonewall --rw=trim --bs=1m"
        )
    assert [each["error"] for each in jobs_of(report)] == [0] * 3
    assert any("finish_zone" in event for event in events)
    assert ["reset_zone" in event for event in events[-2:]] == [True] * 2


def test_a_streamed_trace_may_bring_larger_ios_and_more_files(guest):
    guest.load(parameters="dedicated_queues=1")
    lines = []
    for node, sizes in ((NODE, (4, 8, 16, 32, 64, 128)), (NODES["fdp"], (4,))):
        lines += [f"{node} add", f"{node} open"]
        lines += [f"{node} read 4096 {kib << 10}" for kib in sizes for _ in range(30)]
    # fio reads ahead by as much as it has replayed in a second.
    timed = [f"{20000 * n} {line}" for n, line in enumerate(lines)]
    (guest.exchange / "trace").write_text("\n".join(["fio version 3 iolog", *timed, ""]))
    before = [guest.block_stats(drive)["rd_bytes"] for drive in (0, 1)]
    (job,) = jobs_of(
        guest.run(
            f"{OURS} --name=t --read_iolog=/run/jobs/trace --read_iolog_chunked=1"
            " --iodepth=4 --iodepth_batch=4"
        )
    )
    read = [guest.block_stats(drive)["rd_bytes"] - before[drive] for drive in (0, 1)]
    assert (job["read"]["total_ios"], read) == (210, [30 * 252 << 10, 30 * 4 << 10])
    assert job["read"]["clat_ns"]["max"] < job["job_runtime"] * 1e6


def test_latency_is_split_into_submission_and_completion(guest):
    guest.load()
    (job,) = jobs_of(
        guest.run(f"{OURS} --name=l --filename={NODE} --size=256k --iodepth=4 --hipri")
    )
    slat, clat, whole = (job["read"][f"{name}_ns"] for name in ("slat", "clat", "lat"))
    assert slat["N"] == clat["N"] == 64
    assert slat["mean"] + clat["mean"] == pytest.approx(whole["mean"])


def test_ignore_error_takes_a_drives_status(guest):
    guest.load()
    job = f"{OURS} --name=e --filename={NODES['zoned']} --rw=write --offset=7200k --size=8k"
    assert "Zone" in guest.attempt(job).stderr
    guest.run(f"{job} --ignore_error=,0x41bc")


@pytest.mark.parametrize(
    ("driver", "options"),
    [
        ("ngpoll", ""),
        ("ngpoll", "--hipri=0 --thread"),
        ("ngpoll", "--ngpoll_engine=uring_cmd --dedicated=1"),
        ("ngpoll", "--ngpoll_engine=uring_cmd --sqthread_poll --fixedbufs=0 --cmd_type=nvme"),
        ("vfio-pci", "--ngpoll_engine=vfio --thread"),
    ],
)
def test_it_writes_verifies_flushes_and_trims(guest, driver, options):
    guest.load(driver)
    guest.store(0, bytes(SIZE), drive=1)
    verified = "--rw=randwrite --bsrange=4k-128k --size=2m --verify=pattern --verify_pattern=%o"
    before = guest.block_stats(1)
    with guest.trace("pci_nvme_dsm_deallocate", "pci_nvme_flush_ns") as events:
        report = guest.run(
            f"{OURS} {options} --filename={fio_name(SECOND)} --iodepth=8 --iodepth_batch=4 "
            f"--name=one {verified} --fsync=20 --name=two {verified} --offset=2m "
            "--name=trim --stonewall --rw=trim --bs=64k --offset=6m --size=1m"
        )
    *writers, trimmer = jobs_of(report)
    after = guest.block_stats(1)
    for job in writers:
        assert job["error"] == 0
        assert job["read"]["io_bytes"] == job["write"]["io_bytes"] >= 2 << 20
    assert after["wr_bytes"] - before["wr_bytes"] == sum(j["write"]["io_bytes"] for j in writers)
    assert any("flush" in event for event in events)
    assert sum("deallocate" in event for event in events) == trimmer["trim"]["total_ios"] == 16
    assert guest.stored(2 << 20, 8, drive=1) == struct.pack("<Q", 2 << 20)


def test_it_spreads_one_job_over_two_drives_in_a_forked_process(guest):
    guest.load("vfio-pci")
    before = [guest.block_stats(drive)["wr_bytes"] for drive in (0, 1)]
    files = f"{fio_name(f'{FIRST}/1')}:{fio_name(SECOND)}"
    guest.run(
        f"{OURS} --ngpoll_engine=vfio --name=both --filename={files} --filesize=1m --iodepth=4 "
        "--rw=write --verify=crc32c"
    )
    written = [guest.block_stats(drive)["wr_bytes"] - before[drive] for drive in (0, 1)]
    assert written == [1 << 20] * 2


def test_what_it_cannot_honour_is_refused_by_name_before_any_write(guest):
    guest.load()
    refusals = {
        "ngpoll_engine=spdk": "ngpoll_engine takes batch",
        "bs=1000": "bs must be a multiple",
        "bs=1m": "over the transfer limit",
        "buffered=1": "buffered=1 ask",
        "pre_read=1": "pre_read fills",
        "sync_file_range=write:4": "sync_file_range writes",
        "fsync_on_close=1": "fsync_on_close needs",
        "write_hint=short": "write_hint needs",
        "iomem=malloc\nrw=trim": "iomem chooses",
        "write_barrier=4": "no write_barrier",
        "ioscheduler=none": "cannot set ioscheduler",
        "prioclass=3": "prioclass and priohint are",
        "sqthread_poll": "sqthread_poll needs",
        "deac=1": "deac needs",
        "write_mode=uncor\nsync=1": "uncor has no FUA",
        "verify_mode=compare\nverify=crc32c": "verify_mode=compare needs",
        "pi_chk=GUARD": "pi_chk needs",
        "pi_chk=GAURD": 'not "GAURD"',
        "ngpoll_engine=libaio\nhipri=0\nzonemode=zbd": "zonemode=zbd needs NVMe commands",
        "ngpoll_engine=uring\nreadfua=1": "readfua needs NVMe commands",
        "fdp=1": "placement handles for fdp failed",
    }
    common = f"[global]\n{ENGINE[2:]}\nfilename={NODE}\nrw=write\nsize=1m\nthread\nstonewall\n"
    jobs = "".join(f"[job]\n{options}\n" for options in refusals)
    (guest.exchange / "bad.fio").write_text(common + jobs)
    before = guest.block_stats()["wr_operations"]
    result = guest.attempt("fio /run/jobs/bad.fio")
    said = "\n".join(re.findall(r"^ngpoll: .*", result.stderr, re.M))
    assert result.status
    assert [words for words in refusals.values() if words not in said] == []
    assert guest.block_stats()["wr_operations"] == before
