# SPDX-License-Identifier: GPL-2.0
"""ngbench's own logic. A file stands in for the drive, so these need no guest."""

import json
import re
import signal
import subprocess

import pytest

from ngvm.boot import BUILD, PROJECT
from rig import VERSION

SIZE = 1 << 20
NGBENCH = [BUILD / "bin/ngbench", "-S1", "-O0"]


@pytest.fixture
def drive(built, tmp_path):
    path = tmp_path / "drive"
    path.write_bytes(bytes(SIZE))
    return path


def ngbench(drive, options):
    command = [*NGBENCH, *options.split(), drive]
    return subprocess.run(command, capture_output=True, text=True, timeout=60)


def report(drive, options):
    result = ngbench(drive, f"--json - {options}")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def fill(drive, seed):
    report(drive, f"--rw write --destroy-data --verify --seed {seed} --ios {SIZE // 4096}")


def test_the_output_lines_are_t_io_urings(drive):
    lines = ngbench(drive, "-r2 -t1 -T2400000000").stdout.splitlines()
    iops = r"IOPS=(\d+|\d+\.\d\d[KM])"
    assert re.fullmatch(rf"submitter=0, tid=\d+, file={drive}, nfiles=1, node=-1", lines[0])
    assert lines[1] == "polled=0, fixedbufs=0, register_files=0, buffered=1, QD=1"
    assert re.fullmatch(rf"{iops}, BW=(\d+MiB|\d+\.\d\dGiB)/s, IOS/call=\d+/\d+", lines[3])
    assert "Exiting on timeout" in lines
    assert len(re.findall(r" \d+\.\d{4}th=\[ *\d+\]", "".join(lines))) == 17
    assert re.fullmatch(f"Maximum {iops}", lines[-1])


def test_ctrl_c_ends_the_run_with_its_results(drive, tmp_path):
    command = [*NGBENCH, "--json", tmp_path / "out", drive]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        next(line for line in process.stdout if line.startswith("IOPS="))
        process.send_signal(signal.SIGINT)
        assert "Exiting on signal 2\n" in process.stdout.read()
    assert process.returncode == 0
    assert json.loads((tmp_path / "out").read_text())["jobs"][0]["read"]["total_ios"] > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--rw write", "Add --destroy-data"),
        ("--rw randrw --rwmixread 99", "Add --destroy-data"),
        ("--rw write --destroy", "write --destroy-data in full"),
        ("--rw trim --destroy-data", "--rw takes read, write"),
        ("--rwmixread 70", "needs a mix"),
        ("--rw rw --rwmixread 101 --destroy-data", "from 0 to 100"),
        ("--rw read -R1", "contradicts"),
        ("-b1000", "-b must be a multiple"),
        ("-b2m", "does not fit"),
        ("-b4x", "a size such as 4096, 4k or 4KiB"),
        ("-b-512", "a size such as"),
        ("-d0", "from 1 to 32768"),
        ("-d32769", "from 1 to 32768"),
        ("-n0", "from 1 to 4096"),
        ("-p2", "takes 0 or 1"),
        ("-a1", "both the psync and the libaio engine"),
        ("--engine spdk", "there is no engine"),
        ("--sqpoll", "needs an io_uring"),
        ("--pool", "is for the batch and vfio engines"),
        ("--offset 512k --size 1m", "holds 1 MiB"),
        ("--offset 2m", "holds 1 MiB"),
        ("--past-end", "needs --size"),
        ("--json /nowhere/out", "cannot write the results"),
        ("--json {drive}", "would overwrite a drive"),
        ("--rw write --destroy-data --verify {drive}", "named twice"),
        ("/dev/null", "is not an NVMe node"),
        ("no-such-drive", '"ngpoll list" shows the drives'),
        ("--frobnicate", "--help"),
    ],
)
def test_a_bad_set_up_is_refused_and_changes_nothing(drive, options, message):
    result = ngbench(drive, f"-r1 {options.format(drive=drive)}")
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr
    assert drive.read_bytes() == bytes(SIZE)


@pytest.mark.parametrize("size", ["4096", "4k", "4K", "4KiB", "4kb", "0x1000", "04096"])
def test_a_size_means_the_same_however_it_is_typed(drive, size):
    assert report(drive, f"-b{size} --ios 3")["jobs"][0]["read"]["io_bytes"] == 3 * 4096


