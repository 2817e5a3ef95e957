# SPDX-License-Identifier: GPL-2.0
"""Whether KVM works. Some hosts offer /dev/kvm and then kill the guest, so only a boot tells."""

import os
from pathlib import Path

from .boot import BUILD
from .guest import Guest, GuestError
from .machine import Machine

PROBE_SECONDS = 20


def kvm_works() -> bool:
    if not os.access("/dev/kvm", os.R_OK | os.W_OK):
        return False
    # The answer holds until the host reboots.
    host_boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    verdict = BUILD / f"kvm-{host_boot}"
    if not verdict.exists():
        try:
            with Guest(Machine(), deadline=PROBE_SECONDS, kvm=True) as guest:
                guest.run("true")
        except GuestError:
            verdict.write_text("no")
        else:
            verdict.write_text("yes")
    return verdict.read_text() == "yes"
