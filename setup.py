# SPDX-License-Identifier: GPL-2.0
"""Puts ngbench and libngpoll into the wheel. All else is in pyproject.toml."""

import os
import re
import subprocess
from pathlib import Path

from setuptools import Distribution, setup
from setuptools.command.bdist_wheel import bdist_wheel
from setuptools.command.build_py import build_py

# setuptools would otherwise pack whatever make has left in build/lib.
BUILD = Path("build/wheel")


class BuildWithTools(build_py):
    def run(self) -> None:
        super().run()
        subprocess.run(["make", f"-j{os.cpu_count()}", f"BUILD={BUILD}/c", "tools"], check=True)
        bundled = Path(self.build_lib, "ngpoll/bundled")
        bundled.mkdir(parents=True, exist_ok=True)
        for file in ("bin/ngbench", "lib/libngpoll.so.1"):
            self.copy_file(str(BUILD / "c" / file), str(bundled))


class WithMachineCode(Distribution):
    def has_ext_modules(self) -> bool:
        return True


class AnyPythonWheel(bdist_wheel):
    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]


setup(
    version=re.findall(r'NGPOLL_VERSION "(.*)"', Path("module/base/version.h").read_text())[0],
    distclass=WithMachineCode,
    cmdclass={"build_py": BuildWithTools, "bdist_wheel": AnyPythonWheel},
    options={"build": {"build_base": str(BUILD)}},
)
