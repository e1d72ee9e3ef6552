"""Format Arrow columns as the cells of CSV, TSV, JSON and plain text, a whole column at a time."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from w2vcli.io.arrow import to_arrow, to_string_array
from w2vcli.io.numbers import format_float_rows

# Text that already looks guarded is guarded again, so that `restore_texts` can undo the guard.
_FORMULA = r"^'*([\s\pZ\x0b\x1c-\x1f\x85]*[-=+@－＝＋＠]|[\t\r\n])"
_NEGATIVE_NUMBER = re.compile(r"-[0-9]+(\.[0-9]+)?")
_ESCAPE_SEQUENCE = re.compile(r"\\([\\tnr]|x[0-9a-f]{2}|u202[89])")
_UNSAFE_IN_LINE = "[\\\\\x00-\x1f\x7f-\x9f\u2028\u2029]"
_UNESCAPED_BY_ORJSON = "[\x7f-\x9f\u2028\u2029]"
_UNSAFE_IN_JSON = f'"|{_UNSAFE_IN_LINE}'
_VECTOR_SEPARATORS = {"csv": b",", "tsv": b"\t", "lines": b" ", "json": b","}


def is_vector_type(data_type: pa.DataType) -> bool:
    return bool(pa.types.is_fixed_size_list(data_type) and pa.types.is_floating(data_type.value_type))


def format_cells(column: pa.Array, dialect: str, decimals: int | None = None) -> pa.StringArray:
    """Return the text of each value of `column` in `dialect`: csv, tsv, lines or json. Nulls stay null.

    A vector becomes one cell per number in CSV and TSV. Other floats are rounded to `decimals` places, if given.
    """
    data_type = column.type
    if is_vector_type(data_type):
        return _format_vectors(column, dialect)
    if pa.types.is_floating(data_type):
        column = pc.if_else(pc.is_finite(column), column, pa.nulls(1, data_type)[0])
        return column.cast(pa.string()) if decimals is None else _format_rounded(column, decimals)
    if pa.types.is_integer(data_type) or pa.types.is_boolean(data_type) or pa.types.is_decimal(data_type):
        return column.cast(pa.string())
    if pa.types.is_nested(data_type):
        values = [None if value is None else orjson.dumps(value, str) for value in column.to_pylist()]
        return _format_json_texts(pa.array(values, pa.string()), dialect)
    if isinstance(data_type, pa.JsonType):
        return _format_json_texts(column.storage, dialect)
    return _format_texts(column.cast(pa.string()), dialect)


def join_cells(parts: Sequence[pa.StringArray | str], **options: str) -> pa.StringArray:
    """Concatenate the columns and constants `parts` row by row. Arrow's own conversion of a `str` imports pandas."""
    arguments = (to_string_array([part])[0] if isinstance(part, str) else part for part in [*parts, ""])
    return pc.binary_join_element_wise(*arguments, **options)


def restore_texts(texts: pa.StringArray, dialect: str) -> pa.StringArray:
    """Undo the formula guards and backslash escapes of `dialect` (csv, tsv or lines) in the unquoted cells `texts`.

    `texts` is returned unchanged unless `format_cells` would have written every one of them as it is.
    """
    restored = texts
    if dialect != "lines":
        restored = _replace_matching(restored, f"^'{_FORMULA[1:]}", lambda text: text[1:])
    if dialect != "csv":
        restored = _replace_matching(restored, r"\\", _unescape_controls)
    written = restored if dialect == "csv" else _replace_matching(restored, _UNSAFE_IN_LINE, _escape_controls)
    return restored if texts.equals(written if dialect == "lines" else _guard_formulas(written)) else texts


def _format_json_texts(texts: pa.StringArray, dialect: str) -> pa.StringArray:
    if dialect == "json":
        return _replace_matching(texts, _UNESCAPED_BY_ORJSON, _escape_json_controls)
    return _format_texts(texts, dialect)


def _format_texts(texts: pa.StringArray, dialect: str) -> pa.StringArray:
    if dialect == "json":
        return _enclose(_replace_matching(texts, _UNSAFE_IN_JSON, _escape_json_string), '""')
    if dialect == "csv":
        return _enclose(pc.replace_substring(_guard_formulas(texts), '"', '""'), '""')
    texts = _replace_matching(texts, _UNSAFE_IN_LINE, _escape_controls)
    if dialect == "tsv":  # a cell with a quote is quoted, as spreadsheets and pandas expect
        return _replace_matching(_guard_formulas(texts), '"', lambda text: '"' + text.replace('"', '""') + '"')
    return texts


def _guard_formulas(texts: pa.StringArray) -> pa.StringArray:
    """Prefix an apostrophe to each text that a spreadsheet would evaluate. A negative number is no formula."""
    return _replace_matching(texts, _FORMULA, lambda text: text if _NEGATIVE_NUMBER.fullmatch(text) else f"'{text}")


def _escape_json_string(text: str) -> str:
    return _escape_json_controls(orjson.dumps(text)[1:-1].decode())


def _escape_json_controls(json_text: str) -> str:
    return re.sub(_UNESCAPED_BY_ORJSON, lambda match: f"\\u{ord(match[0]):04x}", json_text)


def _unescape_controls(text: str) -> str:
    return _ESCAPE_SEQUENCE.sub(lambda match: match[0].encode().decode("unicode_escape"), text)


def _escape_controls(text: str) -> str:
    return re.sub(_UNSAFE_IN_LINE, lambda match: match[0].encode("unicode_escape").decode(), text)


def _replace_matching(texts: pa.StringArray, pattern: str, replace: Callable[[str], str]) -> pa.StringArray:
    """Apply `replace` to the texts that match `pattern`. The others never become Python objects."""
    mask = pc.match_substring_regex(texts, pattern)
    if not mask.true_count:
        return texts
    # A null in `mask` is at a null of `texts`: `filter` drops it, and `replace_with_mask` keeps it.
    return pc.replace_with_mask(texts, mask, to_string_array(list(map(replace, texts.filter(mask).to_pylist()))))


def _enclose(texts: pa.StringArray, delimiters: str) -> pa.StringArray:
    return join_cells([delimiters[0], texts, delimiters[1]])


def _format_rounded(column: pa.Array, decimals: int) -> pa.StringArray:
    """Scores have few distinct rounded values, so each is formatted once."""
    scale = 10.0**decimals
    encoded = pc.round(pc.multiply(column.cast(pa.float64()), to_arrow(np.array([scale]))[0])).dictionary_encode()
    texts = [f"{value / scale:z.{decimals}f}" for value in encoded.dictionary.to_pylist()]
    return to_string_array(texts).take(encoded.indices)


def _format_vectors(column: pa.FixedSizeListArray, dialect: str) -> pa.StringArray:
    separator, dim = _VECTOR_SEPARATORS[dialect], column.type.list_size
    matrix = column.flatten().to_numpy().reshape(-1, dim)  # without the null rows
    texts = pa.array(format_float_rows(matrix, separator), pa.string())
    if column.null_count:
        is_null = column.is_null().to_numpy(zero_copy_only=False)
        texts = texts.take(pa.array(np.cumsum(~is_null) - 1, mask=is_null))
    if dialect == "json":
        return _enclose(texts, "[]")
    return texts if dialect == "lines" else texts.fill_null(separator.decode() * (dim - 1))
