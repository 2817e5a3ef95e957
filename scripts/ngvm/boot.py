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

ARCH = os.environ.get("NGPOLL_ARCH") or "amd64"
"""Of the guests. Each has its own root."""
PROJECT = Path("/ngpoll")
BUILD = PROJECT / "build/guest"
# Each guest links this to the build for its own kernel.
MODULE = Path("/run/ngpoll.ko")
ROOT_FILESYSTEM_MODULES = ["9pnet_virtio", "9p", "overlay"]
DEFAULT_KERNEL = "6.12"
SANITIZER_KERNEL = "6.12-sanitizer"
"""It is there only under NGPOLL_SANITIZER=1."""


@cache
def kernels() -> dict[str, str]:
    """The root's kernels: the release of each series."""
    return {
        ".".join(release.split(".")[:2]): release
        for release in sorted(os.listdir("/lib/modules"))
        if os.listdir(f"/lib/modules/{release}")
    }


def kernel_image(series: str) -> Path:
    if series == SANITIZER_KERNEL:
        return Path(f"/lib/modules/{series}/vmlinuz")
    return Path(f"/boot/vmlinuz-{kernels()[series]}")


@cache
def build_project(series: str = DEFAULT_KERNEL, inject: bool = False) -> None:
    """Bring the module for a guest's kernel, and the tools for its libraries, up to date."""
    BUILD.mkdir(parents=True, exist_ok=True)
    make = ["make", "-s", f"-j{os.cpu_count()}", "-C", str(PROJECT)]
    make += ["INJECT=1"] if inject else []
    with (BUILD / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        subprocess.run(
            [*make, f"GUEST_KERNEL={kernels()[series]}", "guest-build"],
            check=True,
            stdout=sys.stderr,
        )


def make_initramfs(directory: Path, series: str) -> Path:
    tree = directory / "initramfs"
    (tree / "bin").mkdir(parents=True)
    (tree / "modules").mkdir()
    shutil.copy("/guest-root/usr/bin/busybox", tree / "bin")
    for script in ("init", "agent"):
        shutil.copy(Path(__file__).with_name(script), tree)

    steps = subprocess.check_output(
        ["modprobe", "-aS", kernels()[series], "--show-depends", *ROOT_FILESYSTEM_MODULES],
        text=True,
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
