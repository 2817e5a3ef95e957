# SPDX-License-Identifier: GPL-2.0
"""Moving a drive from one driver to another."""

import os
import signal
import subprocess
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from . import Refusal, queue_counts
from .drives import Drive
from .queue_counts import Counts
from .sysfs import await_condition
from .usage import claim

DRIVERS = ("ngpoll", "nvme", "vfio-pci")
PCI_DRIVERS = Path("/sys/bus/pci/drivers")
# A controller may take this long to become ready, and the in-tree driver does not wait for it.
READY_SECONDS = 130
SCAN_SECONDS = 3


def load_command(driver: str, addresses: list[str], module: Path | None = None) -> list[str]:
    if driver != "ngpoll":
        return ["modprobe", driver]
    load = ["insmod", str(module)] if module else ["modprobe", driver]
    # Without devices=, ngpoll would also take every other drive that has no driver.
    return [*load, f"devices={','.join(addresses)}"]


def _load(driver: str, drive: Drive) -> None:
    if (PCI_DRIVERS / driver).exists():
        return
    result = subprocess.run(load_command(driver, [drive.address]), capture_output=True, text=True)
    if result.returncode:
        remedy = (
            " Install ngpoll-dkms, or build it and run: insmod ngpoll.ko"
            if driver == "ngpoll" and "not found" in result.stderr
            else ""
        )
        raise Refusal(f"the {driver} driver is not loaded ({result.stderr.strip()}).{remedy}")


@contextmanager
def uninterrupted() -> Iterator[None]:
    """A Ctrl-C between two drivers would leave the drive with neither."""
    signals = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}
    before = signal.pthread_sigmask(signal.SIG_BLOCK, signals)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _unbind(drive: Drive) -> None:
    if drive.driver:
        (drive.pci_dir / "driver/unbind").write_text(drive.address)


def detach(drive: Drive) -> None:
    """Leave the drive with no driver."""
    with claim(drive):
        _unbind(drive)


def _attach(drive: Drive, driver: str) -> None:
    (drive.pci_dir / "driver_override").write_text(driver)
    if drive.driver != driver:
        (PCI_DRIVERS / driver / "bind").write_text(drive.address)


@contextmanager
def _with_counts(drive: Drive, counts: Counts | None) -> Iterator[None]:
    """They stay unless the binding fails, of which they may be the cause."""
    with ExitStack() as on_failure:
        if counts:
            on_failure.callback(queue_counts.choose, drive, queue_counts.amend(drive, counts))
        yield
        on_failure.pop_all()


def _switch(
    drive: Drive, driver: str, counts: Counts | None, release_claim: Callable[[], None]
) -> None:
    previous = drive.driver
    override_file = drive.pci_dir / "driver_override"
    override = drive.override
    try:
        with _with_counts(drive, counts):
            _unbind(drive)
            # An open disk keeps its name taken.
            release_claim()
            _attach(drive, driver)
    except OSError as error:
        if previous:
            with suppress(OSError):
                _attach(drive, previous)
        override_file.write_text(override + "\n")
        raise Refusal(
            f"{driver} did not take {drive.address} ({error.strerror}); the kernel's log says "
            f"why. The drive is now bound to {drive.driver or 'no driver'}."
        ) from None
    # Otherwise no other driver could take the drive once this one is unloaded.
    override_file.write_text("\n")


def move(drive: Drive, driver: str, afresh: bool = False, counts: Counts | None = None) -> None:
    """Bind `drive` to `driver`. If that turns it down, it goes back to the driver it had."""
    afresh = afresh or bool(queue_counts.not_granted(drive, counts or {}))
    if drive.driver == driver and drive.fact("state") != "dead" and not afresh:
        if counts and not os.geteuid():
            queue_counts.amend(drive, counts)
        return
    if os.geteuid():
        raise Refusal(f"only root can move {drive.address} to another driver. Use sudo.")
    if driver == "vfio-pci" and not drive.iommu_group:
        raise Refusal(
            f"{drive.address} is not behind an IOMMU, which vfio-pci needs. Enable it in the "
            "firmware, and boot with intel_iommu=on on an Intel machine."
        )

    with ExitStack() as claimed:
        claimed.enter_context(claim(drive))
        _load(driver, drive)
        with uninterrupted():
            _switch(drive, driver, counts, release_claim=claimed.close)

    # The in-tree driver starts the controller and finds its namespaces in the background.
    if driver == "nvme":
        await_condition(lambda: drive.fact("state") in ("live", "dead", ""), READY_SECONDS)
        if drive.fact("state") != "live":
            raise Refusal(
                f"{drive.address} did not start under the in-tree driver; the kernel's log says "
                "why."
            )
        await_condition(lambda: bool(drive.generic_nodes), SCAN_SECONDS)
