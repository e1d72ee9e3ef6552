"""Allocate a new file's pages on all cores.

Linux allocates them in `write`, under the file's lock, and that takes up to five times as long as copying the data.
Reading a hole allocates its pages too, without the lock.
"""

import os
from contextlib import suppress
from typing import BinaryIO

from w2vcli.parallel import count_threads, run_in_parallel

MIN_PREALLOCATED_BYTES = 16 * 2**20
_TASK_BYTES = 4 * 2**20


def preallocate_pages(file: BinaryIO, size: int) -> None:
    """Extend `file` with zeros to `size` bytes, if that makes writing them faster. The caller must truncate it."""
    with suppress(OSError):  # the writes report a real failure
        descriptor = file.fileno()
        status = os.fstat(descriptor)
        is_on_local_disk = os.major(status.st_dev) != 0  # a network file system would transfer the zeros
        if is_on_local_disk and size - status.st_size >= MIN_PREALLOCATED_BYTES and count_threads() > 1:
            os.ftruncate(descriptor, size)
            with open(os.devnull, "wb") as sink:
                offsets = range(status.st_size, size, _TASK_BYTES)
                run_in_parallel(lambda offset: os.sendfile(sink.fileno(), descriptor, offset, _TASK_BYTES), offsets)
