"""Resolve a query word to a vector. Word queries, texts and evaluation all use this one order of steps."""

import re
import unicodedata
from collections.abc import Callable, Container, Iterable, Sequence
from functools import cached_property, partial
from itertools import chain, compress, filterfalse
from operator import is_none, is_not_none, itemgetter, not_
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2vcli.inference.lookup import WordLookup
from w2vcli.inference.variants import VariantIndex, fold_words, has_unspaced_script, index_found_rows
from w2vcli.model.model import Model
from w2vcli.model.subwords import MAX_WORD_LENGTH, SubwordModel
from w2vcli.model.vector_math import l2_normalize
from w2vcli.model.vocabulary import Vocabulary
from w2vcli.model.weights import Floats
from w2vcli.search.flat_index import FlatIndex, sum_segments
from w2vcli.subwords.planning import has_ids
from w2vcli.text.config import get_tokenizer_rank
from w2vcli.text.scripts import UNSPACED

Step = Literal["word", "variant", "phrase", "parts", "subwords"]

_MIN_COMPOUND_LENGTH, _MAX_COMPOUND_LENGTH = 4, 32
"""In characters. The searches for stems and for a compound's parts take quadratic time."""
_MIN_STEM_BYTES = 4
"""In UTF-8: four Latin letters or two Chinese characters. Shorter words occur inside other words by chance."""
_MIN_CLAUSE_LENGTH = 5
"""A model without a segmenter never takes a shorter run of characters for raw text."""
_MAX_CACHED_WORDS = 2**12


class Resolution(NamedTuple):
    """The step that gave a word its vector, or None if it has no vector, and the vocabulary rows that it uses."""

    step: Step | None
    rows: tuple[int, ...] = ()
    stem_row: int | None = None


_UNRESOLVED = Resolution(None)


