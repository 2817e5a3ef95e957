# SPDX-License-Identifier: GPL-2.0
"""Usage: checksum.py DRIVE. Prints the SHA-256 of a namespace, read through the batch ring."""

import hashlib
import sys

from ngpoll.library import Engine, Error, Namespace, Queue, status_text

DEPTH = 16
IO_BYTES = 64 << 10


def checksum(drive: str) -> str:
    digest = hashlib.sha256()
    with Namespace(drive, Engine.BATCH) as ns:
        info = ns.info
        stride, per_io = info.block_size + info.metadata_size, IO_BYTES // info.block_size
        size = DEPTH * per_io * stride
        with Queue([ns], depth=DEPTH, max_io_bytes=IO_BYTES, buffer_bytes=size) as queue:
            for first in range(0, info.blocks, DEPTH * per_io):
                window = queue.buffer[: (info.blocks - first) * stride]
                for at in range(0, len(window), per_io * stride):
                    lba = first + at // stride
                    queue.prepare_read(lba, window[at : at + per_io * stride], user_data=lba)
                for done in queue.reap(DEPTH):
                    if done.status:
                        sys.exit(f"the read at block {done.user_data}: {status_text(done.status)}")
                digest.update(window)
    return digest.hexdigest()


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    try:
        print(checksum(sys.argv[1]))
    except Error as error:
        sys.exit(error.strerror)
