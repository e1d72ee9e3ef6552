"""Rule out, for whole arrays of tokens at once, those that cannot be a variant or a phrase of any word.

A signature is a sum over the characters that remain after decomposing, case-folding and dropping separators. So a token
has the signature of any word that the resolver finds for it, once both are in one Chinese script.
"""

import re
import unicodedata
from functools import cached_property

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from w2vcli.inference.variants import fold_words
from w2vcli.io.arrow import call_function, get_string_bytes, join_lines, take_values, to_numpy
from w2vcli.model.hashing import mix_bits
from w2vcli.text.scripts import HAN, to_simplified

_SLOTS_PER_WORD = 16
_UNSET = 2**64 - 1
_HAN_UNIT, _COMPATIBILITY_UNIT = 2**42, 2**53
"""The upper bits of a signature count the Han characters, and those of them that only decomposition reveals."""


class EntryFilter:
    """A set of the signatures of `words`, with some false positives. It is thread-safe."""

    def __init__(self, words: pa.StringArray) -> None:
        self._words, self._coarse_signer, self._exact_signer = words, _Signer(False), _Signer(True)
        self._coarse_set = _create_set(self._coarse_signer.sign_words(words))

    def find_candidates(self, tokens: pa.StringArray) -> NDArray[np.intp]:
        """Return the indices of the `tokens` that may resolve to one of the words."""
        signatures = self._coarse_signer.sign_words(tokens)
        is_candidate = self._coarse_set[_to_slots(signatures, len(self._coarse_set))]
        # Converting the script is slow, so it waits until a token is known to have a possible number of characters.
        han_indices = np.flatnonzero(is_candidate & (signatures >= _HAN_UNIT) & (signatures < _COMPATIBILITY_UNIT))
        if len(han_indices):
            lines = to_simplified(join_lines(take_values(tokens, han_indices)).decode())
            slots = _to_slots(self._exact_signer.sign_lines(lines), len(self._exact_set))
            is_candidate[han_indices] = self._exact_set[slots]
        return np.flatnonzero(is_candidate)

    @cached_property
    def _exact_set(self) -> NDArray[np.bool_]:
        folded_lines = "\n".join([*fold_words(self._words.to_pylist()), ""])
        signer = self._exact_signer
        return _create_set(np.append(signer.sign_words(self._words), signer.sign_lines(folded_lines)))


class _Signer:
    """Computes signatures. Unless `distinguishes_han`, all Han characters count alike, so the script has no effect."""

    def __init__(self, distinguishes_han: bool) -> None:
        self._distinguishes_han, self._values = distinguishes_han, np.full(0x110000, _UNSET, np.uint64)

    def sign_words(self, words: pa.StringArray) -> NDArray[np.uint64]:
        ends = to_numpy(call_function("utf8_length", words)).cumsum()
        return self._sum_values(_to_code_points(str(get_string_bytes(words), "utf-8")), ends)

    def sign_lines(self, lines: str) -> NDArray[np.uint64]:
        codes = _to_code_points(lines)
        return self._sum_values(codes, np.flatnonzero(codes == ord("\n")))

    def _sum_values(self, codes: NDArray[np.int32], ends: NDArray[np.integer]) -> NDArray[np.uint64]:
        values = self._values.take(codes)
        if len(new_codes := codes[values == _UNSET]):
            new_codes = np.flatnonzero(np.bincount(new_codes))
            self._values[new_codes] = self._compute_values(new_codes)
            values = self._values.take(codes)
        sums = np.zeros(len(codes) + 1, np.uint64)
        np.cumsum(values, out=sums[1:])
        return np.diff(sums[np.append(0, ends)])

    def _compute_values(self, codes: NDArray[np.intp]) -> NDArray[np.uint64]:
        # NUL is unchanged, and adds nothing itself. Folding drops the dot of `İ`.
        text = "".join([f"{chr(code)}\0" if code else "\0" for code in codes.tolist()])
        text = re.sub(r"[\s_\u0307]", "", unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold()))
        parts, is_han = _to_code_points(text), _to_code_points(re.sub(f"[{HAN}]", "一", text)) == ord("一")
        owners = np.cumsum(parts == 0) - (parts == 0)
        part_values = (mix_bits(parts) >> 32) * ((parts > 0) & (self._distinguishes_han | ~is_han))
        part_values[is_han] += np.uint64(_HAN_UNIT)
        part_values[is_han & (parts != codes[owners])] += np.uint64(_COMPATIBILITY_UNIT)
        np.add.at(values := np.zeros(len(codes), np.uint64), owners, part_values)
        return values


def _to_code_points(text: str) -> NDArray[np.int32]:
    return np.frombuffer(text.encode("utf-32-le"), np.int32)


def _to_slots(signatures: NDArray[np.uint64], slot_count: int) -> NDArray[np.uint64]:
    return mix_bits(signatures & np.uint64(_COMPATIBILITY_UNIT - 1)) & np.uint64(slot_count - 1)


def _create_set(signatures: NDArray[np.uint64]) -> NDArray[np.bool_]:
    is_occupied = np.zeros(2 ** (_SLOTS_PER_WORD * len(signatures)).bit_length(), bool)
    is_occupied[_to_slots(signatures, len(is_occupied))] = True
    return is_occupied
