"""Score vectors on test sets, by gensim's conventions so that scores compare with published ones."""

import unicodedata
from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2vcli.errors import W2VError
from w2vcli.evaluation.results import Evaluation, Section
from w2vcli.evaluation.test_sets import OUTLIER_HEADER, Analogies, Outliers, Pairs, TestSet
from w2vcli.inference.keyed_vectors import NO_ROW, KeyedVectors
from w2vcli.model.vector_math import l2_normalize
from w2vcli.model.weights import Floats
from w2vcli.search.flat_index import FlatIndex, compute_cosines_to_mean, make_segment_slices
from w2vcli.search.ranking import RowIndices

BoolArray = NDArray[np.bool_]

_CANDIDATE_COUNT = 8
"""The three words of a question, plus a margin for their case variants."""
_COSINE_TOLERANCE = 1e-5


class _TestVocabulary(NamedTuple):
    """The distinct words of a test set. `indices` maps each to its array entries. A missing vector is zeros."""

    indices: dict[str, int]
    rows: RowIndices
    vectors: Floats
    has_vector: BoolArray

    def encode(self, items: Sequence[Sequence[str]]) -> RowIndices:
        return np.array([[self.indices[word] for word in item] for item in items], np.intp)


class BenchmarkEvaluator:
    """Scores test sets, ignoring case: a test word maps to its most frequent case variant, and any variant is correct.

    Answers come from the first `top` words, and an item with any other word is skipped. With `score_all`, other words
    have their own vectors or the resolver's, and an item that still lacks one counts against the model.
    """

    def __init__(self, keyed_vectors: KeyedVectors, top: int, score_all: bool) -> None:
        self._keyed_vectors, self._flat_index, self._score_all = (
            keyed_vectors,
            keyed_vectors.flat_index.take_first(top),
            score_all,
        )
        keys = list(map(_fold_case, keyed_vectors.words if score_all else keyed_vectors.words[:top]))
        self._row_by_key = dict(zip(reversed(keys), reversed(range(len(keys))), strict=True))
        self._canonical_rows = np.fromiter(map(self._row_by_key.__getitem__, keys), np.intp, len(keys))

    def evaluate(self, file: str, test_set: TestSet) -> Evaluation:
        if isinstance(test_set, Pairs):
            return self._evaluate_pairs(file, test_set)
        items = [item for section in test_set.sections.values() for item in section]
        words = self._resolve_words(items)
        covered = np.array([all(words.has_vector[words.indices[word]] for word in item) for item in items])
        is_correct = np.zeros(len(items), bool)
        covered_items = list(compress(items, covered))
        if isinstance(test_set, Outliers):
            is_correct[covered] = [_is_last_word_outlier(words, item) for item in covered_items]
        elif covered_items:
            is_correct[covered] = self._score_analogies(words, words.encode(covered_items))
            if not is_correct.any() and not any(test_set.sections):
                _check_not_outlier_set(file, words, covered_items[:200])
        return self._summarize_sections(file, test_set, is_correct, covered)

    def _resolve_words(self, items: Sequence[Sequence[str]]) -> _TestVocabulary:
        keyed_vectors, words = self._keyed_vectors, list(dict.fromkeys(word for item in items for word in item))
        rows = np.array(
            [self._row_by_key.get(_fold_case(keyed_vectors.lookup.normalize(word)), NO_ROW) for word in words], np.intp
        )
        has_vector, vectors = rows != NO_ROW, np.zeros((len(words), self._flat_index.dim), np.float32)
        vectors[has_vector] = keyed_vectors.flat_index[rows[has_vector]]
        if self._score_all:
            unknown = np.flatnonzero(rows == NO_ROW)
            vectors[unknown], resolutions = keyed_vectors.resolver.resolve_words([words[index] for index in unknown])
            for index, resolution in zip(unknown, resolutions, strict=True):
                has_vector[index] = resolution.step is not None
                if len(resolution.rows) == 1:
                    rows[index] = self._canonical_rows[resolution.rows[0]]
        return _TestVocabulary(
            {word: index for index, word in enumerate(words)}, rows, l2_normalize(vectors), has_vector
        )

    def _evaluate_pairs(self, file: str, test_set: Pairs) -> Evaluation:
        words = self._resolve_words(test_set.words)
        first, second = words.encode(test_set.words).T
        covered = words.has_vector[first] & words.has_vector[second]
        cosines, scored = np.vecdot(words.vectors[first], words.vectors[second]), covered | self._score_all
        score = compute_spearman(np.array(test_set.scores)[scored], cosines[scored])
        return Evaluation(file, "pairs", score, int(covered.sum()), len(covered))

    def _score_analogies(self, words: _TestVocabulary, word_indices: RowIndices) -> BoolArray:
        """Return, for each row `a b c d` of `word_indices`, whether 3CosAdd's best word other than a, b and c is d."""
        questions, vectors, (a, b, c, d) = words.rows[word_indices], words.vectors, word_indices.T
        targets, answers = l2_normalize(vectors[b] - vectors[a] + vectors[c]), questions[:, 3]
        # An answer is wrong if any word outscores it, and searching only the most frequent words proves that for many.
        competitors, cosines = self._find_best_answers(
            self._flat_index.take_first(len(self._flat_index) // 8 + 1), targets, questions
        )
        has_one_variant = np.bincount(self._canonical_rows)[answers] == 1
        is_wrong = (
            (competitors != NO_ROW) & (cosines > np.vecdot(targets, vectors[d]) + _COSINE_TOLERANCE) & has_one_variant
        )
        is_wrong |= answers == NO_ROW
        is_correct = np.zeros(len(questions), bool)
        is_correct[~is_wrong] = (
            self._find_best_answers(self._flat_index, targets[~is_wrong], questions[~is_wrong])[0] == answers[~is_wrong]
        )
        return is_correct

    def _find_best_answers(
        self, flat_index: FlatIndex, targets: Floats, questions: RowIndices
    ) -> tuple[RowIndices, Floats]:
        """Return the row of each target's nearest word that is not in its question (or `NO_ROW`), and their cosine."""
        rows, cosines = flat_index.search(targets, _CANDIDATE_COUNT)
        words = self._canonical_rows[rows]
        is_allowed = (words[:, :, None] != questions[:, None, :3]).all(axis=2)
        best = np.arange(len(words)), is_allowed.argmax(axis=1)
        return np.where(is_allowed[best], words[best], NO_ROW), cosines[best]

    def _summarize_sections(
        self, file: str, test_set: Analogies | Outliers, is_correct: BoolArray, covered: BoolArray
    ) -> Evaluation:
        def compute_metrics(section_slice: slice) -> tuple[float | None, int, int]:
            count, total = int(covered[section_slice].sum()), len(covered[section_slice])
            scored = total if self._score_all else count
            return int(is_correct[section_slice].sum()) / scored if scored else None, count, total

        slices = make_segment_slices(list(map(len, test_set.sections.values())))
        sections = [
            Section(name, *compute_metrics(section_slice))
            for name, section_slice in zip(test_set.sections, slices, strict=True)
        ]
        kind = "analogies" if isinstance(test_set, Analogies) else "outliers"
        return Evaluation(file, kind, *compute_metrics(slice(None)), sections if any(test_set.sections) else [])


def _is_last_word_outlier(words: _TestVocabulary, item: Sequence[str]) -> bool:
    return int(compute_cosines_to_mean(words.vectors[words.encode([item])[0]]).argmin()) == len(item) - 1


def _check_not_outlier_set(file: str, words: _TestVocabulary, items: list[list[str]]) -> None:
    """Raise W2VError if the four-word `items` are outlier questions. Without a header, only their vectors show it."""
    if sum(_is_last_word_outlier(words, item) for item in items) >= max(3, 0.75 * len(items)):
        raise W2VError(
            f"In {file} the fourth words are outliers, and no analogy holds.",
            f"Start it with the line `{OUTLIER_HEADER}` to score that, or with `: analogies` if they are analogies.",
        )


def compute_spearman(first: NDArray[Any], second: NDArray[Any]) -> float | None:
    """Return Spearman's rho, or None if there are fewer than two values or either array is constant."""
    if len(first) < 2 or not np.ptp(first) or not np.ptp(second):
        return None
    return float(np.corrcoef(_compute_ranks(first), _compute_ranks(second))[0, 1])


def _compute_ranks(values: NDArray[Any]) -> NDArray[np.float64]:
    """Return 1-based ranks. Ties get the mean of their ranks."""
    _, group, sizes = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(sizes) - (sizes - 1) / 2)[group]


def _fold_case(word: str) -> str:
    return unicodedata.normalize("NFC", word).upper()
