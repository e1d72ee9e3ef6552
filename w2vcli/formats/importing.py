"""Detect the format of a vector file from its content, and read it."""

import codecs
import re
from functools import partial
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from w2vcli.errors import W2VError
from w2vcli.formats import fasttext, fasttext_file, word2vec
from w2vcli.formats.columns import has_numbered_header
from w2vcli.formats.vector_file import NUMBER_PATTERN, FormatError, VectorFile, clean_vector_file
from w2vcli.io.compression import open_chunk_stream, split_extensions
from w2vcli.io.input_files import open_input_file, validate_encoding
from w2vcli.io.tables import TableOptions, workbook
from w2vcli.messages import MessageLike, Option
from w2vcli.progress import ProgressCallback

CHUNK_BYTES = 2**22

_SIGNATURES = {
    "fasttext": fasttext_file.SIGNATURE,
    "gensim": rb"\x80[\x02-\x05]",
    "parquet": rb"PAR1\x15",
    "npz": rb"(?s)PK\x03\x04.{26}[^\0]{1,255}\.npy",
    "table": rb"(?s)PK\x03\x04.{26}(\[Content_Types\]|_rels/|docProps/|xl/|mimetype)|\xd0\xcf\x11\xe0",
    "json": rb'\s*(\[\s*)?\{\s*"[^"\n]*"\s*:|\s*\[\s*\[\s*-?[\d.]+(e[-+]?\d+)?\s*[,\]]',
}
_UNSUPPORTED_SIGNATURES: dict[bytes, tuple[str, MessageLike]] = {
    rb"\x93NUMPY": ("a NumPy array with no words", "Save it with `numpy.savez(file, words=..., vectors=...)`."),
    rb"(?i)\s*<(!doctype|html|head|body|\?xml)[ >\r\n]": ("a web page", "Download the vectors again."),
    rb"version https://git-lfs": ("a Git LFS pointer", "Fetch the vectors with `git lfs pull`."),
    rb"PK\x03\x04": ("a zip archive", "Unpack it first."),
    rb"(?s).{257}ustar[\0 ]": ("a tar archive", "Unpack it first."),
    rb"\xff\xfe|\xfe\xff": ("UTF-16 text", t"Pass {Option('encoding', 'utf-16')}."),
}
_DELIMITED_NUMBER_AT_END = re.compile(rf'[,;|\t] *"?{NUMBER_PATTERN}"?[,;|\s]*$'.encode())
_LINE_TAIL_BYTES = 80


def read_vectors(
    path: Path,
    options: TableOptions | None = None,
    *,
    field: str | None = None,
    limit: int | None = None,
    on_progress: ProgressCallback = lambda row_count, status: None,
) -> VectorFile:
    """Return the distinct words of a vector file or projector directory, with their vectors.

    Args:
        path: The file, which may be compressed.
        options: The encoding, and the layout of a delimited table or workbook.
        field: The table column or npz array that holds the words. None selects it by its name.
        limit: The number of rows to read. Later rows are not validated.
        on_progress: Receives the number of rows read.

    Raises:
        W2VError: The file is malformed, or its format is not supported.
    """
    options = options or TableOptions()
    validate_encoding(options.encoding)
    try:
        if path.is_dir():
            from w2vcli.formats.vector_tables import read_projector

            return clean_vector_file(read_projector(path, options.encoding, limit, on_progress))
        with open_input_file(path) as stream:
            return clean_vector_file(_read_stream(stream, str(path), options, field, limit, on_progress))
    except FormatError as error:
        raise W2VError(t"{path} {error.cause}", error.hint) from None


def _read_stream(
    stream: BinaryIO,
    name: str,
    options: TableOptions,
    field: str | None,
    limit: int | None,
    on_progress: ProgressCallback,
) -> VectorFile:
    head, chunks = stream.read(CHUNK_BYTES), iter(partial(stream.read, CHUNK_BYTES), b"")
    encoding = options.encoding or "utf-8"
    has_table_option = (field, options.delimiter, options.header, options.sheet) != (None,) * 4
    format = _detect_format(head.removeprefix(codecs.BOM_UTF8), name, encoding, has_table_option)
    if format == "fasttext":
        return fasttext.read_fasttext(chain([head], chunks), encoding, limit, on_progress)
    if format == "word2vec":
        return word2vec.read_word2vec(head.removeprefix(codecs.BOM_UTF8), chunks, encoding, limit, on_progress)
    if stream.seekable():
        stream.seek(0)
    else:
        stream = open_chunk_stream(chain([head], chunks), name)
    if format == "gensim":
        from w2vcli.formats.gensim import read_gensim

        return read_gensim(stream, Path(name), encoding, limit)
    from w2vcli.formats import vector_records, vector_tables

    if format == "table":
        return vector_tables.read_vector_table(stream, name, options, field, limit, on_progress)
    readers = {"json": vector_records.read_json, "npz": vector_records.read_npz, "parquet": vector_records.read_parquet}
    return readers[format](stream, name, field, limit)


def _detect_format(head: bytes, name: str, encoding: str, has_table_option: bool) -> str:
    """Return `word2vec` or a key of `_SIGNATURES` for the file that starts with `head`."""
    if not head.strip():
        raise FormatError("is empty.", "Copy or download it again.")
    if format := next((format for format, signature in _SIGNATURES.items() if re.match(signature, head)), None):
        return format
    if header := word2vec.HEADER.match(head):
        is_pandas_header = header.groups() == (b"0", b"1")  # the names of two columns
        return "table" if has_table_option or is_pandas_header else "word2vec"
    extension = split_extensions(name)[0]
    if extension in workbook.EXTENSIONS or codecs.lookup(encoding).name.startswith(("utf-16", "utf-32")):
        return "table"
    for signature, (description, hint) in _UNSUPPORTED_SIGNATURES.items():
        if re.match(signature, head):
            raise FormatError(f"is not a vector file but {description}.", hint)
    return "table" if has_table_option or _is_table(word2vec.split_sample_lines(head), extension) else "word2vec"


def _is_table(lines: list[bytes], extension: str) -> bool:
    """Return whether `lines` start a delimited table. Tab-separated rows without a header are also valid GloVe."""
    if not lines:
        return False
    delimited_count = sum(bool(_DELIMITED_NUMBER_AT_END.search(line[-_LINE_TAIL_BYTES:])) for line in lines)
    is_text = word2vec.is_text_format(lines)
    if extension in ("csv", "tsv") and (delimited_count or not is_text):
        return True
    if 2 * delimited_count >= len(lines) and not (is_text and word2vec.is_text_format(lines[:1])):
        return True
    cells = re.split("[ \t]", lines[0].decode(errors="replace").rstrip())
    return has_numbered_header(cells) and (len(lines) > 1 and bool(re.search(rb"\d[.eE]", lines[1])))
