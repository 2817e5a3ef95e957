# SPDX-License-Identifier: GPL-2.0
"""ngpoll one-core-peak: the peak workload on one core and its SMT sibling, near the drives."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import nullcontext, suppress
from pathlib import Path
from statistics import mode

import click

from . import Refusal, journal, system
from .compare.processes import DIES_WITH_US, pinned
from .compare.tuning import queue_settings
from .drives import Drive, complete_drive
from .options import version
from .programs import Programs
from .sysfs import attribute, setting
from .topology import CPUS, usable_cores

REFUSED = 2
STOP_STATUS = {signal.SIGINT: 130, signal.SIGTERM: 143, signal.SIGHUP: 143}
WORKLOAD = ("-d128", "-s32", "-c32", "-p1", "-F1", "-B1")
# The lines of ngbench --describe.
Facts = dict[str, str]


def _show(subject: str, text: str) -> None:
    click.echo(f"{subject + ':':13} {text}")


def _value(path: Path) -> str:
    return attribute(path) or "unknown"


def _describe(ngbench: list[str], name: str) -> Facts:
    reply = subprocess.run([*ngbench, "--describe", "--", name], stdout=subprocess.PIPE)
    if reply.returncode:
        sys.exit(REFUSED)
    return dict(re.findall(r"^(\w+)=(.*)", reply.stdout.decode(errors="replace"), re.M))


def _apst(node: str) -> str:
    def ask(*words: str) -> str:
        reply = subprocess.run(["nvme", *words, node], capture_output=True, errors="replace")
        return "" if reply.returncode else reply.stdout

    if not (shutil.which("nvme") and (identify := ask("id-ctrl"))):
        return "unknown (it takes nvme-cli and a kernel driver)"
    state = "" if re.search(r"^apsta +: 0$", identify, re.M) else ask("get-feature", "-H", "-f12")
    if not state:
        return "unsupported"
    return "enabled" if re.search("APSTE.*Enabled", state) else "disabled"


def _show_drive(facts: Facts) -> None:
    drive = Drive(facts["address"])
    speed, width = (_value(drive.pci_dir / f"current_link_{name}") for name in ("speed", "width"))
    identity = "{path}: {model}, serial {serial}, firmware {firmware}, {block_size}-byte blocks"
    _show("drive", identity.format_map(facts))
    _show("driver", f"{facts['driver']}, engine {facts['engine']}")
    _show("PCIe", f"{drive.address}, {speed} x{width}, NUMA node {facts['numa_node']}")
    _show("IOMMU", attribute(drive.pci_dir / "iommu_group/type") or "none")
    _show("APST", _apst(facts["generic_node"]))
    if facts["driver"] == "ngpoll":
        _show("poll_queues", f"{drive.fact('poll_queues')} (SMT siblings share one if it is 1)")
    elif facts["driver"] == "nvme":
        _show("poll_queues", _value(Path("/sys/module/nvme/parameters/poll_queues")))


def _show_system(cpu: int) -> None:
    boost, no_turbo = _value(CPUS / "cpufreq/boost"), _value(CPUS / "intel_pstate/no_turbo")
    _show("CPU", system.cpu_info("model name"))
    _show("kernel", os.uname().release)
    _show("options", _value(Path("/proc/cmdline")))
    _show("mitigations", f"Spectre v2: {_value(CPUS / 'vulnerabilities/spectre_v2')}")
    _show("SMT", _value(CPUS / "smt/control"))
    _show("governor", _value(CPUS / f"cpu{cpu}/cpufreq/scaling_governor"))
    _show("turbo", f"boost {boost}, no_turbo {no_turbo}")
    _show("idle", _value(CPUS / "cpuidle/current_governor"))
    if system.is_virtual():
        _show("note", "this is a virtual machine; an emulated drive's figures measure the emulator")


def _tune(changes: journal.Journal | None, wanted: dict[Path, str], drive: Drive | None) -> None:
    """`drive` has the files, if they are a queue's. Without a journal there are only hints."""
    for file, value in wanted.items():
        if (old := setting(file)) in ("", value):
            continue
        if changes and drive:
            changes.tune_queues(drive, {file: value})
        elif changes:
            with suppress(OSError):
                changes.set(file, value)
        if setting(file) == value:
            _show("tuned", f"{file} is {value} for this run (was {old})")
        else:
            _show("hint", f"{file} is {old}, and {value} may be faster; it could not be changed")


