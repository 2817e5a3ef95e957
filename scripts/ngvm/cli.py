# SPDX-License-Identifier: GPL-2.0
"""The command line of scripts/vm."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import click

from .boot import ARCH, DEFAULT_KERNEL, build_project, kernels
from .drivers import DRIVERS, load_script
from .guest import CommandError, Guest, GuestError
from .kvm import kvm_works
from .machine import IOMMU_MODES, Drive, Machine, Namespace, Properties

GUEST_FAILED = 125


def parse_size(text: str) -> int:
    match = re.fullmatch(r"(\d+)\s*(?:([kmgt])i?)?b?", text.strip().lower())
    if not match:
        raise click.BadParameter(f"{text!r} is not a size; write it like 4096, 4k or 64MiB")
    return int(match[1]) << 10 * " kmgt".index(match[2] or " ")


def parse_drive(text: str) -> Drive:
    namespace = Namespace()
    controller: Properties = {}
    subsystem: Properties = {}
    count = 1
    for setting in filter(None, text.split(",")):
        key, _, value = setting.partition("=")
        if key in ("size", "block_size"):
            setattr(namespace, key, parse_size(value))
        elif key in ("latency_ms", "bad_sector"):
            setattr(namespace, key, int(value))
        elif key == "null":
            namespace.null = True
        elif key == "image":
            namespace.image = Path(value).absolute()
        elif key == "namespaces":
            count = int(value)
        elif key.startswith("ns."):
            namespace.properties[key.removeprefix("ns.")] = value
        elif key.startswith("subsys."):
            subsystem[key.removeprefix("subsys.")] = value
        else:
            controller[key] = value
    if namespace.latency_ms and not namespace.null:
        raise click.BadParameter("latency_ms works only on a drive without data; add null")
    if namespace.image and count > 1:
        raise click.BadParameter("an image holds one namespace; leave out image or namespaces")
    return Drive([namespace] * count, controller, subsystem or None)


def run_streaming(guest: Guest, script: str) -> int:
    job = guest.start(script)
    with job.stdout.open("rb") as stdout, job.stderr.open("rb") as stderr:

        def copy_output() -> bool:
            ended = not job.running()
            for source, sink in ((stdout, sys.stdout), (stderr, sys.stderr)):
                sink.buffer.write(source.read())
                sink.flush()
            return ended

        # The guest's own deadline comes first, and is named in the error.
        guest.wait_until(copy_output, "the command to end", 2 * guest.deadline)
    return guest.statuses[job.name]


@click.command(context_settings={"allow_interspersed_args": False, "show_default": True})
@click.option(
    "--drive",
    "drives",
    type=parse_drive,
    metavar="SETTINGS",
    multiple=True,
    help="Add a drive; the default is one of 64 MiB. Comma-separated: size=, block_size=, "
    "namespaces=, image=FILE (in the checkout), null, latency_ms=, bad_sector=, any property "
    "of QEMU's nvme device, and ns.NAME= and subsys.NAME= for those of nvme-ns and nvme-subsys.",
)
@click.option("--driver", type=click.Choice(DRIVERS), help="Load this driver first.")
@click.option("--parameters", default="", help="Module parameters for --driver.")
@click.option("--kernel", type=click.Choice(list(kernels())), default=DEFAULT_KERNEL)
@click.option(
    "--arch",
    type=click.Choice(["amd64", "arm64"]),
    default=ARCH,
    help="An arm64 guest has 16 KiB pages, an SMMU, and the C tools only.",
)
@click.option("--cpus", type=click.IntRange(1, 255), default=2)
@click.option("--smt", is_flag=True, help="Pair the CPUs as SMT siblings.")
@click.option("--memory", type=parse_size, metavar="SIZE", default="1GiB")
@click.option("--iommu", type=click.Choice(list(IOMMU_MODES)), default="pt")
@click.option("--icount", is_flag=True, help="Make one instruction take one guest nanosecond.")
@click.option("--append", default="", help="More kernel options.")
@click.option("--tty", is_flag=True, help="Connect this terminal to the command, as for a shell.")
@click.option(
    "--deadline", type=click.IntRange(1), default=600, help="Seconds until the guest is killed."
)
@click.argument("command", nargs=-1, required=True)
def main(
    drives: tuple[Drive, ...],
    driver: str | None,
    parameters: str,
    kernel: str,
    arch: str,
    cpus: int,
    smt: bool,
    memory: int,
    iommu: str,
    icount: bool,
    append: str,
    tty: bool,
    deadline: int,
    command: tuple[str, ...],
) -> None:
    """Run COMMAND in a QEMU guest with emulated NVMe drives and the project's build.

    The exit status is COMMAND's, or 125 if the guest did not boot, missed its deadline, or
    its kernel warned or crashed.
    """
    if arch != ARCH:
        raise click.UsageError(f"this root boots {ARCH} guests. Run scripts/vm from outside it.")
    if smt and cpus % 2:
        raise click.UsageError(f"--smt pairs the CPUs, so --cpus must be even, not {cpus}")
    if memory < 256 << 20:
        raise click.UsageError(f"--memory is {memory} bytes; the guest needs 256MiB or more")
    machine = Machine(
        list(drives) or [Drive()],
        cpus,
        2 if smt else 1,
        memory >> 20,
        iommu,
        icount,
        append,
        kernel,
    )
    script = shlex.join(command)
    if tty:
        script = f"setsid --ctty --wait {script} <>/dev/hvc0 >&0 2>&0"
    try:
        build_project(kernel, inject=driver == "ngpoll-inject")
        with Guest(machine, deadline, kvm=not icount and kvm_works(), terminal=tty) as guest:
            if driver:
                guest.run(load_script(driver, machine, parameters))
            status = run_streaming(guest, f"cd {shlex.quote(os.getcwd())} && exec {script}")
    except (GuestError, CommandError, subprocess.CalledProcessError) as error:
        click.echo(f"vm: {error}", err=True)
        status = GUEST_FAILED
    sys.exit(status)


if __name__ == "__main__":
    main(prog_name="scripts/vm")
