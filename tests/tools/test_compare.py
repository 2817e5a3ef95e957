# SPDX-License-Identifier: GPL-2.0
"""ngpoll compare, restore and doctor, on drives."""

import csv
import hashlib
import json
import random
import re
import shlex
from statistics import fmean, stdev

import pytest

from ngpoll import results
from ngpoll.compare.contenders import CONTENDERS
from ngpoll.compare.plan_files import BUILT_IN
from ngpoll.report.command import write_report
from ngvm.machine import Drive, Machine, Namespace
from rig import FIRST, NOBODY, PYTHON, SECOND, VERSION

SIZE = 8 << 20
THIRD = "0000:03:00.0"
pytestmark = pytest.mark.sequential
MACHINE = Machine(
    [
        Drive([Namespace(SIZE)]),
        Drive([Namespace(SIZE)]),
        Drive([Namespace(SIZE, bad_sector=0), Namespace(SIZE)]),
    ]
)
BRIEF = "--module /run/ngpoll.ko --no-html --ramp 0 --runtime 300ms --repeats 1"
COMPARE = f"ngpoll compare {BRIEF} --t-io-uring /opt/fio/t/io_uring"
RESULT = "/run/jobs/result.json"
ONE_OF_EACH = "--contender intree-uring,ngpoll-batch,vfio"


@pytest.fixture
def disk(guest):
    """The first drive's block node, with settings that a run changes or a new binding loses."""
    guest.load("nvme", "poll_queues=0")
    node = guest.describe(FIRST)["block_node"]
    guest.run(
        f"rm -f {RESULT}; sysctl vm.nr_hugepages=1;"
        f"cd /sys/block/{node.removeprefix('/dev/')}/queue;"
        "echo mq-deadline >scheduler; echo 1 >nomerges; echo 99 >nr_requests;"
        "echo 76 >iosched/read_expire; echo 1234 >wbt_lat_usec; echo 8 >read_ahead_kb"
    )
    yield node
    guest.take_log()


def state(guest):
    return guest.run(
        "cd /sys/bus/pci/devices; readlink *:0[1-3]:*/driver; cat *:0[1-3]:*/driver_override;"
        f"cat {FIRST}/nvme/*/nvme*n1/queue/{{scheduler,no*,nr_re*,wbt*,read_a*,io_poll,iosched/*}};"
        "cat /proc/sys/vm/nr_hugepages; ls /sys/module | grep -xE 'ngpoll|vfio.*' || true"
    )


def saved(guest):
    return results.load(guest.exchange / "result.json")


def compare(guest, arguments, timeout=600):
    output = guest.run(f"{COMPARE} -o {RESULT} {arguments} 2>&1", timeout)
    return saved(guest), output


def failures(result, kernel):
    """Apart from the one contender that may sit out, because it could wedge this kernel."""
    excused = "before Linux 6.16" if kernel.startswith("6.12") else ()
    return [run.cause for run in result.runs if not (run.figures or run.cause.startswith(excused))]


def refusal(guest, command):
    result = guest.attempt(command)
    assert result.status in (1, 2), result
    assert "Traceback" not in result.stderr
    return result.stderr


def test_a_default_run_measures_everybody_and_changes_neither_data_nor_settings(
    guest, disk, kernel
):
    guest.store(0, random.Random(1).randbytes(SIZE))
    before, stats = state(guest), guest.block_stats()
    checksum = hashlib.sha256(guest.stored(0, SIZE)).digest()
    result, output = compare(guest, f"--runtime 1 {disk}")

    assert hashlib.sha256(guest.stored(0, SIZE)).digest() == checksum
    assert guest.block_stats()["wr_operations"] == stats["wr_operations"]
    assert state(guest) == before
    assert failures(result, kernel) == []
    measured = {result.points[run.point].contender: run.figures for run in result.runs}
    assert set(measured) == {name for name, each in CONTENDERS.items() if each.engine != "spdk"}
    assert (measured.pop("intree-t-io-uring") is None) == kernel.startswith("6.12")
    assert 0.3 < measured["ngpoll-batch"].cpu.busy_cpus <= 2
    assert measured["vfio"].cpu.user_cpus > measured["vfio"].cpu.system_cpus
    served = guest.block_stats()["rd_operations"] - stats["rd_operations"]
    assert 0.3 * served < sum(figures.iops for figures in measured.values()) <= served
    (drive,) = result.drives
    assert (drive.serial, drive.capacity, drive.written_share) == ("NGPOLL0", SIZE, 1)
    assert "EMULATED" in output
    assert "Only reading from" in output
    assert (result.software["ngpoll"], result.software["fio"][:4]) == (VERSION, "fio-")
    assert result.command[:2] == ["ngpoll", "compare"]
    assert f"version={VERSION}" in result.tuning["ngpoll"]["ngpoll module"]
    assert "poll_queues=1" in result.tuning["nvme"]["nvme parameters"]
    assert "scheduler=none" in result.tuning["nvme"]["block queues"]


