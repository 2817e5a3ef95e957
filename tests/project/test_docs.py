# SPDX-License-Identifier: GPL-2.0
"""The manual's examples run as they are written, and its links lead somewhere."""

import re
import shlex

import pytest

from ngpoll.compare.plan_files import Rig, read_plan, spread
from ngvm.boot import DEFAULT_KERNEL, PROJECT, kernels
from ngvm.machine import Drive, Machine
from rig import PYTHON, copy_of_checkout, shell

pytestmark = pytest.mark.sequential
MACHINE = Machine([Drive()], memory_mib=2048)
PAGES = {path.name: path for path in (PROJECT / "README.md", *PROJECT.glob("Documentation/*.md"))}
# Where each page's shell examples run, in their order: in a copy of the checkout, or in a guest
# with this driver on the drive. The README's first two commands are test_vm.py and this suite.
PLACES = {
    "README.md": [None, "checkout", "nvme"],
    "compare.md": ["nvme"],
    "controllers.md": ["no driver"],
    "driver.md": ["nvme"],
    "install.md": ["checkout"] * 3,
    "library.md": ["checkout"],
    "results.md": ["no driver"],
    "testing.md": ["checkout"],
    "tools.md": ["ngpoll"] * 2,
}
# The root is read-only, and has no terminal.
IN_CHECKOUT = """
sudo() { "$@"; }
apt() { apt-get --simulate "$@"; }
scripts/vm() { [ "$1" = --tty ] || (cd /ngpoll; command scripts/vm "$@"); }
"""
IN_GUEST = """
sudo() { "$@"; }
mkdir -p /tmp/work/bin; cd /tmp/work; rm -f *.json; PATH=$PATH:$PWD/bin
ln -sfT /run/ngpoll.ko ngpoll.ko; ln -sfT /ngpoll/build/guest build
ln -sf /ngpoll/scripts/one-core-peak.sh bin/ngpoll-one-core-peak
"""
NEEDS_FIRST = {
    "library.md": "make tools",
    "results.md": "tee quick.json </ngpoll/tests/stored/result-1.json >other.json",
}


def examples(page, language="sh"):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text(), re.M | re.S)


def placed(*wanted):
    return [
        pytest.param(page, index, place, id=f"{page}-{index}")
        for page, places in PLACES.items()
        for index, place in enumerate(places)
        if place in wanted
    ]


def test_every_shell_example_has_a_place_to_run():
    counts = {page: len(examples(page)) for page in PAGES if examples(page)}
    assert counts == {page: len(places) for page, places in PLACES.items()}


def test_every_link_leads_to_a_file_and_a_heading():
    for page in PAGES.values():
        for name, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]+))?\)", page.read_text()):
            target = page.parent / name if name else page
            assert target.exists(), (page, name)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
                assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


def test_the_example_of_a_plan_is_one(tmp_path):
    (tmp_path / "plan.toml").write_text(*examples("compare.md", "toml"))
    assert len(list(spread(read_plan(f"{tmp_path}/plan.toml"), Rig(1, 1, 512), False))) == 6


def test_the_python_example_reads_back_what_it_wrote(guest):
    guest.load()
    assert guest.run(f"{PYTHON} -c {shlex.quote(*examples('library.md', 'python'))}") == "text\n"


@pytest.mark.slow
@pytest.mark.parametrize(("page", "index", "place"), placed("checkout"))
def test_an_example_for_the_checkout_runs(tmp_path, page, index, place):
    shell(
        f"{IN_CHECKOUT}{NEEDS_FIRST.get(page, '')}\n{examples(page)[index]}",
        copy_of_checkout(tmp_path),
        KERNEL_RELEASE=kernels()[DEFAULT_KERNEL],
        DESTDIR=f"{tmp_path}/root",
    )


@pytest.mark.slow
@pytest.mark.parametrize(("page", "index", "place"), placed("no driver", "nvme", "ngpoll"))
def test_an_example_for_a_drive_runs(guest, page, index, place):
    for driver in {"nvme": ["nvme", "ngpoll"], "ngpoll": ["ngpoll"]}.get(place, []):
        guest.load(driver)
    guest.run(f"{IN_GUEST}{NEEDS_FIRST.get(page, '')}\n{examples(page)[index]}", timeout=900)
    guest.run("echo | tee /sys/bus/pci/devices/*/driver_override")
    guest.take_log()
