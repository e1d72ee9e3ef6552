"""Find the words that two models use differently, and those for which the models are too noisy to tell."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from w2vcli.analysis.alignment import SharedVectors
from w2vcli.analysis.change_scores import CHANGED, ChangeScores, Doubles, compute_change_scores
from w2vcli.errors import W2VError
from w2vcli.inference.keyed_vectors import KeyedVectors
from w2vcli.inference.lookup import Terms, Word
from w2vcli.messages import Option
from w2vcli.model.weights import Floats
from w2vcli.search.ranking import RowIndices, top_k_indices

MIN_POWER = 0.8
"""Below this power, a score under `CHANGED` is inconclusive."""
_MAX_LISTED_WORDS, _NEIGHBOUR_COUNT = 20, 6
_MIN_SHARED_WORDS = 20


@dataclass(frozen=True)
class Change:
    """How a word differs between two models.

    Attributes:
        word: The word, which both models have.
        score: How much further the word moved than similar words did, in standard deviations.
        cosine: The cosine similarity of the word's two vectors, after the models are aligned.
        neighbours: The word's nearest neighbours in this model.
        other_neighbours: Its nearest neighbours in the other model.
        power: The estimated probability that `score` would reach 6 if the word had taken another word's meaning.
    """

    word: str
    score: float
    cosine: float
    neighbours: list[str]
    other_neighbours: list[str]
    power: float


class Comparison(list[Change]):
    """The listed changes, with counts over the requested words, or else over all words of both models.

    Attributes:
        word_count: Words that were tested.
        changed_count: Those with a score of at least 6.
        inconclusive_count: Those with a lower score and a power below 0.8. They may have changed undetected.
    """

    def __init__(self, changes: Iterable[Change], scores: Doubles, powers: Doubles) -> None:
        super().__init__(changes)
        self.word_count = len(scores)
        self.changed_count = int((scores >= CHANGED).sum())
        self.inconclusive_count = int(((scores < CHANGED) & (powers < MIN_POWER)).sum())


def compare_models(first: KeyedVectors, second: KeyedVectors, words: Sequence[Word], n: int | None) -> Comparison:
    """Return `words`, or the `n` highest-scoring words, or else up to 20 changed words, and log a summary.

    Raises:
        W2VError: The models share fewer than 20 words, or one of `words` is not in both.
    """
    first_rows, second_rows, effective_counts = _find_shared_words(first, second)
    tested_indices = (
        np.array([_find_shared_index(word, first, first_rows) for word in words])
        if words
        else np.arange(len(first_rows))
    )
    scores, cosines, powers = _score_shared_words(first, second, first_rows, second_rows, effective_counts)
    indices = (
        tested_indices
        if words and not n
        else tested_indices[top_k_indices(scores[tested_indices], n or _MAX_LISTED_WORDS)]
    )
    if not words and not n:
        indices = indices[scores[indices] >= CHANGED]
    listed_words = list(map(first.model.vocabulary.get_word, first_rows[indices]))
    matches_by_model = (
        keyed_vectors.find_similar([Terms([word], []) for word in listed_words], _NEIGHBOUR_COUNT)
        for keyed_vectors in (first, second)
    )
    neighbours = (
        [[match.word for match in matches] for matches in model_matches] for model_matches in matches_by_model
    )
    columns = listed_words, scores[indices].tolist(), cosines[indices].tolist(), *neighbours, powers[indices].tolist()
    comparison = Comparison(map(Change, *columns, strict=True), scores[tested_indices], powers[tested_indices])
    first.reporter.log_info(_format_summary(comparison, bool(words)))
    return comparison


def _score_shared_words(
    first: KeyedVectors, second: KeyedVectors, first_rows: RowIndices, second_rows: RowIndices, counts: Doubles
) -> ChangeScores:
    first_matrices, second_matrices = (
        _get_trained_matrices(first, first_rows),
        _get_trained_matrices(second, second_rows),
    )
    matrix_count = min(len(first_matrices), len(second_matrices))
    first_vectors = SharedVectors(first_matrices[:matrix_count], first_rows)
    return compute_change_scores(first_vectors, SharedVectors(second_matrices[:matrix_count], second_rows), counts)


def _get_trained_matrices(keyed_vectors: KeyedVectors, rows: RowIndices) -> list[Floats]:
    """Return the input matrix, and the output matrix if all its `rows` are trained. Subwords would hide change."""
    weights, provenance = keyed_vectors.model.weights, keyed_vectors.model.provenance
    if weights.output is None or not provenance.output_tokens[:][rows].all():
        return [weights.input]
    return [weights.input, weights.output]


def _format_summary(comparison: Comparison, has_requested_words: bool) -> str:
    total = f"{comparison.word_count:,} {'requested' if has_requested_words else 'shared'} word"
    total += "s" * (comparison.word_count != 1)
    if comparison.changed_count:
        summary = f"{comparison.changed_count:,} of {total} changed (score >= {CHANGED:g})."
    elif comparison.inconclusive_count:
        summary = "No change was detected."
    else:
        summary = f"No word{' listed' * has_requested_words} changed more than chance explains."
    if comparison.inconclusive_count:
        summary += (
            f" The corpora are too small or too different to tell for {comparison.inconclusive_count:,} of {total}"
        )
        if has_requested_words:
            inconclusive = [change.word for change in comparison if change.score < CHANGED and change.power < MIN_POWER]
            summary += f" ({', '.join(inconclusive[:_MAX_LISTED_WORDS])})" * (
                0 < len(inconclusive) <= _MAX_LISTED_WORDS
            )
        summary += ": even a complete change of meaning could be missed."
    return summary


def _find_shared_words(first: KeyedVectors, second: KeyedVectors) -> tuple[RowIndices, RowIndices, Doubles]:
    """Return the shared words' rows in each model and their effective counts, in descending order of those counts.

    The smaller of a word's two counts dominates its effective count, as it dominates the noise.
    """
    index = second.model.vocabulary.index
    second_rows = np.array([index.get(word, -1) for word in first.words])
    first_rows = np.flatnonzero(second_rows >= 0)
    if len(first_rows) < _MIN_SHARED_WORDS:
        raise W2VError(
            f"The models share {len(first_rows)} words, and alignment requires at least {_MIN_SHARED_WORDS}.",
            t"Compare models of one language, trained with the same {Option('tokenizer')} and {Option('lower')}.",
        )
    effective_counts = 1 / (
        1 / _estimate_counts(first)[first_rows] + 1 / _estimate_counts(second)[second_rows[first_rows]]
    )
    order = np.argsort(-effective_counts, kind="stable")
    return first_rows[order], second_rows[first_rows[order]], effective_counts[order]


def _estimate_counts(keyed_vectors: KeyedVectors) -> Doubles:
    """Return each word's count. Imported words have none, so theirs are estimated."""
    return np.maximum(keyed_vectors.frequencies * float(keyed_vectors.model.provenance.input_tokens[:].max()), 1.0)


def _find_shared_index(word: Word, first: KeyedVectors, first_rows: RowIndices) -> int:
    if not len(indices := np.flatnonzero(first_rows == first.lookup.get_row(word))):
        raise W2VError(f"'{word}' is not in the other model's vocabulary.", "Compare only words that both models have.")
    return int(indices[0])
