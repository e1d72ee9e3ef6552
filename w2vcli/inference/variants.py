"""Find the vocabulary entry that differs from a word only in case, width, Chinese script or phrase separator."""

import re
import unicodedata
from collections.abc import Sequence
from functools import cached_property, partial
from itertools import compress, count
from operator import is_not_none, ne
from typing import Any

import numpy as np

from w2vcli.model.vocabulary import Vocabulary
from w2vcli.text.scripts import HAN, UNSPACED, to_simplified

_SAMPLE_WORD_COUNT = 1000

_to_nfc, _to_nfkc = partial(unicodedata.normalize, "NFC"), partial(unicodedata.normalize, "NFKC")


class VariantIndex:
    """Maps folded forms to the rows of `vocabulary`. Where several rows have one folded form, the first is used.

    Each index is built on first use, and holds only the words that folding changes.
    """

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._indices: dict[tuple[bool, bool], dict[str, int]] = {}

    def find_variants(self, words: Sequence[str], keys: Sequence[str]) -> dict[int, int]:
        """Map the indices of the unknown `words` that have a case, width or script variant to its row.

        `keys` is `fold_words(words)`.
        """
        rows = self._find_keys(keys, words, is_phrase=False)
        for index in rows:
            form = _to_nfkc(words[index])
            if form != words[index] and (row := self._vocabulary.find(form)) is not None:
                rows[index] = row  # only the width differs
        return rows

    def find_phrases(self, words: Sequence[str], keys: Sequence[str]) -> dict[int, int]:
        """Map the indices of the `words` that spell a phrase to its row, which a variant takes precedence over.

        `keys` is `fold_words(words)`. `new york` finds `new_york`. A script without spaces needs no separator, so
        `一带一路` finds `一带_一路`.
        """
        phrase_keys, rows = _fold_separators(keys), {}
        if has_unspaced_script(text := "".join(phrase_keys)) or " " in text:
            rows = self._find_keys(phrase_keys, keys, is_phrase=True)
        # The vocabulary may also have it without the separators that were typed.
        indices = [index for index in _list_differences(phrase_keys, keys) if index not in rows]
        others = self._find_keys([phrase_keys[index] for index in indices], [keys[index] for index in indices], False)
        rows |= {indices[position]: row for position, row in others.items()}
        for index in rows:
            if (row := self._vocabulary.find("_".join(words[index].split()))) is not None:
                rows[index] = row  # only the separator differs
        return rows

    def match_conventions(self, words: Sequence[str]) -> Sequence[str]:
        """Return the words in lower case, normal width or simplified script, where all frequent words are so."""
        common, text = self._common_words, "".join(words)
        if not text.isascii() and unicodedata.is_normalized("NFKC", common):
            text = "".join(words := list(map(_to_nfkc, words)))
        if common == common.lower() and text != text.lower():
            words = list(map(str.lower, words))
        if _has_han(text) and self._is_simplified:
            words = to_simplified(_join_lines(words)).split("\n")
        return words

    def _find_keys(self, keys: Sequence[str], searched: Sequence[str], is_phrase: bool) -> dict[int, int]:
        """Map indices of `keys` to the first row that has or folds to that key. `searched[i]` needs no exact lookup."""
        if not keys:
            return {}
        folded_rows, rows = self._get_index(is_phrase, _has_han("".join(keys))), {}
        if folded_rows:
            rows = {index: folded_rows[keys[index]] for index in compress(count(), map(folded_rows.__contains__, keys))}
        indices = _list_differences(keys, searched)
        for position, row in index_found_rows(self._vocabulary.find_rows(list(map(keys.__getitem__, indices)))).items():
            rows[indices[position]] = min(row, rows.get(indices[position], row))
        return rows

    def _get_index(self, is_phrase: bool, with_han: bool) -> dict[str, int]:
        """Return the index of phrases or variants. OpenCC is loaded only for the index of words with Han characters."""
        if (is_phrase, with_han) not in self._indices:
            codes = np.frombuffer(self._vocabulary.tsv.decode().encode("utf-32-le"), np.int32)
            is_selected = np.zeros(0x110000, bool)
            if is_phrase:
                is_selected[[ord("_"), ord(" ")]] = True
            else:
                is_selected[codes] = True
                is_selected[ord("\n")] = False
                characters = [chr(code) for code in np.flatnonzero(is_selected).tolist()]
                folded = _fold_text("\n".join(characters), with_han).split("\n")
                is_selected[[ord(old) for old, new in zip(characters, folded, strict=False) if old == new]] = False
            rows = np.searchsorted(np.flatnonzero(codes == ord("\n")), np.flatnonzero(is_selected.take(codes)))
            is_kept = np.zeros(len(self._vocabulary), bool)
            is_kept[rows] = True
            keys = fold_words(self._vocabulary.select(is_kept).words, with_han)
            keys = _fold_separators(keys) if is_phrase else keys
            self._indices[is_phrase, with_han] = dict(
                zip(keys[::-1], np.flatnonzero(is_kept)[::-1].tolist(), strict=True)
            )
        return self._indices[is_phrase, with_han]

    @cached_property
    def _common_words(self) -> str:
        """The most frequent words without punctuation, which is full-width in most Chinese text."""
        words = map(self._vocabulary.get_word, range(min(len(self._vocabulary), _SAMPLE_WORD_COUNT)))
        return " ".join(filter(str.isalnum, words))

    @cached_property
    def _is_simplified(self) -> bool:
        return to_simplified(self._common_words) == self._common_words