def test_a_plan_with_a_size_writes_only_there_and_noisy_points_get_more_repeats(guest, disk):
    guest.store(0, bytes(SIZE))
    (guest.exchange / "part.toml").write_text('rw = "randwrite"\noffset = "50%"\nsize = "1m"\n')
    result, output = compare(
        guest,
        "--plan /run/jobs/part.toml --contender intree-uring,intree-fio --destroy-data "
        f"--no-precondition --runtime 500ms --repeats 2 --extra-time 1s --anonymous {FIRST}",
    )
    assert [any(guest.stored(mib << 20, 1 << 20)) for mib in range(8)] == [n == 4 for n in range(8)]
    planned = [[r.figures.iops for r in result.runs[:4] if r.point == point] for point in (0, 1)]
    is_noisy = any(stdev(iops) > 0.05 * fmean(iops) for iops in planned)
    assert len(result.runs) == 4 + 2 * is_noisy
    assert "== host1" in output
    assert "--anonymous" in re.search("go on with.*", output)[0]
    command = shlex.join(result.command)
    assert "--runtime 500ms" in command
    assert RESULT not in command


@pytest.mark.slow
@pytest.mark.machine(Machine(MACHINE.drives, cpus_take_turns=True))
@pytest.mark.parametrize("who", ["--contender ngpoll-uring-cmd", ""])
def test_all_eight_plans_run_and_each_figure_traces_to_its_runs(guest, disk, kernel, who, tmp_path):
    drives = f"{FIRST} {SECOND}" if who else f"{FIRST} {SECOND} {THIRD}/2"
    guest.store(0, bytes(SIZE))
    repeats = f"--repeats {2 if who else 1}"
    arguments = f"--plan all --quick {repeats} --destroy-data --precondition {who} {drives}"
    result, output = compare(guest, arguments, timeout=guest.deadline)

    assert output.index("serial NGPOLL1") < output.index("[1/")
    assert output.startswith("ALL DATA WILL BE LOST")
    # With two drives on a thread, the deepest load of three workloads is too much for the poller.
    too_deep = "holds 2047 commands, so a depth of 2048 is too much"
    assert [too_deep in cause for cause in failures(result, kernel)] == ([] if who else [True] * 3)
    assert {result.points[run.point].plan for run in result.runs} == set(BUILT_IN)
    assert [each.kind for each in result.preconditioning] == ["fill", "steady"]
    assert [drive.written_share for drive in result.drives] == [1] * len(result.drives)
    assert guest.stored(0, SIZE, drive=2) == bytes(SIZE)
    writes = [result.points[run.point].workload.writes for run in result.runs]
    assert writes == sorted(writes)
    for run in result.runs:
        if run.figures and result.points[run.point].plan == "latency":
            assert 0 < run.figures.p90_ns <= run.figures.p99_ns <= run.figures.p9999_ns
            assert run.figures.submission_ns > 0
            assert run.figures.window_means_ns

    write_report([result], terminal=False, csv=tmp_path / "r.csv", html=tmp_path / "r.html")
    rows = list(csv.DictReader((tmp_path / "r.csv").read_text().splitlines()))
    assert len(rows) == len({run.point for run in result.runs if run.figures})
    assert (too_deep in (tmp_path / "r.html").read_text()) == (not who)
    for row in rows:
        runs = [result.runs[int(number)] for number in row["runs"].split()]
        assert {result.points[run.point].contender for run in runs} == {row["contender"]}
        assert float(row["iops"]) == fmean(run.figures.iops for run in runs)


