# SPDX-License-Identifier: GPL-2.0
"""A test file names its MACHINE. Its tests share one guest."""

import ctypes
import fcntl
import math
from collections import Counter
from contextlib import ExitStack
from dataclasses import replace

import hypothesis
import pytest

from ngpoll.library.ffi import SONAME
from ngvm.boot import ARCH, BUILD, DEFAULT_KERNEL, SANITIZER_KERNEL, build_project, kernels
from ngvm.kvm import kvm_works
from rig import Rig

SANITIZED = SANITIZER_KERNEL in kernels()
GUEST_SECONDS = 5400
# Those tests need the other root; see make test-arm64.
collect_ignore = ["arm64"] if ARCH == "amd64" else []
# Poison and red zones turn a use after free or an overrun into a kernel report.
DEBUG_OPTIONS = "" if SANITIZED else "slub_debug=FZP,kmalloc-* "
# Otherwise each use of a tracepoint patches the scheduler, which is slow and can upset QEMU.
DEBUG_OPTIONS += "trace_options=norecord-cmd "

hypothesis.settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def built():
    """Once the library is loaded, the Python package finds it by its name alone."""
    build_project()
    if ARCH == "amd64":
        ctypes.CDLL(BUILD / "lib" / SONAME)


@pytest.fixture(autouse=True)
def cpus(request, built):
    """A guest that counts instructions runs in the idle class, and would starve beside another."""
    alone = request.node.get_closest_marker("alone")
    with (BUILD / "cpus.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
        yield


class Pool:
    """Keeps the last guest, for as long as the tests want the same machine and leave it well."""

    def __init__(self, seconds):
        self.seconds = seconds
        self.stack = ExitStack()
        self.machine = None

    def get(self, machine):
        if machine != self.machine:
            self.finish()
            build_project(machine.kernel)
            checked = replace(machine, kernel_options=DEBUG_OPTIONS + machine.kernel_options)
            kvm = kvm_works() and not machine.count_instructions
            self.guest = self.stack.enter_context(Rig(checked, self.seconds, kvm=kvm))
            self.guest.take_log()
            self.machine = machine
        return self.guest

    def finish(self):
        """A scan for leaks takes seconds, so it comes once, at the end of a guest's life."""
        with ExitStack() as stack:
            stack.callback(self.discard)
            if self.machine and self.guest.left_loaded:
                self.guest.unload()
                assert self.guest.take_log("--level=warn+") == ""
            if self.machine and SANITIZED:
                assert self.guest.leaks() == ""

    def discard(self):
        self.machine = None
        self.stack.close()


@pytest.fixture(scope="module")
def pool(pytestconfig):
    guests = Pool(GUEST_SECONDS * max(pytestconfig.getoption("endurance"), 1))
    yield guests
    guests.finish()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.when != "teardown":
        item.has_failed = report.failed
    return report


def pytest_addoption(parser):
    parser.addoption(
        "--endurance",
        type=float,
        default=1,
        metavar="FACTOR",
        help="make the slow fuzzing and endurance tests this many times longer",
    )


@pytest.fixture
def length(request):
    """The rounds or seconds that `lengths` in workload.py gives this case."""
    slow = request.node.get_closest_marker("slow")
    return math.ceil(request.param * (request.config.getoption("endurance") if slow else 1))


def pytest_generate_tests(metafunc):
    """The sanitizer kernel, where it is present, takes the place of all others."""
    if "kernel" in metafunc.fixturenames:
        everywhere = any(metafunc.definition.iter_markers("every_kernel"))
        series = list(kernels()) if everywhere else [DEFAULT_KERNEL]
        metafunc.parametrize("kernel", [SANITIZER_KERNEL] if SANITIZED else series)


def parameter(item, name):
    return item.callspec.params.get(name, "") if hasattr(item, "callspec") else ""


def machine_of(item):
    mark = item.get_closest_marker("machine")
    return mark.args[0] if mark else getattr(item.module, "MACHINE", None)


def pytest_collection_modifyitems(items):
    """Long files start first. In a file, cases that can share a guest and a driver are together."""
    if SANITIZED:
        items[:] = [item for item in items if parameter(item, "kernel")]
    slow_cases = Counter(item.path for item in items if item.get_closest_marker("slow"))
    first_use = {}

    def place(item):
        guest = (item.path, parameter(item, "kernel"), repr(machine_of(item)))
        keys = [item.path, guest]
        if item.get_closest_marker("keeps_driver"):
            keys.append((guest, parameter(item, "driver"), parameter(item, "pointers")))
        return -slow_cases[item.path], [first_use.setdefault(key, len(first_use)) for key in keys]

    items.sort(key=place)


@pytest.fixture
def guest(request, pool, kernel):
    """The guest of the file's MACHINE, or of the test's own `machine` mark."""
    keeps_driver = request.node.get_closest_marker("keeps_driver")
    machine = replace(machine_of(request.node), kernel=kernel)
    if request.node.get_closest_marker("sequential"):
        machine.cpus_take_turns = True
    rig = pool.get(machine)
    if rig.left_loaded and not keeps_driver:
        rig.unload()
    yield rig
    with ExitStack() as unless_well:
        unless_well.callback(pool.discard)
        if pool.machine and not request.node.has_failed:
            if keeps_driver:
                rig.left_loaded = rig.last_loaded
            else:
                rig.unload()
            assert rig.take_log("--level=warn+") == ""
            unless_well.pop_all()
