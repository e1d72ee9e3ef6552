"""The forms of ids that readers normalise, unless a stored vocabulary has them."""

import re
from typing import NamedTuple

MISSING_MARKERS = ["NULL", r"\N", "<NA>", "#N/A", "#DIV/0!", "#REF!", "#VALUE!", "#NAME?"]
MISSING_AMONG_NUMBERED_IDS = ["NA", "N/A", "n/a", "NaN", "nan", "null", "None"]  # elsewhere these may be names


class StoredIds(NamedTuple):
    """Formats 1 and 2 stored ids as a file had them. Such a model's corpus must still read as it did."""

    has_floats: bool = False
    """Whether the vocabulary has an id such as `7.0`."""
    markers: frozenset[str] = frozenset()
    """The missing-value markers that are ids of the vocabulary."""


NO_STORED_IDS = StoredIds()


def find_stored_ids(vocabulary_tsv: bytes) -> StoredIds:
    """Return the forms that occur in `vocabulary_tsv`, whose lines start with an id and a tab."""
    lines = b"\n" + vocabulary_tsv
    markers = MISSING_MARKERS + MISSING_AMONG_NUMBERED_IDS
    return StoredIds(
        b".0\t" in lines and bool(re.search(rb"\n\d+\.0\t", lines)),
        frozenset(marker for marker in markers if f"\n{marker}\t".encode() in lines),
    )
