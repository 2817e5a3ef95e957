# SPDX-License-Identifier: GPL-2.0
"""A guest with what the tests ask of it again and again."""

import json
import os
import re
import shlex
import shutil
import struct
import subprocess
import time
from contextlib import contextmanager
from types import SimpleNamespace

from ngvm.boot import BUILD, PROJECT, build_project
from ngvm.drivers import load_script
from ngvm.guest import Guest

NODE = "/dev/ng64n1"
DISK = "/dev/nvme64n1"
FIRST = "0000:01:00.0"
SECOND = "0000:02:00.0"
PCI = f"/sys/bus/pci/devices/{FIRST}"
CONTROLLER = "/sys/class/ngpoll/nvme64"
PARAMETERS = "/sys/module/ngpoll/parameters"
QUEUES = "/sys/kernel/debug/ngpoll/nvme64/queues"
VERSION = re.findall(r'VERSION "(.*)"', (PROJECT / "module/base/version.h").read_text())[0]
DEEPEST_RING = 32768
RING_KINDS = ["irq", "poll", "irq-defer", "poll-defer", "irq-sqpoll", "poll-sqpoll"]
NOBODY = "setpriv --reuid 65534 --regid 65534 --clear-groups"
PYTHON = f"env LD_LIBRARY_PATH={BUILD}/lib PYTHONPATH=userspace/python python3 -B"
# Every out-of-tree, unsigned module gets the first two, and any guest on a busy host the next.
# Newer kernels warn of every PCI reset. Even a mere notice gets a warning once it is rate-limited.
NOISE = (
    "loading out-of-tree module|module verification failed|"
    "^(clocksource|tsc|hrtimer|sched|sched_clock): |^TSC found unstable|hogged CPU|"
    "^vfio-pci .*: reset(ting| done)$|^[a-z0-9_]+: [0-9]+ callbacks suppressed$"
)
AWAIT_UNUSED = (
    "for ((end = SECONDS + 60; $(</sys/module/$module/refcnt); )); do"
    "  ((SECONDS < end)) || { tail -n+1 /proc/*/task/*/{comm,stack}; exit 1; }; sleep 0.05;"
    "done"
)
UNLOAD = (
    "for module in ngpoll nvme vfio_pci; do"
    f"  [ -e /sys/module/$module ] || continue; {AWAIT_UNUSED};"
    "  until rmmod $module; do ((SECONDS < end)); sleep 0.1; done;"
    "done"
)


