"""The tokenizers. Each has two steps, so that a corpus runs the second only once per distinct fragment.

`segment` inserts spaces into text. `split` converts a space-delimited fragment to normalised tokens.
"""

import re
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import groupby
from typing import Any, Protocol

from w2vcli.text.entries import EntryFinder
from w2vcli.text.markup import strip_markup, strip_markup_bytes, strip_tags
from w2vcli.text.patterns import compile_character_pattern, compile_space_in_grapheme_pattern, compile_token_pattern
from w2vcli.text.scripts import HAN, NON_HAN_UNSPACED, UNSPACED, is_chinese, is_japanese, segment_with_icu
from w2vcli.text.terms import TermSet

_ESCAPED_SPACE = "\udcff"
"""Replaces the space of an entry such as `New York` in the output of `segment`. Valid text has no surrogates."""
_ALL_HAN, _ALL_UNSPACED = f"[{HAN}]+", f"[{UNSPACED}]+"  # compiled on first use, as that takes milliseconds
_NON_HAN_LINE = f"[^\n{NON_HAN_UNSPACED}]*+[{NON_HAN_UNSPACED}].*"
_NON_HAN_LINES = f"(?m)^({_NON_HAN_LINE}(?:\n{_NON_HAN_LINE})*+)"
_PUNCTUATION = "!\"$%&'()*,-./:;<=>?@[\\]^_`{|}~¡¿«»‘’‚“”„–—…、。，！？：；（）《》「」،؟।"


class NormalizationRules(Protocol):
    """The part of a `TokenizerConfig` that a `Tokenizer` uses."""

    @property
    def version(self) -> int: ...

    @property
    def nfkc(self) -> bool: ...

    @property
    def is_first_pass(self) -> bool: ...

    def normalize(self, word: str) -> str: ...


