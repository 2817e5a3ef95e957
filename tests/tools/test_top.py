# SPDX-License-Identifier: GPL-2.0
"""ngpoll top, against the drive's own counts and in a terminal."""

import json

import pyte
import pytest

from injection import RESET
from ngpoll.top.activity import DriveActivity, QueueActivity
from ngpoll.top.view import table_of
from ngvm.machine import Drive, Machine
from rig import FIRST, NOBODY, NODE, PYTHON, SECOND

MACHINE = Machine([Drive(), Drive(properties={"serial": "[bold]:cat:"})])
KINDS = ["--engine uring_cmd", "--engine uring_cmd -p0", "--engine batch", "--engine uring"]


def top(guest, arguments=FIRST):
    (drive,) = json.loads(guest.run_ngpoll(f"top --json -d 300ms {arguments}"))
    return drive


def test_the_totals_are_the_drives_under_each_kind_of_load_and_without_iostats(guest):
    start = guest.block_stats()
    guest.load()
    guest.run("cd /sys/block/nvme64n1/queue; echo 0 >iostats")
    for kind in KINDS:
        guest.bench(f"{kind} -b8k --ios 200 {FIRST}")
        drive, stats = top(guest), guest.block_stats()
        assert drive["commands"] == stats["rd_operations"] - start["rd_operations"], kind
        assert drive["bytes"] == stats["rd_bytes"] - start["rd_bytes"], kind
        assert (drive["iops"], drive["depth"], drive["errors"]) == (0, 0, 0)
    for via in ("poll", "irq", "batch"):
        assert guest.send(via=via, cdw10=1 << 30)["res"] > 0
    guest.run(RESET)
    drive = top(guest, "-d2 nvme64")
    assert (drive["errors"], drive["resets"], drive["state"]) == (3, 1, "live")
    assert sorted(queue["errors"] for queue in drive["queues"])[-3:] == [1, 1, 1]
    assert drive["celsius"] == pytest.approx(49.85)


def test_a_busy_queue_shows_its_rates_its_backlog_and_its_holder(guest):
    guest.load(parameters="io_queue_depth=8")
    with guest.throttled(bytes_per_second=200 * 4096):
        job = guest.start_io(f"exec ngbench --engine batch -p0 -d32 -s1 -c1 {NODE}", ios=100)
        (drive,) = json.loads(guest.run(f"{NOBODY} ngpoll top --json -d3 {FIRST}"))
        pid = job.pid()
        job.signal("INT")
    job.wait()
    (queue,) = (queue for queue in drive["queues"] if queue["leased"])
    assert queue["holder"] == {"pid": pid, "name": "ngbench"}
    assert 0 < queue["iops"] == drive["iops"] <= 400
    assert queue["bytes_per_second"] == pytest.approx(4096 * queue["iops"], rel=0.2)
    assert queue["depth"] in range(1, 8)
    assert queue["waiting"] in range(1, 32)
    assert not any(queue["holder"] for queue in top(guest)["queues"])


def screens(guest, columns, script):
    """What a terminal shows before and after `script`."""
    output = guest.run(f"TERM=xterm {PYTHON} tests/guest/in_terminal.py {columns} {script}")
    shown = []
    screen = pyte.Screen(columns, 24)
    for part in json.loads(output):
        pyte.Stream(screen).feed(part)
        shown.append([line.rstrip() for line in screen.display if line.strip()])
    return shown


def test_the_live_view_fits_80_columns_and_follows_a_drive_that_leaves(guest):
    guest.load()
    guest.run("cp $(command -v ngbench) '/tmp/[red]a-long-name'")
    with guest.throttled(bytes_per_second=100 * 4096):
        job = guest.start_io(f"exec '/tmp/[red]a-long-name' --engine batch -p0 {NODE}")
        unbind = f"'echo {SECOND} >/sys/bus/pci/drivers/ngpoll/unbind'"
        both, one = screens(guest, 80, unbind)
        holder = f"[red]a-long-nam ({job.pid()})"
        job.signal("INT")
    job.wait()
    print(*both, sep="\n")
    assert " ".join(both[1].split()) == (
        "Drive, queue IOPS MiB/s Depth Waiting Errors Health, holder"
    )
    assert [line.split()[0] for line in both[2:]] == ["nvme64", "3", "nvme65"]
    assert both[2].endswith("50 C, 0 resets")
    assert both[3].endswith(holder)
    assert [line.split()[0] for line in one[2:]] == ["nvme64", "3"]


def test_queues_give_way_to_drives_on_a_full_screen():
    flags = dict.fromkeys(("polled", "dedicated", "leased"), False)
    drives = [
        DriveActivity(
            **dict.fromkeys(("address", "model", "serial"), ""),
            name=f"nvme{x}",
            state="dead",
            resets=0,
            celsius=None,
            queues=[QueueActivity(id=n, iops=n * x, holder=None, **flags) for n in range(1, 21)],
        )
        for x in (64, 65, 66)
    ]
    names = [cell.split()[0] for cell in table_of(drives, False, 8).columns[0].cells]
    assert names == ["nvme64", "20", "nvme65", "20", "nvme66", "20", "57"]


def test_a_pipe_gets_a_table_for_each_interval(guest):
    guest.load()
    output = guest.run_ngpoll(f"top -n2 -d0.1 --all {SECOND}")
    assert output.count("nvme65 02:00.0") == 2
    assert output.count("dedicated") == 10
    assert "100" in guest.ngpoll("top -d0").stderr
