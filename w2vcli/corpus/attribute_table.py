"""Read a table whose first column is an item and whose other columns are categories, lists or text."""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from w2vcli.corpus.counting.hashing import hash_strings
from w2vcli.errors import W2VError
from w2vcli.io.archives import make_seekable
from w2vcli.io.compression import split_extensions
from w2vcli.io.input_files import open_input_file
from w2vcli.io.tables import TableOptions, TableSchema, read_table
from w2vcli.io.tables.values import normalize_ids
from w2vcli.messages import Option
from w2vcli.model.attributes import NEW, ItemAttributes
from w2vcli.model.model import Model
from w2vcli.model.vocabulary import Vocabulary
from w2vcli.readers.fields import BadRecordError, format_cell
from w2vcli.readers.jsonl import read_jsonl
from w2vcli.readers.list_literals import parse_list_items
from w2vcli.readers.options import ReaderOptions
from w2vcli.readers.protocol import Input
from w2vcli.readers.statistics import ReadStatistics
from w2vcli.text import TokenizerConfig

_LIST_SEPARATOR = re.compile(r"\s*[|;,、]\s*")
_TEXT_CONFIG = TokenizerConfig("words", "auto", lower=True)
_LAYOUT_HINT = "Put the item in the first column, and its attributes in the others, below a header."


def read_attributes(source: Any, model: Model, encoding: str | None) -> ItemAttributes:
    """Return the features of each item of `source`: a table's path, a data frame, or an iterable of mappings.

    Items are normalised as the words of `model` are. An item's rows are merged, and one without features is dropped.

    Raises:
        W2VError: `source` cannot be read, or no item has an attribute.
    """
    is_file = isinstance(source, str | os.PathLike)
    name = os.fspath(source) if is_file else "attributes"
    rows = _read_file_rows(name, model, encoding) if is_file else _read_python_rows(source)
    item_column, ids, row_hashes, batch = None, [], [], []
    for number, row in enumerate(rows, 1):
        if not isinstance(row, Mapping) or not row:
            raise W2VError(f"Row {number:,} of {name} is not an object with named fields.", _LAYOUT_HINT)
        if (item_column := next(iter(row)) if item_column is None else item_column) not in row:
            raise W2VError(f"Row {number:,} of {name} has no field {item_column!r}, which is the first.", _LAYOUT_HINT)
        try:
            ids.append(format_cell(row[item_column]))
            cells = (_iter_features(str(column), cell) for column, cell in row.items() if column != item_column)
            batch.append(list(chain.from_iterable(cells)))
        except BadRecordError as error:
            raise W2VError(f"Row {number:,} of {name} {error.args[0]}.", _LAYOUT_HINT) from None
        if len(batch) == 4096:  # hashes take far less memory than strings
            row_hashes += _hash_features(batch)
            batch = []
    row_hashes += _hash_features(batch)
    if model.kind != "text":
        ids = normalize_ids(pa.array(ids, pa.string()), lambda index: f"Row {index + 1:,} of {name}").to_pylist()
    normalize = TokenizerConfig.from_stored(model.text, model.text_files).normalize
    hashes_by_item: dict[str, list[Any]] = {}
    for item, hashes in zip(ids, row_hashes, strict=True):
        if item and len(hashes):
            hashes_by_item.setdefault(normalize(item), []).append(hashes)
    if not hashes_by_item:
        raise W2VError(f"No item of {name} has an attribute.", _LAYOUT_HINT)
    features = [np.unique(np.concatenate(parts)) for parts in hashes_by_item.values()]
    items = Vocabulary.from_words(list(hashes_by_item), list(map(len, features)))
    return ItemAttributes.create_pending(items, np.concatenate(features), np.full(len(features), NEW, np.int64))


def _hash_features(rows: list[list[str]]) -> list[Any]:
    hashes = hash_strings(pa.array(list(chain.from_iterable(rows)), pa.string())).view(np.int64)
    return np.split(hashes, np.cumsum(list(map(len, rows)))[:-1]) if rows else []


def _read_python_rows(source: Any) -> Iterable[Any]:
    if not hasattr(source, "columns"):
        return iter(source)
    try:
        return chain.from_iterable(batch.to_pylist() for batch in pa.table(source).to_batches(4096))
    except (pa.ArrowException, ValueError) as error:
        raise W2VError(t"Cannot read the data frame of {Option('attributes')} ({error}).", _LAYOUT_HINT) from None


def _read_file_rows(name: str, model: Model, encoding: str | None) -> Iterator[Any]:
    if not os.path.exists(name) or os.path.isdir(name):
        raise W2VError(t"There is no file {name} for {Option('attributes')}.", "Check its name.")
    extension = split_extensions(name)[0]
    with open_input_file(Path(name)) as stream:
        if extension in ("json", "jsonl", "ndjson"):
            for values in read_jsonl(Input(name, name), ReaderOptions(encoding=encoding), ReadStatistics()):
                yield from (record for _, record in values.numbered_records)
        elif extension in ("parquet", "pq"):
            import pyarrow.parquet as pq

            try:
                for batch in pq.ParquetFile(make_seekable(stream, name)).iter_batches(4096):
                    yield from batch.to_pylist()
            except pa.ArrowException as error:
                raise W2VError(f"{name} is damaged or is not a Parquet file ({error}).") from None
        else:
            table = read_table(stream, name, TableSchema(), TableOptions(header=True, encoding=encoding))
            # pandas saves its index as a first column without a name.
            has_index = len(table.header) > 2 and not table.header[0] and table.header[1].casefold() in ("item", "id")
            header = table.header[has_index:]
            if header and model.kind != "text" and model.vocabulary.find(header[0]) is not None:
                raise W2VError(f"{name} has no header: its first cell, {header[0][:64]!r}, is an item.", _LAYOUT_HINT)
            names = [f"{cell}.{index}" if cell in header[:index] else cell for index, cell in enumerate(header)]
            for columns, _ in table.iter_column_batches(range(has_index, table.width)) if header else ():
                for cells in zip(*(column.to_pylist() for column in columns), strict=True):
                    yield dict(zip(names, cells, strict=True))


def _iter_features(column: str, cell: Any) -> Iterator[str]:
    """Yield a feature for each value in `cell`. It includes the `column` name, so equal values of two differ."""
    if isinstance(cell, Mapping):
        for key, value in cell.items():
            yield from _iter_features(f"{column}.{key}", value)
    elif isinstance(cell, list | tuple | set | np.ndarray):
        for value in cell:
            yield from _iter_features(column, value)
    elif text := format_cell(cell):
        yield from _split_cell(column.casefold(), text)


@lru_cache(2**12)
def _split_cell(column: str, text: str) -> tuple[str, ...]:
    """Return each category of `text` and each of its words, so no column has to be declared a category or a text."""
    text = " ".join(unicodedata.normalize("NFKC", text).split())
    values = _LIST_SEPARATOR.split(text)
    if text.startswith("["):
        with suppress(ValueError, SyntaxError):
            values = parse_list_items(text)
    words = [word for value in values if " " in value or not value.isascii() for word in _TEXT_CONFIG.tokenize(value)]
    return tuple({f"{column}\0{value.casefold()}" for value in chain(values, words) if value})
