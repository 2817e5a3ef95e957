# SPDX-License-Identifier: GPL-2.0
"""What a guest boots from: the root's kernel, an initramfs and the project's build."""

import fcntl
import lzma
import os
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

PROJECT = Path("/ngpoll")
BUILD = PROJECT / "build/guest"
MODULE = BUILD / "module/ngpoll.ko"
ROOT_FILESYSTEM_MODULES = ["9pnet_virtio", "9p", "overlay"]


@cache
def kernel_release() -> str:
    (release,) = os.listdir("/lib/modules")
    return release


def kernel_image() -> Path:
    return Path(f"/boot/vmlinuz-{kernel_release()}")


def build_project() -> None:
    """Bring the module and the tools for the guest's kernel and libraries up to date."""
    BUILD.mkdir(parents=True, exist_ok=True)
    with (BUILD / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        subprocess.run(
            ["make", "-s", f"-j{os.cpu_count()}", "-C", PROJECT, "guest-build"],
            check=True,
            stdout=sys.stderr,
        )


def make_initramfs(directory: Path) -> Path:
    tree = directory / "initramfs"
    (tree / "bin").mkdir(parents=True)
    (tree / "modules").mkdir()
    shutil.copy("/usr/bin/busybox", tree / "bin")
    for script in ("init", "agent"):
        shutil.copy(Path(__file__).with_name(script), tree)

    steps = subprocess.check_output(
        ["modprobe", "-aS", kernel_release(), "--show-depends", *ROOT_FILESYSTEM_MODULES], text=True
    )
    modules = dict.fromkeys(
        line.split()[1] for line in steps.splitlines() if line.startswith("insmod")
    )
    for order, module in enumerate(modules):
        (tree / f"modules/{order:02}.ko").write_bytes(lzma.decompress(Path(module).read_bytes()))

    image = directory / "initramfs.cpio"
    names = "\n".join(str(path.relative_to(tree)) for path in sorted(tree.rglob("*")))
    subprocess.run(
        ["cpio", "--quiet", "-oH", "newc", "-O", image],
        input=names,
        text=True,
        cwd=tree,
        check=True,
    )
    return image
