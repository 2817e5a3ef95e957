# SPDX-License-Identifier: GPL-2.0
"""The module and the C tools on arm64, with 16 KiB pages and an SMMU."""

import re
import struct
from dataclasses import replace

import pytest

from injection import RESET
from ngvm.boot import PROJECT
from ngvm.machine import Drive, Machine, Namespace
from rig import DISK, FIRST, NODE, PARAMETERS, PCI
from workload import INTERRUPTED, under_load

SIZE = 16 << 20
# The mapping cache keeps no memory from a zone with CMA, and a small guest has only that zone.
MACHINE = Machine([Drive([Namespace(SIZE)])], iommu="translate", kernel_options="cma=0")
IDENTITY = pytest.mark.machine(replace(MACHINE, iommu="pt"))
ENGINES = [
    "batch",
    "batch -p0 --pool",
    "uring_cmd",
    "uring_cmd -p0 -B0",
    "uring",
    "libaio",
    "psync",
]
# Less than a page of the drive's, more than two of those within one of the host's, and several.
SIZES = [512, 12 << 10, 100 << 10]
IOS = 32


def write_and_verify(guest, engine):
    """ngbench reads back what it wrote, and the host then checks each sector's header."""
    for seed, size in enumerate(SIZES, 1):
        guest.store(0, bytes(size * IOS))
        options = f"-b{size} -d8 --size {size * IOS} --ios {IOS} --seed {seed}"
        guest.bench(f"--engine {engine} --rw write --destroy-data --verify {options} {FIRST}")
        image = guest.stored(0, size * IOS)
        for offset in range(0, len(image), 512):
            assert struct.unpack_from("<QQ", image, offset) == (offset, seed), (engine, size)


def test_the_guest_is_what_it_should_be(guest):
    guest.load()
    assert guest.run("uname -m; getconf PAGESIZE").split() == ["aarch64", "16384"]
    assert guest.read(f"{PCI}/iommu_group/type") == "DMA-FQ"
    assert "smmu3" in guest.run(f"readlink {PCI}/iommu")


@pytest.mark.parametrize(
    "parameters",
    [
        "",
        "use_sgl=0",
        "lazy_unmap=0 map_cache_mb=8",
        pytest.param("", marks=IDENTITY, id="identity"),
        pytest.param("use_sgl=0", marks=IDENTITY, id="identity-use_sgl=0"),
    ],
)
def test_every_engine_of_the_kernel_driver_writes_the_right_data(guest, parameters):
    guest.load(parameters=parameters)
    for engine in ENGINES:
        write_and_verify(guest, engine)


def test_the_vfio_engine_writes_the_right_data(guest):
    guest.load("vfio-pci")
    for engine in ("vfio", "vfio --pool"):
        write_and_verify(guest, engine)


@pytest.mark.parametrize("parameters", ["", "use_sgl=0"])
def test_vectors_and_misaligned_buffers_reach_the_right_bytes(guest, parameters):
    guest.load(parameters=parameters)
    guest.store(0, bytes(SIZE))
    guest.run(f"engine-cases shapes batch {FIRST} 1")
    model = (guest.exchange / "model").read_bytes()
    assert guest.stored(0, len(model)) == model

    data = bytes(range(251)) * 100
    guest.store(0, data)
    for via in ("poll", "ioctl64"):
        for shape in (
            {"offset": 1},
            {"offset": 4092},
            {"offset": 16380},
            {"piece": 4096, "gap": 8},
        ):
            reply = guest.send(via=via, len=24576, cdw12=47, data="/run/jobs/read", **shape)
            assert (reply["res"], reply["guards_intact"]) == (0, True), shape
            assert (guest.exchange / "read").read_bytes() == data[:24576], shape


def test_no_write_is_lost_through_a_reset(guest):
    guest.load()
    with under_load(guest, INTERRUPTED) as outcome:
        guest.run(RESET)
    assert outcome.starts == 1


def test_a_file_system_lives_beside_passthrough(guest):
    guest.load()
    guest.run(
        f"mke2fs -qF -t ext4 -b4096 {DISK}; mount {DISK} /mnt; cp /usr/bin/bash /mnt;"
        f"ngbench --ios 500 {NODE}; umount /mnt; e2fsck -fn {DISK};"
        f"mount {DISK} /mnt; cmp /usr/bin/bash /mnt/bash; umount /mnt"
    )


def test_the_unit_suites_hold(guest):
    guest.load("ngpoll-inject")
    for suite in re.findall(r'\{ "(\w+)", unit_', (PROJECT / "tests/unit/unit.c").read_text()):
        guest.attempt(f"echo {suite} >{PARAMETERS}/unit_test")
        log = guest.take_log()
        assert re.search(rf"unit: {suite}: [1-9]\d* checks, 0 failed", log), log
