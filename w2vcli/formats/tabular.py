"""Write vectors and neighbour lists as tables, for databases and spreadsheets."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from w2vcli.io.arrow import to_string_array
from w2vcli.io.formats import TABLE_FORMATS, Recognizer, choose_format
from w2vcli.io.signatures import FileSample
from w2vcli.io.table_writer import write_table
from w2vcli.model.vector_math import make_slices
from w2vcli.model.weights import Floats
from w2vcli.progress import ProgressCallback
from w2vcli.search.flat_index import FlatIndex
from w2vcli.search.ranking import RowIndices

_ROW_GROUP_VALUES = 2**22
_NEIGHBOUR_SCHEMA = pa.schema({"word": pa.string(), "neighbour": pa.string(), "score": pa.float32()})
_NEIGHBOUR_LINE = re.compile(r"([^\t]*)\t[^\t]*\t(-?[01]\.\d{4})")


def write_vocabulary_vectors(
    path: Path,
    words: Sequence[str],
    counts: NDArray[np.int64],
    flat_index: FlatIndex,
    force: bool = False,
    is_inferred: NDArray[np.bool_] | None = None,
) -> None:
    """Write Parquet with the columns word, count and vector, and `is_inferred` unless that is None."""
    schema = pa.schema({"word": pa.string(), "count": pa.int64(), "vector": pa.list_(pa.float32(), flat_index.dim)})
    flags = [] if is_inferred is None else [is_inferred]
    schema = schema.append(pa.field("is_inferred", pa.bool_())) if flags else schema
    batches = (
        pa.record_batch(
            [
                to_string_array(words[rows]),
                counts[rows],
                _to_vector_array(flat_index[rows]),
                *(flag[rows] for flag in flags),
            ],
            schema,
        )
        for rows in make_slices(len(words), _ROW_GROUP_VALUES // flat_index.dim)
    )
    write_table(path, schema, batches, default="parquet", force=force)


def write_query_vectors(
    path: Path, words: Sequence[str], matrices: Iterable[Floats], dim: int, recognize: Recognizer, force: bool = False
) -> None:
    """Write a table with the column vector, after the column word if there are `words`.

    With `words`, `matrices` is one matrix with a row for each. CSV and TSV get no header row, and `recognize`
    identifies an earlier file of them.
    """
    fields, word_columns = ({"word": pa.string()}, [to_string_array(words)]) if words else ({}, [])
    schema = pa.schema(fields | {"vector": pa.list_(pa.float32(), dim)})
    batches = (pa.record_batch([*word_columns, _to_vector_array(matrix)], schema) for matrix in matrices)
    write_table(path, schema, batches, recognize_headerless=recognize, force=force)


def write_neighbours(
    path: Path,
    words: Sequence[str],
    batches: Iterable[tuple[int, RowIndices, Floats]],
    on_progress: ProgressCallback,
    force: bool = False,
) -> None:
    """Write rows of word, neighbour and score, in the table format that `path` names, or else as `w2v query` does.

    A batch is its first word's index, and then a row of neighbour indices and one of cosines for each word.
    """
    dictionary = to_string_array(words)

    def build_batches() -> Iterator[pa.RecordBatch]:
        for start, neighbours, cosines in batches:
            indices = np.arange(start, start + len(neighbours)).repeat(neighbours.shape[1]), neighbours.ravel()
            columns = [pa.DictionaryArray.from_arrays(column, dictionary) for column in indices]
            yield pa.record_batch([*columns, cosines.ravel()], _NEIGHBOUR_SCHEMA.names)
            on_progress(start + len(neighbours), "")

    has_header = choose_format(path, TABLE_FORMATS, "lines") == "csv"
    write_table(
        path,
        _NEIGHBOUR_SCHEMA,
        build_batches(),
        default="lines",
        decimals=4,
        recognize_headerless=None if has_header else _is_neighbour_list,
        force=force,
    )


def _is_neighbour_list(sample: FileSample) -> bool:
    """Unlike the weights of an edge list, each word's scores have four decimals and never increase."""
    lines = sample.split_lines()
    rows = [(match[1], float(match[2])) for match in map(_NEIGHBOUR_LINE.fullmatch, lines) if match]
    return 0 < len(rows) == len(lines) and all(a[0] != b[0] or a[1] >= b[1] for a, b in pairwise(rows))


def _to_vector_array(matrix: Floats) -> pa.FixedSizeListArray:
    return pa.FixedSizeListArray.from_arrays(matrix.ravel(), matrix.shape[1])
