# SPDX-License-Identifier: GPL-2.0
"""scripts/vm and make compare, as a user runs them."""

import re
import subprocess

import pytest

from ngvm import spdk
from ngvm.boot import PROJECT
from ngvm.guest import STALE_BREAKPOINT

GUEST_FAILED = 125


def run(*command):
    result = subprocess.run(command, cwd=PROJECT, capture_output=True, text=True, timeout=1200)
    assert "iotlb_to_section" not in result.stderr
    return result


def vm(*arguments):
    return run("scripts/vm", *arguments)


def test_it_passes_on_arguments_output_and_exit_status():
    script = 'ngbench --describe nvme64 | grep block_size; echo "$1" >&2; exit 7'
    result = vm(
        "--driver=ngpoll", "--drive=size=1MiB,block_size=4k", "--", "sh", "-c", script, "-", "a $b;"
    )
    assert (result.returncode, result.stdout) == (7, "block_size=4096\n")
    assert result.stderr.endswith("a $b;\n")


def test_a_command_that_hangs_meets_the_deadline():
    result = vm("--deadline=30", "--", "sleep", "1000")
    assert result.returncode == GUEST_FAILED
    assert "passed its deadline of 30 s" in result.stderr


@pytest.mark.parametrize(
    ("script", "shown"),
    [
        ("echo c >/proc/sysrq-trigger", "sysrq triggered crash"),
        ("echo '<4>WARNING: staged' >/dev/kmsg", "WARNING: staged"),
    ],
)
def test_a_kernel_fault_fails_a_command_that_succeeded(script, shown):
    result = vm("--", "sh", "-c", script)
    assert result.returncode == GUEST_FAILED
    assert shown in result.stderr.partition("In short:")[2]


@pytest.mark.parametrize(
    ("place", "excused"),
    [("__schedule+0x343/0xbe0", True), ("reap+0x1/0x20 [ngpoll]", False), ("0xffffc0a0", False)],
)
def test_only_a_breakpoint_in_the_kernels_own_code_is_blamed_on_qemu(place, excused):
    log = f"[ 9.0] Oops: int3: 0000 [#1]\n[ 9.1] CPU: 1\n[ 9.2] RIP: 0010:{place}\n[ 9.3] Code: 82"
    assert bool(STALE_BREAKPOINT.search(log)) == excused


def test_a_bad_drive_setting_is_named():
    assert "'12q' is not a size" in vm("--drive=size=12q", "true").stderr
    result = vm("--drive=colour=red", "true")
    assert result.returncode == GUEST_FAILED
    assert "colour" in result.stderr


@pytest.mark.slow
@pytest.mark.alone
def test_make_profile_names_functions_of_the_tool_the_driver_and_the_kernel():
    result = run("make", "profile", "ARGS=--ios 200")
    assert result.returncode == 0, result.stderr
    for function, owner in [("io_do_iopoll", "kernel"), ("ngpoll_uring_io", "ngpoll.ko")]:
        assert re.search(rf"\| {function} +\| +{owner} \| +[\d.]+ \|", result.stdout)
    assert " ngbench | " in result.stdout


@pytest.mark.slow
@pytest.mark.alone
def test_make_compare_leaves_the_report_and_prints_the_counts_of_all_contenders():
    result = run("make", "compare", "ARGS=--ios 5000")
    assert result.returncode == 0, result.stderr
    assert "EMULATED" in result.stdout
    lines = re.findall(r"^\| (.+ \d+) \|$", result.stdout, re.M)
    rows = [[cell.strip() for cell in line.split("|")] for line in lines]
    assert "(emulated)" in (PROJECT / "build/compare/report.html").read_text()
    assert re.findall(r"^\| (\S+) .*\d+ \| +[\d.]+ \|$", result.stdout, re.M)[0] == "QEMU"
    assert [row[0] for row in rows] == [
        "In-tree, libaio",
        "In-tree, io_uring",
        "In-tree, io_uring_cmd",
        "ngpoll, libaio",
        "ngpoll, io_uring",
        "ngpoll, io_uring_cmd",
        "ngpoll, dedicated queue",
        "ngpoll, batch ring",
        "VFIO poller",
        *["SPDK, nvme perf"] * spdk.has_perf(),
    ]
    assert (PROJECT / "build/compare/instructions.png").stat().st_size
    assert all(int(row[1]) > 0 and float(row[3]) > 0 and int(row[7]) > 0 for row in rows)


def test_a_failed_set_up_step_shows_the_end_of_its_log_and_leaves_no_root(tmp_path):
    for name, script in (("mmdebstrap", "seq 100 >&2; exit 1"), ("bwrap", "exit 1")):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    environment = {"PATH": f"{tmp_path}:/usr/bin", "NGPOLL_CACHE": f"{tmp_path}/cache"}
    result = subprocess.run(
        [PROJECT / "scripts/in-root", "true"], env=environment, capture_output=True, text=True
    )
    first, *tail, last = result.stderr.splitlines()
    assert result.returncode == 1
    assert first.startswith("ngpoll: making a Debian root")
    assert (len(tail), "100" in tail) == (20, True)
    assert last.endswith(f"{tmp_path}/cache/setup.log")
    assert "\n1\n2\n" in (tmp_path / "cache/setup.log").read_text()
    assert [root.suffix for root in tmp_path.glob("cache/root-*")] == [".new"]