@pytest.mark.parametrize(("name", "status"), [("SIGINT", 130), ("SIGKILL", -9)])
@pytest.mark.parametrize("stride", [9, pytest.param(1, marks=pytest.mark.slow)])
def test_an_interruption_at_any_step_leaves_the_system_as_it_was(guest, disk, name, status, stride):
    guest.run(f"blockdev --setro {disk}")
    lines = guest.run(
        f"{PYTHON} tests/guest/interrupt.py {name} {stride} compare {BRIEF} {ONE_OF_EACH} {FIRST}",
        timeout=guest.deadline,
    )
    *interrupted, whole = map(json.loads, lines.splitlines())
    assert whole == {"status": 0, "restored": 0, "wrong": []}
    assert len(interrupted) * stride > 30
    assert interrupted == [{"status": status, "restored": 0, "wrong": []}] * len(interrupted)


@pytest.mark.slow
def test_one_run_at_a_time_and_a_killed_one_is_undone_and_resumed(guest, disk):
    before = state(guest)
    job = guest.start(f"exec {COMPARE} --runtime 4 -o {RESULT} {ONE_OF_EACH} {disk}")
    guest.wait_until(lambda: "ngpoll-batch, repeat" in job.stderr.read_text(), "the second run")
    guest.run(f"until pgrep -x ngbench; do sleep 0.1; done; kill -STOP {job.pid()}")
    for command in ("restore", f"bind {SECOND}", f"compare {BRIEF} -o /tmp/other.json {SECOND}"):
        assert "another ngpoll is changing the system" in refusal(guest, f"ngpoll {command}")
    job.signal("KILL")
    job.wait()
    assert guest.driver_of(FIRST) == "ngpoll"
    assert "ngpoll restore" in guest.attempt("ngpoll doctor").stdout
    (first,) = saved(guest).runs

    output = guest.run(f"ngpoll compare --module /run/ngpoll.ko --no-html --resume {RESULT} 2>&1")
    assert "Put back what an earlier run had left" in output
    assert state(guest) == before
    runs = saved(guest).runs
    assert runs[0] == first
    assert sorted(run.point for run in runs if run.figures) == [0, 1, 2]


def test_a_contender_that_cannot_run_or_fails_gets_its_cause_and_the_rest_go_on(guest, disk):
    (guest.exchange / "plan.toml").write_text('rw = "read"\nio_size = 512\n')
    result = guest.attempt(
        f"ngpoll compare --no-html --quick --repeats 1 -o {RESULT} --plan /run/jobs/plan.toml "
        f"--fio /no/fio --contender intree-fio,ngpoll-batch,spdk-perf,vfio {THIRD}/1"
    )
    assert result.status == 1
    file = saved(guest)
    causes = {file.points[run.point].contender: (run.outcome, run.cause) for run in file.runs}
    for name, outcome, words in (
        ("intree-fio", "unavailable", "give --fio"),
        ("ngpoll-batch", "unavailable", "give --module"),
        ("spdk-perf", "unavailable", "Give --spdk"),
        ("vfio", "failed", "Unrecovered Read Error"),
    ):
        assert causes[name][0] == outcome
        assert words in causes[name][1]
        assert words in result.stdout


@pytest.mark.slow
def test_a_drive_without_a_kernel_driver_is_measured_and_left_as_it_was(guest, disk):
    guest.run(f"ngpoll bind --driver vfio {FIRST}; echo {SECOND} >/sys/bus/pci/drivers/nvme/unbind")
    result, _ = compare(guest, f"--contender ngpoll-uring {FIRST} {SECOND}")
    assert [drive.serial for drive in result.drives] == ["NGPOLL0", "NGPOLL1"]
    assert result.runs[0].figures
    assert (guest.driver_of(FIRST), guest.driver_of(SECOND)) == ("vfio-pci", None)
    guest.run(f"ngpoll unbind {FIRST}")


def many(guest, commands):
    """Run ngpoll's commands in one process, which spares its start. Returns status and output."""
    (guest.exchange / "many.py").write_text(
        "import json\nfrom click.testing import CliRunner\nfrom ngpoll.cli import main\n"
        f"for words in {[shlex.split(command) for command in commands]}:\n"
        "    result = CliRunner().invoke(main, words, catch_exceptions=False)\n"
        "    print(json.dumps([result.exit_code, result.output]))\n"
    )
    lines = guest.run(f"{PYTHON} /run/jobs/many.py")
    return [tuple(json.loads(line)) for line in lines.splitlines()]


