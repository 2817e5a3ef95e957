# SPDX-License-Identifier: GPL-2.0
"""The result file. Documentation/results.md describes it; what is stored here must keep opening."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

from . import Refusal, storage

FORMAT, VERSION = "ngpoll-result", 2
# More than this, just before a run, is flagged.
BUSY_CPUS = 0.2
# A point is noisy if its repeats' standard deviation is more than this share of their mean.
NOISY = 0.05
Amount = Annotated[float, Meta(ge=0, le=1e18)]
Positive = Annotated[int, Meta(ge=1, le=2**40)]
Index = Annotated[int, Meta(ge=0, le=2**40)]
Bytes = Annotated[int, Meta(ge=0, le=2**62)]
Pattern = Literal["read", "write", "rw", "randread", "randwrite", "randrw"]
Axis = Literal["drives", "cores", "threads", "depth", "batch", "io_size", "read_percent"]
Chart = Literal["iops", "cpu", "latency", "latency-by-iops", "latency-parts", "latency-histogram"]
Latency = Literal["off", "on", "detail"]


class Strict(Struct, forbid_unknown_fields=True):
    """A field that is spelt differently must not be dropped in silence."""


class Workload(Struct, forbid_unknown_fields=True, frozen=True, kw_only=True):
    """Depth and batch are for each thread and drive. A size of 0 reaches to each drive's end."""

    rw: Pattern = "randread"
    read_percent: Index = 100
    io_size: Positive = 4096
    depth: Positive = 128
    batch: Positive = 32
    drives: Positive = 1
    cores: Positive = 1
    threads: Positive = 1
    smt: bool = False
    polled: bool = True
    sqpoll: bool = False
    vectored: bool = False
    latency: Latency = "off"
    offset: Bytes = 0
    size: Bytes = 0

    @property
    def writes(self) -> bool:
        return self.read_percent < 100 or not self.rw.endswith("read")


class Plan(Strict, kw_only=True):
    name: str
    title: str
    x: Axis | None = None
    best_of: Axis | None = None
    charts: list[Chart] = []
    ramp_ms: Index
    runtime_ms: Positive
    repeats: Positive
    source: str = ""


class Contender(Struct, forbid_unknown_fields=True, frozen=True):
    name: str
    title: str
    driver: str
    tool: str
    engine: str


class Point(Struct, forbid_unknown_fields=True, frozen=True):
    plan: str
    case: str
    contender: str
    workload: Workload


class Cpu(Strict, kw_only=True):
    """The whole machine's, while the run was measured."""

    busy_cpus: Amount
    user_cpus: Amount
    system_cpus: Amount
    switches_per_second: Amount


class Figures(Strict, kw_only=True, omit_defaults=True):
    iops: Amount
    overlap: Amount | None = None
    cpu: Cpu | None = None
    latency_ns: Amount | None = None
    deviation_ns: Amount | None = None
    p90_ns: Amount | None = None
    p99_ns: Amount | None = None
    p9999_ns: Amount | None = None
    submission_ns: Amount | None = None
    window_means_ns: list[tuple[Positive, Positive]] = []


class Run(Strict, kw_only=True, omit_defaults=True):
    point: Index
    repeat: Index
    outcome: Literal["measured", "unavailable", "failed"]
    started: str = ""
    cause: str = ""
    commands: list[list[str]] = []
    cpus: list[int] = []
    background_cpus: Amount = 0
    figures: Figures | None = None


class DriveFacts(Strict, kw_only=True):
    address: str
    nsid: int
    model: str = ""
    serial: str = ""
    firmware: str = ""
    capacity: int = 0
    block_size: Positive = 512
    metadata_size: int = 0
    numa_node: int = -1
    link: str = ""
    link_bytes_per_second: Amount = 0
    iommu: str = ""
    emulated: bool = False
    written_share: Amount | None = None


class Preconditioning(Strict):
    kind: Literal["fill", "steady"]
    iops: list[Amount]
    reached: bool


class Result(Strict, kw_only=True):
    format: str = FORMAT
    version: Positive = VERSION
    id: str
    started: str
    host: str
    command: list[str] = []
    system: dict[str, str]
    software: dict[str, str] = {}
    tuning: dict[str, dict[str, str]] = {}
    drives: list[DriveFacts]
    plans: list[Plan]
    contenders: list[Contender]
    points: list[Point]
    skipped: list[str] = []
    extra_ms: Amount = 0
    precondition: bool = False
    preconditioning: list[Preconditioning] = []
    runs: list[Run]

    @property
    def writes(self) -> bool:
        return self.precondition or any(point.workload.writes for point in self.points)


def load(path: Path) -> Result:
    result = storage.load(path, Result, FORMAT, VERSION)
    # Version 2 only added fields, whose defaults are what version 1 meant.
    result.version = VERSION
    plans = {plan.name for plan in result.plans}
    contenders = {contender.name for contender in result.contenders}
    if not all(
        point.plan in plans
        and point.contender in contenders
        and point.workload.drives <= len(result.drives)
        for point in result.points
    ) or not all(
        run.point < len(result.points) and (run.figures is None) == (run.outcome != "measured")
        for run in result.runs
    ):
        raise Refusal(
            f"{path} is damaged: a point or a run refers to something that is not in it. Copy it "
            "again from its source."
        )
    return result
