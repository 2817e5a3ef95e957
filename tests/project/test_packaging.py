# SPDX-License-Identifier: GPL-2.0
"""The ways to install: make, Debian packages with DKMS, a wheel and a git URL."""

import json
import re
import shutil

import pytest

from ngpoll.cli import main
from ngvm.boot import BUILD, DEFAULT_KERNEL, PROJECT, kernels
from ngvm.machine import Drive, Machine
from rig import FIRST, SECOND, VERSION, copy_of_checkout, shell

pytestmark = pytest.mark.sequential
MACHINE = Machine([Drive(), Drive()], memory_mib=2048)
COMPARE = (
    "ngpoll compare --contender intree-uring-cmd,ngpoll-batch --quick --repeats 1 "
    f"--runtime 500ms -o /tmp/installed.json {FIRST}"
)
FILES = "find /usr /etc /var/lib/{dkms,dpkg/info} -name '*ngpoll*' -o -name 'ngbench*'"


def check_comparison(guest):
    runs = json.loads(guest.run("cat /tmp/installed.json; rm /tmp/installed.json"))["runs"]
    assert [run["outcome"] for run in runs] == ["measured"] * 2


def test_make_install_gives_a_working_prefix_and_uninstall_empties_it(built, tmp_path):
    settings = f"-s BUILD={BUILD} PREFIX={tmp_path}/prefix UDEVDIR={tmp_path}/prefix/udev DESTDIR=/"
    shell(f"make {settings} install-tools", PROJECT)
    output = shell(
        f"cc -o first-read {PROJECT}/userspace/examples/first-read.c "
        "$(pkg-config --cflags --libs libngpoll); ldd first-read; prefix/bin/ngpoll --help;"
        "prefix/bin/ngpoll compare --help; prefix/bin/ngpoll-one-core-peak -h;"
        "man -M prefix/share/man ngpoll",
        tmp_path,
        PKG_CONFIG_PATH=f"{tmp_path}/prefix/lib/pkgconfig",
        LD_LIBRARY_PATH=f"{tmp_path}/prefix/lib",
        PYTHONDONTWRITEBYTECODE="",
    )
    assert f"libngpoll.so.1 => {tmp_path}/prefix/lib/" in output
    assert "OPTIONS OF COMPARE" in output
    shell(f"make {settings} uninstall", PROJECT)
    assert shell("find prefix ! -type d", tmp_path) == ""


def test_the_man_pages_and_the_completion_know_every_option(built):
    pages = PROJECT / "Documentation/man"
    ours = set(re.findall(r"--[a-z-]+", shell("bin/ngbench --help", BUILD)))
    harness = {
        option
        for name in main.list_commands(None)
        for parameter in main.get_command(None, name).params
        for option in parameter.opts
        if option.startswith("--")
    }
    for page, options in (("ngbench.1", ours), ("ngpoll.1", harness)):
        assert options <= set(
            re.findall(r"--[a-z-]+", (pages / page).read_text().replace("\\-", "-"))
        )
    completed = shell(
        ". packaging/ngbench.bash; _ngbench ngbench --de x; echo ${COMPREPLY[@]};"
        "sed s,@PYTHONDIR@,userspace/python, packaging/launcher.in |"
        "COMP_WORDS='ngpoll comp' COMP_CWORD=1 _NGPOLL_COMPLETE=bash_complete python3 -",
        PROJECT,
        PATH=f"{BUILD}/bin:/usr/bin",
    )
    assert completed.split() == ["--dedicated", "--describe", "--destroy-data", "plain,compare"]


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.slow)])
def test_pip_gives_an_ngpoll_that_compares_outside_the_checkout(guest, tmp_path, source):
    checkout = copy_of_checkout(tmp_path)
    prepare, what = {
        "wheel": ("pip wheel -q --no-deps -w ../dist .", "dist/ngpoll-*-py3-none-linux_*.whl"),
        "git": (
            "git init -q; git add .; git -c user.name=t -c user.email=t@localhost commit -qm t",
            f"git+file://{checkout}",
        ),
    }[source]
    shell(prepare, checkout)
    shell(
        "/usr/bin/python3 -m venv --system-site-packages --without-pip venv;"
        f"pip --python venv/bin/python install -q {what};"
        f"tar -cPf {guest.exchange}/venv.tar $PWD/venv",
        tmp_path,
    )
    shutil.rmtree(checkout)
    guest.load("nvme")
    outside = f"cd /tmp; export PATH={tmp_path}/venv/bin:/usr/sbin:/usr/bin;"
    guest.run(f"tar -xPf /run/jobs/venv.tar; {outside} {COMPARE} --no-html --module /run/ngpoll.ko")
    check_comparison(guest)
    bindings = f"from ngpoll.library import *; print(Namespace('{FIRST}').info.serial)"
    assert guest.run(f'{outside} python -c "{bindings}"') == "NGPOLL0\n"

    broken = guest.attempt(
        f"{outside} library=$(realpath /usr/lib/*/liburing.so.2); mv $library /tmp/hidden;"
        "ngpoll doctor; ngbench; mv /tmp/hidden $library"
    )
    assert "Install ngpoll-dkms" in broken.stdout
    assert "apt install liburing2" in broken.stdout
    assert "apt install liburing2" in broken.stderr
    guest.take_log()


