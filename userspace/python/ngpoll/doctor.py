# SPDX-License-Identifier: GPL-2.0
"""ngpoll doctor: what on this machine stands in the way of a run, or skews it. It only reads."""

import json
import os
import resource
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Literal

import click

from . import Refusal, journal, system
from .drives import Drive, all_drives, complete_drive, find_drive
from .programs import Programs
from .sysfs import attribute, setting
from .topology import usable_cores
from .usage import sees_all_users, users_of
from .values import printable, size_text

OLDEST_KERNEL = (6, 12)
LEAST_MEMLOCK = 64 << 20
SECURE_BOOT = Path("/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c")
HUGE_PAGES = Path("/sys/kernel/mm/hugepages/hugepages-2048kB")
# VFIO can own a group whose other devices have one of these drivers.
HARMLESS_DRIVERS = (None, "pcieport", "pci-stub", "vfio-pci")


@dataclass
class Finding:
    subject: str
    state: str
    level: Literal["ok", "warning", "problem"] = "ok"
    effect: str = ""
    remedy: str = ""


def _judge(
    subject: str, state: str, well: object, effect: str, remedy: str, serious: bool = False
) -> Finding:
    if well:
        return Finding(subject, state)
    return Finding(subject, state, "problem" if serious else "warning", effect, remedy)


def _module_info(field: str) -> str:
    if not (modinfo := shutil.which("modinfo", path=f"{os.defpath}:/usr/sbin:/sbin")):
        return ""
    return subprocess.run([modinfo, "-F", field, "ngpoll"], capture_output=True, text=True).stdout


def _module() -> Iterator[Finding]:
    release = os.uname().release
    yield _judge(
        "Kernel",
        release,
        system.kernel_series() >= OLDEST_KERNEL,
        "The module does not build.",
        "Boot Linux 6.12 or later.",
        serious=True,
    )
    headers = Path("/lib/modules", release, "build/Makefile").exists()
    yield _judge(
        "Headers",
        "installed" if headers else "missing",
        headers,
        "The module cannot be built for this kernel.",
        f"Install linux-headers-{release}.",
    )
    loaded = Path("/sys/module/ngpoll").exists()
    state = "loaded" if loaded else "installed" if _module_info("name") else "not installed"
    yield _judge(
        "Module",
        state,
        state != "not installed",
        "ngpoll's own contenders cannot run.",
        'Install ngpoll-dkms, or run "make" in the source and give compare --module ngpoll.ko.',
        serious=True,
    )
    enforced = (
        (SECURE_BOOT.exists() and SECURE_BOOT.read_bytes()[4:] == b"\1")
        or attribute(Path("/sys/module/module/parameters/sig_enforce")) == "Y"
        or setting(Path("/sys/kernel/security/lockdown")) not in ("", "none")
    )
    yield _judge(
        "Secure Boot",
        "modules must be signed" if enforced else "modules need no signature",
        not enforced or loaded or _module_info("signer").strip(),
        "The kernel refuses the unsigned module.",
        "Sign it with a key that mokutil has enrolled; the manual's install page has the steps.",
        serious=True,
    )
    if enforced and not loaded and (signer := _module_info("signer").strip()):
        yield _judge(
            "Signing key",
            f"the module is signed by {signer!r}, and not loaded",
            False,
            "The kernel refuses the module unless that key is enrolled.",
            'Check that "mokutil --list-enrolled" has it; install.md has the steps.',
        )


def _limits() -> Iterator[Finding]:
    disabled = attribute(Path("/proc/sys/kernel/io_uring_disabled"))
    yield _judge(
        "io_uring",
        {"0": "enabled", "1": "for root and one group", "2": "disabled"}.get(disabled, "missing"),
        disabled == "0" or (disabled == "1" and not os.geteuid()),
        "No io_uring contender can run.",
        "Run: sysctl kernel.io_uring_disabled=0" if disabled else "Boot with CONFIG_IO_URING.",
        serious=True,
    )
    limit, _ = resource.getrlimit(resource.RLIMIT_MEMLOCK)
    unlimited = limit == resource.RLIM_INFINITY or not os.geteuid()
    yield _judge(
        "Locked memory",
        "not limited" if unlimited else size_text(limit),
        unlimited or limit >= LEAST_MEMLOCK,
        "Registered buffers above that are refused.",
        'Raise it with "ulimit -l", or memlock in /etc/security/limits.conf.',
    )
    free = attribute(HUGE_PAGES / "free_hugepages")
    yield _judge(
        "Huge pages",
        f"{free} free, of 2 MiB" if free else "not supported",
        free not in ("", "0"),
        "The VFIO poller and SPDK cannot start, except under compare, which reserves its own.",
        f"Run: echo 1024 >{HUGE_PAGES}/nr_hugepages" if free else "Boot with CONFIG_HUGETLBFS.",
    )


