"""Parse chunks of lines into Arrow arrays."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from w2vcli.io.lines import count_lines
from w2vcli.io.tables.schema import NO_DELIMITER, WHITESPACE, TableSchema
from w2vcli.io.tables.splitting import split_line

_QUOTE, _NEWLINE = b'"\n'


def parse_regular_records(
    data: bytes, first_line_number: int, delimiter: str, width: int, column_indices: Sequence[int], is_final: bool
) -> tuple[list[pa.StringArray], Sequence[int], int] | None:
    """Return the selected columns of the complete records in `data`, their line numbers and their size in bytes.

    Arrow lets a stray quote swallow the following rows, and reports no line numbers. So the result is None, and the
    caller uses `split_records`, unless every quote is at a cell boundary and every row has `width` cells.
    """
    end, is_quoted = len(data), False
    if len(delimiter.encode()) > 1 or delimiter == NO_DELIMITER:
        if b'"' in data or b"\x1f" in data:
            return None
        data, delimiter = data.replace(delimiter.encode(), b"\x1f"), "\x1f"
    if b'"' in data:
        codes = np.frombuffer(data, np.uint8)
        quotes, newlines = np.flatnonzero(codes == _QUOTE), np.flatnonzero(codes == _NEWLINE)
        # Quotes alternately open and close a cell, if `""` counts as closing and reopening.
        adjacent = np.concatenate([codes[quotes[::2] - 1], codes[quotes[1::2] + 1]])
        is_quoted = bool(np.isin(adjacent, [ord(delimiter), _NEWLINE, _QUOTE]).all())
        record_ends = newlines[np.searchsorted(quotes, newlines) % 2 == 0]
        if delimiter == "\t":
            if is_quoted and len(record_ends) < len(newlines):
                return None
        elif not is_quoted or (is_final and len(quotes) % 2):
            return None
        else:
            data = data[: (end := int(record_ends[-1]) + 1 if len(record_ends) else 0)]
    types = {str(index): pa.string() for index in column_indices}
    with suppress(pa.ArrowInvalid):
        table = pyarrow.csv.read_csv(
            pa.BufferReader(b"\n" + data),  # Arrow rejects empty input, and drops a leading U+FEFF
            pyarrow.csv.ReadOptions(column_names=list(map(str, range(width))), block_size=end + 2, use_threads=False),
            pyarrow.csv.ParseOptions(delimiter=delimiter, quote_char=is_quoted and '"', newlines_in_values=True),
            pyarrow.csv.ConvertOptions(include_columns=list(types), column_types=types, check_utf8=False),
        )
        columns = [table[str(index)].combine_chunks() for index in column_indices]
        return columns, _get_line_numbers(data, first_line_number, len(table), is_quoted), end
    return None


def _get_line_numbers(data: bytes, first_line_number: int, record_count: int, is_quoted: bool) -> Sequence[int]:
    if record_count == count_lines(data):
        return range(first_line_number, first_line_number + record_count)
    codes = np.frombuffer(b"\n" + data, np.uint8)
    starts = np.flatnonzero(codes[:-1] == _NEWLINE) + 1
    is_in_cell = is_quoted and np.searchsorted(np.flatnonzero(codes == _QUOTE), starts) % 2
    return (first_line_number + np.flatnonzero((codes[starts] != _NEWLINE) & (is_in_cell == 0))).tolist()


def parse_ragged_rows(
    data: bytes, delimiter: str, schema: TableSchema
) -> tuple[pa.ListArray, NDArray[np.int64], dict[int, str]]:
    """Vectorised `split_ragged_rows`: return the rows, their 0-based line indices, and the comments by line index."""
    lines = pc.split_pattern(pa.array([data[:-1]]), b"\n").values.view(pa.string())
    escaped = "".join(f"\\x{{{ord(character):x}}}" for character in delimiter)
    pattern = "|".join(filter(None, [schema.comment_pattern, rf"[\s\pZ{escaped}]*$"]))
    is_skipped = pc.match_substring_regex(lines, f"^(?:{pattern})").to_numpy(zero_copy_only=False)
    indices, comments = np.flatnonzero(~is_skipped), {}
    if len(indices) < len(lines):
        if schema.comment_pattern:
            skipped = np.flatnonzero(is_skipped)
            is_comment = pc.match_substring_regex(lines.take(skipped), f"^(?:{schema.comment_pattern})")
            skipped = skipped[is_comment.to_numpy(zero_copy_only=False)]
            comments = dict(zip(skipped.tolist(), lines.take(skipped).to_pylist(), strict=True))
        lines = lines.take(indices)
    if b'"' in data:
        rows = [split_line(line, delimiter, schema.suffix_pattern) for line in lines.to_pylist()]
        has_value = np.fromiter(map(any, rows), bool, len(rows))
        return pa.array(rows, pa.list_(pa.string())).filter(has_value), indices[has_value], comments
    if delimiter != WHITESPACE:
        cells = pc.split_pattern(lines, delimiter)
        return pa.ListArray.from_arrays(cells.offsets, pc.utf8_trim_whitespace(cells.values)), indices, comments
    if schema.suffix_pattern and (b"#" in data or b"{" in data):
        lines = pc.replace_substring_regex(lines, schema.suffix_pattern, r" \1")
    return pc.utf8_split_whitespace(pc.utf8_trim_whitespace(lines)), indices, comments
