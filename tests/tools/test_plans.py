# SPDX-License-Identifier: GPL-2.0
"""Plans, and what is decided from them before any drive is touched."""

import shlex
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from ngpoll import Refusal
from ngpoll.compare import meter
from ngpoll.compare.command import resume_command
from ngpoll.compare.placement import cpus_of, place
from ngpoll.compare.plan_files import Rig, read_plan, spread
from ngpoll.compare.precondition import is_steady
from ngpoll.compare.schedule import remaining_steps
from ngpoll.results import Workload
from ngpoll.topology import Core
from samples import designed, drives, measured, ngpoll, save

PLAN = """\
title = "Mine"
io_size = "8k"
depth = [1, 4]
x = "depth"
runtime = "2m"
contenders = ["ngpoll-batch", "vfio"]

[[case]]
label = "Mixed"
rw = "randrw"
read_percent = 70
polled = true
"""
RIG = Rig(drives=4, cores=8, block_size=512)


def read(tmp_path, content):
    path = tmp_path / "mine.toml"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_plan(str(path))


def workloads(name, quick=False):
    return [workload for _, _, workload in spread(read_plan(name), RIG, quick)]


def test_a_users_plan_spreads_into_its_workloads(tmp_path):
    source = read(tmp_path, PLAN)
    mixed = {"rw": "randrw", "read_percent": 70, "io_size": 8192, "drives": 4}
    assert source.plan.runtime_ms == 120_000
    assert list(spread(source, RIG, False)) == [
        ("Mixed", ["ngpoll-batch", "vfio"], Workload(depth=depth, batch=depth, **mixed))
        for depth in (1, 4)
    ]


@pytest.mark.parametrize(
    "changes",
    [
        {"\n": "\r\n"},
        {"title": "\ufefftitle"},
        {"io_size": "IO-Size", "[[case]]": "[[Case]]", "randrw": "RandRW", "ngpoll-b": "NGPOLL_B"},
        {'"8k"': "8192", '"2m"': "120", "70": '"70%"', "true": '"yes"', "[1, 4]": '["1", 4, 4]'},
        {'"8k"': '" 8 KiB"', '"2m"': "120.0", "[[case]]": "[case]"},
        {'"8k"': '"0x2000"', '"2m"': '"2.0m"', "true": '"y"'},
    ],
)
def test_a_plan_saved_another_way_is_the_same_plan(tmp_path, changes):
    text = PLAN
    for old, new in changes.items():
        text = text.replace(old, new)
    assert read(tmp_path, text) == read(tmp_path, PLAN)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("dept = 4", 'did you mean "depth"'),
        ("depth = 0", "out of range; write a value from 1 to 4096"),
        ("depth = true", "write a whole number"),
        ("depth = []", "the list is empty"),
        ("depth = 1\nDepth = 2", "set twice"),
        ('io_size = "4 cubits"', 'such as 4096, 4k or 4KiB or "block"'),
        ("[[case]]\n[[case]]\nrw = 'trim'", "case 2: 'rw': 'trim' is not one of"),
        ("read_percent = 70", "needs a mix"),
        ("case = 3", r"\[\[case\]\]"),
        ("depth = [1,", "is not TOML"),
        ("", "sets nothing"),
        ("# to do\n", "sets nothing"),
        ('size = "101%"', "from 1 to 100%"),
        (PLAN.encode("utf-16"), "Save it as UTF-8"),
    ],
)
def test_a_bad_plan_is_refused_with_its_cause(tmp_path, content, words):
    with pytest.raises(Refusal, match=words):
        read(tmp_path, content)


def test_a_plan_keeps_to_a_part_of_the_drives_or_says_why_not(tmp_path):
    read(tmp_path, 'offset = "25%"\nsize = ["1g", "50%", "1t"]\n')
    result = designed([f"{tmp_path}/mine.toml"], ["vfio", "spdk-perf"])
    parts = [(p.contender, p.workload.offset, p.workload.size) for p in result.points]
    assert parts == [("vfio", 1 << 38, 1 << 30), ("vfio", 1 << 38, 1 << 39)]
    assert "cannot keep to a part" in result.skipped[0]
    assert "past the end of a drive" in result.skipped[1]
    assert result.plans[0].source.startswith("offset")


def test_a_plan_with_too_many_workloads_is_refused_before_it_is_spread(tmp_path):
    many = list(range(1, 1001))
    source = read(tmp_path, f"depth = {many}\nbatch = {many}\nthreads = {many}")
    with pytest.raises(Refusal, match="over 10000 workloads"):
        next(spread(source, RIG, False))


def test_the_built_in_plans_have_the_published_shapes():
    assert workloads("Peak") == [Workload(io_size=512, depth=128, batch=32, drives=4)]
    assert [w.depth for w in workloads("depth")] == [2**power for power in range(10)]
    assert [w.depth for w in workloads("depth", quick=True)] == [1, 32, 512]
    assert [w.threads for w in workloads("modes")] == [1, 2, 3, 4] + [2] * 8 + [1] * 4
    assert {w.depth for w in workloads("per_core") if w.rw == "randwrite"} == {32, 64, 128}
    assert [(w.cores, w.threads) for w in workloads("cores")][:4] == [(n, n) for n in (1, 2, 3, 4)]
    assert Counter(w.read_percent for w in workloads("load")) == {100: 10, 0: 10, 70: 10}


