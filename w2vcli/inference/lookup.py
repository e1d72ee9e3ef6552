"""Map words as users type them to vocabulary rows: normalisation, expressions, and suggestions for unknown words."""

import re
import shlex
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import compress, pairwise
from operator import ne
from typing import Any, NamedTuple

import numpy as np

from w2vcli.errors import UsageError, W2VError
from w2vcli.messages import Message
from w2vcli.model.model import Model
from w2vcli.model.vocabulary import Vocabulary
from w2vcli.model.weights import Floats
from w2vcli.text import TokenizerConfig

Word = str | int | np.integer
"""An integer stands for its decimal digits, as it does in a corpus of item ids."""
Term = Word | Floats

_HAN = "[\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]"  # compiled on first use, as that takes milliseconds
_SIGNS = {"+": 1, "＋": 1, "-": -1, "－": -1, "−": -1}
_SIGN = re.compile("([-+＋－−])")
_SPACED_SIGN = re.compile(rf"\s{_SIGN.pattern}\s")
_MAX_SUGGESTIONS = 5
_MAX_SUGGESTED_LENGTH = 64
"""A longer unknown word gets no suggestions, and is truncated in messages."""


class Terms(NamedTuple):
    """The words or vectors that a query adds, and those it subtracts."""

    positive: list[Term]
    negative: list[Term]


