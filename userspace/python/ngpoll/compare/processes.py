# SPDX-License-Identifier: GPL-2.0
"""Running the tools of one measurement together, pinned, and never beyond our own life."""

import math
import os
import select
import subprocess
import time
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from itertools import cycle
from pathlib import Path

from ..sysfs import attribute
from . import meter
from .placement import cpus_of
from .tools import Failure, Job, Output

# For a tool to start a drive and to shut it down again.
GRACE_SECONDS = 300
STOP_SECONDS = 60
DIES_WITH_US = ("setpriv", "--pdeathsig", "TERM")


def pinned(cpus: Iterable[int]) -> list[str]:
    return ["taskset", "-c", ",".join(map(str, cpus))]


def _start(command: list[str], job: Job) -> subprocess.Popen[bytes]:
    with (job.scratch / "out").open("wb") as out, (job.scratch / "err").open("wb") as err:
        # In a session of its own, Ctrl-C reaches it only through us. It inherits the lock.
        return subprocess.Popen(
            [*DIES_WITH_US, *pinned(job.share.cpus), *command],
            # DPDK would leave a folder in /var/run for each of SPDK's processes.
            env=os.environ | {"RUNTIME_DIRECTORY": str(job.scratch)},
            stdin=subprocess.DEVNULL,
            stdout=out,
            stderr=err,
            start_new_session=True,
            close_fds=False,
        )


def _stop(processes: list[subprocess.Popen[bytes]]) -> None:
    for process in processes:
        process.terminate()
    for process in processes:
        try:
            process.wait(STOP_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()


def _pin_sqpoll(pid: int, job: Job) -> None:
    """The kernel lets those threads run anywhere."""
    if not job.share.sqpoll_cpus:
        return
    with suppress(OSError):
        tasks = Path(f"/proc/{pid}/task").iterdir()
        pollers = [int(t.name) for t in tasks if attribute(t / "comm").startswith("iou-sqp")]
        for poller, cpu in zip(sorted(pollers), cycle(job.share.sqpoll_cpus)):
            os.sched_setaffinity(poller, {cpu})


def run_together(
    commands: list[list[str]], jobs: list[Job]
) -> tuple[list[Output], list[meter.Sample]]:
    """The samples span the processes' lives. A job with no run time has no deadline."""
    ramp, runtime = jobs[0].ramp_ms / 1000, jobs[0].runtime_ms / 1000
    give_up = time.monotonic() + ramp + runtime + GRACE_SECONDS if runtime else math.inf
    allowed = os.sched_getaffinity(0)
    processes: list[subprocess.Popen[bytes]] = []
    with ExitStack() as stack:
        stack.callback(_stop, processes)
        stack.callback(os.sched_setaffinity, 0, allowed)
        os.sched_setaffinity(0, allowed - cpus_of([job.share for job in jobs]) or allowed)
        samples, ends = [meter.sample()], select.poll()
        for command, job in zip(commands, jobs, strict=True):
            processes.append(_start(command, job))
            ends.register(handle := os.pidfd_open(processes[-1].pid))
            stack.callback(os.close, handle)
        while None in (statuses := [process.poll() for process in processes]):
            if time.monotonic() > give_up:
                raise Failure(f"it was still running {GRACE_SECONDS} s after its time was up.")
            for handle, _ in ends.poll(min(runtime / 6 or 1, 1) * 1000):
                ends.unregister(handle)
            for process, job in zip(processes, jobs, strict=True):
                _pin_sqpoll(process.pid, job)
            samples.append(meter.sample())

    def text(job: Job, name: str) -> str:
        return (job.scratch / name).read_text(errors="replace")

    return [
        Output(status or 0, text(job, "out"), text(job, "err"))
        for status, job in zip(statuses, jobs, strict=True)
    ], samples
