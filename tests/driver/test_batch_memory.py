# SPDX-License-Identifier: GPL-2.0
"""A batch ring's shared buffers, its vectors and its view of the drive's completion queue."""

import errno

import pytest

from ngvm.machine import Drive, Machine
from rig import FIRST, NOBODY, NODE, named_results

MACHINE = Machine([Drive(), Drive()], iommu="translate")
OTHER_NODE = "/dev/ng65n1"


def case(guest, name, parameters=""):
    guest.load(parameters=parameters)
    guest.run(f"chmod a+r {NODE} {OTHER_NODE}")
    return f"{NOBODY} batch-memory-cases {name} {NODE} {OTHER_NODE}"


def test_a_shared_buffer_is_charged_once_and_mapped_once_for_each_drive(guest):
    command = case(guest, "sharing")
    with guest.iommu_traffic() as traffic:
        results = named_results(guest.run(command))
    assert results == {
        **dict.fromkeys(["chosen", "same drive", "other drive"], 200),
        **dict.fromkeys(["pinned again", "still charged"], -errno.ENOMEM),
        **dict.fromkeys(["not a ring", "closed"], -errno.EBADF),
        **dict.fromkeys(["free handle", "handle 0"], -errno.ENOENT),
        "reserved": -errno.EINVAL,
        "itself": -errno.EEXIST,
        "refunded": 1,
    }
    # The buffer on two drives, the same again at the end, and a page of lists for each ring.
    assert traffic.mapped == traffic.unmapped == (3 * 16 + 3) * 4096
    assert guest.pinned_pages() == 0


@pytest.mark.parametrize("parameters", ["use_sgl=1", "use_sgl=0"])
def test_bad_vectors_get_an_error_and_never_reach_the_drive(guest, parameters):
    command = case(guest, "bad-vectors", parameters)
    with guest.trace("pci_nvme_io_cmd") as sent:
        results = named_results(guest.run(command))
    invalid = ["none", "too many", "past the array", "wrapping index", "metadata past the array"]
    invalid += ["empty", "odd lengths", "odd offset", "too short", "other flags"]
    assert results == {
        **dict.fromkeys(invalid, -errno.EINVAL),
        **dict.fromkeys(["free handle", "one dword over", "wrapping length"], -errno.EFAULT),
        "write": -errno.EACCES,
        "longer than needed": 0,
        "good": 0,
    }
    assert len(sent) == 2


@pytest.mark.parametrize("parameters", ["use_sgl=1", "use_sgl=0"])
def test_exactly_the_buffers_of_a_vectored_command_stay_registered(guest, parameters):
    command = case(guest, "unregister", parameters)
    with guest.throttled(bytes_per_second=256):
        job, _ = guest.start_and_read(command)
    assert job.wait().status == 0


@pytest.mark.every_kernel
def test_the_completion_queue_can_only_be_read_and_shows_no_earlier_lease(guest):
    assert named_results(guest.run(case(guest, "peek-rules", "io_queue_depth=16"))) == {
        **dict.fromkeys(["writable", "made writable"], -errno.EACCES),
        **dict.fromkeys(["private", "long", "with interrupts"], -errno.EINVAL),
        **dict.fromkeys(["grown", "pinned"], -errno.EFAULT),
        "mapping keeps its lease": 1,
        "traces": 0,
    }


@pytest.mark.every_kernel
def test_unbinding_takes_the_completion_queue_away_without_a_signal(guest):
    job, _ = guest.start_and_read(case(guest, "peek-to-the-end"))
    guest.run(f"echo {FIRST} >/sys/bus/pci/drivers/ngpoll/unbind")
    result = job.wait()
    assert (result.status, named_results(result.stdout)["afterwards"]) == (0, -errno.ENODEV)