def test_the_json_has_fios_shape_and_adds_up(drive):
    result = report(drive, "-n2 -t1 --rw randrw --rwmixread 70% --destroy-data --seed 1 --ios 5000")
    assert result["ngbench"]["format_version"] == 1
    assert len(result["jobs"]) == 2
    for job in result["jobs"]:
        assert job["read"]["total_ios"] + job["write"]["total_ios"] == 5000
        assert job["read"]["total_ios"] == pytest.approx(3500, rel=0.05)
        for side in (job["read"], job["write"]):
            latency = side["clat_ns"]
            seconds = job["ngbench"]["runtime_ns"] / 1e9
            assert side["iops"] == pytest.approx(side["total_ios"] / seconds)
            assert latency["N"] == side["total_ios"]
            assert 0 < latency["min"] <= latency["percentile"]["50.000000"] <= latency["max"]


def test_old_results_survive_a_refused_run_and_are_replaced_by_a_good_one(drive, tmp_path):
    results = tmp_path / "results"
    results.write_text("old" * 10_000)
    assert ngbench(drive, f"--json {results} -b2m").returncode == 2
    assert results.read_text() == "old" * 10_000
    assert ngbench(drive, f"--json {results} --ios 1").returncode == 0
    assert json.loads(results.read_text())["jobs"][0]["read"]["total_ios"] == 1
    assert ngbench(drive, "--json /dev/full --ios 1").returncode == 1


def test_writes_keep_to_offset_and_size(drive):
    report(drive, "--rw randwrite --destroy-data --offset 64k --size 32k --seed 1 --ios 200")
    data = drive.read_bytes()
    changed = [at for at in range(0, SIZE, 4096) if any(data[at : at + 4096])]
    assert changed == list(range(64 << 10, 96 << 10, 4096))


def test_a_seed_repeats_a_run(drive):
    images = []
    for seed in (7, 7, 8):
        drive.write_bytes(bytes(SIZE))
        report(drive, f"--rw randwrite --destroy-data --seed {seed} --ios 20")
        images.append(drive.read_bytes())
    assert images[0] == images[1] != images[2]


def flip_a_bit(data, other):
    data[70_000] ^= 1


def misplace(data, other):
    data[69_632:70_144] = data[:512]


def mix_in_another_run(data, other):
    data[69_632:70_144] = other[69_632:70_144]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (flip_a_bit, "is damaged"),
        (misplace, "was written for another place"),
        (mix_in_another_run, "is from a run with another seed"),
    ],
)
def test_verify_finds_damage_and_says_where(drive, damage, message):
    fill(drive, seed=2)
    other = drive.read_bytes()
    fill(drive, seed=1)
    check = f"--rw read --verify --seed 1 -b16k --ios {SIZE // 16384}"
    assert ngbench(drive, check).returncode == 0

    damage(data := bytearray(drive.read_bytes()), other)
    drive.write_bytes(data)
    result = ngbench(drive, check)
    assert result.returncode == 1
    assert f"the data at byte 69632 {message}" in result.stderr


def test_verify_is_not_fooled_by_an_earlier_run_with_the_same_seed(drive):
    fill(drive, seed=1)
    first_write = drive.read_bytes()[:4096]
    options = "--rw randrw --destroy-data --verify --seed 1 --size 4k -r30"
    command = [*NGBENCH, *options.split()]
    with (
        subprocess.Popen([*command, drive], stderr=subprocess.PIPE, text=True) as process,
        drive.open("r+b", buffering=0) as file,
    ):
        while process.poll() is None:
            file.seek(0)
            file.write(first_write)
        assert process.returncode == 1
        assert re.search("is from an older write|is damaged", process.stderr.read())


def test_fios_names_and_shares_of_the_drive_are_taken(drive):
    options = "--rw write --destroy-data --verify --bs=8k --iodepth=1 --runtime=60 --ios 32"
    assert report(drive, f"{options} --offset 50% --size=25%")["ngbench"]["io_bytes"] == 8192
    quarters = [any(drive.read_bytes()[n * SIZE // 4 : (n + 1) * SIZE // 4]) for n in range(4)]
    assert quarters == [False, False, True, False]
    assert "--bs: " in ngbench(drive, "--bs=4q").stderr
    assert "Lower them" in ngbench(drive, "--offset 60% --size 50%").stderr


def test_every_tool_tells_the_version_of_the_packages(built):
    tools = [BUILD / "bin/ngbench", BUILD / "bin/ngpoll"]
    for command in ([tools[0]], [tools[1]], [tools[1], "one-core-peak"]):
        assert subprocess.check_output([*command, "--version"], text=True).split()[1] == VERSION
    assert (PROJECT / "debian/changelog").read_text().startswith(f"ngpoll ({VERSION})")
