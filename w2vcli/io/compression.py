"""Read a file that may be compressed. Corrupt or truncated data is always an error, never an early end of file."""

import io
import os
import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, BinaryIO

from w2vcli.errors import W2VError

_MAGIC = {
    "gz": rb"\x1f\x8b",
    "bz2": rb"BZh\d1AY",
    "xz": rb"\xfd7zXZ",
    "zst": rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",  # pzstd's files start with a skippable frame
}
CHUNK_BYTES = 2**20


def split_extensions(name: str) -> tuple[str, str | None]:
    """Return the lower-case extension of `name` ("" if none), and that of its compression (None if none)."""
    parts = os.path.basename(name).lower().split(".")[1:]
    compression = parts.pop() if parts and parts[-1] in _MAGIC else None
    return parts[-1] if parts else "", compression


def open_decompressed(file: Any, name: str) -> BinaryIO:
    """Return a stream of the decompressed content of `file`. Its first bytes or `name` give the compression."""
    file = file if hasattr(file, "peek") else io.BufferedReader(file)
    head = file.peek(8)
    detected = next((compression for compression, magic in _MAGIC.items() if re.match(magic, head)), None)
    is_parquet = head.startswith(b"PAR1")  # in `a.parquet.gz`, only the columns inside are compressed
    if (compression := detected or split_extensions(name)[1]) and not is_parquet:
        return open_chunk_stream(_iter_decompressed_chunks(file, compression), name)
    return file


def open_chunk_stream(chunks: Iterator[bytes], name: str) -> BinaryIO:
    """Return a binary stream of `chunks`. An exception from the iterator is reported as corruption of `name`."""
    return io.BufferedReader(_ChunkFile(chunks, name))


def _iter_decompressed_chunks(file: BinaryIO, compression: str) -> Iterator[bytes]:
    if compression == "bz2":
        from bz2 import BZ2Decompressor

        yield from _decompress_streams(file, BZ2Decompressor)
    elif compression == "xz":
        from lzma import LZMADecompressor

        yield from _decompress_streams(file, LZMADecompressor)
    else:
        from xopen import xopen

        with xopen(file, "rb", threads=0, format=compression) as opened:
            yield from iter(partial(opened.read, CHUNK_BYTES), b"")


def _decompress_streams(file: BinaryIO, create_decompressor: Callable[[], Any]) -> Iterator[bytes]:
    """Yield the content of all streams in `file`. `bz2.open` and `lzma.open` stop silently at a corrupt header."""
    data = file.read(CHUNK_BYTES)
    while data:
        decompressor = create_decompressor()
        yield decompressor.decompress(data, CHUNK_BYTES)
        while not decompressor.eof:
            data = file.read(CHUNK_BYTES) if decompressor.needs_input else b""
            if decompressor.needs_input and not data:
                raise EOFError("it ends in the middle of a stream")
            yield decompressor.decompress(data, CHUNK_BYTES)
        data = decompressor.unused_data.lstrip(b"\0")  # zeros may pad a stream
        while not data and (padded := file.read(CHUNK_BYTES)):
            data = padded.lstrip(b"\0")


class _ChunkFile(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes], name: str) -> None:
        self._iter_decompressed_chunks, self._name, self._unread = filter(None, chunks), name, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            unread = self._unread or memoryview(next(self._iter_decompressed_chunks, b""))
        except MemoryError, W2VError:
            raise
        except Exception as error:  # each decompression library has error classes of its own
            raise W2VError(f"{self._name} is truncated or damaged ({error}).", "Get a whole copy.") from None
        count = min(len(buffer), len(unread))
        buffer[:count], self._unread = unread[:count], unread[count:]
        return count