def _prepare(changes: journal.Journal | None, drives: list[Facts]) -> tuple[int, ...]:
    """Tune the drives and a core on the node that most of them are on, and return its CPUs."""
    for facts in drives:
        _show_drive(facts)
        drive = Drive(facts["address"])
        _tune(changes, queue_settings(drive, int(facts["nsid"])), drive)
    cores, node = usable_cores(), mode(int(facts["numa_node"]) for facts in drives)
    cpus = next((core for core in cores if core.node == node), cores[0]).cpus[:2]
    governors = {CPUS / f"cpu{cpu}/cpufreq/scaling_governor": "performance" for cpu in cpus}
    _tune(changes, governors, None)
    _show_system(cpus[0])
    return cpus


def _on_stop(action: Callable[[signal.Signals], object]) -> None:
    for number in STOP_STATUS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda received, _: action(signal.Signals(received)))


def _run(command: list[str]) -> int:
    """A signal goes on to ngbench, which then prints its results."""
    _show("running", shlex.join(command))
    stops: list[signal.Signals] = []
    _on_stop(stops.append)
    # It inherits the lock, so that after kill -9 nothing is restored while it still does I/O.
    with subprocess.Popen([*DIES_WITH_US, *command], close_fds=False) as ngbench:

        def pass_on(number: signal.Signals) -> None:
            stops.append(number)
            ngbench.send_signal(number)

        _on_stop(pass_on)
        if stops:
            ngbench.send_signal(stops[0])
    status = ngbench.returncode
    return STOP_STATUS[stops[0]] if stops else status if status >= 0 else 128 - status


@click.command("one-core-peak")
@click.argument("names", metavar="DEV...", nargs=-1, shell_complete=complete_drive)
@click.option("-l", "latency", is_flag=True, help="Add latency percentiles.")
@click.option("-r", "time", default="10", metavar="TIME", help="Run time (10 s); 0 is no limit.")
@click.option("-e", "engine", metavar="ENGINE", help="ngbench's engine; by default, the drive's.")
@version
def one_core_peak(names: tuple[str, ...], latency: bool, time: str, engine: str | None) -> None:
    """Measure the read IOPS of one core and its SMT sibling.

    The workload is random reads of one block, at depth 128 and in batches of 32. The settings
    that the run changes are restored when it ends. NGBENCH names an ngbench that is not on the
    PATH.
    """
    _on_stop(lambda number: sys.exit(STOP_STATUS[number]))
    try:
        if not names:
            raise Refusal('name a drive, such as /dev/ng64n1. "ngpoll list" shows them.')
        ngbench = [Programs().find("ngbench"), *(["--engine", engine] if engine else [])]
        as_root = journal.changes(lambda: _show("restored", "what an earlier run had left"))
        with nullcontext() if os.geteuid() else as_root as changes:
            drives = [_describe(ngbench, name) for name in names]
            cpus = _prepare(changes, drives)
            block_size = max(512, *(int(facts["block_size"]) for facts in drives))
            options = [f"-b{block_size}", *WORKLOAD, f"-n{len(cpus)}", f"-r{time}"]
            status = _run([*pinned(cpus), *ngbench, *options, *["-t1"] * latency, "--", *names])
    except (Refusal, OSError) as error:
        click.echo(f"one-core-peak: {error}", err=True)
        status = REFUSED
    sys.exit(status)
