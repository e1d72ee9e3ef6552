"""Locate a record's normalised tokens in its text as written."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

from w2vcli.inference.variants import fold_words
from w2vcli.text.markup import strip_markup
from w2vcli.text.scripts import UNSPACED

Span = tuple[int, int]

_MARKUP_OR_CHARACTER = re.compile(r"(?s)<[^<>\n]+>|(?:https?://|www\.)[!-;=?-~]+|&#?\w+;|.")
_SPACED_LETTERS = re.compile(rf"[^\W_{UNSPACED}]{{2}}")
_IGNORED_CHARACTERS = dict.fromkeys(map(ord, "\xad\u0307"))  # tokenizers drop a soft hyphen, and the dot of İ


def find_token_spans(text: str, tokens: Sequence[str], splits_words: bool = False) -> list[Span | None]:
    """Return the character range in `text` of each of `tokens`, or None for one that cannot be found.

    Tokens and text are compared in a form without case, width or script variants. The text between two tokens, such
    as punctuation, stop words and markup, is skipped. `splits_words` allows a token to be part of a run of letters.
    """
    units = _MARKUP_OR_CHARACTER.findall(text)
    serialized_tokens, forms, starts, ends, offset = _fold(" ".join(tokens)), [], [], [], 0
    for unit in units:
        if len(unit) > 1 and _fold(unit) not in serialized_tokens:  # pre-segmented text keeps its markup
            parts = [(_fold(strip_markup(unit)), len(unit))]
        else:
            parts = [(_fold_character(character), 1) for character in unit]
        for form, length in parts:
            forms.append(form)
            starts += [offset] * len(form)
            ends += [offset := offset + length] * len(form)
    folded, position = "".join(forms), 0
    spans: list[Span | None] = []
    for token in tokens:
        if span := _find_token(folded, _fold(token), position, splits_words):
            position = span[1]
        spans.append(span and (starts[span[0]], ends[span[1] - 1]))
    return spans


def _find_token(folded: str, token: str, position: int, splits_words: bool) -> Span | None:
    """Return the first range of `token` from `position`. The words of a phrase may have other text between them."""
    first = None
    for part in token.replace("_", " ").split() or [token]:
        start = folded.find(part, position) if part else -1
        while start >= 0 and not splits_words and _is_inside_word(folded, start, start + len(part)):
            start = folded.find(part, start + 1)
        if start < 0:
            return None
        first, position = start if first is None else first, start + len(part)
    return None if first is None else (first, position)


def _is_inside_word(text: str, start: int, end: int) -> bool:
    return any(_SPACED_LETTERS.match(text, edge - 1) for edge in (start, end) if edge)


def _fold(text: str) -> str:
    return "".join(map(_fold_character, text))


@lru_cache(2**14)
def _fold_character(character: str) -> str:
    folded = " " if character.isspace() else fold_words([character])[0]
    return unicodedata.normalize("NFD", folded).translate(_IGNORED_CHARACTERS)
