"""fastText's labelled lines. Each token that starts with `__label__` is a label, wherever it is in the line."""

import re
from itertools import repeat

import numpy as np
import pyarrow as pa

from w2vcli.io import compute as pc

LABEL_COLUMN = "label"
_PREFIX = "__label__"
# The lookbehind follows the prefix, because `re` searches much faster for a pattern that starts with a literal.
_LABEL = re.compile(rf"{_PREFIX}(?<![^\s\ufeff]{_PREFIX})(\S+)[^\S\n]*")


def has_labels(lines: bytes) -> bool:
    return _has_prefix(lines) and _LABEL.search(lines.decode()) is not None


def remove_labels(lines: bytes) -> bytes:
    return _LABEL.sub("", lines.decode()).encode() if _has_prefix(lines) else lines


def split_labels(lines: bytes) -> tuple[pa.StringArray, pa.ListArray]:
    """Return the text of each of the newline-terminated `lines`, and its list of labels without the prefix."""
    parts = _LABEL.split(lines.decode())
    text_parts, labels = parts[::2], parts[1::2]
    texts = pa.array("".join(text_parts).split("\n")[:-1], pa.string())
    line_indices = np.fromiter(map(str.count, text_parts[:-1], repeat("\n")), np.int64).cumsum()
    offsets = np.searchsorted(line_indices, np.arange(len(texts) + 1)).astype(np.int32)
    return pc.utf8_trim_whitespace(texts), pa.ListArray.from_arrays(offsets, pa.array(labels, pa.string()))


def _has_prefix(lines: bytes) -> bool:
    return b"_" in lines and _PREFIX.encode() in lines  # a search for one byte is several times faster
