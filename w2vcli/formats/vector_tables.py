"""Read vectors from delimited text or a workbook, in which each component has its own column."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from w2vcli.errors import W2VError
from w2vcli.formats.columns import (
    describe_ignored_columns,
    find_numbered_columns,
    has_numbered_header,
    is_reserved_name,
    select_word_column,
)
from w2vcli.formats.vector_file import NUMBER_PATTERN, FormatError, VectorFile, check_has_words, validate_dim
from w2vcli.io.arrow import get_string_bytes, to_string_array
from w2vcli.io.cells import restore_texts
from w2vcli.io.input_files import open_input_file
from w2vcli.io.tables import DELIMITERS, NO_DELIMITER, WHITESPACE, Table, TableOptions, TableSchema, read_table
from w2vcli.io.tables.values import check_not_rounded, make_locator, parse_numbers
from w2vcli.messages import Option
from w2vcli.model.weights import Floats
from w2vcli.progress import ProgressCallback

_NUMBER = re.compile(NUMBER_PATTERN)


def read_vector_table(
    stream: BinaryIO,
    name: str,
    options: TableOptions,
    field: str | None,
    limit: int | None,
    on_progress: ProgressCallback,
) -> VectorFile:
    """Return the first `limit` rows of the table in `stream`. `field` names or numbers the column of words."""
    schema = TableSchema(delimiters=(*DELIMITERS, WHITESPACE), is_header=_is_header)
    table = read_table(stream, name, schema, options)
    if not table.sample_rows:
        raise FormatError("holds no vectors.")
    if not table.header and options.header is None:
        _check_first_row(table)
    word_column, vector_columns = _select_columns(table, field)
    words, vectors = _read_columns(table, word_column, vector_columns, limit, on_progress)
    if field is None and not (table.header and re.search(r"[^\W\d]{2}", table.header[word_column])):
        check_has_words(words)
    words = restore_texts(to_string_array(words), "tsv" if table.delimiter == "\t" else "csv").to_pylist()
    return VectorFile(words, vectors, describe_ignored_columns(table.header, [word_column, *vector_columns]))


def read_projector(
    directory: Path, encoding: str | None, limit: int | None, on_progress: ProgressCallback
) -> VectorFile:
    """Return the first `limit` rows of vectors.tsv in `directory`, with the words of its metadata.tsv."""
    vectors_path, metadata_path = directory / "vectors.tsv", directory / "metadata.tsv"
    if not (vectors_path.is_file() and metadata_path.is_file()):
        raise FormatError("is a directory without the projector's vectors.tsv and metadata.tsv.", "Name a vector file.")
    with open_input_file(vectors_path) as stream:
        table = read_table(stream, str(vectors_path), TableSchema(), TableOptions(delimiter="\t", header=False))
        vectors = _read_columns(table, 0, range(table.width), limit, on_progress)[1]
    with open_input_file(metadata_path) as stream:
        options = TableOptions(delimiter=NO_DELIMITER, header=False, encoding=encoding)
        table = read_table(stream, str(metadata_path), TableSchema(), options)
        words = [word for (lines,), _ in table.iter_column_batches([0]) for word in lines.to_pylist()]
    if words and "\t" in words[0]:  # the projector requires a header exactly if there are several columns
        words = [line.partition("\t")[0] for line in words[1:]]
    if len(words := words[:limit]) != len(vectors):
        raise FormatError(f"has {len(vectors):,} vectors and {len(words):,} words.", "Export it again.")
    return VectorFile(words, vectors)


def _is_header(cells: list[str], rows_below: list[list[str]]) -> bool:
    return has_numbered_header(cells) and not _has_only_integers(cells, rows_below)


def _has_only_integers(cells: list[str], rows_below: list[list[str]]) -> bool:
    """Return whether `cells` has no name, and is above rows of integers: it is then a row like the others."""
    return all(cell.lstrip("-").isdecimal() for row in [cells, *rows_below] for cell in row)


def _check_first_row(table: Table) -> None:
    """Raise W2VError if the first row, such as `user,0,1,2` above fractions, could be a header."""
    first_row, *rows_below = table.sample_rows
    columns = find_numbered_columns(first_row.cells)
    is_counting = len(columns) == table.width - 1 and columns == sorted(columns)
    if is_counting and any(re.search("[.,]", row.get_cell(index)) for row in rows_below for index in columns):
        raise W2VError(
            f"{table.name}, line {first_row.line_number:,}, could be a header or data: {', '.join(first_row.cells)}.",
            t"Pass {Option('header', True)} or {Option('header', False)}.",
        )


def _select_columns(table: Table, field: str | None) -> tuple[int, list[int]]:
    """Return the index of the word column, and those of the vector's components."""
    names, rows = table.header, table.sample_rows
    columns = [index for index in range(table.width) if any(row.get_cell(index) for row in rows)]
    numeric_columns = [
        index for index in columns if 2 * sum(bool(_NUMBER.fullmatch(row.get_cell(index))) for row in rows) >= len(rows)
    ]
    if names:
        vector_columns = find_numbered_columns(names) or [
            index for index in numeric_columns if index != columns[0] and not is_reserved_name(names[index])
        ]
        word_column = select_word_column(names, sorted(set(columns) - set(vector_columns)), field)
        text_columns = set(columns) - set(numeric_columns)
        if field is None and not find_numbered_columns(names) and text_columns - {word_column}:
            vector_columns = [index for index in columns[1:] if not is_reserved_name(names[index])]  # fails on the text
    elif field is None:
        word_column, *vector_columns = columns
    else:
        numbers = [str(index + 1) for index in range(table.width)]
        word_column, vector_columns = select_word_column(numbers, columns, field), numeric_columns
    if not (vector_columns := [index for index in vector_columns if index != word_column]):
        raise FormatError(
            "has no columns of numbers.",
            t"Each row must be a word and then one number per column. Check {Option('delimiter')}.",
        )
    return word_column, vector_columns


