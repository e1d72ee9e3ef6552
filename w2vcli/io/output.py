"""The one function that opens an output file."""

import csv
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from w2vcli.errors import W2VError
from w2vcli.io.atomic import replace_atomically
from w2vcli.io.compression import split_extensions
from w2vcli.io.formats import FORMATS, FileFormat, Recognizer, choose_format
from w2vcli.io.signatures import read_sample
from w2vcli.messages import Option

_MAX_LISTED_COLUMNS = 8


class Output(NamedTuple):
    """An open output file. `file` compresses if the name says so, and `format` is a key of `FORMATS`.

    `temporary_path` is where `file` is written, for a library that accepts only a path.
    """

    file: BinaryIO
    format: str
    temporary_path: Path


@contextmanager
def open_output(
    path: Path,
    formats: Sequence[str],
    *,
    default: str | None = None,
    columns: Sequence[str] = (),
    recognize: Recognizer | None = None,
    force: bool = False,
) -> Iterator[Output]:
    """Open `path` for writing. It is replaced atomically, with its permissions kept, only if the block succeeds.

    Enter the block before any slow work, so that an invalid `path` fails early.

    Args:
        path: The file. A pipe or device is written directly.
        formats: The keys of `FORMATS` that the caller can write. The extension of `path` selects one.
        default: The format for an extension that names no format.
        columns: A table's column names. An existing table must have the same.
        recognize: For output with no header or signature: returns whether an existing file is such an output.
            It replaces the format's own test.
        force: Replace an existing file whatever it holds, unless it is one of a model's files.

    Raises:
        UsageError: The extension names a format that is not in `formats`.
        W2VError: The existing file may not be replaced, or writing failed.
    """
    format = choose_format(path, formats, default)
    if path.is_dir():
        raise W2VError(f"{path} is a directory.", "Name a file.")
    if path.parent in (Path("/dev"), Path("/dev/fd")) or (path.exists() and not path.is_file()):
        with _open_stream(path, "ab") as file:
            yield Output(file, format, path)
        return

    def check_existing_file() -> None:
        if not force and path.exists() and (mismatch := _describe_mismatch(path, FORMATS[format], columns, recognize)):
            raise W2VError(
                f"{path} exists and {mismatch}.", t"Choose another name, or pass {Option('force', True)} to replace it."
            )

    is_in_block = False
    try:
        check_existing_file()
        with replace_atomically(path) as temporary_path:
            with _open_stream(temporary_path, "wb") as file:
                is_in_block = True
                yield Output(file, format, temporary_path)
                is_in_block = False
            check_existing_file()  # another program may have written it meanwhile
    except OSError as error:
        if is_in_block and error.filename and Path(error.filename) != temporary_path:
            raise  # from an input file
        raise W2VError(f"Cannot write {path}: {error.strerror or error}.", "Choose another path.") from error


def _open_stream(path: Path, mode: Any) -> Any:
    if compression := split_extensions(path.name)[1]:
        from xopen import xopen

        return xopen(path, mode, threads=0, format=compression)
    return open(path, mode)


def _describe_mismatch(
    path: Path, format: FileFormat, columns: Sequence[str], recognize: Recognizer | None
) -> str | None:
    """Return how the file at `path` differs from the output, or None if it is empty or of the same format."""
    try:
        if not path.stat().st_size or not (sample := read_sample(path)).data:
            return None
        if recognize:
            return None if recognize(sample) else "is not an earlier output of this kind"
        if format.read_columns:
            if (existing := format.read_columns(sample)) in (None, list(columns)):
                return None
            return f"has other columns ({_list_columns(existing or [])}) than the output ({_list_columns(columns)})"
        if format.recognize and format.recognize(sample):
            return None
    except ValueError, LookupError, RecursionError, csv.Error, W2VError:  # other or damaged content
        pass
    return f"is not a {format.description} file that this command wrote"


def _list_columns(columns: Sequence[str]) -> str:
    names = [repr(name[:30]) for name in columns[:_MAX_LISTED_COLUMNS]]
    return ", ".join(names) + ", ..." * (len(columns) > _MAX_LISTED_COLUMNS)