class WordLookup:
    """Finds rows in `vocabulary`, the trained words of `model`. `command` queries that model, for error hints."""

    def __init__(self, vocabulary: Vocabulary, model: Model, command: str):
        self.vocabulary, self._full_vocabulary, self.command = vocabulary, model.vocabulary, command
        self.rules = TokenizerConfig.from_stored(model.text, model.text_files)
        self.normalize = self.rules.normalize

    def is_untrained(self, word: str) -> bool:
        """Return whether `word`, for which `find` returned None, is in the model's vocabulary without training."""
        return self._full_vocabulary is not self.vocabulary and self.find(word, self._full_vocabulary) is not None

    def find(self, word: str, vocabulary: Vocabulary | None = None) -> int | None:
        """Return the row of `word` as typed or else normalised, or None. Imported words may be in NFC or NFD."""
        vocabulary = self.vocabulary if vocabulary is None else vocabulary
        if (row := vocabulary.find(word)) is not None:
            return row
        if (normalized := self.normalize(word)) == word and _is_same_in_nfc_and_nfd(word):
            return None
        forms = dict.fromkeys(unicodedata.normalize(name, normalized) for name in ("NFC", "NFD"))
        rows = (vocabulary.find(form) for form in forms if form != word)
        return next((row for row in rows if row is not None), None)

    def find_rows(self, words: Sequence[str], vocabulary: Vocabulary | None = None) -> list[int | None]:
        """Return `find(word)` for each of `words`. Only those that normalising changes are looked up one by one."""
        vocabulary = self.vocabulary if vocabulary is None else vocabulary
        rows = vocabulary.find_rows(words)
        if None in rows:
            for index in self._list_changed_by_normalizing(words):
                rows[index] = self.find(words[index], vocabulary)
        return rows

    def normalize_words(self, words: Sequence[str]) -> Sequence[str]:
        """Return `normalize(word)` for each of `words`, in one call unless a word contains a newline."""
        text = "\n".join(words)
        if (normalized := self.normalize(text)) == text:
            return words
        forms = normalized.split("\n")
        return forms if len(forms) == len(words) else list(map(self.normalize, words))

    def drop_untrained(self, words: Sequence[str], indices: list[int]) -> list[int]:
        """Return the `indices` of the `words` for which `is_untrained` is false."""
        if self._full_vocabulary is self.vocabulary:
            return indices
        rows = self.find_rows([words[index] for index in indices], self._full_vocabulary)
        return [index for index, row in zip(indices, rows, strict=True) if row is None]

    def _list_changed_by_normalizing(self, words: Sequence[str]) -> Iterable[int]:
        """Return the indices of the `words` that the model's rules, NFC or NFD may change."""
        indices, text = range(len(words)), "\n".join(words)
        if text.count("\n") >= len(words):  # a word contains a newline
            return indices
        forms = {self.normalize(text), unicodedata.normalize("NFD", text)}
        forms = (forms if self.rules.nfc else forms | {unicodedata.normalize("NFC", text)}) - {text}
        return {index for form in forms for index in compress(indices, map(ne, words, form.split("\n"), strict=True))}

    def get_row(self, word: Word) -> int:
        """Return `find(word)`, or raise OutOfVocabularyError."""
        if (row := self.find(to_word(word))) is None:
            raise OutOfVocabularyError(str(word), self)
        return row

    def parse_expression(self, expression: str, has_entry: Callable[[str], bool]) -> Terms:
        """Parse words with signs between them. A text for which `has_entry` is true, such as `c++`, is never split."""
        if has_entry(expression) or self.is_untrained(expression):
            return Terms([expression], [])
        terms, sign = Terms([], []), 0
        for token in _tokenize_expression(expression, has_entry):
            if token in _SIGNS:
                sign = _SIGNS[token] * (sign or 1)
            else:
                (terms.negative if sign < 0 else terms.positive).append(token)
                sign = 0
        if sign or not any(terms):
            raise UsageError(f"'{expression}' lacks a word at its end.", "Write, for example, king - man + woman.")
        return terms

    def suggest_words(self, word: str) -> list[str]:
        """Return known words within a small edit distance of `word`, ignoring case: by distance, then frequency."""
        if not 0 < len(word := self.normalize(word).lower()) <= _MAX_SUGGESTED_LENGTH:
            return []
        max_edits = 0 if len(word) < 2 else 1 if len(word) < 5 else 2
        # An edit changes at most one substring, so a close word contains one unchanged. Gaps allow for transpositions.
        bounds = [len(word) * index // (max_edits + 1) for index in range(max_edits + 2)]
        substrings = [word[start : max(start + 1, end - (end < len(word)))] for start, end in pairwise(bounds)]
        cased_substrings = (cased for text in substrings for cased in (text, text.upper(), text.title()))
        if not (candidates := self.vocabulary.select_containing(cased_substrings).words):
            return []
        from rapidfuzz import distance, process

        options: dict[str, Any] = {"scorer": distance.OSA.distance, "processor": str.lower, "limit": _MAX_SUGGESTIONS}
        suggestions = [known for known, _, _ in process.extract(word, candidates, score_cutoff=max_edits, **options)]
        return suggestions or (candidates[:_MAX_SUGGESTIONS] if len(word) == 1 and re.match(_HAN, word) else [])

    def split_into_known_words(self, word: str) -> list[str]:
        """Split a Chinese compound or a phrase into the fewest known words, preferring frequent ones, or return []."""
        word = self.normalize(word)
        if len(parts := word.split()) > 1 and all(self.find(part) is not None for part in parts):
            return parts
        if not re.search(_HAN, word):
            return []
        # By the length of a prefix: the number of its parts, the sum of their rows, and where the last part starts.
        splits, find = {0: (0, 0, 0)}, self.vocabulary.find
        for end in range(1, len(word) + 1):
            best = None
            for start, (part_count, row_sum, _) in splits.items():
                if (row := find(word[start:end])) is not None:
                    split = part_count + 1, row_sum + row, start
                    best = split if best is None or split < best else best
            if best:
                splits[end] = best
        parts, end = [], len(word) if len(word) in splits else 0
        while end:
            parts.append(word[splits[end][2] : end])
            end = splits[end][2]
        return parts[::-1]


class OutOfVocabularyError(W2VError, KeyError):
    """`word` has no vector. Suggestions cost a pass over the vocabulary, so `hint` is computed on first use."""

    def __init__(self, word: str, lookup: WordLookup) -> None:
        KeyError.__init__(self, word)
        self.word, self._lookup = word, lookup
        truncated = word if len(word) <= _MAX_SUGGESTED_LENGTH else word[:_MAX_SUGGESTED_LENGTH] + "..."
        if lookup.is_untrained(word):
            self.cause = Message(
                f"'{truncated}' is listed in vocab.tsv but was never trained: it had no context words."
            )
        else:
            self.cause = Message(f"'{truncated}' is not in the vocabulary.")

    @cached_property
    def hint(self) -> Message:  # type: ignore[override]
        if self._lookup.is_untrained(self.word):
            return Message("Train on text that contains it with `w2v train CORPUS --update`.")
        hints = []
        if len(self.word) <= _MAX_SUGGESTED_LENGTH:
            if suggestions := self._lookup.suggest_words(self.word):
                hints.append(f"Close words: {', '.join(suggestions)}.")
            if parts := self._lookup.split_into_known_words(self.word):
                command = " ".join([self._lookup.command, *map(quote_argument, parts)])
                hints.append(f"It splits into {' + '.join(parts)}: try `{command}`.")
        return Message(" ".join(hints) or "No known word is close; the model's vocab.tsv lists them all.")

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return W2VError, (str(self),)


def _tokenize_expression(expression: str, has_entry: Callable[[str], bool]) -> list[str]:
    """Split `expression` into words and signs."""
    tokens: list[str] = []
    for term in _SPACED_SIGN.split(expression.strip()):
        for word in [term] if " " in term and has_entry(term) else term.split():
            # An unknown `well-known` is an unknown word, not a difference.
            is_arithmetic = word[0] in _SIGNS or "+" in word or "＋" in word or re.search(_HAN, word)
            tokens += filter(None, _SIGN.split(word)) if is_arithmetic and not has_entry(word) else [word]
    return tokens


def _is_same_in_nfc_and_nfd(word: str) -> bool:
    return word.isascii() or (unicodedata.is_normalized("NFD", word) and unicodedata.is_normalized("NFC", word))


def to_word(word: object) -> str:
    if not isinstance(word, Word):
        raise UsageError(f"A word must be a string or an integer, not {word!r}.")
    return str(word)


def quote_argument(argument: str) -> str:
    """Quote `argument` for a shell. Unlike `shlex.quote`, this leaves Chinese words unquoted."""
    return argument if argument.isalnum() else shlex.quote(argument)
