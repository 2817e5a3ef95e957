# SPDX-License-Identifier: GPL-2.0
"""One adapter for each benchmark program: its command line, and the meaning of its output."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ...drives import Drive
from ...programs import Programs
from ...results import Contender, Figures, Workload
from ..placement import Share


class Failure(Exception):
    """A tool that had started did not give a result that can be trusted."""


@dataclass
class Job:
    """What one process is to do."""

    contender: Contender
    workload: Workload
    share: Share
    ramp_ms: int
    runtime_ms: int
    programs: Programs
    scratch: Path

    @property
    def program(self) -> str:
        return self.programs.find(self.contender.tool)

    @property
    def thread_depth(self) -> int:
        return self.workload.depth * len(self.share.drives)

    @property
    def thread_batch(self) -> int:
        return self.workload.batch * len(self.share.drives)

    @property
    def generic_nodes(self) -> list[str]:
        disks = (Drive(drive.address).disks_by_nsid[drive.nsid] for drive in self.share.drives)
        return [f"/dev/{disk.name.replace('nvme', 'ng')}" for disk in disks]


@dataclass
class Output:
    status: int
    stdout: str
    stderr: str

    def last_words(self) -> str:
        lines = self.stderr.strip().splitlines() or self.stdout.strip().splitlines()
        return " ".join(lines[-3:])[-600:] or f"it ended with status {self.status}"

    def require_success(self) -> None:
        if self.status:
            raise Failure(self.last_words())


@dataclass
class Reading:
    figures: Figures
    window: tuple[float, float] | None = None
    """When it measured, by the monotonic clock, if the tool says."""


@dataclass(frozen=True)
class Tool:
    command: Callable[[Job], list[str]]
    read: Callable[[Job, Output], Reading]
    whole_seconds: bool = False
    ramps: bool = True
    """One that cannot is run twice."""

    def rounded(self, ms: int) -> int:
        return math.ceil(ms / 1000) * 1000 if self.whole_seconds else ms
