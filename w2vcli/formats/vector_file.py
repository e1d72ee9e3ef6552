"""The result of reading a vector file, and the validation that all formats share."""

import codecs
import re
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2vcli.config.options import MAX_DIM
from w2vcli.errors import W2VError
from w2vcli.messages import Option
from w2vcli.model.classifier import StoredClassifier
from w2vcli.model.subwords import SubwordModel
from w2vcli.model.vector_math import make_slices
from w2vcli.model.weights import Floats, is_finite

NUMBER_PATTERN = r"[-+]?(?:(?:\d+[.,]?\d*|\.\d+)(?:[eE][-+]?\d+)?|(?i:nan|inf(?:inity)?))"
_NUMBER_OR_BLANK = re.compile(rf"[ \t]*(?:{NUMBER_PATTERN})?")
_COMPONENT = re.compile(r"[ \t]*(?:-\d*[.,]\d+|\+?0?[.,]\d+|\d[.,]\d{4,}|[-+]?\d(?:[.,]\d+[eE][-+]?|[eE][-+])\d+)")
"""Matches numbers that are not used as ids: negative decimals, and those such as 0.5, 1.2345 and 1.5e-03."""
_MIN_TRUNCATED_WORD_BYTES = 40
"""Tools truncate only words longer than this."""
_COMPACTION_BATCH_ROWS = 4096


class OutputWeights(NamedTuple):
    """The output matrix of negative sampling, and each word's expected number of draws as a negative, per target."""

    matrix: Floats
    negative_rates: Floats

    def select_rows(self, rows: Any) -> OutputWeights:
        return OutputWeights(self.matrix[rows], self.negative_rates[rows])


class VectorFile(NamedTuple):
    """`vectors` has shape (len(words), dim). `warnings` describe input that was repaired or ignored."""

    words: list[str]
    vectors: Floats
    warnings: tuple[str, ...] = ()
    subwords: SubwordModel | None = None
    counts: NDArray[np.int64] | None = None
    output: OutputWeights | None = None
    classifier: StoredClassifier | None = None


class FormatError(W2VError):
    """A vector file is malformed. `cause` is a predicate, such as "is empty.", which follows the file's name."""


def create_missing_words_error() -> FormatError:
    return FormatError(
        "has vectors but no words.",
        t"Store each vector's word or id with it, or import the directory of a projector export. If a column of "
        t"numbers holds the ids, name it with {Option('field')}.",
    )


def check_has_words(words: list[str]) -> None:
    """Raise FormatError if `words`, the first column of a file, are the first components of the vectors."""
    if not all(map(_NUMBER_OR_BLANK.fullmatch, words)):
        return
    if any(map(_COMPONENT.fullmatch, words)) or (len(words) > 1 and not "".join(words).strip()):
        raise create_missing_words_error()


def validate_dim(dim: int, subject: str = "vectors") -> None:
    if not 1 <= dim <= MAX_DIM:
        raise FormatError(f"has {subject} of {dim:,} dimensions, and a model has 1 to {MAX_DIM:,}.", "Check the file.")


def clean_vector_file(file: VectorFile) -> VectorFile:
    """Return `file` with only the first row of each word, compacting `vectors` in place.

    Raises:
        FormatError: There are no rows, or a value is not finite.
    """
    words, vectors, warnings, _, counts, output, _ = file
    if not words:
        raise FormatError("holds no vectors.")
    if not is_finite(vectors):
        row = int(np.isfinite(vectors).all(axis=1).argmin())
        raise FormatError(f"has NaN or infinity in row {row + 1:,} ('{words[row][:40]}').", "Fix or remove that row.")
    if duplicate_count := len(words) - len(set(words)):
        first_rows = dict(zip(reversed(words), reversed(range(len(words))), strict=True))
        rows = sorted(first_rows.values())
        for batch in make_slices(len(rows), _COMPACTION_BATCH_ROWS):
            vectors[: len(rows)][batch] = vectors[rows[batch]]
        words, vectors = [words[row] for row in rows], vectors[: len(rows)]
        counts, output = None if counts is None else counts[rows], output and output.select_rows(rows)
        warnings += (f"Duplicate words skipped, the first of each kept: {duplicate_count:,}.",)
    return file._replace(words=words, vectors=vectors, warnings=warnings, counts=counts, output=output)


def decode_words(raw_words: list[bytes], vectors: Floats, encoding: str) -> VectorFile:
    """Return `vectors` with `raw_words` decoded. A character cut off at the end of a word becomes U+FFFD.

    Raises:
        FormatError: The undecodable words show that `encoding`, or the dimension of a binary file, is wrong.
    """
    words = [word.decode(encoding, "replace") for word in raw_words]
    suspect_rows = [row for row, word in enumerate(words) if "\ufffd" in word or "\0" in word]
    lossy_rows = [row for row in suspect_rows if words[row].encode(encoding, "replace") != raw_words[row]]
    # The C tool truncates long words. Frequent invalid bytes elsewhere in a word mean that the file is being misread.
    invalid_rows = [row for row in suspect_rows if _has_invalid_prefix(raw_words[row], encoding)]
    if len(invalid_rows) <= max(1, len(words) // 100):
        invalid_rows = _find_misdecoded_rows(raw_words, words, lossy_rows)
    if invalid_rows:
        raise FormatError(
            f"has {len(invalid_rows):,} words that are not {encoding} text, the first in row {invalid_rows[0] + 1:,}.",
            t"Name its encoding with {Option('encoding')}, or check that it has {vectors.shape[1]:,} dimensions.",
        )
    warning = f"Words with a broken character, now marked \ufffd: {len(lossy_rows):,}."
    return VectorFile(words, vectors, (warning,) if lossy_rows else ())


def _find_misdecoded_rows(raw_words: list[bytes], words: list[str], lossy_rows: list[int]) -> list[int]:
    """Return the `lossy_rows` whose words are too short to be truncated, if they show that the encoding is wrong.

    They do if two of them decode to one word, or if no non-ASCII character in the file decodes.
    """
    rows = [row for row in lossy_rows if len(raw_words[row]) < _MIN_TRUNCATED_WORD_BYTES]
    has_collision = len({words[row] for row in rows}) < len({raw_words[row] for row in rows})
    return rows if has_collision or (rows and "".join(words).replace("\ufffd", "").isascii()) else []


def _has_invalid_prefix(raw_word: bytes, encoding: str) -> bool:
    """Return whether `raw_word` has a NUL, or an invalid sequence other than an incomplete last character."""
    try:
        return "\0" in codecs.getincrementaldecoder(encoding)().decode(raw_word, final=False)
    except UnicodeError:
        return True
