"""Read vectors from formats with typed, named columns: Parquet, JSON, JSONL and npz."""

import codecs
import io
import zipfile
import zlib
from collections.abc import Iterable
from itertools import batched, chain, islice
from typing import Any, BinaryIO

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from w2vcli.formats.columns import (
    describe_ignored_columns,
    find_numbered_columns,
    is_reserved_name,
    select_vector_column,
    select_word_column,
)
from w2vcli.formats.vector_file import FormatError, VectorFile, create_missing_words_error, validate_dim
from w2vcli.io.archives import make_seekable

_BATCH_ROWS = 4096
_LIST_TYPES = pa.ListType, pa.LargeListType, pa.FixedSizeListType


def read_parquet(stream: BinaryIO, name: str, field: str | None, limit: int | None) -> VectorFile:
    """Return the first `limit` rows of a table with a list column of vectors, or one column per component."""
    from pyarrow.parquet import ParquetFile

    try:
        file = ParquetFile(make_seekable(stream, name), page_checksum_verification=True)
        return _read_batches(file.iter_batches(_BATCH_ROWS), field, limit)
    except (pa.ArrowException, OSError) as error:
        raise FormatError(f"is not a valid Parquet table of vectors ({error}).", "Export it again.") from None


def read_json(stream: BinaryIO, name: str, field: str | None, limit: int | None) -> VectorFile:
    """Return the first `limit` objects of a JSON array, or of JSONL, such as `{"word": "a", "vector": [0.5, 1]}`."""
    first_line = stream.readline().removeprefix(codecs.BOM_UTF8)
    try:
        if first_line.lstrip().startswith(b"{"):
            items = map(orjson.loads, filter(bytes.strip, chain([first_line], stream)))
        else:
            items = orjson.loads(first_line + stream.read())
        batches = batched(islice(items, limit), _BATCH_ROWS, strict=False)
        return _read_batches(map(_to_record_batch, batches), field, None)
    except (orjson.JSONDecodeError, pa.ArrowException, TypeError, OverflowError) as error:
        raise FormatError(
            f"is not a JSON array or JSONL file of vectors ({error}).",
            'Each item must be an object such as {"word": "a", "vector": [0.5, 1.0]}.',
        ) from None


def read_npz(stream: BinaryIO, name: str, field: str | None, limit: int | None) -> VectorFile:
    """Return the first `limit` rows of a NumPy archive with a matrix and an array of ids. Nothing is unpickled."""
    try:
        with np.load(make_seekable(stream, name), allow_pickle=False) as archive:
            names = list(archive)
            shapes, dtypes = zip(*(_read_npy_header(archive.zip, f"{key}.npy") for key in names), strict=True)
            matrices = [index for index, shape in enumerate(shapes) if len(shape) == 2 and dtypes[index].kind in "fiu"]
            vector_index = select_vector_column(names, matrices)
            row_count, dim = shapes[vector_index]
            validate_dim(dim)
            word_index = select_word_column(names, [i for i, shape in enumerate(shapes) if len(shape) == 1], field)
            if dtypes[word_index].hasobject:
                raise FormatError(
                    f"stores {names[word_index]!r} as a pickle, which w2v never opens.",
                    "Convert it with `numpy.array(words, dtype=str)`, and save it again.",
                )
            if shapes[word_index] != (row_count,):
                raise FormatError(f"has {row_count:,} vectors, and words of shape {shapes[word_index]}.")
            ids, vectors = archive[names[word_index]][:limit], archive[names[vector_index]][:limit]
        words = _to_words(pa.array(ids.tolist()), 0)
    except (zipfile.BadZipFile, zlib.error, ValueError, KeyError, EOFError, pa.ArrowException) as error:
        raise FormatError(f"is not a valid npz file of vectors ({error}).", "Save it again.") from None
    return VectorFile(words, _to_float32(vectors), describe_ignored_columns(names, [word_index, vector_index]))


def _read_npy_header(archive: zipfile.ZipFile, member: str) -> tuple[tuple[int, ...], np.dtype[Any]]:
    with archive.open(member) as file:
        stream = io.BytesIO(file.read(2**16))
    is_version_1 = np.lib.format.read_magic(stream) == (1, 0)
    read_header = np.lib.format.read_array_header_1_0 if is_version_1 else np.lib.format.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    return shape, dtype


