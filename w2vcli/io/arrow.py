"""Conversions between bytes, NumPy arrays and Arrow arrays.

`pa.array` and `Array.to_numpy` import pandas where it is installed, and `Array.take` imports `pyarrow.compute`. That
takes 0.2 s, so the code that reads plain text uses the functions here instead.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import _compute

Ids = NDArray[np.int32]
Counts = NDArray[np.int64]

_EMPTY_OFFSETS = np.zeros(1, np.int32)
_MAX_JOINED_WORDS = 2**16  # for more, `pa.array` is faster


def to_string_array(words: Sequence[str]) -> pa.StringArray:
    if len(words) > _MAX_JOINED_WORDS:
        return pa.array(words, pa.string())
    encoded_words = [b"", *map(str.encode, words)]
    return split_buffer(b"".join(encoded_words), np.fromiter(map(len, encoded_words), np.int32).cumsum(dtype=np.int32))


def to_arrow(values: NDArray[Any]) -> pa.Array:
    """Return a one-dimensional array of numbers or booleans as an Arrow array."""
    data = np.packbits(values, bitorder="little") if values.dtype == bool else np.ascontiguousarray(values)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(data)])


def to_numpy(numbers: pa.Array) -> NDArray[Any]:
    """Return an array of numbers without nulls as a NumPy array, without a copy."""
    return np.from_dlpack(numbers)


def call_function(name: str, *arguments: Any, options: Any = None) -> Any:
    """Call the Arrow function `name`. A NumPy array among `arguments` is converted."""
    values = [to_arrow(argument) if isinstance(argument, np.ndarray) else argument for argument in arguments]
    return _compute.call_function(name, values, options)


def take_values(values: pa.Array, indices: NDArray[np.integer]) -> pa.Array:
    return call_function("take", values, indices)


def filter_values(values: pa.Array, mask: NDArray[np.bool_]) -> pa.Array:
    return call_function("filter", values, mask)


def trim_strings(words: pa.StringArray, characters: str) -> pa.StringArray:
    return call_function("utf8_trim", words, options=_compute.TrimOptions(characters))


def drop_last_bytes(words: pa.BinaryArray) -> pa.BinaryArray:
    return call_function("binary_slice", words, options=_compute.SliceOptions(0, -1))


def match_regex(words: pa.StringArray, pattern: str) -> NDArray[np.bool_]:
    """Return whether each of `words` contains a match of the RE2 `pattern`."""
    return to_bool_array(call_function("match_substring_regex", words, options=_compute.MatchSubstringOptions(pattern)))


def argsort_columns(*columns: pa.Array) -> NDArray[np.uint64]:
    """Return the indices that sort rows in ascending order, by the first of `columns` and then by the next."""
    names = list(map(str, range(len(columns))))
    options = _compute.SortOptions([(name, "ascending") for name in names])
    return to_numpy(call_function("sort_indices", pa.record_batch(list(columns), names), options=options))


def get_byte_lengths(words: pa.Array) -> Ids:
    return np.diff(get_offsets(words))


def split_buffer(data: Any, offsets: Ids) -> pa.StringArray:
    """Return the strings of `data` between consecutive `offsets`, without a copy."""
    return pa.StringArray.from_buffers(len(offsets) - 1, pa.py_buffer(offsets), pa.py_buffer(data))


def get_string_bytes(words: pa.Array) -> memoryview:
    """Return the concatenated bytes of `words`, without a copy."""
    if not len(words):
        return memoryview(b"")
    offsets = get_offsets(words)
    return memoryview(words.buffers()[2])[offsets[0] : offsets[-1]]


def join_lines(texts: pa.Array) -> bytes:
    """Return one line for each of `texts`, with its newlines replaced by spaces. A null gives an empty line."""
    lines = replace_bytes(texts, [(b"\n", b" ")])
    return bytes(get_string_bytes(append_suffix(lines.fill_null(b"") if lines.null_count else lines, b"\n")))


def replace_bytes(words: pa.Array, replacements: Iterable[Iterable[bytes]]) -> pa.BinaryArray:
    """Return `words` as a binary array, with each (old, new) pair of `replacements` applied."""
    words = words.view(pa.binary())
    for old, new in replacements:
        if old in bytes(get_string_bytes(words)):
            words = call_function("replace_substring", words, options=_compute.ReplaceSubstringOptions(old, new))
    return words


def append_suffix(words: pa.BinaryArray, suffix: bytes) -> pa.BinaryArray:
    return call_function("binary_join_element_wise", words, _to_binary_scalar(b""), _to_binary_scalar(suffix))


def _to_binary_scalar(data: bytes) -> pa.Scalar:
    return split_buffer(data, np.array([0, len(data)], np.int32)).view(pa.binary())[0]


def is_utf8(data: bytes) -> bool:
    try:
        split_buffer(data, np.array([0, len(data)], np.int32)).validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def to_bool_array(booleans: pa.BooleanArray) -> NDArray[np.bool_]:
    if not isinstance(booleans, pa.BooleanArray) or booleans.null_count:
        return booleans.to_numpy(zero_copy_only=False)
    bits = np.frombuffer(booleans.buffers()[1] or b"", np.uint8)
    return np.unpackbits(bits, count=booleans.offset + len(booleans), bitorder="little")[booleans.offset :].view(bool)


def get_offsets(words: pa.Array) -> Ids:
    """Return the start of each of `words` in its data buffer, and the end of the last."""
    return (
        np.frombuffer(words.buffers()[1], np.int32, len(words) + 1, 4 * words.offset) if len(words) else _EMPTY_OFFSETS
    )
