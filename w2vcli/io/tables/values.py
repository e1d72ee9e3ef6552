"""Interpret columns of strings as ids or numbers, and reject those that a spreadsheet or a locale made ambiguous."""

import unicodedata
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from w2vcli.errors import W2VError
from w2vcli.io import compute as pc
from w2vcli.io.arrow import get_string_bytes, to_bool_array
from w2vcli.io.stored_ids import MISSING_AMONG_NUMBERED_IDS, MISSING_MARKERS, NO_STORED_IDS, StoredIds
from w2vcli.io.tables.schema import RowNumbers

type Locator = Callable[[int], str]
"""Returns the location of the row at an index, as in `log.csv, line 7`."""

_NUMBER = r"^[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?$"
_SCIENTIFIC = r"^-?\d(?:(?:[.,]\d+)?E|\.\d{5}e)\+\d\d$"  # as spreadsheets and printf's %g shorten long integers


def make_locator(prefix: str, row_numbers: RowNumbers, row_indices: NDArray[np.int64] | None = None) -> Locator:
    """Return a locator for rows, or for cells if `row_indices` gives each cell's row. `prefix` is `NAME, line`."""
    return lambda index: f"{prefix} {row_numbers[index if row_indices is None else row_indices[index]]:,}"


def normalize_ids(ids: pa.StringArray, locate: Locator, stored_ids: StoredIds = NO_STORED_IDS) -> pa.StringArray:
    """Return the stripped `ids` with missing-value markers made empty, and `7.0`, `7E+00` and `７` made `7`.

    The forms in `stored_ids` are left unchanged.

    Raises:
        W2VError: An id was rounded to scientific notation.
    """
    data = bytes(get_string_bytes(ids))
    check_not_rounded(ids, locate)
    if b"N" in data or b"n" in data or b"#" in data:
        is_missing = pc.is_in(ids, pa.array(MISSING_MARKERS + MISSING_AMONG_NUMBERED_IDS))
        if pc.any(is_missing).as_py():
            if pc.any(pc.match_substring_regex(ids.filter(pc.invert(is_missing)), r"^\D+$")).as_py():
                is_missing = pc.is_in(ids, pa.array(MISSING_MARKERS))
            is_stored = pc.is_in(ids, pa.array(stored_ids.markers, pa.string()))
            ids = pc.if_else(pc.and_not(is_missing, is_stored), "", ids)
    if b"E+" in data or b"\xef\xbc" in data:  # UTF-8's prefix of full-width digits
        is_number = pc.match_substring_regex(ids, r"^(?:[0-9０-９]*[０-９][0-9０-９]*|\d(?:\.\d+)?E\+\d\d)$")
        numbers = [unicodedata.normalize("NFKC", number) for number in ids.filter(is_number).to_pylist()]
        numbers = [f"{Decimal(number):f}" if "E" in number else number for number in numbers]
        ids = pc.replace_with_mask(ids, is_number, pa.array(numbers, pa.string()))
    if not stored_ids.has_floats and b".0" in data and pc.any(has_suffix := pc.ends_with(ids, ".0")).as_py():
        stems = pc.binary_slice(ids.view(pa.binary()), 0, -2).view(pa.string())
        ids = pc.if_else(pc.and_(has_suffix, pc.ascii_is_decimal(stems)), stems, ids)
    return ids


def check_not_rounded(cells: pa.StringArray, locate: Locator) -> None:
    """Raise W2VError if one of `cells` is an integer whose last digits were lost, as in `9.78014E+12`."""
    if b"+" not in (data := bytes(get_string_bytes(cells))) or (b"E+" not in data and b"e+" not in data):
        return
    for index in np.flatnonzero(to_bool_array(pc.match_substring_regex(cells, _SCIENTIFIC))).tolist():
        mantissa, exponent = (cell := cells[index].as_py()).lstrip("-").upper().split("E+")
        if int(exponent) > len(mantissa[2:]):
            raise W2VError(
                f"{locate(index)}, has {cell}: a spreadsheet rounded a long number, so different values have become "
                "equal.",
                "Export the original data again, with that column formatted as Text.",
            )


def parse_numbers(cells: pa.StringArray, has_decimal_comma: bool = False) -> NDArray[np.float64]:
    """Return `cells` as floats, with NaN for any that is not a number. With `has_decimal_comma`, `1.200` is not one."""
    if has_decimal_comma:
        cells = pc.replace_substring(pc.replace_substring(cells, ".", "?"), ",", ".")
    with suppress(pa.ArrowInvalid):
        return cells.cast(pa.float64()).to_numpy()
    return pc.if_else(pc.match_substring_regex(cells, _NUMBER), cells, "nan").cast(pa.float64()).to_numpy()


class ColumnPattern:
    """Tests, batch by batch, whether every cell of a column matches one of `patterns` and each pattern occurs."""

    def __init__(self, *patterns: str, neutral: str = "0?") -> None:
        self._patterns, self._any_pattern = patterns, f"^(?:{'|'.join([*patterns, neutral])})$"
        self._examples: dict[str, str] = {}
        self._is_possible = True

    def update(self, cells: pa.StringArray) -> None:
        for part in cells[:64], cells:  # nearly every column is ruled out by its first cells
            if self._is_possible and len(part):
                self._is_possible = pc.all(pc.match_substring_regex(part, self._any_pattern)).as_py()
        for pattern in self._patterns if self._is_possible else ():
            if pattern not in self._examples and len(
                found := cells.filter(pc.match_substring_regex(cells, f"^{pattern}$"))
            ):
                self._examples[pattern] = found[-1].as_py()

    def get_examples(self) -> list[str]:
        """Return a cell for each pattern if the column matches, and otherwise an empty list."""
        is_match = self._is_possible and len(self._examples) == len(self._patterns)
        return [self._examples[pattern] for pattern in self._patterns] if is_match else []


def make_thousands_pattern(fraction: str = r"\d{3}") -> ColumnPattern:
    """Return a pattern for columns such as `950`, `1.234`, whose points may be thousands separators.

    At least one cell must have a `fraction` after its point.
    """
    return ColumnPattern(r"-?[1-9]\d{0,2}", rf"-?[1-9]\d{{0,2}}\.{fraction}", neutral=r"0?|-?[1-9]\d{0,2}\.\d{3}")
