# SPDX-License-Identifier: GPL-2.0
"""One run: a contender with a workload, on drives that are ready for it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from ..programs import Programs
from ..results import Contender, Figures, Workload
from . import meter
from .placement import Share
from .processes import run_together
from .tools import Failure, Job, Output, Reading, Tool
from .tools.fio import FIO, SPDK_FIO
from .tools.ngbench import NGBENCH
from .tools.spdk import BDEVPERF, PERF
from .tools.t_io_uring import T_IO_URING

TOOLS = {
    "ngbench": NGBENCH,
    "fio": FIO,
    "t/io_uring": T_IO_URING,
    "spdk_nvme_perf": PERF,
    "bdevperf": BDEVPERF,
    "spdk_fio": SPDK_FIO,
}


@dataclass
class Measurement:
    contender: Contender
    workload: Workload
    shares: list[Share]
    ramp_ms: int
    runtime_ms: int

    @contextmanager
    def jobs(self, programs: Programs) -> Iterator[list[Job]]:
        ramp, runtime = map(TOOLS[self.contender.tool].rounded, (self.ramp_ms, self.runtime_ms))
        with TemporaryDirectory(prefix="ngpoll") as scratch:
            folders = [Path(scratch, str(index)) for index in range(len(self.shares))]
            for folder in folders:
                folder.mkdir()
            yield [
                Job(self.contender, self.workload, share, ramp, runtime, programs, folder)
                for share, folder in zip(self.shares, folders, strict=True)
            ]


def read_output(tool: Tool, job: Job, output: Output) -> Reading:
    try:
        reading = tool.read(job, output)
    except (ValueError, LookupError, TypeError, OSError) as error:
        raise Failure(f"its output was not understood ({error}). {output.last_words()}") from None
    if not reading.figures.iops:
        raise Failure(f"it completed no I/O. {output.last_words()}")
    return reading


def _combine(parts: list[Figures]) -> Figures:
    if len(parts) == 1:
        return parts[0]
    total = Figures(iops=sum(part.iops for part in parts))
    if all(part.latency_ns for part in parts):
        total.latency_ns = sum((part.latency_ns or 0) * part.iops for part in parts) / total.iops
    return total


def measure(jobs: list[Job], commands: list[list[str]]) -> Figures:
    """Appends what it runs to `commands`. Raises Refusal if it cannot start, or else Failure."""
    tool = TOOLS[jobs[0].contender.tool]
    if not tool.ramps:
        if jobs[0].ramp_ms:
            measure([replace(job, ramp_ms=0, runtime_ms=job.ramp_ms) for job in jobs], commands)
        jobs = [replace(job, ramp_ms=0) for job in jobs]
    commands += [tool.command(job) for job in jobs]
    outputs, samples = run_together(commands[-len(jobs) :], jobs)
    readings = [read_output(tool, job, output) for job, output in zip(jobs, outputs, strict=True)]

    # However long a tool took to start and to end, it was at work between these two.
    ramp, runtime = jobs[0].ramp_ms / 1000, jobs[0].runtime_ms / 1000
    surely = (samples[-1].at - runtime - ramp, samples[0].at + ramp + runtime)
    windows = [reading.window or surely for reading in readings]
    figures = _combine([reading.figures for reading in readings])
    start, end = max(w[0] for w in windows), min(w[1] for w in windows)
    figures.cpu = meter.within(samples, start, end)
    if len(readings) > 1 and all(reading.window for reading in readings):
        figures.overlap = min(max(end - start, 0) / runtime, 1)
    return figures
