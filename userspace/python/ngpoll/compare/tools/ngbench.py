# SPDX-License-Identifier: GPL-2.0
"""ngbench, which runs one loop over every engine."""

import json
import re

from ... import Refusal
from . import Job, Output, Reading, Tool
from .fio_json import figures_of

REFUSED = 2


def _is_polled(job: Job) -> bool:
    return job.workload.polled and job.contender.engine != "libaio"


def _has_detail(job: Job) -> bool:
    workload = job.workload
    one_way = workload.rw in ("randread", "randwrite")
    return workload.latency == "detail" and job.thread_depth == 1 and one_way


def command(job: Job) -> list[str]:
    workload, engine = job.workload, job.contender.engine
    words = [job.program, "--engine"]
    words += ["uring_cmd", "--dedicated"] if engine == "dedicated" else [engine]
    words += [f"-b{workload.io_size}", f"-d{job.thread_depth}", f"-n{job.share.threads}"]
    words += [f"-s{job.thread_batch}", f"-c{job.thread_batch}", f"-p{_is_polled(job):d}"]
    words += [f"-t{workload.latency != 'off':d}", f"--rw={workload.rw}"]
    words += [f"--rwmixread={workload.read_percent}"] * workload.rw.endswith("rw")
    words += ["--destroy-data"] * workload.writes + ["--sqpoll"] * workload.sqpoll
    words += [f"--offset={workload.offset}"] * bool(workload.offset)
    words += [f"--size={workload.size}"] * bool(workload.size)
    words += ["--latency-detail"] * _has_detail(job)
    words += [f"--ramp={job.ramp_ms}ms", f"-r{job.runtime_ms}ms", "--json=-"]
    return words + [f"{drive.address}/{drive.nsid}" for drive in job.share.drives]


def read(job: Job, output: Output) -> Reading:
    # The in-tree driver is measured on purpose.
    complaints = re.findall(r"^ngbench: (?!ngpoll is loaded).*", output.stderr, re.M)
    output.stderr = "\n".join(complaints) or output.stderr
    if output.status == REFUSED:
        raise Refusal(output.last_words())
    output.require_success()
    report = json.loads(output.stdout)
    if _is_polled(job) and not report["ngbench"]["polled"]:
        raise Refusal(output.last_words())

    figures = figures_of(report, "clat_ns")
    threads = [each["ngbench"] for each in report["jobs"]]
    if _has_detail(job) and len(threads) == 1:
        figures.submission_ns = threads[0]["submission_ns"]["mean"]
        means = threads[0]["window_means_ns"]
        figures.window_means_ns = [(max(int(ns), 1), count) for ns, count in means.items()]
    start = max(thread["start_ns"] for thread in threads)
    end = min(thread["start_ns"] + thread["runtime_ns"] for thread in threads)
    return Reading(figures, (start / 1e9, end / 1e9))


NGBENCH = Tool(command, read)
