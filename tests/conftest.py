# SPDX-License-Identifier: GPL-2.0
"""A test file names its MACHINE. Its tests share one guest, and each starts with no driver."""

import math
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import replace
from zlib import crc32

import hypothesis
import pytest

from ngvm.boot import DEFAULT_KERNEL, SANITIZER_KERNEL, build_project, kernels
from ngvm.kvm import kvm_works
from rig import Rig

SANITIZED = SANITIZER_KERNEL in kernels()
SAMPLE_GUEST_SECONDS = 6000 if SANITIZED else 1500
GUEST_SECONDS = 4 * 3600
# Poison and red zones turn a use after free or an overrun into a kernel report.
DEBUG_OPTIONS = "" if SANITIZED else "slub_debug=FZP,kmalloc-* "

hypothesis.settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def built():
    build_project()


class Pool:
    """Keeps the last guest, for as long as the tests want the same machine and leave it well."""

    def __init__(self, seconds):
        self.seconds = seconds
        self.stack = ExitStack()
        self.machine = None

    def get(self, machine):
        if machine != self.machine:
            self.check_for_leaks()
            self.discard()
            build_project(machine.kernel)
            checked = replace(machine, kernel_options=DEBUG_OPTIONS + machine.kernel_options)
            self.guest = self.stack.enter_context(Rig(checked, self.seconds, kvm=kvm_works()))
            self.guest.take_log()
            self.machine = machine
        return self.guest

    def check_for_leaks(self):
        """A scan takes seconds, so it comes once, at the end of a guest's life."""
        if self.machine and SANITIZED:
            assert self.guest.leaks() == ""

    def discard(self):
        self.machine = None
        self.stack.close()


@pytest.fixture(scope="module")
def pool(pytestconfig):
    guests = Pool(SAMPLE_GUEST_SECONDS if pytestconfig.getoption("sample") else GUEST_SECONDS)
    yield guests
    with ExitStack() as stack:
        stack.callback(guests.discard)
        guests.check_for_leaks()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.when != "teardown":
        item.has_failed = report.failed
    return report


def pytest_addoption(parser):
    parser.addoption("--all-kernels", action="store_true", help="run every guest test on each")
    parser.addoption("--sample", action="store_true", help="run a third of a guest test's cases")


def pytest_generate_tests(metafunc):
    """Tests marked `smoke` run on every kernel, and the others only with --all-kernels.

    The sanitizer kernel, where it is present, takes the place of all others.
    """
    if "kernel" in metafunc.fixturenames:
        everywhere = metafunc.config.getoption("all_kernels") or any(
            metafunc.definition.iter_markers("smoke")
        )
        series = list(kernels()) if everywhere else [DEFAULT_KERNEL]
        metafunc.parametrize("kernel", [SANITIZER_KERNEL] if SANITIZED else series)


def parameter(item, name):
    return item.callspec.params.get(name, "") if hasattr(item, "callspec") else ""


def outside_the_sample(items):
    """The choice is the same in every run, and takes the in-tree driver's cases last."""
    tests = defaultdict(list)
    for item in items:
        if parameter(item, "kernel") and not item.get_closest_marker("every_case"):
            tests[item.function, parameter(item, "kernel")].append(item)
    for cases in tests.values():
        cases.sort(
            key=lambda case: (parameter(case, "driver") == "nvme", crc32(case.name.encode()))
        )
        yield from cases[math.ceil(len(cases) / 3) :]


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if config.getoption("sample"):
        left_out = list(outside_the_sample(items))
        config.hook.pytest_deselected(items=left_out)
        items[:] = [item for item in items if item not in left_out]
    # Within a file, one kernel after the other, so that each boots once.
    files = list(dict.fromkeys(item.path for item in items))
    items.sort(key=lambda item: (files.index(item.path), parameter(item, "kernel")))


@pytest.fixture
def guest(request, pool, kernel):
    """The guest of the file's MACHINE, or of the test's own `machine` mark."""
    mark = request.node.get_closest_marker("machine")
    machine = replace(mark.args[0] if mark else request.module.MACHINE, kernel=kernel)
    rig = pool.get(machine)
    yield rig
    with ExitStack() as unless_well:
        unless_well.callback(pool.discard)
        if pool.machine and not request.node.has_failed:
            rig.unload()
            assert rig.take_log("--level=warn+") == ""
            unless_well.pop_all()
