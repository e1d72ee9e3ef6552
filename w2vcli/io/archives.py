"""Stream the members of zip and tar archives. Nothing is extracted to disk."""

import io
import os
import re
import stat
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, BinaryIO

from w2vcli.errors import W2VError
from w2vcli.io.compression import CHUNK_BYTES, open_chunk_stream, open_decompressed, split_extensions
from w2vcli.log import escape_control_characters
from w2vcli.progress import format_bytes

MAX_DEPTH = 2
MAX_EXPANSION_RATIO, EXPANSION_MARGIN_BYTES = 200, 2**28
"""An archive may expand to its size times the ratio, plus the margin. Text rarely compresses by more than 20 to 1."""
MAX_BUFFERED_BYTES = 2**28
_TAR_EXTENSIONS = ("tar", "tgz", "tbz", "tbz2", "txz", "tzst")
# System files of Windows and macOS, and the marker files of Spark, Hadoop and Dask.
_SYSTEM_FILE = re.compile(
    r"thumbs\.db|desktop\.ini|__macosx"
    r"|_success|_temporary|_(?:common_|spark_)?metadata|_(?:started|committed)_\w+|.*_\$folder\$",
    re.IGNORECASE | re.DOTALL,
)
_TRAIL_BYTE = re.compile(r"(?<=[^\x00-\x7f])[\\~]")
"""In Big5, GBK and Shift-JIS, the second byte of a character may be that of a backslash or a tilde."""
OnIgnored = Callable[[str], None]
"""Receives the name of each entry that is not read."""
Member = tuple[str, BinaryIO]
"""A name that starts with the archive's, and the decompressed content, which is open until the next member is taken."""
_Entry = tuple[str, BinaryIO | None]
"""A path within an archive, and its stored content, or None if it is ignored."""


def is_archive(name: str) -> bool:
    return split_extensions(name)[0] in ("zip", *_TAR_EXTENSIONS)


def is_ignored_path(path: str) -> bool:
    """Return whether any component of the relative `path` is a hidden file, an editor's backup or a system file."""
    # Bytes that are not UTF-8 arrive as surrogates from tarfile and os, and as code page 437 from zipfile and unzip.
    is_undecoded = re.search("[\udc80-\udcff]", path) or len(path.encode("cp437", "ignore")) == len(path)
    parts = _split_path(_TRAIL_BYTE.sub("?", path) if is_undecoded else path)
    is_hidden = any(part.startswith((".", "~$")) or part.endswith("~") for part in parts)
    return not parts or is_hidden or any(map(_SYSTEM_FILE.fullmatch, _split_path(path)))


def iter_members(path: str, on_ignored: OnIgnored = lambda name: None) -> Iterator[Member]:
    """Yield the files of the archive at `path`: sorted by name for a zip, and in stored order for a tar.

    Links, special files and paths that `is_ignored_path` matches are passed to `on_ignored` instead.
    """
    with open(path, "rb") as file:
        is_empty = True
        for member in _iter_nested_members(
            open_decompressed(file, path), path, _DecompressionLimit(path), on_ignored, depth=1
        ):
            is_empty = False
            yield member
    if is_empty:
        raise W2VError(f"The archive {path} holds no files.", "Name one that does.")


def iter_single_file_chunks(path: str, chunk_bytes: int) -> Iterator[bytes]:
    """Yield the decompressed content of the file at `path`, or of its only member if it is an archive."""
    if not is_archive(path):
        with open(path, "rb") as stored, open_decompressed(stored, path) as file:
            yield from iter(partial(file.read, chunk_bytes), b"")
        return
    if len(names := [name.removeprefix(f"{path}/") for name, _ in iter_members(path)]) > 1:
        name_list = ", ".join(names[:8]) + ", ..." * (len(names) > 8)
        raise W2VError(
            f"{path} holds {len(names):,} files ({name_list}).", "Unpack the one that you want, and name it."
        )
    for _, file in iter_members(path):
        yield from iter(partial(file.read, chunk_bytes), b"")


def make_seekable(file: BinaryIO, name: str) -> BinaryIO:
    """Return `file`, or a copy in memory if it is not seekable. Zip and Parquet files are read from their end."""
    if file.seekable():
        return file
    if len(data := file.read(MAX_BUFFERED_BYTES + 1)) > MAX_BUFFERED_BYTES:
        raise W2VError(
            f"{name} is over {format_bytes(MAX_BUFFERED_BYTES)}, so it must be a file of its own.", "Save it as one."
        )
    return io.BytesIO(data)