class Tokenizer:
    """The tokenizer called `name`, which normalises by `rules` and never splits one of `entries`."""

    def __init__(self, name: str, rules: NormalizationRules, entries: Sequence[str]) -> None:
        self.name, self._version, self._normalize, self._entries = name, rules.version, rules.normalize, entries
        self._entry_set = frozenset(entries)
        self._strips_markup = rules.version > 2 and (name != "space" or rules.is_first_pass)
        self._pattern = compile_token_pattern(name, rules.version)
        splittable_entries = list(filter(self._may_split_entry, entries))
        letter_pattern = r"\S" if name == "space" else "[A-Za-z0-9]" if rules.version == 1 else rf"[^\W_{UNSPACED}]"
        self._entry_finder = EntryFinder(splittable_entries, letter_pattern) if splittable_entries else None
        self._normalizes_first = bool(splittable_entries) or rules.nfkc  # NFKC can convert a symbol to letters
        self.needs_segmentation = name in ("icu", "jieba", "chars") or bool(splittable_entries)
        entry_edges = {end for entry in entries for end in (entry[0], entry[-1])}
        self.trimmed_punctuation = (
            "" if name == "space" else "".join(sign for sign in _PUNCTUATION if sign not in entry_edges)
        )
        """The punctuation that `split` removes from either end of an alphanumeric word."""

    def tokenize(self, text: str, terms: TermSet | None = None) -> list[str]:
        return self.split_segmented(self._segment_markup(text), terms)

    def split_segmented(self, text: str, terms: TermSet | None) -> list[str]:
        """Return the tokens of `text`, which is an output of `segment`."""
        if terms and self.name == "jieba":
            text = " ".join(terms.join_segments(text.split(" ")))
        return [token for fragment in text.split() for token in self.split(fragment.replace(_ESCAPED_SPACE, " "))]

    def tokenize_with_boundaries(self, text: str) -> list[str]:
        """Return the tokens of `text`, with an empty string between any two that jieba did not cut from one run."""
        fragments = self._segment_markup(text).split(" ")
        token_lists = (
            [token for part in fragment.split() for token in self.split(part.replace(_ESCAPED_SPACE, " "))]
            for fragment in fragments
        )
        return [token for tokens in token_lists for token in tokens or [""]]

    def strip_markup_bytes(self, lines: bytes) -> bytes:
        """Return the UTF-8 `lines` without markup, as `tokenize` does before it calls `segment`."""
        return strip_markup_bytes(lines, self._strip_markup) if self._strips_markup else lines

    def segment(self, text: str) -> str:
        """Return `text` with spaces inserted. A single space lies between two Chinese words only where jieba cut."""
        if self._normalizes_first:
            text = self._normalize(text)
        if self.name == "chars":
            characters = compile_character_pattern().findall(text) if self._version > 1 else text
            return compile_space_in_grapheme_pattern().sub("", " ".join(characters))
        if self.name in ("space", "words"):
            return self._segment_between_entries(text, str)
        if self.name == "icu":
            return self._segment_by_line(text)
        if text.isascii():
            return self._segment_between_entries(text, str)
        # Only the lines with another script need a segmenter to be selected.
        parts = re.split(_NON_HAN_LINES, text) if self._version > 1 else [text]
        parts[::2] = [self._segment_between_entries(part, self._segment_han) for part in parts[::2]]
        parts[1::2] = map(self._segment_by_line, parts[1::2])
        return "".join(parts)

    def split(self, fragment: str) -> list[str]:
        if self._version > 1 and self.name != "space":
            fragment = fragment.replace("\xad", "")  # a soft hyphen is not a word boundary
        fragment = self._normalize(fragment)
        if fragment in self._entry_set or (fragment.isalnum() and self.name != "chars"):
            return [fragment]
        return self._pattern.findall(fragment)

    def _segment_markup(self, text: str) -> str:
        return self.segment(self._strip_markup(text) if self._strips_markup else text)

    def _strip_markup(self, text: str) -> str:
        if self.name == "space":  # markup without a space stays one token, which the model may know
            return strip_tags(text, lambda tag: " " not in tag)
        return strip_markup(text, lambda markup: bool(self._entry_set) and self._normalize(markup) in self._entry_set)

    def _segment_by_line(self, text: str) -> str:
        groups = groupby(text.split("\n"), self._select_segmenter)
        return "\n".join(self._segment_between_entries("\n".join(lines), segmenter) for segmenter, lines in groups)

    def _select_segmenter(self, line: str) -> Callable[[str], str]:
        """Return the segmenter for `line`. If it could be Chinese or Japanese, the tokenizer's name decides."""
        is_chinese_line = is_chinese(line) if self.name == "icu" else not is_japanese(line)
        return self._segment_chinese_line if is_chinese_line else self._segment_icu_line

    def _segment_between_entries(self, text: str, segmenter: Callable[[str], str]) -> str:
        """Return `text` with spaces around its entries, and with `segmenter` applied to the text between them."""
        if not self._entry_finder:
            return segmenter(text)
        parts = self._entry_finder.split(text)
        parts[::2] = segmenter("\0".join(parts[::2])).split("\0") if "\0" not in text else map(segmenter, parts[::2])
        parts[1::2] = [entry.replace(" ", _ESCAPED_SPACE) for entry in parts[1::2]]
        return " ".join(parts)

    def _segment_han(self, text: str) -> str:
        return self._segment_runs(text, HAN, lambda runs: self._jieba.cut(runs))

    def _segment_chinese_line(self, text: str) -> str:
        return self._segment_runs(self._segment_han(text), NON_HAN_UNSPACED, segment_with_icu)

    def _segment_icu_line(self, text: str) -> str:
        return self._segment_runs(text, UNSPACED, segment_with_icu)

    def _segment_runs(self, text: str, script: str, split_words: Callable[[str], list[str]]) -> str:
        """Apply `split_words` only to the runs of `script` in `text`, since it would split `don't` and `Gödel`."""
        parts = re.split(f"([{script}]+)", text)
        if len(parts) > 1:
            # One call for all runs, because each call releases and reacquires the GIL.
            runs = "\n".join(parts[1::2])
            parts[1::2] = " ".join(split_words(self._normalize(runs))).split("\n")
        return " ".join(parts)

    @cached_property
    def _jieba(self) -> Any:
        import rjieba

        if self._version > 2 or not (words := list(filter(re.compile(_ALL_HAN).fullmatch, self._entries))):
            return rjieba
        jieba = rjieba.Jieba()  # the default instance is shared by the whole process
        for word in words:
            jieba.add_word(word, None, None)
        return jieba

    def _may_split_entry(self, entry: str) -> bool:
        """Return whether `entry` must be matched before segmentation, as `卡拉OK` and `.NET` must."""
        if self.name in ("space", "chars"):
            return self.name == "space" and " " in entry
        if re.fullmatch(_ALL_HAN, entry):
            if self._version > 2:
                return self.name != "words" and len(entry) > 1
            return self.name == "icu"  # jieba takes these into its own dictionary
        if self._version > 2 and entry.endswith(("+", "#", "＋", "＃")):  # the pattern drops these before a letter
            return True
        script = _ALL_HAN if self._version == 1 else _ALL_UNSPACED
        return re.search(script, entry) is not None or self._pattern.findall(entry) != [entry]
