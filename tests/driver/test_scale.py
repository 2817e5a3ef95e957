# SPDX-License-Identifier: GPL-2.0
"""Ten times the usual load: nothing fails, and nobody starves."""

import pytest

from ngvm.machine import Drive, Machine, Namespace
from rig import NODE, total

DRIVES, NAMESPACES, PROCESSES, COMMANDS = 32, 64, 256, 32768
MACHINE = Machine(
    [Drive([Namespace(1 << 20) for _ in range(NAMESPACES)])]
    + [Drive([Namespace(32 << 20)]) for _ in range(DRIVES - 1)],
    memory_mib=2048,
)
VERIFY = "--rw randwrite --verify --destroy-data"

pytestmark = pytest.mark.slow


def test_every_namespace_of_many_drives_works_through_a_reset_of_all(guest):
    guest.load()
    nodes = sorted(f"/dev/{node}" for node in guest.nodes() if node.startswith("ng"))
    assert len(nodes) == DRIVES - 1 + NAMESPACES
    guest.run(
        "for file in /sys/class/ngpoll/*/reset_controller; do echo 1 >$file & pids+=($!); done;"
        "for pid in ${pids[@]}; do wait $pid; done"
    )
    guest.bench(f"-b512 -d{4 * len(nodes)} {VERIFY} --ios 5000 {' '.join(nodes)}")
    written = [entry["stats"]["wr_operations"] for entry in guest.qmp("query-blockstats")]
    assert sum(count > 0 for count in written) == len(nodes)


def test_many_processes_share_one_drive(guest):
    guest.load()
    before = guest.block_stats()["rd_operations"]
    # They start together, or each fork would compete for the CPUs with all the earlier ones.
    # None may end before each has reported a second with I/O in it.
    guest.run(
        f"mkfifo /tmp/go; exec 3<>/tmp/go; for i in {{1..{PROCESSES}}}; do"
        f"  {{ read -u3; exec ngbench -p0 -b512 -d8 {NODE} --json /tmp/$i.json; }} >/tmp/$i.log &"
        "  pids+=($!); done; renice -20 $BASHPID; printf '\\n%.0s' ${pids[@]} >&3;"
        "until [[ -z $(grep -L '^IOPS=[1-9]' /tmp/*.log) ]]; do"
        "  for pid in ${pids[@]}; do kill -0 $pid; done; sleep 1; done;"
        "kill -INT ${pids[@]}; for pid in ${pids[@]}; do wait $pid; done",
        timeout=900,
    )
    counts = guest.run("grep -hm1 total_ios /tmp/*.json | tr -dc '0-9\\n'").split()
    assert len(counts) == PROCESSES
    assert min(map(int, counts)) > 0
    assert sum(map(int, counts)) == guest.block_stats()["rd_operations"] - before


@pytest.mark.parametrize("engine", ["uring_cmd -p1", "uring_cmd -p0", "batch -p1", "batch -p0"])
def test_the_deepest_queue_on_one_file(guest, engine):
    guest.load(parameters="devices=02:00.0")
    size = f"-b512 -d{COMMANDS} -s{COMMANDS} --ios {COMMANDS}"
    assert total(guest.bench(f"--engine {engine} {size} {VERIFY} {NODE}"), "write") == COMMANDS
