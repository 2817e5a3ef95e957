# SPDX-License-Identifier: GPL-2.0
"""A running guest: its commands, its monitor and its health."""

import os
import re
import select
import signal
import socket
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, Self

from qemu.qmp import QMPError
from qemu.qmp.legacy import QEMUMonitorProtocol

from . import boot
from .machine import QEMU, Machine, Properties

# Faults that the kernel reports without a panic.
KERNEL_COMPLAINT = re.compile(
    r"WARNING:|\bBUG\b|Oops|Call [Tt]race:|DMAR: .*fault|arm-smmu-v3 .*event|nobody cared"
)
CAUSE_OF_FAULT = re.compile(r"WARNING:|\bBUG\b|Oops|INFO:|Kernel panic")
# The kernel patches itself through a breakpoint, which another emulated CPU may see too late.
# The address is in a function of the kernel's own, so it is not a call into an unloaded module.
STALE_BREAKPOINT = re.compile(r"Oops: int3(.*\n){1,5}.*RIP: 0010:[\w.]+\+0x\w+/0x\w+$", re.M)
COMMAND_SECONDS = 180
POLL_SECONDS = 0.02
PANIC_SECONDS = 10
TIME_SLICE_NS = 100_000
BOOT_SECONDS = 120 if boot.SANITIZER_KERNEL in boot.kernels() else 60


class GuestError(Exception):
    """The guest crashed, complained, or missed a deadline."""


class CommandError(Exception):
    """A command that had to succeed did not."""


@dataclass
class Result:
    status: int
    stdout: str
    stderr: str


class Job:
    """A bash script that runs in the guest, in its own process group."""

    def __init__(self, guest: "Guest", name: str, script: str) -> None:
        self.guest = guest
        self.name = name
        self.script = script
        self.stdout = guest.exchange / f"{name}.out"
        self.stderr = guest.exchange / f"{name}.err"

    def running(self) -> bool:
        return self.name not in self.guest.statuses

    def pid(self) -> int:
        """The script's, in the guest. It also names the job's process group."""
        return int(self.guest.run(f"cat /run/{self.name}.pid"))

    def signal(self, name: str) -> None:
        """Signal all of the job's processes, as a terminal does for Ctrl-C."""
        self.guest.run(f"kill -{name} -- -$(< /run/{self.name}.pid)")

    def wait(self, timeout: float = COMMAND_SECONDS) -> Result:
        self.guest.wait_until(lambda: not self.running(), f"`{self.script}` to end", timeout)
        return Result(
            self.guest.statuses[self.name],
            self.stdout.read_text(errors="replace"),
            self.stderr.read_text(errors="replace"),
        )


