"""Project words on the direction between two lists of seed words."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from w2vcli.config.validation import to_word_list
from w2vcli.errors import UsageError
from w2vcli.inference.bootstrap import (
    compute_bounds,
    compute_paired_cosines,
    compute_variances,
    find_bootstrap_models,
    list_optional_floats,
    normalize_last_axis,
)
from w2vcli.inference.keyed_vectors import KeyedVectors
from w2vcli.inference.lookup import OutOfVocabularyError, to_word
from w2vcli.messages import MessageLike, Option
from w2vcli.model.vector_math import l2_normalize
from w2vcli.model.weights import Floats
from w2vcli.search.ranking import RowIndices, top_k_indices

_MIN_POLE_DISTANCE = 1e-6


@dataclass(frozen=True)
class AxisScore:
    """A word's position on an axis.

    Attributes:
        word: The word.
        score: The cosine of its vector with the axis. It is positive towards the `positive` seeds.
        low: The lower bound of the 95% interval, or None without bootstrap vectors for the word.
        high: The upper bound, or None.
    """

    word: str
    score: float
    low: float | None = None
    high: float | None = None


class WordSet(NamedTuple):
    """Distinct words with their unit vectors, (len(words), dim), and the rows that each resolves to."""

    words: list[str]
    vectors: Floats
    term_rows: list[tuple[int, ...]]


def resolve_word_sets(keyed_vectors: KeyedVectors, *named_lists: tuple[MessageLike, Any]) -> list[WordSet]:
    """Return each list's words that have a vector, and warn of the others. Raises if it has none, or lists overlap."""
    word_sets, names_by_key = [], dict[object, MessageLike]()
    for name, entries in named_lists:
        if not (words := list(map(to_word, to_word_list(entries, minimum=0)))):
            raise UsageError(t"There are no words in {name}.", "Give at least one.")
        missing = keyed_vectors.find_missing(words)
        if missing.issuperset(words):
            raise OutOfVocabularyError(words[0], keyed_vectors.lookup)
        keyed_vectors.log_skipped_words([word for word in words if word in missing], name)
        words = [word for word in words if word not in missing]
        vectors, term_rows = keyed_vectors.resolve_terms(words)
        indices_by_key = {term_rows[index] or word: index for index, word in enumerate(words)}
        for key, index in indices_by_key.items():
            if names_by_key.setdefault(key, name) is not name:
                raise UsageError(t"'{words[index]}' is in both {names_by_key[key]} and {name}.", "Remove it from one.")
        indices = list(indices_by_key.values())
        word_sets.append(
            WordSet(
                [words[index] for index in indices],
                l2_normalize(vectors[indices]),
                [term_rows[index] for index in indices],
            )
        )
    return word_sets


class Axis:
    """The mean unit vector of the `positive` seeds minus that of the `negative` seeds, normalised.

    Attributes:
        direction: The unit vector, (dim,).
        models: The bootstrap models, or None.
        bootstrap_directions: The axis in each of them, (model_count, dim), or zeros where one lacks a whole pole.
    """

    def __init__(self, keyed_vectors: KeyedVectors, positive: Any, negative: Any) -> None:
        self.keyed_vectors, self.models = keyed_vectors, find_bootstrap_models(keyed_vectors)
        poles = resolve_word_sets(
            keyed_vectors, (t"{Option('positive')}", positive), (t"{Option('negative')}", negative)
        )
        self._seed_rows = list(chain(*poles[0].term_rows, *poles[1].term_rows))
        difference = poles[0].vectors.mean(axis=0) - poles[1].vectors.mean(axis=0)
        if np.linalg.norm(difference) < _MIN_POLE_DISTANCE:
            raise UsageError(t"{Option('positive')} and {Option('negative')} have the same mean vector.")
        self.direction = normalize_last_axis(difference)
        self.bootstrap_directions = np.empty((0, len(difference)), np.float32)
        if self.models:
            seed_vectors = [self.models.get_term_vectors(pole.term_rows) for pole in poles]
            counts = np.array([vectors.any(axis=2).sum(axis=0) for vectors in seed_vectors], np.float32)
            means = np.array([vectors.sum(axis=0) for vectors in seed_vectors]) / np.maximum(counts, 1)[..., None]
            self.bootstrap_directions = normalize_last_axis(means[0] - means[1]) * counts.all(axis=0)[:, None]

    def score_words(self, words: Sequence[Any]) -> list[AxisScore]:
        """Return the scores of `words`, in order. Raises OutOfVocabularyError if one has no vector."""
        words = list(map(to_word, words))
        vectors, term_rows = self.keyed_vectors.resolve_terms(words)
        scores = np.vecdot(l2_normalize(vectors), self.direction).clip(-1, 1)
        if not self.models:
            return list(map(AxisScore, words, scores.tolist(), strict=True))
        bounds = compute_bounds(scores, *compute_variances(self.compute_replicates(term_rows)))
        return list(map(AxisScore, words, scores.tolist(), *list_optional_floats(bounds), strict=True))

    def compute_replicates(self, term_rows: Sequence[Sequence[int]]) -> Floats:
        """Return each term's score in each bootstrap model, (len(term_rows), model_count), or NaN if it has none."""
        assert self.models is not None
        return compute_paired_cosines(self.models.get_term_vectors(term_rows), self.bootstrap_directions)

    def list_ends(self, n: int, candidates: RowIndices | None) -> list[AxisScore]:
        """Return the `n` highest and `n` lowest of `candidates`, without the seeds, by descending score."""
        scores = self.keyed_vectors.flat_index.compute_cosines(self.direction[None])[0]
        rows = np.arange(len(scores)) if candidates is None else candidates
        rows = rows[~np.isin(rows, self._seed_rows)]
        if len(rows) > 2 * n:
            rows = rows[np.union1d(top_k_indices(scores[rows], n), top_k_indices(-scores[rows], n))]
        words = list(map(self.keyed_vectors.model.vocabulary.get_word, rows.tolist()))
        return sorted(self.score_words(words), key=lambda result: -result.score) if words else []
