"""Recognise an existing file's format from its content, to decide whether an output may replace it.

A false match loses a user's file, and a missed one only requires `force`, so every test here is strict.
"""

import csv
import io
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from w2vcli.io.compression import open_decompressed

_SAMPLE_BYTES = 2**20
_SAMPLE_ROWS = 100
_MIN_UNAMBIGUOUS_DIM = 8
"""A table with fewer numbers a row, such as a sentiment lexicon, matches only vectors of exactly that dimension."""
_WORD2VEC_HEADER = re.compile(rb"(\d{1,18}) (\d{1,6})\r?\n")
_FLOAT = re.compile(r"-?\d+(\.\d+|(\.\d+)?[eE][-+]?\d+)")
_INTEGER = re.compile(r"-?\d+")
_CONTROL_BYTE = re.compile(rb"[\0-\x08\x0e-\x1f]")


class FileSample(NamedTuple):
    """The first bytes of the file at `path`, decompressed. `is_complete` says whether they are all of it."""

    path: Path
    data: bytes
    is_complete: bool

    def decode_text(self) -> str:
        return self.data.decode("utf-8-sig", "replace")

    def split_lines(self) -> list[str]:
        """Return the first complete lines, without their terminators."""
        *lines, rest = self.decode_text().split("\n", _SAMPLE_ROWS)
        is_last_line = self.is_complete and rest and len(lines) < _SAMPLE_ROWS
        return [line.rstrip("\r") for line in ([*lines, rest] if is_last_line else lines)]

    def split_rows(self, delimiter: str) -> list[list[str]]:
        """Return the cells of the first complete rows of delimited text."""
        reader = csv.reader(io.StringIO(self.decode_text(), newline=""), delimiter=delimiter)
        rows = [row for _, row in zip(range(_SAMPLE_ROWS), reader, strict=False)]
        return rows if self.is_complete else rows[:-1]


def read_sample(path: Path) -> FileSample:
    with open(path, "rb") as stored, open_decompressed(stored, str(path)) as file:
        data = file.read(_SAMPLE_BYTES)
    return FileSample(path, data, len(data) < _SAMPLE_BYTES)


def read_delimited_columns(sample: FileSample, delimiter: str) -> list[str]:
    return next(csv.reader(io.StringIO(sample.decode_text(), newline=""), delimiter=delimiter), [])


def read_first_json_item(sample: FileSample) -> Any:
    """Return the first item of a JSON array, or None if it is empty. Raises ValueError for other content."""
    if not (match := re.match(r"\s*\[\s*", text := sample.decode_text())):
        raise ValueError("not a JSON array")
    return None if text[match.end() :].strip() == "]" else json.JSONDecoder().raw_decode(text, match.end())[0]


def read_json_columns(sample: FileSample) -> list[str] | None:
    """Return the keys of the array's first object, or None if the array is empty."""
    return None if (item := read_first_json_item(sample)) is None else _get_keys(item)


def read_jsonl_columns(sample: FileSample) -> list[str]:
    return _get_keys(json.loads(sample.split_lines()[0]))


def read_parquet_columns(sample: FileSample) -> list[str]:
    from pyarrow.parquet import read_schema

    with open(sample.path, "rb") as file:
        return list(read_schema(file).names)


def is_npy_matrix(sample: FileSample) -> bool:
    """Return whether the file is a NumPy matrix of floats, as opposed to an array of ids or labels."""
    return bool(re.match(rb"(?s)\x93NUMPY.{4,6}\{'descr': '.f\d', [^}]*'shape': \(\d+, \d+\)", sample.data))


def is_keras_export(sample: FileSample) -> bool:
    """Return whether the file is a Keras model named `w2v`, as opposed to a user's own network."""
    from zipfile import ZipFile, is_zipfile

    if not is_zipfile(sample.path):
        return False
    with ZipFile(sample.path) as archive, archive.open("config.json") as config:
        return b'"config": {"name": "w2v"' in config.read(4096)


def is_word2vec_text(sample: FileSample) -> bool:
    if not (header := _WORD2VEC_HEADER.match(sample.data)):
        return False
    row_count, dim = map(int, header.groups())
    rows = [line.rstrip(" ").split(" ")[1:] for line in sample.split_lines()[1:]]
    line_count = sample.data.rstrip().count(b"\n")
    if line_count > row_count or (sample.is_complete and line_count < row_count):
        return False
    # fastText prints a whole value without a decimal point. Integer ids, with or without weights, fill whole columns.
    others = [value for row in rows for value in row if not _FLOAT.fullmatch(value)]
    is_numeric = all(map(_INTEGER.fullmatch, others)) and 10 * len(others) < len(rows) * dim
    return is_numeric and {len(row) for row in rows} == {dim}


def is_word2vec_binary(sample: FileSample) -> bool:
    if not (header := _WORD2VEC_HEADER.match(sample.data)):
        return False
    data, offset = sample.data, header.end()
    row_count, dim = map(int, header.groups())
    row = re.compile(rb"(?s)\n?[^ \n]+ .{%d}" % (4 * dim))
    while row_count and (match := row.match(data, offset)):
        offset, row_count = match.end(), row_count - 1
    has_control_byte = bool(_CONTROL_BYTE.search(data))
    if sample.is_complete:
        return not row_count and data[offset:] in (b"", b"\n") and (has_control_byte or not data.isascii())
    return has_control_byte and len(data) - offset < 4 * dim + 2**12


def are_vector_rows(rows: Sequence[Sequence[str]], dim: int) -> bool:
    """Return whether `rows`, the numeric cells of a file without a header, are vectors and not ids or measurements.

    `dim` is the dimension of the vectors that would replace them.
    """
    widths, cells = {len(row) for row in rows}, [cell for row in rows for cell in row]
    if len(widths) != 1 or (widths != {dim} and min(widths) < _MIN_UNAMBIGUOUS_DIM):
        return False
    if not all(map(_FLOAT.fullmatch, cells)):
        return False
    values = list(map(float, cells))  # ids may be written as 7.0 or 250.01, but are not negative or fractions of 1
    return not any(values) or any(value < 1 and not value.is_integer() for value in values)


def are_word_vector_rows(rows: Sequence[Sequence[str]], dim: int) -> bool:
    """Return whether each of `rows` is a word and then a vector. See `are_vector_rows`."""
    vectors = [row[1:] for row in rows]
    return are_vector_rows(vectors, dim) and (len(vectors[0]) == dim or not are_vector_rows(rows, dim))


def _get_keys(item: Any) -> list[str]:
    if not isinstance(item, dict):
        raise ValueError("not a JSON object")
    return list(item)
