"""Tokenize the distinct fragments of a block, with as few calls of the Python tokenizer as possible."""

import re
import unicodedata
from collections.abc import Callable
from itertools import chain

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from w2vcli.io.arrow import (
    Counts,
    Ids,
    call_function,
    filter_values,
    get_string_bytes,
    take_values,
    to_numpy,
    to_string_array,
    trim_strings,
)
from w2vcli.text.scripts import HAN

_UNKNOWN, _PLAIN, _SPECIAL = range(3)


class FragmentSplitter:
    """Calls `split` only on fragments with a special character: one that it might change, drop or split at.

    In prose, most such fragments are a plain word between `edges`, such as commas or quotes, which Arrow trims.
    """

    def __init__(self, split: Callable[[str], list[str]], edges: str, is_han_special: bool) -> None:
        self._split, self._edges, self._is_han_special = split, edges, is_han_special
        self._character_classes = np.zeros(0x110000, np.uint8)

    def split_words(self, words: pa.StringArray) -> tuple[Counts, Ids, pa.StringArray]:
        """Return the indices of the `words` that `split` changes, the token count of each, and those tokens."""
        special_indices = np.flatnonzero(self._has_special_characters(words))
        trimmed = trim_strings(take_values(words, special_indices), self._edges)
        is_plain = ~self._has_special_characters(trimmed)
        changed_indices, tokens = [], []
        for index, word in zip(
            special_indices[~is_plain].tolist(), take_values(words, special_indices[~is_plain]).to_pylist(), strict=True
        ):
            if (result := self._split(word)) != [word]:
                changed_indices.append(index)
                tokens.append(result)
        return (
            np.append(special_indices[is_plain], np.array(changed_indices, np.int64)),
            np.append(np.ones(is_plain.sum(), np.int32), np.fromiter(map(len, tokens), np.int32)),
            pa.concat_arrays([filter_values(trimmed, is_plain), to_string_array(list(chain.from_iterable(tokens)))]),
        )

    def _has_special_characters(self, words: pa.StringArray) -> NDArray[np.bool_]:
        codes = np.frombuffer(str(get_string_bytes(words), "utf-8").encode("utf-32-le"), np.int32)
        indices, is_special = np.flatnonzero(self._character_classes.take(codes) != _PLAIN), np.zeros(len(words), bool)
        codes = codes[indices]
        for code in set(codes[self._character_classes.take(codes) == _UNKNOWN].tolist()):
            self._character_classes[code] = _PLAIN if self._is_plain(chr(code)) else _SPECIAL
        if len(indices := indices[self._character_classes.take(codes) == _SPECIAL]):
            ends = np.cumsum(to_numpy(call_function("utf8_length", words)))
            is_special[np.searchsorted(ends, indices, "right")] = True
        return is_special

    def _is_plain(self, character: str) -> bool:
        # Marks and the later letters of a Hangul syllable compose with what comes before them.
        composes = unicodedata.category(character)[0] == "M" or "\u1160" <= character <= "\u11ff"
        if self._is_han_special and re.match(f"[{HAN}]", character):  # some are simplified only in certain words
            return False
        return not composes and self._split(word := f"{character}x{character}") == [word]