def fold_words(words: Sequence[str], fold_script: bool = True) -> Sequence[str]:
    """Return each word case-folded, in NFKC and, with `fold_script`, in simplified Chinese."""
    folded = _fold_text(_join_lines(words), fold_script)
    return words if folded == "\n".join(words) else folded.split("\n")


def index_found_rows(rows: Sequence[Any]) -> dict[int, int]:
    """Return the `rows` that are not None by index. Only those run Python code, as most lookups fail."""
    return {index: rows[index] for index in compress(count(), map(is_not_none, rows))}


def _list_differences(first: Sequence[str], second: Sequence[str]) -> list[int]:
    return [] if first is second else list(compress(count(), map(ne, first, second, strict=True)))


def _fold_separators(keys: Sequence[str]) -> Sequence[str]:
    """Return the keys with one space between a phrase's words, or none beside a script without spaces."""
    has_spaces = (text := "".join(keys)).split(maxsplit=1) != [text]
    if not has_spaces and "_" not in text:
        return keys
    # A pattern that starts with a literal is searched several times faster.
    text = re.sub(r"(?<=\S)(?:_|[^\S\n]+)(?=\S)" if has_spaces else r"_(?<=\S_)(?=\S)", " ", "\n".join(keys))
    if " " in text and has_unspaced_script(text):
        text = re.sub(f" (?:(?<=[{UNSPACED}] )|(?=[{UNSPACED}]))", "", text)
    return text.split("\n") if keys else []


def has_unspaced_script(text: str) -> bool:
    return not text.isascii() and re.search(f"[{UNSPACED}]", text) is not None


def _has_han(text: str) -> bool:
    return not text.isascii() and re.search(f"[{HAN}]", text) is not None


def _fold_text(text: str, fold_script: bool) -> str:
    if not text.isascii():
        # Composition is slow, above all for Han. Line by line, it is skipped for the lines that pass a quick check.
        text = "\n".join(map(_to_nfc, unicodedata.normalize("NFKD", text).split("\n")))
    text = text.casefold().replace("i\u0307", "i")  # `İ` folds to `i` and a dot
    return to_simplified(text) if fold_script and _has_han(text) else text


def _join_lines(words: Sequence[str]) -> str:
    """Join the words with newlines, so that a batch costs one call of each conversion."""
    if (text := "\n".join(words)).count("\n") < len(words):
        return text
    return "\n".join([word.replace("\n", " ") for word in words])