def test_a_dry_run_changes_nothing_and_takes_drives_and_sizes_in_every_form(guest, disk):
    before = state(guest)
    guest.run(f"mkdir -p /dev/disk/by-id; ln -sf {disk} /dev/disk/by-id/nvme-QEMU")
    controller = guest.controller(FIRST).removeprefix("/dev/")
    names = ["01:00.0", FIRST, f"{FIRST}/1", controller, disk, disk.replace("nvme", "ng")]
    names += ["/dev/disk/by-id/nvme-QEMU", "ngpoll0", f"{disk} {FIRST}"]
    commands = [f"compare --dry-run --io-size 4096 {name}" for name in names]
    commands += [f"compare --dry-run --io-size {size} {FIRST}" for size in ("4k", "4K", "4KiB")]
    replies = many(guest, commands)
    # The estimate goes by how fast the machine is just then.
    ((status, _),) = {
        (status, re.sub(r"\s*[\d.]+ (s|min|h)\b", "", text)) for status, text in replies
    }
    output = replies[0][1]
    assert status == 0
    assert f"{FIRST}/1: QEMU NVMe Ctrl, serial NGPOLL0, 8 MiB" in output
    assert 3.8 <= float(re.search(r"About ([\d.]+) h in all", output)[1]) < 8
    assert state(guest) == before


def test_what_could_lose_data_is_refused_before_any_change(guest, disk):
    guest.partition(disk)
    second = guest.describe(SECOND)["block_node"]
    guest.run(f"mkfs.ext4 -qF {second}; mount {second} /mnt; echo keep >/tmp/old.json")
    before = state(guest)
    expected = {
        f"{FIRST} {SECOND}": "is mounted on '/mnt'",
        f"--destroy-data {disk}p1": "is a partition",
        f"--destroy-data {THIRD}": f"Name one of those that it has: {THIRD}/",
        f"{THIRD}/1 {THIRD}/2": "two namespaces",
        f"--precondition {FIRST}": "Add --destroy-data",
        f"-o /tmp/old.json {FIRST}": "/tmp/old.json exists",
        f"--io-size 1000 {FIRST}": "not whole blocks",
    }
    replies = many(guest, [f"compare {BRIEF} -o {RESULT} {words}" for words in expected])
    for (status, output), words in zip(replies, expected.values(), strict=True):
        assert status == 1
        assert words in output
    assert "only root" in refusal(guest, f"{NOBODY} ngpoll compare -o /tmp/new.json {FIRST}")
    declined = guest.attempt(
        "mkdir -p /dev/pts; mount -t devpts none /dev/pts;"
        f"echo n | script -qec '{COMPARE} -o {RESULT} --destroy-data {FIRST}' /dev/null"
    )
    assert "nothing was written" in declined.stdout
    assert state(guest) == before
    assert guest.run("umount /mnt; cat /tmp/old.json") == "keep\n"
    assert not (guest.exchange / "result.json").exists()
    guest.store(0, bytes(512))


def test_the_doctor_finds_what_is_wrong_and_changes_nothing(guest, disk):
    before = state(guest)
    well = guest.attempt(f"insmod /run/ngpoll.ko; ngpoll doctor --json {FIRST}; rmmod ngpoll")
    ill = guest.attempt(
        "sysctl -q kernel.io_uring_disabled=2 vm.nr_hugepages=0;"
        f"(ulimit -l 64; {NOBODY} ngpoll doctor --json {FIRST}); status=$?;"
        "sysctl -q kernel.io_uring_disabled=0 vm.nr_hugepages=1; exit $status"
    )
    found = [
        {each["subject"].removeprefix(f"{FIRST} "): each for each in json.loads(result.stdout)}
        for result in (well, ill)
    ]
    assert {name for name, each in found[0].items() if each["level"] != "ok"} <= {"Machine"}
    assert {"Kernel", "Headers", "Secure Boot", "IOMMU group", "NUMA", "PCIe link"} < set(found[0])
    assert ill.status == 1
    for subject, remedy in {
        "Module": "--module",
        "io_uring": "io_uring_disabled=0",
        "Huge pages": "nr_hugepages",
        "Locked memory": "ulimit -l",
    }.items():
        assert found[1][subject]["effect"]
        assert remedy in found[1][subject]["remedy"]
    assert state(guest) == before