class Rig(Guest):
    left_loaded = None
    """The driver and parameters that the last test left for this one; see `keeps_driver`."""
    last_loaded = None
    sender = None
    resident_ngpoll = None

    def load(self, driver="ngpoll", parameters=""):
        if driver == "ngpoll-inject":
            build_project(self.machine.kernel, inject=True)
        left, self.left_loaded = self.left_loaded, None
        if left != (driver, parameters):
            if left:
                self.unload()
            self.run(load_script(driver, self.machine, parameters))
        self.last_loaded = (driver, parameters)

    def unload(self):
        self.left_loaded = self.last_loaded = None
        self.run(UNLOAD)

    def switch(self, driver, parameters=""):
        if not self.left_loaded:
            self.unload()
        self.load(driver, parameters)

    def await_close(self):
        """Wait until no file holds ngpoll. A closed io_uring drops its files in the background."""
        self.run(f"module=ngpoll; [ -e /sys/module/$module ] || exit 0; {AWAIT_UNUSED}")

    def image(self, drive=0, namespace=1):
        return self.scratch / f"drive{drive}n{namespace}.img"

    def stored(self, offset, length, drive=0, namespace=1):
        """What the drive holds, seen from outside the guest."""
        with self.image(drive, namespace).open("rb") as image:
            image.seek(offset)
            return image.read(length)

    def store(self, offset, data, drive=0, namespace=1):
        with self.image(drive, namespace).open("r+b") as image:
            image.seek(offset)
            image.write(data)

    def partition(self, disk):
        """Give the first drive one partition, of 8 MiB from 1 MiB on."""
        self.store(446, struct.pack("<4xB3xII48xH", 0x83, 2048, 16384, 0xAA55))
        self.run(f"blockdev --flushbufs --rereadpt {disk}")

    def run_udev(self, devices):
        """A daemon that outlived this would open each new partition, and so keep it busy."""
        self.run(
            "cp packaging/60-ngpoll.rules /etc/udev/rules.d; rm -rf /dev/disk /run/udev;"
            f"/usr/lib/systemd/systemd-udevd --daemon; udevadm trigger --settle {devices};"
            "while pkill -x systemd-udevd; do sleep 0.1; done"
        )

    def read(self, path):
        return self.run(f'for file in {path}; do text=$(<$file); echo "$text"; done').strip()

    def nodes(self):
        return set(self.run("cd /dev; shopt -s nullglob; echo {nvme,ng}[0-9]*").split())

    def driver_of(self, address):
        link = self.run(f"readlink /sys/bus/pci/devices/{address}/driver || true").strip()
        return link.rpartition("/")[2] or None

    def take_log(self, levels=""):
        """Return the kernel's log and clear it. Warnings that a test leaves there fail it."""
        lines = self.run(f"dmesg --read-clear --notime {levels}").splitlines()
        return "\n".join(line for line in lines if not re.search(NOISE, line))

    def mask_interrupts(self, address, masked=True):
        self.run(f"setpci -s {address} CAP_MSIX+2.w={4000 if masked else 0}:4000")

    def start_and_read(self, command, timeout=180):
        """Start a command that stays, and return it with the line that it prints."""
        job = self.start(command)
        self.wait_until(
            lambda: job.stdout.read_text().endswith("\n") or not job.running(), command, timeout
        )
        assert job.stdout.read_text(), job.wait()
        return job, job.stdout.read_text()

    def flood(self, kind, each, files=1, size=512, offset="fixed"):
        """Returns the job of a user without privilege, and how many of its reads were refused."""
        self.run(f"chmod a+r {NODE}")
        job, refused = self.start_and_read(
            f"ulimit -l 1048576; exec {NOBODY} taskset -c 1"
            f" waiters flood {NODE} {kind} {each} {files} {size} {offset}",
            timeout=900,
        )
        return job, int(refused)

    def send(self, node=NODE, **settings):
        """Send one command through a process that stays, since starting one takes far longer."""
        if not self.sender:
            self.sender = self.start("exec send - <>/run/resident.port >&0 2>&0")
        reply = self.ask_resident(command_line(settings | {"node": node}))
        assert reply.startswith("{"), reply
        return json.loads(reply)

    def send_all(self, commands):
        """Send a table of commands in one go. Each is the settings of send(), with its node."""
        (self.exchange / "commands").write_text("\n".join(map(command_line, commands)) + "\n")
        output = self.run("send - </run/jobs/commands >/tmp/replies; cat /tmp/replies", timeout=900)
        return [json.loads(line) for line in output.splitlines()]

    def ngpoll(self, arguments):
        """As attempt(f"ngpoll {arguments}"), but in a fork of a process that has started once."""
        if not self.resident_ngpoll:
            self.run("mkfifo /run/ngpoll.{in,out}")
            self.resident_ngpoll = self.start(
                f"exec {PYTHON} tests/guest/resident_ngpoll.py 8<>/run/ngpoll.in 9<>/run/ngpoll.out"
            )
        return self.attempt(
            f"echo {shlex.quote(arguments)} >/run/ngpoll.in; read -r status </run/ngpoll.out;"
            'echo "$(</run/ngpoll.1)"; echo "$(</run/ngpoll.2)" >&2; exit $status'
        )

    def run_ngpoll(self, arguments):
        """Return the output of an ngpoll command that must succeed."""
        result = self.ngpoll(arguments)
        assert result.status == 0, result
        return result.stdout

    def describe(self, drive):
        lines = self.run(f"ngbench -u1 --describe {drive}").splitlines()
        return dict(line.split("=", 1) for line in lines)

    def controller(self, address):
        """Its node, under whichever kernel driver has it."""
        (name,) = self.run(f"ls /sys/bus/pci/devices/{address}/{self.driver_of(address)}").split()
        return f"/dev/{name}"

    def bench(self, arguments, prefix=""):
        """Return the JSON of an ngbench run that must succeed."""
        return json.loads(self.run(f"{prefix} ngbench --json - {arguments}"))

    def refusal(self, command):
        """Return the message of a command that must refuse its set-up."""
        result = self.attempt(command)
        assert result.status == 2, result
        assert "IOPS" not in result.stdout
        return result.stderr

    def start_io(self, command, counter="rd_operations", ios=1):
        """Start a command, and return once the first drive has served it."""
        before = self.block_stats()[counter]
        job = self.start(command)
        self.wait_until(
            lambda: self.block_stats()[counter] >= before + ios or not job.running(), command
        )
        assert job.running(), job.wait()
        return job

    def pinned_pages(self):
        lines = self.run('echo 1 >/proc/sys/vm/stat_refresh; echo "$(</proc/vmstat)"').splitlines()
        counters = dict(map(str.split, lines))
        return int(counters["nr_foll_pin_acquired"]) - int(counters["nr_foll_pin_released"])

    def leaks(self):
        """kmemleak reports an object that is five seconds old, and was lost in two scans."""
        report = "/sys/kernel/debug/kmemleak"
        scan = f"echo scan >{report}"
        return self.run(f"sleep 5.5 & {scan}; wait; {scan}; cat {report}", 600)

    def leased_queues(self):
        files = self.run("grep -l 1 /sys/class/ngpoll/*/queue*/leased || true")
        return sorted(map(int, re.findall(r"queue(\d+)", files)))

    @contextmanager
    def kernel_trace(self):
        """Yield a list that has, after the block, what the kernel's tracepoints have recorded."""
        events = []
        self.run("cd /sys/kernel/tracing; echo 8192 >buffer_size_kb; : >trace")
        yield events
        log = self.run("dd if=/sys/kernel/tracing/trace obs=256k status=none")
        events += (line for line in log.splitlines() if not line.startswith("#"))

    @contextmanager
    def iommu_traffic(self):
        """Yield what has, after the block, the IOMMU's map calls and bytes mapped and unmapped."""
        switch = "cd /sys/kernel/tracing/events/iommu; echo {0} >map/enable; echo {0} >unmap/enable"
        traffic = SimpleNamespace()
        with self.kernel_trace() as events:
            self.run(switch.format(1))
            yield traffic
            # The mapping cache unmaps some milliseconds late.
            self.run(f"sleep 0.1; {switch.format(0)}")
        log = "\n".join(events)
        sizes = [int(size) for size in re.findall(r" map: .* size=(\d+)", log)]
        traffic.calls, traffic.mapped = len(sizes), sum(sizes)
        traffic.unmapped = sum(map(int, re.findall(r"unmapped_size=(\d+)", log)))

    def eventually(self, condition, what, timeout=60):
        self.wait_until(lambda: condition() or time.sleep(0.2), what, timeout)

    def waiting(self):
        """How many commands the first drive has on its backlogs."""
        return sum(map(int, re.findall(r"waiting=(\d+)", self.read(QUEUES))))

    def watch_queues(self, word, count=1):
        """A job that prints the queues' state once it has `word`, which may be only briefly."""
        pattern = "*".join([word] * count)
        return self.start(
            f'until now=$(<{QUEUES}); [[ $now = *{pattern}* ]]; do sleep 0.1; done; echo "$now"'
        )

    def nothing_runs(self):
        states = self.run("for i in 1 2 3; do ps -eLo state,comm; sleep 0.1; done").splitlines()
        return sum(line.startswith("R") and line.split()[1] != "ps" for line in states) < 3


def command_line(command):
    return " ".join([command["node"], *(f"{key}={value}" for key, value in command.items())])


def named_results(output):
    return {name: int(value) for name, value in (line.split("|") for line in output.splitlines())}


def total(report, direction):
    return sum(job[direction]["total_ios"] for job in report["jobs"])


def trace_field(event, name):
    return int(re.search(rf"\b{name}[= ](\w+)", event)[1], 0)


def copy_of_checkout(parent):
    """Without what has been built, as a user would have it."""
    unwanted = shutil.ignore_patterns(".git", "build", ".hypothesis", "*.egg-info", "*.o", "*.ko")
    return shutil.copytree(PROJECT, parent / "ngpoll", ignore=unwanted)


def shell(script, directory, **environment):
    """Run in the Debian root, and not in a guest."""
    result = subprocess.run(
        ["bash", "-ec", script],
        cwd=directory,
        env=os.environ | {"PYTHONPATH": "", "MAKEFLAGS": "-j2"} | environment,
        capture_output=True,
        text=True,
        timeout=1800,
    )
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout
