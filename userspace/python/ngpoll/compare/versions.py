# SPDX-License-Identifier: GPL-2.0
"""The versions of the programs that take part in a comparison."""

import subprocess
from contextlib import suppress

from .. import Refusal
from ..library import ffi
from ..programs import Programs
from ..results import Contender

SECONDS = 60


def _version(programs: Programs, tool: str) -> str:
    with suppress(Refusal, OSError, subprocess.SubprocessError):
        return subprocess.run(
            [programs.find(tool), "--version"],
            capture_output=True,
            errors="replace",
            timeout=SECONDS,
            check=True,
        ).stdout.strip()
    return "unknown"


def versions(programs: Programs, contenders: list[Contender]) -> dict[str, str]:
    """Of SPDK's tools only bdevperf tells its version, and t/io_uring has none."""
    tools = {contender.tool for contender in contenders}
    found = {"ngpoll": ffi.call("version").decode()}
    if "ngbench" in tools:
        found["ngbench"] = _version(programs, "ngbench")
    if tools & {"fio", "spdk_fio"}:
        found["fio"] = _version(programs, "fio")
    if any(contender.engine == "spdk" for contender in contenders):
        found["SPDK"] = _version(programs, "bdevperf")
    return found