def test_the_modprobe_example_keeps_its_drive_from_the_in_tree_driver(guest):
    module = "/lib/modules/$(uname -r)/updates/ngpoll.ko"
    index = "/lib/modules/$(uname -r)/modules.dep"
    # An index of these two alone, since depmod over every module takes minutes here.
    guest.run(
        "mkdir -p /tmp/root/lib/modules/$(uname -r); cp --parents -t /tmp/root "
        "$(modprobe --show-depends nvme | awk '$1 == \"insmod\" { print $2 }');"
        f"install -D /run/ngpoll.ko /tmp/root{module}; depmod -b /tmp/root 2>/dev/null;"
        f"test -s /tmp/root{index}; modprobe -d /tmp/root -C packaging/ngpoll.conf nvme"
    )
    guest.eventually(lambda: "ng0n1" in guest.nodes(), "the in-tree driver's scan")
    assert (guest.driver_of(FIRST), guest.driver_of(SECOND)) == ("ngpoll", "nvme")
    assert guest.read("/sys/class/ngpoll/nvme64/poll_queues") == "2"


def build_with_dkms(guest, directory, releases):
    """DKMS builds the package's source here, 40 times faster, and the guest's DKMS copies that."""
    shell("dpkg-deb -x ngpoll-dkms_* unpacked; mkdir dkms", directory)
    trees = f"--sourcetree {directory}/unpacked/usr/src --dkmstree {directory}/dkms"
    for release in releases:
        shell(
            f"dkms build ngpoll/{VERSION} -k {release} {trees};"
            f"xzcat -f dkms/ngpoll/{VERSION}/{release}/*/module/ngpoll.ko*"
            f" >{guest.exchange}/{release}",
            directory,
        )
    guest.run("""echo 'MAKE[0]="cp /run/jobs/$kernelver ngpoll.ko"' >/etc/dkms/ngpoll.conf""")


def hide_unused_modules(guest, release):
    """DKMS runs depmod, which takes minutes over all of them."""
    modules = f"/lib/modules/{release}/kernel"
    guest.run(
        "mkdir -p /tmp/used;"
        f"modprobe -aS {release} --show-depends nvme vfio-pci vfio_iommu_type1 |"
        "awk '$1 == \"insmod\" { print $2 }' | sort -u | xargs cp --parents -t /tmp/used;"
        f"mount --bind /tmp/used{modules} {modules}"
    )


@pytest.mark.slow
def test_the_packages_install_build_for_each_kernel_compare_and_leave_nothing(pool, tmp_path):
    checkout = copy_of_checkout(tmp_path)
    shell("dpkg-buildpackage -b -uc", checkout)
    guest = pool.get(MACHINE)
    shell(
        f"cp ngpoll-dkms_* ngpoll-tools_* libngpoll1_* libngpoll-dev_* {guest.exchange}", tmp_path
    )
    releases = [release for release in kernels().values() if "sanitizer" not in release]
    build_with_dkms(guest, tmp_path, releases)
    for release in releases:
        hide_unused_modules(guest, release)
    guest.run("dpkg -i /run/jobs/*.deb", timeout=1800)
    for release in releases:
        guest.run(f"dkms install ngpoll/{VERSION} -k {release}", timeout=1800)
        assert release in guest.run(f"modinfo -k {release} -F vermagic ngpoll")
    assert len(releases) >= 2
    assert kernels()[DEFAULT_KERNEL] in guest.run("uname -r")

    guest.load("nvme")
    guest.run(f"cd /tmp; PATH=/usr/sbin:/usr/bin; {COMPARE}; test -s installed.html", timeout=900)
    check_comparison(guest)
    guest.run("rm /etc/dkms/ngpoll.conf")
    guest.run("dpkg --purge ngpoll-dkms ngpoll-tools libngpoll-dev libngpoll1", timeout=1800)
    assert guest.attempt(FILES, timeout=1800).stdout == ""
    pool.discard()
