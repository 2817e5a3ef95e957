# SPDX-License-Identifier: GPL-2.0
"""A pool of the program's own memory, in which queues do I/O without a copy."""

from ctypes import byref, c_void_p
from typing import TYPE_CHECKING, Self

from . import ffi
from .staging import Staging

if TYPE_CHECKING:
    from collections.abc import Buffer


class PoolHandle(c_void_p):
    """The C pool is destroyed when the last reference to this goes, a queue's included."""

    def __init__(self) -> None:
        super().__init__()
        # A view keeps its object from being freed or resized.
        self.regions: dict[int | None, memoryview] = {}
        self.staging = Staging()
        ffi.checked("pool_create", byref(self))
        ffi.call_when_unused(self, "pool_destroy", self.value, self.regions)

    def register(self, view: memoryview) -> None:
        address = ffi.address_of(view)
        ffi.checked("register", self, address, view.nbytes)
        self.regions[address] = view

    def unregister(self, view: memoryview) -> None:
        address = ffi.address_of(view)
        ffi.checked("unregister", self, address)
        self.regions.pop(address, None)


class Pool:
    """Threads may share it. Give it to each of their queues, and its memory is pinned once."""

    def __init__(self, *regions: "Buffer") -> None:
        self._handle: PoolHandle | None = PoolHandle()
        for region in regions:
            self.register(region)

    @property
    def handle(self) -> PoolHandle:
        if self._handle is None:
            raise ValueError("the pool has been closed")
        return self._handle

    def register(self, region: "Buffer") -> None:
        self.handle.register(ffi.target(region))

    def unregister(self, region: "Buffer") -> None:
        """Every I/O in `region` must have been reaped."""
        self.handle.unregister(ffi.target(region))

    def close(self) -> None:
        self._handle = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
