"""Open files, archive members and standard input, and decode them as UTF-8 with LF line endings."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import BinaryIO

from w2vcli.io.compression import open_decompressed
from w2vcli.io.lines import BATCH_BYTES, read_utf8_chunks, split_line_chunks
from w2vcli.io.tables import TableOptions
from w2vcli.readers.options import ReaderOptions
from w2vcli.readers.protocol import Input
from w2vcli.readers.statistics import ReadStatistics

_WORD_SEPARATORS = (b" ", b"\t", "。".encode(), "，".encode(), "\u3000".encode())


def read_lines(
    input: Input, options: ReaderOptions, statistics: ReadStatistics, *, whole: bool
) -> Iterator[tuple[int, bytes]]:
    """Yield chunks of lines, each with its first line number. Unless `whole`, a long line is split between words."""
    find_break = (lambda data: 0) if whole else find_word_boundary
    is_large_file = os.path.isfile(input.location) and os.path.getsize(input.location) > 4 * BATCH_BYTES
    chunks, reads_ahead = read_byte_chunks(input, options), is_large_file and options.limit is None
    return split_line_chunks(
        chunks, input.name, options.encoding, statistics.report_bad_record, find_break, reads_ahead
    )


def read_byte_chunks(input: Input, options: ReaderOptions) -> Iterator[bytes]:
    """Yield `input` as UTF-8, in chunks with arbitrary boundaries. Undecodable bytes become invalid UTF-8."""
    with open_input(input) as file:
        yield from read_utf8_chunks(file, input.name, options.encoding)


@contextmanager
def open_input(input: Input) -> Iterator[BinaryIO]:
    """Yield a binary stream of the decompressed content of `input`."""
    is_open = input.member or (input.location == "-" and sys.stdin.buffer)
    with nullcontext(is_open) if is_open else open(input.location, "rb") as file:
        yield input.member or open_decompressed(file, input.name)


def get_table_options(options: ReaderOptions, statistics: ReadStatistics) -> TableOptions:
    return TableOptions(
        delimiter=options.delimiter,
        header=options.header,
        encoding=options.encoding,
        sheet=options.sheet,
        on_bad_row=statistics.report_bad_record,
    )


def find_word_boundary(data: bytes) -> int:
    """Return the last offset at which to split `data`: after a space, else a clause, else between characters."""
    for separator in _WORD_SEPARATORS:
        if (index := data.rfind(separator)) >= 0:
            return index + len(separator)
    end = len(data) - 1
    while end > len(data) - 4 and end > 0 and data[end] & 0xC0 == 0x80:  # back to the start of a character
        end -= 1
    return max(end, 0)