@given(st.integers(1, 9), st.integers(1, 4), st.integers(1, 9), st.booleans())
def test_each_drive_is_in_one_process_and_no_cpu_idles_while_one_is_shared(n, cores, threads, smt):
    workload = Workload(drives=n, cores=cores, threads=threads, smt=smt)
    shares = place(workload, drives(9), [Core((cpu, cpu + 4), 0) for cpu in range(4)])
    assert [drive for share in shares for drive in share.drives] == drives(n)
    assert sum(share.threads for share in shares) == threads
    assert all(1 in (share.threads, len(share.drives)) for share in shares)
    assert len(cpus_of(shares)) == min(threads, cores * (1 + smt))


def test_threads_run_on_their_drives_nodes():
    facts = drives(4)
    for drive, node in zip(facts, (1, 0, 1, 0), strict=True):
        drive.numa_node = node
    cores = [Core((cpu,), cpu // 4) for cpu in reversed(range(8))]
    for count in (2, 4, 8):
        for share in place(Workload(drives=4, cores=count, threads=count), facts, cores):
            assert {cpu // 4 for cpu in share.cpus} == {drive.numa_node for drive in share.drives}


def test_each_repeat_has_another_order_and_a_resume_runs_only_what_is_missing():
    result = designed()
    steps = [step for step in remaining_steps(result) if step.kind == "measure"]
    orders = [[step for step in steps if step.repeat == repeat] for repeat in range(3)]
    assert {order[0].driver for order in orders} == {"nvme", "ngpoll", "vfio-pci"}
    assert all(sorted(step.point for step in order) == list(range(13)) for order in orders)

    result = measured()
    missing = result.runs.pop(7)
    assert [(step.kind, step.point, step.repeat) for step in remaining_steps(result)] == [
        ("bind", 0, 0),
        ("measure", missing.point, missing.repeat),
    ]


def test_a_steady_state_needs_five_rounds_that_are_level():
    assert is_steady([900, 100, 104, 98, 103, 100])
    assert not is_steady([100, 100, 100, 100])
    assert not is_steady([116, 112, 108, 104, 100])
    assert not is_steady([100, 100, 125, 100, 100])


def test_cpu_time_is_all_that_was_not_idle_less_our_own(monkeypatch):
    monkeypatch.setattr(meter.os, "cpu_count", lambda: 4)
    samples = [meter.Sample(t, t * 0.5, t * 1.5, t * 1.9, t * 0.1, t * 7) for t in range(10)]
    cpu = meter.within(samples, 1.5, 7)
    assert (cpu.busy_cpus, cpu.user_cpus, cpu.switches_per_second) == pytest.approx((2, 0.5, 7))
    assert meter.within(samples, 1.5, 2.5) is None


def test_cases_with_one_label_stay_apart(tmp_path):
    source = read(tmp_path, f'{PLAN}\n[[case]]\nlabel = "Mixed"\nrw = "read"\n')
    labels = {label for label, _, _ in spread(source, RIG, False)}
    assert labels == {"Mixed (case 1)", "Mixed (case 2)"}


def test_each_sqpoll_thread_gets_the_sibling_of_its_own_core():
    cores = [Core(node=0, cpus=(number, number + 2)) for number in range(2)]
    (share,) = place(Workload(cores=2, threads=2, smt=True, sqpoll=True), drives(1), cores)
    assert (share.cpus, share.sqpoll_cpus) == ([0, 1], [2, 3])


def resume(result, tmp_path, *options):
    reply = ngpoll("compare", "--resume", save(result, tmp_path / "r.json"), *options)
    assert reply.exit_code == 1
    return reply.output


@pytest.mark.parametrize("option", ["--no-precondition", "--ramp=0", "--quick", "01:00.0"])
def test_a_resumed_run_takes_no_option_that_its_file_settles(tmp_path, option):
    assert "from its file" in resume(designed(), tmp_path, option)


def test_a_run_does_not_resume_on_a_system_that_was_set_up_another_way(tmp_path):
    result = designed()
    result.system["command_line"] = "iommu=another"
    assert "command_line was 'iommu=another'" in resume(result, tmp_path)


def test_a_file_edited_to_write_does_not_resume_without_consent(tmp_path):
    result = designed()
    result.points[0] = replace(result.points[0], workload=Workload(rw="randwrite"))
    assert "Add --destroy-data" in resume(result, tmp_path)


def test_the_command_to_go_on_with_can_be_pasted(tmp_path):
    result, path = designed(), tmp_path / "my $run.json"
    assert shlex.split(resume_command(path, result))[2:] == ["--resume", str(path)]
    result.points[0] = replace(result.points[0], workload=Workload(rw="randwrite"))
    assert shlex.split(resume_command(path, result))[4:] == ["--destroy-data"]


def test_a_new_run_does_not_replace_a_page(tmp_path):
    (tmp_path / "index.html").write_text("mine")
    assert "index.html exists" in ngpoll("compare", "-o", tmp_path / "index.json", "nvme0").output
