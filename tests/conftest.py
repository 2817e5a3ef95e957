# SPDX-License-Identifier: GPL-2.0
"""A test file names its MACHINE. Its tests share one guest, and each starts with no driver."""

from contextlib import ExitStack
from dataclasses import replace

import hypothesis
import pytest

from ngvm.boot import build_project
from ngvm.kvm import kvm_works
from rig import Rig

GUEST_SECONDS = 1500
# Poison and red zones turn a use after free or an overrun into a kernel report.
DEBUG_OPTIONS = "slub_debug=FZP,kmalloc-* "

hypothesis.settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def built():
    build_project()


class Pool:
    """Keeps the last guest, for as long as the tests want the same machine and leave it well."""

    def __init__(self):
        self.stack = ExitStack()
        self.machine = None

    def get(self, machine):
        if machine != self.machine:
            self.discard()
            checked = replace(machine, kernel_options=DEBUG_OPTIONS + machine.kernel_options)
            self.guest = self.stack.enter_context(Rig(checked, GUEST_SECONDS, kvm=kvm_works()))
            self.guest.take_log()
            self.machine = machine
        return self.guest

    def discard(self):
        self.machine = None
        self.stack.close()


@pytest.fixture(scope="module")
def pool(built):
    guests = Pool()
    yield guests
    guests.discard()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    item.has_failed = report.failed or getattr(item, "has_failed", False)
    return report


@pytest.fixture
def guest(request, pool):
    """The guest of the file's MACHINE, or of the test's own `machine` mark."""
    mark = request.node.get_closest_marker("machine")
    rig = pool.get(mark.args[0] if mark else request.module.MACHINE)
    yield rig
    with ExitStack() as unless_well:
        unless_well.callback(pool.discard)
        if pool.machine and not request.node.has_failed:
            rig.unload()
            assert rig.take_log("--level=warn+") == ""
            unless_well.pop_all()
