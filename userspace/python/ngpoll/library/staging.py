# SPDX-License-Identifier: GPL-2.0
"""Registered memory, through which queues copy the buffers that their drives cannot reach."""

import errno
import mmap
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from . import ffi

FIRST_REGION_BYTES = 64 << 10
Register = Callable[[memoryview], None]


@dataclass
class Loan:
    """What one I/O keeps until it has been reaped."""

    user_data: int = 0
    kept: list[object] = field(default_factory=list)
    blocks: list[memoryview] = field(default_factory=list)
    returns: list[tuple[memoryview, memoryview]] = field(default_factory=list)
    """Each of the caller's buffers that the drive writes, and its copy."""

    def copy_back(self) -> None:
        for original, copy in self.returns:
            original[:] = copy


class Staging:
    """All queues of a pool share one. It lasts as long as the pool, and never shrinks."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._region_bytes = FIRST_REGION_BYTES
        self._unused = memoryview(bytearray())
        self._free: dict[int, list[memoryview]] = defaultdict(list)

    def _grow(self, needed: int, register: Register) -> None:
        """A pool has room for few regions, so each is twice the last, if ulimit -l allows."""
        while True:
            size = max(needed, self._region_bytes)
            region = memoryview(mmap.mmap(-1, size, mmap.MAP_PRIVATE))
            try:
                register(region)
            except ffi.Error as error:
                if error.errno != errno.ENOMEM or size == needed:
                    raise
                self._region_bytes = size // 2
            else:
                self._unused, self._region_bytes = region, 2 * size
                return

    def _take(self, needed: int, register: Register) -> memoryview:
        size = max(1 << (needed - 1).bit_length(), mmap.PAGESIZE)
        with self._lock:
            if self._free[size]:
                return self._free[size].pop()
            if len(self._unused) < size:
                self._grow(size, register)
            block, self._unused = self._unused[:size], self._unused[size:]
            return block

    def lend(
        self, loan: Loan, views: Sequence[memoryview], from_drive: bool, register: Register
    ) -> memoryview:
        """Return one copy of all `views`. Bytes that a drive leaves alone keep their value."""
        block, offset = self._take(sum(map(len, views)), register), 0
        loan.blocks.append(block)
        for view in views:
            copy = block[offset : offset + len(view)]
            copy[:] = view
            offset += len(view)
            if from_drive:
                loan.returns.append((view, copy))
        return block[:offset]

    def take_back(self, loan: Loan) -> None:
        while loan.blocks:
            block = loan.blocks.pop()
            self._free[len(block)].append(block)
