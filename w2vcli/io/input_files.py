"""Open a single input file, which may be compressed or the only member of an archive."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from w2vcli.errors import UsageError, W2VError
from w2vcli.io.compression import CHUNK_BYTES, open_chunk_stream, open_decompressed
from w2vcli.io.tables import Row, Table, TableOptions, TableSchema, read_table
from w2vcli.messages import Option
from w2vcli.progress import format_bytes

_MAX_SMALL_TABLE_BYTES = 50_000_000


@contextmanager
def open_input_file(path: Path) -> Iterator[BinaryIO]:
    """Yield the decompressed content of `path`. Raises W2VError for an archive of several files, and OSError."""
    from w2vcli.io.archives import is_archive, iter_single_file_chunks

    with open(path, "rb") as stored:
        if is_archive(path.name):
            yield open_chunk_stream(iter_single_file_chunks(str(path), CHUNK_BYTES), str(path))
        else:
            with open_decompressed(stored, str(path)) as stream:
                yield stream


def validate_encoding(encoding: str | None) -> str:
    """Return `encoding`, or utf-8 for None. Raises UsageError if it is not a text encoding."""
    try:
        "".encode(encoding := encoding or "utf-8")
    except LookupError:
        raise UsageError(
            f"There is no text encoding called {encoding!r}.",
            t"Set {Option('encoding')} to a name such as utf-8, gb18030 or latin-1.",
        ) from None
    return encoding


def read_small_table(path: Path, schema: TableSchema, options: TableOptions) -> tuple[Table, list[Row]]:
    """Return the ragged table at `path` and all its rows, with the cells of `normalize_cells`.

    Raises:
        W2VError: The file exceeds the size limit, or is not a table.
    """
    validate_encoding(options.encoding)
    with open_input_file(path) as stream:
        data = stream.read(_MAX_SMALL_TABLE_BYTES + 1)
    if len(data) > _MAX_SMALL_TABLE_BYTES:
        limit = format_bytes(_MAX_SMALL_TABLE_BYTES)
        raise W2VError(f"{path} is over {limit}, the limit for a test set or label file.", "Check the file name.")
    table = read_table(io.BytesIO(data), str(path), schema, options)
    table.header = normalize_cells(table.header)
    return table, [Row(row.line_number, normalize_cells(row.cells)) for row in table.iter_rows()]


def normalize_cells(cells: list[str]) -> list[str]:
    """Return `cells` without trailing empty ones. A single cell is split at whitespace, as files mix delimiters."""
    if len(cells) == 1:
        return cells[0].split()
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]