def _read_columns(
    table: Table, word_column: int, vector_columns: Sequence[int], limit: int | None, on_progress: ProgressCallback
) -> tuple[list[str], Floats]:
    """Return the words and the vectors (row_count, len(vector_columns)) of the first `limit` rows."""
    validate_dim(dim := len(vector_columns))
    has_decimal_comma = any("," in row.get_cell(index) for row in table.sample_rows for index in vector_columns)
    words: list[str] = []
    values = bytearray()  # grows in place
    for columns, line_numbers in _iter_batches(table, [word_column, *vector_columns], limit):
        batch_words, cells = columns[0], pa.concat_arrays(columns[1:])
        if b" " in bytes(get_string_bytes(cells)):  # the table pads its cells
            batch_words, cells = pc.ascii_trim_whitespace(batch_words), pc.utf8_trim_whitespace(cells)
        matrix = parse_numbers(cells, has_decimal_comma).reshape(dim, -1).T
        if (is_invalid := np.isnan(matrix)).any():
            row, column = np.argwhere(is_invalid)[0]
            raise W2VError(
                f"{table.name}, line {line_numbers[row]:,}, has {columns[1 + column][row].as_py()[:40]!r} in column "
                f"{vector_columns[column] + 1}, which is not a number.",
                t"Fix that row, or name the column of words with {Option('field')}.",
            )
        if word_column not in vector_columns:
            check_not_rounded(batch_words, make_locator(f"{table.name}, line", line_numbers))
        words += batch_words.to_pylist()
        with np.errstate(over="ignore"):  # infinity is reported later, with its word
            values += matrix.astype("<f4").tobytes()
        on_progress(len(words), "")
    return words, np.frombuffer(values, "<f4").reshape(-1, dim)


def _iter_batches(
    table: Table, column_indices: list[int], limit: int | None
) -> Iterator[tuple[list[pa.StringArray], Sequence[int]]]:
    """Yield the non-empty batches of `iter_column_batches`, without blank rows, up to `limit` rows in total."""
    for columns, line_numbers in table.iter_column_batches(column_indices):
        if pc.any(pc.equal(columns[1], "")).as_py():
            rows = np.flatnonzero(pc.binary_length(pc.binary_join_element_wise(*columns, "")).to_numpy())
            columns, line_numbers = [column.take(rows) for column in columns], np.take(line_numbers, rows).tolist()
        if len(line_numbers):
            yield [column[:limit] for column in columns], line_numbers[:limit]
        if limit is not None and (limit := limit - len(line_numbers)) <= 0:
            return
