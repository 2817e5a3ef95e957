# SPDX-License-Identifier: GPL-2.0
"""What needs a build of its own: the unit tests' module, the probes and the manual's example."""

import re
import shutil
import subprocess

from ngvm.boot import BUILD, PROJECT, kernels
from ngvm.machine import Machine

MACHINE = Machine(iommu="off")


def test_other_command_sets_and_chained_prp_lists(guest, kernel, tmp_path):
    shutil.copytree(PROJECT / "tests/unit", tmp_path, dirs_exist_ok=True)
    kernel_tree = f"/lib/modules/{kernels()[kernel]}/build"
    subprocess.run(["make", "-s", "-C", kernel_tree, f"M={tmp_path}"], check=True)
    shutil.copy(tmp_path / "unit.ko", guest.exchange)
    guest.run("insmod /run/jobs/unit.ko; rmmod unit")

    assert dict(re.findall(r"unit: (.+): (.+)", guest.take_log())) == {
        "store": "0 open",
        "short store": "-22 open",
        "retrieve": "0 open",
        "short retrieve": "-22 open",
        "short list": "-22 open",
        "delete": "0 open",
        "unknown opcode by prps": "0 closed",
        "unknown opcode by sgl": "0 open",
        "unknown opcode without a buffer": "0 closed",
        "unknown set": "0 closed",
        "odd block format": "0 closed",
    } | {f"prps for {n} pages": str(n) for n in (3, 512, 513, 514, 1023, 1024, 1025, 2048, 2049)}


def test_a_kernel_without_the_needed_interfaces_gets_a_clear_build_error(tmp_path):
    probe = ["sh", PROJECT / "module/compat/probe.sh", "5.10.0", "cc", "-nostdinc", f"-I{tmp_path}"]
    result = subprocess.run(probe, capture_output=True, text=True)
    assert result.returncode == 1
    assert "Linux 5.10.0 is not supported" in result.stderr
    assert "Build against 6.12 or later" in result.stderr


def test_the_manuals_recipe_builds_a_program(built, tmp_path):
    manual = (PROJECT / "Documentation/library.md").read_text()
    (tmp_path / "build").symlink_to(BUILD)
    (tmp_path / "userspace").symlink_to(PROJECT / "userspace")
    script = re.search(r"```sh\n(.*?)```", manual, re.S)[1] + "./first-read"
    result = subprocess.run(["sh", "-ec", script], cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, "name a drive" in result.stderr) == (2, True)
