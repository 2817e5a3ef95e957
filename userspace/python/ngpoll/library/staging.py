# SPDX-License-Identifier: GPL-2.0
"""Registered memory, through which a queue copies the buffers that its drives cannot reach."""

import mmap
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from .pool import PoolHandle

FIRST_REGION_BYTES = 64 << 10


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
    """A pool has room for few regions, so each new one is twice as large as the last."""

    def __init__(self, pool: PoolHandle) -> None:
        self._pool: PoolHandle | None = pool
        self._regions: list[memoryview] = []
        self._unused = memoryview(bytearray())
        self._free: dict[int, list[memoryview]] = defaultdict(list)

    def _take(self, needed: int) -> memoryview:
        assert self._pool is not None
        size = max(1 << (needed - 1).bit_length(), mmap.PAGESIZE)
        if self._free[size]:
            return self._free[size].pop()
        if len(self._unused) < size:
            doubled = 2 * len(self._regions[-1]) if self._regions else FIRST_REGION_BYTES
            region = memoryview(mmap.mmap(-1, max(size, doubled), mmap.MAP_PRIVATE))
            self._pool.register(region)
            self._regions.append(region)
            self._unused = region
        block, self._unused = self._unused[:size], self._unused[size:]
        return block

    def lend(self, loan: Loan, views: Sequence[memoryview], from_drive: bool) -> memoryview:
        """Return one copy of all `views`. Bytes that a drive leaves alone keep their value."""
        block, offset = self._take(sum(map(len, views))), 0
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

    def close(self) -> None:
        """The pool keeps the program's own regions from being closed, so let go of it too."""
        while self._pool is not None and self._regions:
            self._pool.unregister(self._regions.pop())
        self._pool, self._unused = None, memoryview(bytearray())
        self._free.clear()