class Guest:
    """Boots on entering a with block, and is killed on leaving it or after `deadline` seconds."""

    def __init__(
        self, machine: Machine, deadline: float, kvm: bool = False, terminal: bool = False
    ) -> None:
        self.machine = machine
        self.deadline = deadline
        self.kvm = kvm
        self.terminal = terminal
        self.statuses: dict[str, int] = {}
        self._jobs = 0
        self._replies = b""
        self._resident_output = b""

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self.scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="ngvm")))
            self.exchange = self.scratch / "jobs"  # /run/jobs in the guest
            self.exchange.mkdir()
            self._agent, agent_end = socket.socketpair()
            self._resident, resident_end = socket.socketpair()
            monitor, monitor_end = socket.socketpair()
            for ours in (self._agent, self._resident, monitor):
                stack.enter_context(ours)

            with agent_end, resident_end, monitor_end, (self.scratch / "qemu.log").open("w") as log:
                ends = [end.fileno() for end in (agent_end, resident_end, monitor_end)]
                self._qemu = subprocess.Popen(
                    self._command(*ends),
                    pass_fds=ends,
                    stdin=None if self.terminal else subprocess.DEVNULL,
                    stderr=log,
                )
            stack.callback(self._kill)
            self.wait_until(lambda: "boot" in self.statuses, "the guest to boot", BOOT_SECONDS)

            self._monitor = QEMUMonitorProtocol(monitor)
            self._monitor.settimeout(COMMAND_SECONDS)
            self._monitor.connect()
            stack.callback(self._close_monitor)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def _command(self, agent_fd: int, resident_fd: int, monitor_fd: int) -> list[str]:
        # timeout(1) holds the deadline even if this process is stopped or stuck.
        command = ["timeout", "--foreground", "--kill-after=2", str(self.deadline)]
        is_timed = self.kvm or self.machine.is_measured
        if not is_timed and os.sched_getscheduler(0) == os.SCHED_OTHER:
            # An emulated CPU spins for as long as the host keeps a lock's holder from running.
            command += ["chrt", "--other", "--sched-runtime", str(TIME_SLICE_NS), "0"]
        command += [QEMU, "-nodefaults", "-display", "none", "-no-reboot"]
        # The firmware then leaves the drives alone.
        command += ["-boot", "strict=on"]
        command += self.machine.qemu_options(self.scratch, self.kvm)
        command += ["-kernel", str(boot.kernel_image(self.machine.kernel))]
        command += ["-initrd", str(boot.make_initramfs(self.scratch, self.machine.kernel))]
        command += ["-append", self.machine.kernel_command_line()]
        command += ["-serial", f"file:{self.scratch}/console.log"]
        command += ["-D", f"{self.scratch}/trace.log"]
        command += ["-chardev", f"socket,id=qmp,fd={monitor_fd}", "-mon", "qmp,mode=control"]
        command += self.machine.link_to_host(0, "virtio-serial-pci", {})
        for port, fd in (("agent", agent_fd), ("resident", resident_fd)):
            command += ["-chardev", f"socket,id={port},fd={fd}"]
            command += ["-device", f"virtserialport,chardev={port},name={port}"]
        if self.terminal:
            command += ["-chardev", "stdio,id=tty,signal=off", "-device", "virtconsole,chardev=tty"]
        shares = {"root": "/guest-root,readonly=on", "project": boot.PROJECT}
        shares |= {"build": boot.BUILD, "jobs": self.exchange}
        for number, (tag, path) in enumerate(shares.items(), 1):
            command += ["-fsdev", f"local,id={tag},path={path},security_model=none,multidevs=remap"]
            share: Properties = {"fsdev": tag, "mount_tag": tag}
            command += self.machine.link_to_host(number, "virtio-9p-pci", share)
        return command

    def _kill(self) -> None:
        self._qemu.terminate()
        self._qemu.wait()

    def _close_monitor(self) -> None:
        # If QEMU has ended already, whoever waited on it has said why.
        with suppress(EOFError, ConnectionError):
            self._monitor.close()

    def _crash(self) -> None:
        """The panic logs what each CPU and each blocked task was doing."""
        with suppress(QMPError, OSError, subprocess.TimeoutExpired):
            self.qmp("inject-nmi")
            self._qemu.wait(PANIC_SECONDS)

    def _error(self, what: str) -> GuestError:
        qemu_log = (self.scratch / "qemu.log").read_text(errors="replace")
        lines = self.console().splitlines()
        # The end of a log is often all that is kept, and a backtrace would fill it.
        causes = [line for line in lines if CAUSE_OF_FAULT.search(line)][:3]
        if not self.kvm and STALE_BREAKPOINT.search("\n".join(lines)):
            causes.append("QEMU ran stale code while the kernel patched itself. Try again.")
        ending = ["In short:", what, *causes] if causes else []
        return GuestError("\n".join([what, *qemu_log.splitlines(), *lines[-120:], *ending]))

    def console(self) -> str:
        log = self.scratch / "console.log"
        return log.read_text(errors="replace") if log.exists() else ""

    def check_kernel_log(self) -> None:
        if KERNEL_COMPLAINT.search(self.console()):
            raise self._error("the guest's kernel reported a fault")

    def wait_until(
        self, condition: Callable[[], bool], what: str, timeout: float = COMMAND_SECONDS
    ) -> None:
        give_up = time.monotonic() + timeout
        while not condition():
            if time.monotonic() > give_up:
                self._crash()
                raise self._error(f"waited {timeout:g} s for {what}, and then crashed the guest")
            ready = select.select([self._agent, self._resident], [], [], POLL_SECONDS)[0]
            if not ready:
                continue
            try:
                received = ready[0].recv(4096)
            except ConnectionError:
                received = b""
            if not received:
                late = self._qemu.wait() in (124, 137)
                cause = f"passed its deadline of {self.deadline:g} s" if late else "stopped"
                raise self._error(f"the guest {cause} during the wait for {what}")
            if ready[0] is self._resident:
                self._resident_output += received
                continue
            *lines, self._replies = (self._replies + received).split(b"\n")
            for line in lines:
                name, status = line.decode().split()
                self.statuses[name] = int(status)
        self.check_kernel_log()

    def ask_resident(self, line: str, timeout: float = COMMAND_SECONDS) -> str:
        """Exchange one line with the job that has /run/resident.port open."""
        self._resident.sendall(f"{line}\n".encode())
        self.wait_until(lambda: b"\n" in self._resident_output, f"a reply to `{line}`", timeout)
        reply, _, self._resident_output = self._resident_output.partition(b"\n")
        return reply.decode()

    def start(self, script: str) -> Job:
        return self._launch(script, "background")

    def _launch(self, script: str, how: str) -> Job:
        self._jobs += 1
        job = Job(self, str(self._jobs), script)
        (self.exchange / f"{job.name}.sh").write_text(
            f"cd {boot.PROJECT}\n{script}\n", errors="surrogateescape"
        )
        job.stdout.touch()
        job.stderr.touch()
        try:
            self._agent.sendall(f"{job.name} {how}\n".encode())
        except ConnectionError:
            raise self._error("the guest has stopped") from None
        return job

    def attempt(self, script: str, timeout: float = COMMAND_SECONDS) -> Result:
        return self._launch(script, "wait").wait(timeout)

    def run(self, script: str, timeout: float = COMMAND_SECONDS) -> str:
        """Return the output of a script in which every command must succeed."""
        result = self.attempt(f"set -eo pipefail; {script}", timeout)
        if result.status:
            raise CommandError(
                f"`{script}` exited with {result.status}\n{result.stdout}{result.stderr}"
            )
        return result.stdout

    def qmp(self, command: str, **arguments: object) -> Any:
        try:
            return self._monitor.cmd(command, **arguments)
        except (QMPError, EOFError, OSError) as error:
            raise self._error(f"QEMU did not carry out {command}: {error}") from error

    def monitor(self, *lines: str) -> None:
        for line in lines:
            self.qmp("human-monitor-command", **{"command-line": line})

    def cut_power(self) -> None:
        """Kill QEMU, which then gets no chance to finish anything."""
        os.kill(self.qmp("query-cpus-fast")[0]["thread-id"], signal.SIGKILL)
        self._qemu.wait()

    def await_end(self) -> None:
        """For a guest that has been told to power off or to reboot."""
        self._qemu.wait(COMMAND_SECONDS)
        self.check_kernel_log()

    def block_stats(self, drive: int = 0, namespace: int = 1) -> dict[str, int]:
        """Return the device's own counters."""
        node = f"drive{drive}n{namespace}"
        stats: dict[str, int] = next(
            entry["stats"] for entry in self.qmp("query-blockstats") if entry["node-name"] == node
        )
        return stats

    @contextmanager
    def throttled(self, bytes_per_second: int, drive: int = 0) -> Iterator[None]:
        """Slow a drive's first namespace down, in the host's time."""
        device = f"drive{drive}n1-ns"
        others = dict.fromkeys(("bps_rd", "bps_wr", "iops", "iops_rd", "iops_wr"), 0)
        self.qmp("block_set_io_throttle", id=device, bps=bytes_per_second, **others)
        try:
            yield
        finally:
            self.qmp("block_set_io_throttle", id=device, bps=0, **others)

    @contextmanager
    def trace(self, *patterns: str) -> Iterator[list[str]]:
        """Yield a list that holds QEMU's matching trace events once the block has ended."""
        events: list[str] = []
        with (self.scratch / "trace.log").open() as log:
            log.seek(0, 2)
            for pattern in patterns:
                self.qmp("trace-event-set-state", name=pattern, enable=True)
            yield events
            for pattern in patterns:
                self.qmp("trace-event-set-state", name=pattern, enable=False)
            # Another trace may be on too.
            events += (
                line
                for line in log.read().splitlines()
                if any(fnmatch(line.partition(" ")[0], pattern) for pattern in patterns)
            )

    @contextmanager
    def executed(self) -> Iterator[Counter[int]]:
        """Yield what holds, once the block has ended, how often each address was executed."""
        addresses: Counter[int] = Counter()
        with (self.scratch / "trace.log").open() as log:
            log.seek(0, 2)
            self.monitor("one-insn-per-tb on", "log exec,nochain")
            yield addresses
            self.monitor("log none", "one-insn-per-tb off")
            addresses.update(
                int(line.split("/")[1], 16) for line in log if line.startswith("Trace ")
            )