class _DecompressionLimit:
    """Bounds the total decompressed size of an archive, including nested archives and compressed members."""

    def __init__(self, path: str) -> None:
        self._path, self._remaining_bytes = path, EXPANSION_MARGIN_BYTES + MAX_EXPANSION_RATIO * os.path.getsize(path)

    def check_size(self, byte_count: int) -> None:
        if byte_count > self._remaining_bytes:
            raise W2VError(
                f"{self._path} expands to over {MAX_EXPANSION_RATIO} times its size.",
                "If you trust it, unpack it first.",
            )

    def wrap_stream(self, file: Any, name: str) -> BinaryIO:
        def iter_chunks() -> Iterator[bytes]:
            while chunk := file.read(CHUNK_BYTES):
                self.check_size(len(chunk))
                self._remaining_bytes -= len(chunk)
                yield chunk

        return open_chunk_stream(iter_chunks(), name)


def _iter_nested_members(
    archive: BinaryIO, name: str, limit: _DecompressionLimit, on_ignored: OnIgnored, depth: int
) -> Iterator[Member]:
    if depth > MAX_DEPTH:
        raise W2VError(f"{name} is nested over {MAX_DEPTH} archives deep.", "Unpack the outer ones first.")
    iter_entries = _iter_zip_entries if split_extensions(name)[0] == "zip" else _iter_tar_entries
    with _wrap_archive_errors(name):
        for path, stored in iter_entries(archive, name, limit):
            inner_name = f"{name}/{escape_control_characters('/'.join(_split_path(path)))}"
            if stored is None:
                on_ignored(inner_name)
                continue
            if (file := open_decompressed(stored, inner_name)) is not stored:
                file = limit.wrap_stream(file, inner_name)
            if is_archive(inner_name):
                yield from _iter_nested_members(file, inner_name, limit, on_ignored, depth + 1)
            else:
                yield inner_name, file


@contextmanager
def _wrap_archive_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, tarfile.TarError, EOFError, OSError, ValueError, OverflowError) as error:
        raise W2VError(f"{name} is truncated or damaged, or is no archive ({error}).", "Get a whole copy.") from None
    except NotImplementedError as error:
        raise W2VError(f"Cannot read {name} ({error}).", "Unpack it first.") from None


def _iter_zip_entries(file: BinaryIO, name: str, limit: _DecompressionLimit) -> Iterator[_Entry]:
    with zipfile.ZipFile(make_seekable(file, name)) as archive:
        entries = []
        for entry in (entry for entry in archive.infolist() if not entry.is_dir()):
            if is_ignored_path(entry.filename) or stat.S_ISLNK(entry.external_attr >> 16):
                yield entry.filename, None
            else:
                entries.append(entry)
        limit.check_size(sum(entry.file_size for entry in entries))
        for entry in sorted(entries, key=lambda entry: _split_path(entry.filename)):
            if entry.flag_bits & 1:
                raise W2VError(f"{name} needs a password.", "Unpack it first.")
            with archive.open(entry) as stored:
                yield entry.filename, limit.wrap_stream(stored, name)


def _iter_tar_entries(file: BinaryIO, name: str, limit: _DecompressionLimit) -> Iterator[_Entry]:
    file = limit.wrap_stream(file, name)
    with tarfile.open(fileobj=file, mode="r|", bufsize=2**16, tarinfo=_CheckedHeader) as archive:
        while entry := archive.next():
            limit.check_size(entry.size - 2 * CHUNK_BYTES)  # the read-ahead has been counted already
            if entry.isfile() and not is_ignored_path(entry.name) and (stored := archive.extractfile(entry)):
                yield entry.name, open_chunk_stream(iter(partial(stored.read, CHUNK_BYTES), b""), name)
            elif not entry.isdir():
                yield entry.name, None
        # Read to the end, so that the decompressor verifies its checksum.
        while trailing_data := archive.fileobj.read(CHUNK_BYTES):
            if trailing_data.strip(b"\0"):
                raise tarfile.ReadError("there is more after its end")


class _CheckedHeader(tarfile.TarInfo):
    """Raises for a corrupt or missing header, which `tarfile` would treat as the end of the archive."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Any:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise tarfile.ReadError(error) from None


def _split_path(path: str) -> list[str]:
    return [part for part in re.split(r"[/\\]", path) if part not in ("", ".", "..")]
