# SPDX-License-Identifier: GPL-2.0
"""fio, with its io_uring_cmd engine or with SPDK's plugin."""

import json
import re
import time
from collections import Counter

from ... import Refusal
from . import Failure, Job, Output, Reading, Tool
from .fio_json import figures_of


def _workload_options(job: Job) -> list[str]:
    workload = job.workload
    options = {
        "name": "compare",
        "thread": 1,
        "numjobs": job.share.threads,
        "rw": workload.rw,
        "rwmixread": workload.read_percent,
        "bs": workload.io_size,
        "iodepth": job.thread_depth,
        "iodepth_batch_submit": job.thread_batch,
        "iodepth_batch_complete_min": job.thread_batch,
        "iodepth_batch_complete_max": job.thread_depth,
        "norandommap": 1,
        "randrepeat": 0,
        "random_generator": "tausworthe64",
        "time_based": 1,
        "ramp_time": f"{job.ramp_ms}ms",
        "runtime": f"{job.runtime_ms}ms",
        "gtod_reduce" if workload.latency == "off" else "lat_percentiles": 1,
    }
    if workload.offset:
        options["offset"] = workload.offset
    if workload.size:
        # fio divides it among the files.
        options["size"] = workload.size * len(job.share.drives)
    if workload.latency == "detail":
        options |= {"write_lat_log": f"{job.scratch}/means", "log_avg_msec": 15}
    words = ["--output-format=json", f"--output={job.scratch}/fio.json"]
    words += ["--readonly"] * (not workload.writes)
    return words + [f"--{name}={value}" for name, value in options.items()]


def _passthrough_command(job: Job) -> list[str]:
    workload = job.workload
    if any(drive.metadata_size for drive in job.share.drives):
        raise Refusal("fio is run only on formats without metadata.")
    words = [job.program, *_workload_options(job), "--ioengine=io_uring_cmd", "--registerfiles=1"]
    words += [f"--hipri={workload.polled:d}", f"--sqthread_poll={workload.sqpoll:d}"]
    # Linux 6.12 has no vectored commands on registered buffers.
    words += [f"--nonvectored={not workload.vectored:d}", f"--fixedbufs={not workload.vectored:d}"]
    return [*words, f"--filename={':'.join(job.generic_nodes)}"]


def _plugin_command(job: Job) -> list[str]:
    # fio splits a file name at its colons.
    names = (
        f"trtype=PCIe traddr={drive.address.replace(':', '.')} ns={drive.nsid}"
        for drive in job.share.drives
    )
    words = ["env", f"LD_PRELOAD={job.program}", job.programs.find("fio"), *_workload_options(job)]
    # The plugin frees fio's main thread from its CPUs before the jobs start.
    words.append(f"--cpus_allowed={','.join(map(str, job.share.cpus))}")
    return [*words, "--ioengine=spdk", "--direct=1", f"--filename={':'.join(names)}"]


def _window_means(job: Job) -> list[tuple[int, int]]:
    lines = (job.scratch / "means_lat.1.log").read_text().splitlines()
    means = (int(line.split(",")[1]) for line in lines)
    # Three digits keep the file small.
    return sorted(Counter(round(ns, 3 - len(str(ns))) for ns in means if ns).items())


def _read(job: Job, output: Output) -> Reading:
    output.require_success()
    text = (job.scratch / "fio.json").read_text()
    # fio puts its notes in front of the JSON.
    report = json.loads(text[text.index("{") :])
    jobs = report["jobs"]
    if any(each["error"] for each in jobs):
        raise Failure(output.last_words())
    version = tuple(map(int, re.findall(r"\d+", report["fio version"])[:2]))
    if job.contender.tool == "fio" and version < (3, 39) and job.thread_depth.bit_count() > 1:
        raise Refusal("this fio rounds the depth up to a power of two. Use fio 3.39 or later.")
    figures = figures_of(report, "lat_ns")
    if job.workload.latency == "detail" and figures.p99_ns:
        way = "write" if job.workload.writes else "read"
        figures.submission_ns = jobs[0][way]["slat_ns"]["mean"]
        figures.window_means_ns = _window_means(job)
    if "job_start" not in jobs[0]:
        return Reading(figures)
    starts = [each["job_start"] / 1000 - time.time() + time.monotonic() for each in jobs]
    return Reading(figures, (max(starts), min(starts) + job.runtime_ms / 1000))


FIO = Tool(_passthrough_command, _read)
SPDK_FIO = Tool(_plugin_command, _read)