class WordResolver:
    """Tries in order: the word; its variants; the learnt phrase; its known parts; subwords, with its longest stem.

    Args:
        model: The model whose trained words `lookup` finds.
        lookup: Finds words as typed, or as the model normalises them.
        flat_index: A vector for each row of `lookup.vocabulary`.
        subwords: The n-gram vectors, or None to skip the last step.
        subword_scale: The factor that brings a subword vector to the scale of `flat_index`.
        known_only: Use the first step only.
    """

    def __init__(
        self,
        model: Model,
        lookup: WordLookup,
        flat_index: FlatIndex,
        subwords: SubwordModel | None,
        subword_scale: float,
        known_only: bool,
    ) -> None:
        self._lookup, self._vocabulary, self._flat_index = lookup, lookup.vocabulary, flat_index
        self.subwords, self._subword_scale = None if known_only else subwords, subword_scale
        self._allows_substitution = model.kind == "text" and not known_only
        self._variants = VariantIndex(self._vocabulary)
        # A query's word is looked up twice: to parse its expression, and then for its vector.
        self._entry_cache: dict[str, Resolution | None] = {}

    def resolve_words(self, words: Sequence[str]) -> tuple[Floats, list[Resolution]]:
        """Return a vector for each word, of shape (len(words), dim), and its resolution. Unresolved words get zeros."""
        found = self.find_entries_or_parts(words)
        resolutions = [found.get(index, _UNRESOLVED) for index in range(len(words))]
        vectors = self._combine_rows(resolutions)
        if self.subwords and (indices := self.select_subword_indices(words, found)):
            unknown_words = [words[index] for index in indices]
            vectors[indices], has_vector, stem_rows = self.resolve_subwords(
                unknown_words, self.subwords.compute_vectors
            )
            for position in np.flatnonzero(has_vector).tolist():
                resolutions[indices[position]] = Resolution("subwords", stem_row=stem_rows.get(position))
        return vectors, resolutions

    def has_entry(self, word: str) -> bool:
        """Return whether one vocabulary entry stands for `word`: the word itself, a variant or a phrase."""
        return self._lookup.find(word) is not None or bool(self._find_entries([word]))

    def find_token_forms(self, tokens: Sequence[str]) -> dict[int, str]:
        """Map indices of the out-of-vocabulary `tokens` to the form that the training corpus had, where one is known.

        A form is a vocabulary entry, a stop word or a word of a phrase. A text's tokens take these forms before stop
        words are dropped and phrases joined, so that `The New York Times` is read as `the new york times` is.
        """
        entries, rule_words = self._find_entries(tokens), self.rule_words
        forms = {index: self._vocabulary.get_word(entry.rows[0]) for index, entry in entries.items()}
        if len(rule_words):
            rows = self._rule_word_variants.find_variants(tokens, fold_words(tokens))
            for index in self._select_substitutable(tokens, list(rows.keys() - forms.keys())):
                forms[index] = rule_words.get_word(rows[index])
            forms |= {index: tokens[index] for index in index_found_rows(rule_words.find_rows(tokens))}
        return forms

    def find_entries_or_parts(self, words: Sequence[str], has_entries: bool = True) -> dict[int, Resolution]:
        """Map indices of `words` to their resolution, if a step before subwords gives one.

        `has_entries=False` states that `has_entry` is false for all of them, which skips the first three steps.
        """
        resolutions = self._find_entries(words) if has_entries else {}
        if self._allows_substitution and len(resolutions) < len(words):
            parts = self._find_parts(words, resolutions)
            resolutions |= {index: Resolution("parts", rows) for index, rows in parts.items() if rows}
        return resolutions

    def select_subword_indices(self, words: Sequence[str], resolved_indices: Container[int]) -> list[int]:
        """Return the indices of the `words` that the last step applies to."""
        if not self.subwords:
            return []
        return self._lookup.drop_untrained(words, list(filterfalse(resolved_indices.__contains__, range(len(words)))))

    def resolve_subwords(
        self, words: Sequence[str], compute_vectors: Callable[[Sequence[str]], tuple[Floats, NDArray[np.bool_]]]
    ) -> tuple[Floats, NDArray[np.bool_], dict[int, int]]:
        """Run the last step, with `SubwordModel.compute_vectors` or an equivalent.

        Returns:
            The vectors, (len(words), dim); whether each word has one; and the row of each stem, by its word's index.
        """
        assert self.subwords
        forms, stem_rows = self._lookup.normalize_words(words), {}
        if self._allows_substitution:
            forms = self._variants.match_conventions(forms)
        vectors, has_vector = compute_vectors(forms)
        if self.subwords.stem_weight and self._allows_substitution:
            stem_rows = self._find_stems(forms, np.flatnonzero(has_vector).tolist())
            stem_rows = {index: stem_rows[index] for index in self._select_substitutable(words, list(stem_rows))}
            ngram_vectors = vectors[indices := np.fromiter(stem_rows, np.intp)]
            stem_vectors = self._flat_index.get_unit_vectors(np.fromiter(stem_rows.values(), np.intp))
            directions = l2_normalize(l2_normalize(ngram_vectors) + self.subwords.stem_weight * stem_vectors)
            vectors[indices] = directions * np.sqrt(np.vecdot(ngram_vectors, ngram_vectors))[:, None]
        return vectors if self._subword_scale == 1 else vectors * self._subword_scale, has_vector, stem_rows

    def _find_entries(self, words: Sequence[str]) -> dict[int, Resolution]:
        """Run the steps that give a single row: the word, its variants and the phrase."""
        if len(words) != 1 or len(words[0]) > _MAX_COMPOUND_LENGTH:
            return self._search_entries(words)
        if (resolution := self._entry_cache.get(words[0], _UNRESOLVED)) is _UNRESOLVED:
            if len(self._entry_cache) >= _MAX_CACHED_WORDS:
                self._entry_cache.clear()
            resolution = self._entry_cache[words[0]] = self._search_entries(words).get(0)
        return {0: resolution} if resolution else {}

    def _search_entries(self, words: Sequence[str]) -> dict[int, Resolution]:
        """Most unknown words have no entry, so only the matches are checked one by one."""
        rows = index_found_rows(self._lookup.find_rows(words))
        resolutions = {index: Resolution("word", (row,)) for index, row in rows.items()}
        if not self._allows_substitution or len(rows) == len(words):
            return resolutions
        keys = fold_words(_truncate_words(words))
        variants, phrases = self._variants.find_variants(words, keys), self._variants.find_phrases(words, keys)
        for index in self._select_substitutable(words, list((variants.keys() | phrases.keys()) - rows.keys())):
            is_variant = index in variants
            resolutions[index] = (
                Resolution("variant", (variants[index],)) if is_variant else Resolution("phrase", (phrases[index],))
            )
        return resolutions

    def _select_substitutable(self, words: Sequence[str], indices: list[int]) -> list[int]:
        """Return the `indices` of the `words` that others may stand for. Ids that look alike are different things."""
        if not self._allows_substitution:
            return []
        indices = [
            index
            for index in indices
            if len(word := words[index]) <= MAX_WORD_LENGTH
            and (word.isalpha() or not (any(map(str.isdecimal, word)) and self._has_ids))
        ]
        return self._lookup.drop_untrained(words, indices)

    def _find_parts(self, words: Sequence[str], resolved_indices: Container[int]) -> dict[int, tuple[int, ...]]:
        """Map indices of the unresolved `words` to the rows of their tokens, or to no rows unless all are known."""

        def select_forms(indices: Iterable[int]) -> list[tuple[int, str]]:
            # Phrases, stop words and the segmenter's dictionary may match only the folded form.
            indices = self._select_substitutable(words, list(filterfalse(resolved_indices.__contains__, indices)))
            pairs = zip(indices, fold_words([words[index] for index in indices]), strict=True)
            return [(index, form) for index, folded in pairs for form in dict.fromkeys([words[index], folded])]

        rules = self._lookup.rules
        has_segmenter = get_tokenizer_rank(rules.tokenizer) >= get_tokenizer_rank("jieba")
        indices = list(range(len(words))) if has_segmenter else _list_complex_words(words)
        keys = fold_words(_truncate_words(list(map(words.__getitem__, indices))), fold_script=has_segmenter)
        candidates = select_forms(compress(indices, self._detect_splits(keys)))
        token_lists = zip(candidates, rules.tokenize_words([form for _, form in candidates]), strict=True)
        splits = [(index, tokens) for (index, form), tokens in token_lists if tokens and tokens != [form]]
        distinct_tokens = list({token for _, tokens in splits for token in tokens})
        rows = {distinct_tokens[index]: entry.rows[0] for index, entry in self._find_entries(distinct_tokens).items()}
        parts: dict[int, tuple[int, ...]] = {}
        for index, tokens in splits:
            if all(map(rows.__contains__, tokens)) and (index not in parts or len(tokens) < len(parts[index])):
                parts[index] = tuple(map(rows.__getitem__, tokens))
        if not has_segmenter:
            has_script = re.compile(f"[{UNSPACED}]").search
            indices = [index for index in indices if _MIN_COMPOUND_LENGTH <= len(words[index]) <= _MAX_COMPOUND_LENGTH]
            compounds = select_forms(compress(indices, map(has_script, map(words.__getitem__, indices))))
            for index, form in self._select_compounds(compounds):
                parts[index] = parts.get(index) or self._split_compound(form)
        return parts

    def _detect_splits(self, words: Sequence[str]) -> list[bool]:
        """Return for each word whether the tokenizer may split it. One call for all is far faster than one for each."""
        rules = self._lookup.rules
        if rules.tokenizer == "chars" or not has_unspaced_script("".join(words)):
            return [True] * len(words) if rules.tokenizer == "chars" else list(map(not_, map(str.isalnum, words)))
        if get_tokenizer_rank(rules.tokenizer) < get_tokenizer_rank("jieba"):
            return [not word.isalnum() or (len(word) >= _MIN_CLAUSE_LENGTH and not word.isascii()) for word in words]
        lines = "\n".join([word if word.isalnum() else "" for word in words])
        return [not line.strip().isalnum() for line in rules.get_tokenizer(rules.tokenizer).segment(lines).split("\n")]

    def _select_compounds(self, candidates: list[tuple[int, str]]) -> list[tuple[int, str]]:
        """Drop the alphanumeric forms that do not start and end with a known word. Most fail this fast test."""
        forms = self._lookup.normalize_words([form for _, form in candidates])
        indices = list(range(len(forms)))
        for make_slice in slice, lambda length: slice(-length, None):
            pending, indices, length = indices, [], 2
            while pending := [index for index in pending if len(candidates[index][1]) > length]:
                affixes = map(itemgetter(make_slice(length)), map(forms.__getitem__, pending))
                rows = self._vocabulary.find_rows(list(affixes))
                indices += compress(pending, map(is_not_none, rows))
                pending, length = list(compress(pending, map(is_none, rows))), length + 1
        kept_indices = set(indices)
        return [pair for index, pair in enumerate(candidates) if index in kept_indices or not pair[1].isalnum()]

    def _split_compound(self, word: str) -> tuple[int, ...]:
        """Split by the vocabulary, which is all that is known of a segmenter that ran before training.

        Nearly every character is a word, so a split that needs a single character is no evidence.
        """
        parts = self._lookup.split_into_known_words(word)
        return tuple(map(self._lookup.get_row, parts)) if all(len(part) > 1 for part in parts) else ()

    def _combine_rows(self, resolutions: Sequence[Resolution]) -> Floats:
        """Return each resolution's row, or for several rows the mean of their directions at their mean length."""
        sizes = np.array([len(resolution.rows) for resolution in resolutions], np.intp)
        row_vectors = self._flat_index[np.fromiter(chain.from_iterable(rows for _, rows, _ in resolutions), np.intp)]
        vectors = np.zeros((len(sizes), self._flat_index.dim), np.float32)
        vectors[sizes == 1] = row_vectors[(sizes == 1).repeat(sizes)]
        if (is_split := sizes > 1).any():
            parts, offsets = row_vectors[is_split.repeat(sizes)], np.append(0, sizes[is_split].cumsum())
            columns = np.column_stack([l2_normalize(parts), np.linalg.norm(parts, axis=1)])
            means = sum_segments(columns, np.arange(len(parts)), offsets) / sizes[is_split, None]
            vectors[is_split] = l2_normalize(means[:, :-1].astype(np.float32)) * means[:, -1:]
        return vectors

    def _find_stems(self, words: Sequence[str], indices: list[int]) -> dict[int, int]:
        """Map `indices` to the row of the longest known prefix or suffix that covers two thirds of the word, if any."""
        stem_rows: dict[int, int] = {}
        lengths, pending = np.fromiter(map(len, words), np.intp, len(words)), np.array(indices, np.intp)
        pending, cut_length = pending[lengths[pending] <= _MAX_COMPOUND_LENGTH], 1
        while len(pending := pending[lengths[pending] >= 3 * cut_length]):
            pending_words = list(map(words.__getitem__, indices := pending.tolist()))
            for stem_slice in slice(-cut_length), slice(cut_length, None):
                stems = list(map(itemgetter(stem_slice), pending_words))
                for position, row in index_found_rows(self._vocabulary.find_rows(stems)).items():
                    if len(stems[position].encode()) >= _MIN_STEM_BYTES:
                        stem_rows.setdefault(indices[position], row)
            lengths[list(stem_rows)], cut_length = 0, cut_length + 1
        return stem_rows

    @cached_property
    def _has_ids(self) -> bool:
        return has_ids(self._vocabulary)

    @cached_property
    def rule_words(self) -> Vocabulary:
        """The stop words and the words of phrases, which the vocabulary may lack."""
        rules = self._lookup.rules
        words = sorted(rules.stopwords.union(*chain.from_iterable(rules.phrases)))
        return Vocabulary.from_words(words, [0] * len(words))

    @cached_property
    def _rule_word_variants(self) -> VariantIndex:
        return VariantIndex(self.rule_words)


def _list_complex_words(words: Sequence[str]) -> list[int]:
    """Return the indices of the `words` that may have parts without a segmenter: all but plain ASCII or short words."""
    is_ascii, is_alphanumeric = (np.fromiter(map(test, words), bool, len(words)) for test in (str.isascii, str.isalnum))
    if is_ascii.all():
        return np.flatnonzero(~is_alphanumeric).tolist()
    is_short = np.fromiter(map(len, words), np.intp, len(words)) < _MIN_COMPOUND_LENGTH
    is_normalized = np.fromiter(map(partial(unicodedata.is_normalized, "NFKC"), words), bool, len(words))
    return np.flatnonzero(~(is_alphanumeric & (is_ascii | (is_short & is_normalized)))).tolist()


def _truncate_words(words: Sequence[str]) -> Sequence[str]:
    """Shorten the words that are too long to be substituted, so that folding a batch spends no time on them."""
    is_short = max(map(len, words), default=0) <= MAX_WORD_LENGTH
    return words if is_short else [word if len(word) <= MAX_WORD_LENGTH else word[:1] for word in words]