def _to_record_batch(items: tuple[Any, ...]) -> pa.RecordBatch:
    """The entries of `columns`, in which `w2v vector` nests the kept columns, become columns too."""
    if isinstance(items[0], list):
        raise create_missing_words_error()
    if isinstance(items[0], dict) and isinstance(items[0].get("columns"), dict):
        items = tuple(item.pop("columns", {}) | item for item in map(dict, items))
    return pa.RecordBatch.from_struct_array(pa.array(items))


def _read_batches(batches: Iterable[pa.RecordBatch], field: str | None, limit: int | None) -> VectorFile:
    words: list[str] = []
    counts: list[NDArray[np.int64]] = []
    warnings: tuple[str, ...] = ()
    values, dim = bytearray(), 0
    for batch in filter(len, batches):
        batch = batch[: limit and limit - len(words)]
        word_column, vector_columns = _select_columns(batch.schema, field)
        matrix = _to_matrix([batch[index] for index in vector_columns], dim, len(words))
        validate_dim(dim := matrix.shape[1])
        words += _to_words(batch[word_column], len(words))
        values += matrix.tobytes()
        used_columns = [word_column, *vector_columns]
        if (index := batch.schema.get_field_index("count")) >= 0 and pa.types.is_integer(batch[index].type):
            counts.append(np.maximum(batch[index].fill_null(0).to_numpy().astype(np.int64), 0))
            used_columns.append(index)
        warnings = describe_ignored_columns(batch.schema.names, used_columns)
        if len(words) == limit:
            break
    vectors = np.frombuffer(values, np.float32).reshape(len(words), dim)
    has_counts = words and sum(map(len, counts)) == len(words)
    return VectorFile(words, vectors, warnings, counts=np.concatenate(counts) if has_counts else None)


def _select_columns(schema: pa.Schema, field: str | None) -> tuple[int, list[int]]:
    """Return the index of the word column, and those of the list column of vectors or of the components."""
    names, types = schema.names, schema.types
    scalars = [index for index, data_type in enumerate(types) if not pa.types.is_nested(data_type)]
    lists = [index for index, data_type in enumerate(types) if isinstance(data_type, _LIST_TYPES)]
    if lists := [index for index in lists if _is_numeric(types[index].value_type)]:
        vector_columns = [select_vector_column(names, lists)]
    else:
        vector_columns = find_numbered_columns(names)
        if not vector_columns and sum(not _is_numeric(types[index]) for index in scalars) < 2 + (field is not None):
            floats = (index for index in scalars if pa.types.is_floating(types[index]))
            vector_columns = [index for index in floats if not is_reserved_name(names[index])]
    word_column = select_word_column(names, sorted(set(scalars) - set(vector_columns)), field)
    if not (vector_columns := [index for index in vector_columns if index != word_column]):
        raise FormatError(f"has no column of vectors (columns: {', '.join(names[:20])}).")
    return word_column, vector_columns


def _is_numeric(data_type: pa.DataType) -> bool:
    return bool(pa.types.is_floating(data_type) or pa.types.is_integer(data_type))


def _to_matrix(columns: list[pa.Array], dim: int, first_row: int) -> NDArray[np.float32]:
    """Return one list column, or a column per component, as a matrix. `dim` is 0 if not yet known. Nulls become NaN."""
    if not isinstance(columns[0].type, _LIST_TYPES):
        matrix = np.column_stack([column.cast(pa.float64()).to_numpy(zero_copy_only=False) for column in columns])
        lengths = np.full(len(matrix), len(columns))
    else:
        matrix = columns[0].flatten().to_numpy(zero_copy_only=False)
        lengths = pc.list_value_length(columns[0]).fill_null(0).to_numpy()
    if len(rows := np.flatnonzero(lengths != (dim := dim or int(lengths[0])))):
        cause = f"has {lengths[rows[0]]:,} numbers in row {first_row + rows[0] + 1:,}, and {dim:,} in row 1."
        raise FormatError(cause, "Fix or remove that row.")
    return _to_float32(matrix.reshape(len(lengths), dim))


def _to_float32(matrix: NDArray[Any]) -> NDArray[np.float32]:
    with np.errstate(over="ignore"):  # infinity is reported later, with its word
        return np.ascontiguousarray(matrix, np.float32)


def _to_words(ids: pa.Array, first_row: int) -> list[str]:
    if pa.types.is_floating(ids.type):  # pandas stores integer ids as floats if any is missing
        is_integer = pc.all(pc.equal(ids, pc.floor(ids))).as_py()
        ids = ids.cast(pa.int64()) if is_integer else ids
    if None in (words := ids.cast(pa.string()).to_pylist()):
        raise FormatError(f"has no word in row {first_row + words.index(None) + 1:,}.", "Fix or remove that row.")
    return words
