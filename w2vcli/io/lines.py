"""Decode a binary stream into chunks of whole lines in valid UTF-8, with LF line endings."""

import codecs
import io
import os
import sys
from collections.abc import Callable, Iterator
from itertools import chain, pairwise
from typing import BinaryIO, NamedTuple

import numpy as np

from w2vcli.errors import W2VError
from w2vcli.messages import MessageLike, Option
from w2vcli.parallel import map_in_parallel
from w2vcli.progress import format_bytes

BATCH_BYTES = 4 * 2**20
MAX_RECORD_BYTES = 256 * 2**20
_CACHED_BYTES = 2**19  # fit in the processor's cache
ENCODING_HINT = t"Name the file's encoding with {Option('encoding')} (such as gb18030, utf-16 or cp1252)"

type BadRowHandler = Callable[[MessageLike, MessageLike], None]
"""Takes a problem, which starts with its location, and a hint. It raises, or returns to have the row skipped."""


def split_line_chunks(
    chunks: Iterator[bytes],
    name: str,
    encoding: str | None,
    on_bad_line: BadRowHandler,
    find_break: Callable[[bytes], int] = lambda data: 0,
    reads_ahead: bool = False,
) -> Iterator[tuple[int, bytes]]:
    """Yield validated chunks of whole lines, each with its first line number, from those of `read_utf8_chunks`.

    A line that `on_bad_line` skips becomes blank. `find_break` may return an offset at which to cut a long line.
    With `reads_ahead`, threads scan several chunks at a time, which suits a file that is read to its end.
    """
    line_number, remainder = 1, b""
    scans = map_in_parallel(_scan_chunk, chunks) if reads_ahead else map(_scan_chunk, chunks)
    for scan, following in pairwise(chain(scans, [None])):
        assert scan is not None
        data = remainder + scan.data
        if scan.has_nul or (line_number == 1 and data.startswith(b"%PDF-")):
            line_number += data.count(b"\n", 0, max(0, data.find(b"\0")))
            raise W2VError(
                f"{name}, line {line_number:,}, holds NUL bytes or other binary data, so it is no text file or is in "
                "another encoding.",
                t"Save a PDF or Office file as plain text first; for UTF-16, pass {Option('encoding', 'utf-16')}; "
                t"and give an archive a name that ends in .zip or .tar.",
            )
        if not following and data and not data.endswith(b"\n"):
            data += b"\n"
        end = data.rfind(b"\n") + 1 or find_break(data)
        data, remainder = data[:end], data[end:]
        check_record_size(len(remainder), name, line_number)
        if data:
            if not ((scan.is_utf8_lines and data is scan.data) or _is_utf8(data)):
                lines = data.split(b"\n")
                for index in (index for index, line in enumerate(lines) if not _is_utf8(line)):
                    problem = f"{name}, line {line_number + index:,}, is not valid {encoding or 'UTF-8'}"
                    on_bad_line(problem, ENCODING_HINT)
                    lines[index] = b""
                data = b"\n".join(lines)
            yield line_number, data
            line_number += scan.line_count  # the remainder has no newline


class _ChunkScan(NamedTuple):
    data: bytes
    has_nul: bool
    line_count: int
    is_utf8_lines: bool
    """Whether `data` ends with a newline and is valid UTF-8."""


def _scan_chunk(data: bytes) -> _ChunkScan:
    has_nul = np.frombuffer(data, np.uint8).min(initial=1) == 0  # unlike `in`, it releases the GIL
    return _ChunkScan(data, bool(has_nul), count_lines(data), data.endswith(b"\n") and _is_utf8(data))


def count_lines(data: bytes) -> int:
    codes, starts = np.frombuffer(data, np.uint8), range(0, len(data), _CACHED_BYTES)
    return sum(int(np.count_nonzero(codes[start : start + _CACHED_BYTES] == ord("\n"))) for start in starts)


def check_record_size(byte_count: int, name: str, line_number: int) -> None:
    if byte_count > MAX_RECORD_BYTES:
        raise W2VError(
            f"{name}, line {line_number:,}, starts a record of over {format_bytes(MAX_RECORD_BYTES)}.",
            "Split it into several.",
        )


def read_utf8_chunks(stream: BinaryIO, name: str, encoding: str | None) -> Iterator[bytes]:
    """Yield `stream` as UTF-8 with LF line endings, cut anywhere. Undecodable bytes become invalid UTF-8."""
    is_utf8 = codecs.lookup(encoding or "utf-8").name.startswith("utf-8")
    text = None if is_utf8 else io.TextIOWrapper(stream, encoding, errors="surrogateescape", newline="")

    def read_chunk() -> bytes:
        try:
            if text:
                return text.read(BATCH_BYTES // 2).encode(errors="surrogatepass")
            return stream.read(_get_read_size(stream))
        except UnicodeError as error:
            raise W2VError(f"{name} does not decode: {error}.", t"{ENCODING_HINT}.") from None

    data = read_chunk().removeprefix(codecs.BOM_UTF8)
    while data:
        following = read_chunk()
        if b"\r" in data:
            if data.endswith(b"\r"):
                following = following.removeprefix(b"\n") or read_chunk()
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        yield data
        data = following


def _get_read_size(stream: BinaryIO) -> int:
    """Return about `BATCH_BYTES`. In a plain file it ends at a line, so that `split_line_chunks` copies nothing."""
    if not (isinstance(getattr(stream, "raw", None), io.FileIO) and stream.seekable()):
        return BATCH_BYTES
    following = os.pread(stream.fileno(), BATCH_BYTES // 64, stream.tell() + BATCH_BYTES)
    return BATCH_BYTES + following.find(b"\n") + 1


def _is_utf8(data: bytes) -> bool:
    if len(data) > 2**12 and "pyarrow" in sys.modules:  # Arrow is several times faster, but slow to import
        from w2vcli.io.arrow import is_utf8

        return is_utf8(data)
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True