def _machine() -> Iterator[Finding]:
    governors = sorted({attribute(file) for file in system.governor_files()})
    yield _judge(
        "Governor",
        ", ".join(governors) or "none: the kernel does not set the frequency",
        set(governors) <= {"performance"},
        "Runs that sleep get a slower CPU, except under compare, which sets it.",
        "Run: cpupower frequency-set -g performance",
    )
    yield _judge(
        "Machine",
        "virtual" if system.is_virtual() else "physical",
        not system.is_virtual(),
        "Interrupts and doorbells cost more, and other guests add noise.",
        "Take figures for publication on a physical machine.",
    )
    yield _judge(
        "Journal",
        "a run has changed the system" if journal.PATH.exists() else "empty",
        not journal.PATH.exists(),
        "Drivers and settings are not the usual ones.",
        "If neither compare nor one-core-peak is running, run: ngpoll restore",
    )
    try:
        yield Finding("ngbench", Programs().find("ngbench"))
    except Refusal as refusal:
        yield Finding("ngbench", "missing", "problem", "Most contenders cannot run.", str(refusal))


def _iommu(drive: Drive) -> Iterator[Finding]:
    mode = system.iommu_mode(drive)
    effect, remedy = (
        ("The VFIO poller and SPDK cannot run.", "Enable it in the firmware, and boot with")
        if mode == "off"
        else (
            "The in-tree driver maps every I/O, ngpoll those that miss its cache, and SPDK none.",
            "To compare without that cost, boot with",
        )
    )
    is_arm = os.uname().machine == "aarch64"
    options = "iommu.passthrough=1." if is_arm else "intel_iommu=on iommu=pt."
    yield _judge("IOMMU", mode, mode == "passthrough", effect, f"{remedy} {options}")
    if drive.iommu_group:
        others = [
            device.name
            for device in sorted(drive.iommu_group.glob("devices/*"))
            if device.name != drive.address and Drive(device.name).driver not in HARMLESS_DRIVERS
        ]
        yield _judge(
            "IOMMU group",
            f"shared with {', '.join(others)}" if others else "its own",
            not others,
            "The VFIO poller and SPDK cannot have it while those have other drivers.",
            "Move the drive to a slot with ACS, or bind those devices to vfio-pci too.",
        )


def _drive(drive: Drive) -> Iterator[Finding]:
    users = users_of(drive)
    yield _judge(
        "Use",
        "; ".join(users) or ("free" if sees_all_users(drive) else "unknown without root"),
        not users,
        "bind and compare refuse this drive.",
        "Release it, or use another drive.",
    )
    yield from _iommu(drive)
    nodes = {core.node for core in usable_cores()}
    yield _judge(
        "NUMA",
        f"node {drive.numa_node}" if drive.numa_node >= 0 else "no node",
        drive.numa_node in nodes or (drive.numa_node < 0 and len(nodes) == 1),
        "Threads may run far from the drive, which adds latency.",
        "Allow this process the drive's CPUs, or update the firmware if it names no node.",
    )
    now, best = system.link(drive), system.link(drive, "max")
    full = now[0] >= best[0] and now[1] >= best[1]
    yield _judge(
        "PCIe link",
        system.link_text(*now) + ("" if full else f", of {system.link_text(*best)}"),
        full,
        "The link may limit the drive before the CPU does.",
        "Use a slot that is as fast and as wide as the drive, and check the firmware's settings.",
    )


def examine(drives: list[Drive]) -> list[Finding]:
    findings = [*_module(), *_limits(), *_machine()]
    if not drives:
        remedy = 'Fit one, or try "make compare" in the source, which emulates one.'
        findings.append(Finding("Drives", "none", "problem", "Nothing can be measured.", remedy))
    for drive in drives:
        for finding in _drive(drive):
            finding.subject = f"{drive.address} {finding.subject}"
            findings.append(finding)
    return findings


@click.command()
@click.argument("drives", metavar="[DRIVE...]", nargs=-1, shell_complete=complete_drive)
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def doctor(drives: tuple[str, ...], as_json: bool) -> None:
    """Check the machine and its drives, and change nothing.

    The exit status is 1 if there is a problem. Warnings do not count.
    """
    findings = examine(list(dict.fromkeys(map(find_drive, drives))) or all_drives())
    if as_json:
        click.echo(json.dumps([asdict(finding) for finding in findings], indent=2))
    for finding in [] if as_json else findings:
        click.echo(printable(f"{finding.level:8} {finding.subject}: {finding.state}"))
        if finding.level != "ok":
            click.echo(f"{'':8} {finding.effect}\n{'':8} {printable(finding.remedy)}")
    sys.exit(any(finding.level == "problem" for finding in findings))
