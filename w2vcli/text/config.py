"""The configuration that converts a model's text to words, and its stored form."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from w2vcli.errors import W2VError
from w2vcli.text.scripts import to_simplified
from w2vcli.text.terms import TermSet

if TYPE_CHECKING:
    from w2vcli.text.tokenizers import Tokenizer

VERSION = 3
"""Incremented whenever the same text would give other tokens. A model keeps the version that it was created with.

1: segments only Chinese; drops emoji; breaks words at full-width signs and soft hyphens; lower-cases İ with a dot.
2: jieba may split a user dictionary entry; `simplified` converts again after segmentation; tags, entities and
   URLs give words.
"""
_TOKENIZER_RANKS = {"space": 0, "words": 1, "jieba": 2, "icu": 2, "chars": 3}
TOKENIZERS = tuple(_TOKENIZER_RANKS)
_CHOICE_SOURCES = ("given", "auto", "per-file")
"""What chose the tokenizer: the user; detection; or detection on files that needed different tokenizers."""
STOPWORDS_FILE, USER_DICT_FILE, PHRASES_FILE = "stopwords.txt", "user-dict.txt", "phrases.tsv"
TERMS_FILE = "terms.txt"
PHRASE_ROUNDS = 2
_HAN_VARIANTS = "[\u2e80-\u2fdf\u3192-\u33ff\uf900-\ufaff\U0001f200-\U0001f2ff\U0002f800-\U0002fa1f]+"
"""The blocks that NFKC maps to Han characters. None of their characters maps to a space."""
Phrases = dict[tuple[str, str], str]


@dataclass(frozen=True)
class TokenizerConfig:
    """`files` holds the word lists, terms and phrases by file name, as in the model directory, unparsed."""

    tokenizer: str = "space"
    choice: str = "per-file"
    lower: bool = False
    nfc: bool = True
    phrase_threshold: float | None = None
    files: Mapping[str, bytes] = field(default_factory=dict)
    version: int = VERSION
    nfkc: bool = False
    simplified: bool = False
    is_first_pass: bool = False
    """Not stored. Unknown tokens will be tokenised again as raw text, so `space` must not split a tag into parts."""

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any], files: Mapping[str, bytes]) -> TokenizerConfig:
        """Return the configuration in the manifest entry `stored`. It is empty for imported vectors: no normalisation.

        Raises:
            W2VError: `stored` is invalid, or has a later version than `VERSION`.
        """
        if not stored:
            return cls("space", "per-file", lower=False, nfc=False)
        if type(version := stored.get("version", 1)) is int and version > VERSION:
            raise W2VError(f"The text rules in model.json have version {version}, from a newer w2v.", "Upgrade w2v.")
        tokenizer, choice, lower, threshold = map(stored.get, ("tokenizer", "choice", "lower", "phrase_threshold"))
        nfkc, simplified = stored.get("nfkc", False), stored.get("simplified", False)
        if not (
            type(version) is int
            and version > 0
            and tokenizer in TOKENIZERS
            and choice in _CHOICE_SOURCES
            and all(isinstance(switch, bool) for switch in (lower, nfkc, simplified))
            and (threshold is None or isinstance(threshold, float))
        ):
            raise W2VError("The text rules in model.json are damaged.", "Restore the model from a copy, or retrain it.")
        return cls(tokenizer, choice, bool(lower), True, threshold, files, version, nfkc, simplified)

    def to_stored(self) -> dict[str, Any]:
        names = ["tokenizer", "choice", "lower", "phrase_threshold"]
        if self.version > 1:
            names += ["version", "nfkc", "simplified"]
        return {name: getattr(self, name) for name in names}

    def with_lines(self, name: str, lines: Iterable[str]) -> TokenizerConfig:
        return replace(self, files={**self.files, name: "".join(f"{line}\n" for line in lines).encode()})

    def with_phrases(self, pairs: Iterable[tuple[str, str]]) -> TokenizerConfig:
        """Return a copy with `pairs` as the next round of phrases. The second round only extends those of the first."""
        if PHRASES_FILE not in self.files:
            return self.with_lines(PHRASES_FILE, map("\t".join, pairs))
        known_phrases = {phrase for phrases in self.phrases for phrase in phrases.values()}
        extensions = [
            f"{first}\t{second}\t2" for first, second in pairs if first in known_phrases or second in known_phrases
        ]
        return self.with_lines(PHRASES_FILE, self._get_lines(PHRASES_FILE) + extensions)

    def normalize_entries(self, lines: Iterable[str]) -> list[str]:
        """Return `lines` normalised, deduplicated and sorted, for storage. Version 1 also splits them at spaces."""
        entries = (" ".join(self.normalize(line).split()) for line in lines)
        return sorted(set(filter(None, entries) if self.version > 1 else " ".join(entries).split()))

    def normalize(self, word: str) -> str:
        if self.nfkc:
            word = unicodedata.normalize("NFKC", word)
        if self.simplified:
            word = to_simplified(word)
        if self.lower:
            word = word.lower().replace("i\u0307", "i") if self.version > 1 else word.lower()
        return unicodedata.normalize("NFC", word) if self.nfc else word

    def convert_to_simplified(self, text: str) -> str:
        """Apply only the `simplified` step of `normalize` to running text. White space is left unchanged."""
        if self.nfkc:
            text = re.sub(_HAN_VARIANTS, lambda match: unicodedata.normalize("NFKC", match[0]), text)
        return to_simplified(text)

    @cached_property
    def config_after_conversion(self) -> TokenizerConfig | None:
        """The rules for the output of `convert_to_simplified`, or None if text is not converted before segmentation.

        OpenCC's phrase exceptions span token boundaries, so converting the tokens again would undo them.
        """
        return replace(self, simplified=False) if self.simplified and self.version > 2 else None

    def tokenize(self, text: str) -> list[str]:
        """Return the tokens that `stored` would have as a record of a corpus."""
        from w2vcli.text.detect import detect_tokenizer

        if self.config_after_conversion:
            return self.config_after_conversion.tokenize(self.convert_to_simplified(text))
        name = self.tokenizer
        if self.choice != "given":
            name = max(name, detect_tokenizer(text, self.version), key=get_tokenizer_rank)
        return self._finish_tokens(self.get_tokenizer(name).tokenize(text, self.terms))

    def tokenize_words(self, words: Sequence[str]) -> list[list[str]]:
        """Return `tokenize(word)` for each of `words`, with one call of the segmenter for the alphanumeric ones.

        Each call releases the GIL, and may wait milliseconds to reacquire it while other threads tokenize.
        """
        if self.config_after_conversion:
            return self.config_after_conversion.tokenize_words(list(map(self.convert_to_simplified, words)))
        if self.tokenizer not in ("jieba", "icu"):
            return list(map(self.tokenize, words))
        tokenizer = self.get_tokenizer(self.tokenizer)
        lines = iter(tokenizer.segment("\n".join(filter(str.isalnum, words))).split("\n"))
        return [
            self._finish_tokens(tokenizer.split_segmented(next(lines), self.terms))
            if word.isalnum()
            else self.tokenize(word)
            for word in words
        ]

    def _finish_tokens(self, tokens: list[str]) -> list[str]:
        """Return `tokens` without stop words, and with phrases joined."""
        tokens = [token for token in tokens if token not in self.stopwords]
        for phrases in self.phrases:
            tokens = _join_phrases(tokens, phrases)
        return tokens

    def select_tokenizer(self, detected: str) -> str:
        """Return the tokenizer for a source in whose sample `detect_tokenizer` found `detected`."""
        if self.choice == "auto":
            return max(self.tokenizer, detected, key=get_tokenizer_rank)
        return self.tokenizer if self.choice == "given" else detected

    def get_tokenizer(self, name: str) -> Tokenizer:
        from w2vcli.text.tokenizers import Tokenizer

        if name not in self._tokenizers:
            entries = self._get_lines(USER_DICT_FILE) + self.stop_phrases
            self._tokenizers[name] = Tokenizer(name, self, entries)
        return self._tokenizers[name]

    @property
    def segments_raw_lines(self) -> bool:
        """Whether unsegmented lines are segmented in a file that was detected as segmented."""
        return self.version > 1 and self.choice != "given"

    @cached_property
    def stop_phrases(self) -> list[str]:
        """The stop words that contain spaces, such as `of course`. Each is matched as one token, and then dropped."""
        return [entry for entry in self._get_lines(STOPWORDS_FILE) if " " in entry]

    @cached_property
    def stopwords(self) -> frozenset[str]:
        return frozenset(self._get_lines(STOPWORDS_FILE))

    @cached_property
    def terms(self) -> TermSet | None:
        """The learnt terms, which only the `jieba` tokenizer joins, or None if there are none."""
        return TermSet(terms) if (terms := self._get_lines(TERMS_FILE)) else None

    @cached_property
    def phrases(self) -> list[Phrases]:
        """The pairs that each round joins. A third column marks those of the second round."""
        rows = [line.split("\t") for line in self._get_lines(PHRASES_FILE)]
        rounds = ({(row[0], row[1]): f"{row[0]}_{row[1]}" for row in rows if len(row) == width} for width in (2, 3))
        return list(filter(None, rounds))

    @cached_property
    def _tokenizers(self) -> dict[str, Tokenizer]:
        return {}

    def _get_lines(self, name: str) -> list[str]:
        return [line for line in self.files.get(name, b"").decode(errors="replace").split("\n") if line]


def _join_phrases(tokens: list[str], phrases: Phrases) -> list[str]:
    joined: list[str] = []
    can_join = False
    for token in tokens:
        if can_join and (joined[-1], token) in phrases:
            joined[-1], can_join = phrases[joined[-1], token], False
        else:
            joined.append(token)
            can_join = True
    return joined


def get_tokenizer_rank(tokenizer: str) -> int:
    """Return the rank of `tokenizer`. It splits everything that a tokenizer of lower rank splits."""
    return _TOKENIZER_RANKS[tokenizer]
