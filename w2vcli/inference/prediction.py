"""Predict a word from its context, as in training, or the next item from a history."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from w2vcli.config.settings import Settings
from w2vcli.config.validation import to_word_list
from w2vcli.errors import W2VError
from w2vcli.inference.keyed_vectors import KeyedVectors, Match, check_output_matrix
from w2vcli.inference.lookup import OutOfVocabularyError, Term, Terms, Word, to_word
from w2vcli.inference.queries import QueryResult, run_in_batches
from w2vcli.inference.sampled_softmax import SampledSoftmax
from w2vcli.model.vector_math import l2_normalize, make_slices
from w2vcli.model.weights import Floats, is_finite
from w2vcli.search.flat_index import FlatIndex, make_segment_slices, sum_segments
from w2vcli.search.ranking import RowIndices, rescore_top_k, top_k_indices
from w2vcli.search.threads import map_on_blas_threads

if TYPE_CHECKING:
    from w2vcli.inference.next_items import NextItemScorer

HISTORY_DECAY = 0.45
"""For a model without transitions: the weight of an item in a history, relative to the item after it."""
_INVERSE_TEMPERATURE, _POPULARITY_EXPONENT = 10, 0.75
"""The similarity estimate of an item's probability is proportional to `exp(10 * cosine) * count ** 0.75`."""
_MAX_NEWTON_STEPS = 40
_MAX_TAIL_FRACTION = 5e-4
"""A word with less than this part of the odds of all but the best word has a probability below 0.001."""
_MAX_BATCH_SCORES = 2**21
_LOGIT_TOLERANCE = 1e-3
"""Well above the rounding error of a logit."""


class Predictor:
    """Predicts with both trained matrices of the model of `keyed_vectors`, whichever table that selects.

    The sigmoid loss makes a word's score `log(odds / negative_probability)` plus a constant, so the log of the
    negative distribution is added back. The softmax loss needs the further correction of `SampledSoftmax`.

    Attributes:
        output_vectors: The words that can be predicted: those with a trained output row.
    """

    def __init__(self, keyed_vectors: KeyedVectors) -> None:
        check_output_matrix(keyed_vectors.stored, "predict")
        self._input_vectors = replace(keyed_vectors, table="input")
        self.output_vectors = replace(keyed_vectors, table="output")
        model = self.output_vectors.model
        self._settings = model.history.settings or Settings()
        weights: Any = model.weights  # `check_output_matrix` rules out its optional fields being None
        log_negative_probabilities = np.log(np.maximum(model.provenance.noise[:], 1e-300, dtype=np.float64))
        self._biases = (weights.bias[:] + log_negative_probabilities).astype(np.float32)

    def iter_predictions(
        self, contexts: Iterable[Word | Iterable[Word]], n: int, candidates: RowIndices | None, is_next: bool
    ) -> Iterator[QueryResult]:
        """Yield the `n` likeliest of `candidates` in each of `contexts`, or with `is_next` after each."""
        skipped_words: set[str] = set()
        lookup = self.output_vectors.lookup

        def parse_context(context: Sequence[Word]) -> Terms:
            if not (words := list(map(to_word, context))):
                raise W2VError("The context is empty. Pass at least one word to predict from.")
            if is_next and not self._input_vectors.known_only:  # a log always has items that are too new or too rare
                unknown_words = [word for word in words if lookup.find(word) is None]
                if len(unknown_words) == len(words):
                    raise OutOfVocabularyError(words[-1], lookup)
                skipped_words.update(unknown_words)
                words = [word for word in words if word not in skipped_words]
            return Terms(list(words), [])

        def predict_batch(queries: list[Terms]) -> list[list[Match]]:
            self.output_vectors.log_skipped_words(sorted(skipped_words), "the history")
            skipped_words.clear()
            return self._predict([query.positive for query in queries], n, candidates, is_next) if queries else []

        word_lists = (to_word_list(context, minimum=0) for context in contexts)
        keyed_vectors = self.output_vectors if is_next else self._input_vectors
        return run_in_batches(keyed_vectors, word_lists, n, parse_context, predict_batch)

    @cached_property
    def next_item_scorer(self) -> NextItemScorer:
        from w2vcli.inference.next_items import NextItemScorer

        return NextItemScorer(self.output_vectors, self._encode_histories, self._get_item_vectors)

    def _predict_with_transitions(
        self, contexts: list[list[Term]], n: int, candidates: RowIndices | None
    ) -> list[list[Match]]:
        from w2vcli.transitions.histories import Histories

        history_rows = self.output_vectors.get_vectors(list(chain.from_iterable(contexts)))[1]
        histories = Histories(np.array(history_rows, np.int32), np.cumsum([0, *map(len, contexts)]))
        rows, scores = self.next_item_scorer.rank_items(histories, n, candidates)
        is_item = rows >= 0
        log_normalizers = self.next_item_scorer.compute_log_normalizers(histories)
        probabilities = np.exp(scores - log_normalizers[:, None])[is_item].clip(max=1).astype(np.float32)
        matches = self.output_vectors.to_matches(rows[is_item], probabilities)
        return [matches[context_slice] for context_slice in make_segment_slices(is_item.sum(axis=1).tolist())]

    def _predict(
        self, contexts: list[list[Term]], n: int, candidates: RowIndices | None, is_next: bool
    ) -> list[list[Match]]:
        if is_next and self.output_vectors.stored.transitions:
            return self._predict_with_transitions(contexts, n, candidates)
        candidate_rows = np.arange(len(self._biases)) if candidates is None else candidates
        get_targets = self._get_item_vectors if is_next else self._get_word_vectors
        to_probabilities = _compute_softmax_probabilities if is_next else _compute_sigmoid_probabilities

        def rank_batch(batch: slice) -> list[tuple[RowIndices, NDArray[Any]]]:
            words, sizes = list(chain.from_iterable(contexts[batch])), list(map(len, contexts[batch]))
            queries, logits = self._score_histories(words, sizes) if is_next else self._score_contexts(words, sizes)
            if self._settings.loss == "softmax" and not is_next:  # the correction can reorder the words
                distributions = list(map(self._sampled_softmax.compute_probabilities, map(_compute_softmax, logits)))
                top_rows = (candidate_rows[top_k_indices(values[candidate_rows], n)] for values in distributions)
                return [(rows, values[rows]) for rows, values in zip(top_rows, distributions, strict=True)]
            candidate_logits = logits if candidates is None else logits[:, candidates]
            top_indices, exact_logits = rescore_top_k(
                candidate_logits, _LOGIT_TOLERANCE, n, queries, lambda indices: get_targets(candidate_rows[indices])
            )
            np.put_along_axis(logits, candidate_rows[top_indices], exact_logits, axis=1)
            is_new = exact_logits > -np.inf
            top_rows = (rows[mask] for rows, mask in zip(candidate_rows[top_indices], is_new, strict=True))
            return [(rows, to_probabilities(values, rows)) for rows, values in zip(top_rows, logits, strict=True)]

        batches = make_slices(len(contexts), max(64, _MAX_BATCH_SCORES // len(self._biases)))
        rows, probabilities = zip(*chain.from_iterable(map_on_blas_threads(rank_batch, batches)), strict=True)
        matches = self.output_vectors.to_matches(np.concatenate(rows), np.concatenate(probabilities))
        return [matches[context_slice] for context_slice in make_segment_slices(list(map(len, rows)))]

    def _score_contexts(self, words: list[Term], sizes: list[int]) -> tuple[Floats, Floats]:
        """Return a query for each context of `sizes[i]` words, and its products with all `_get_word_vectors`.

        The products are log odds, up to a constant.
        """
        # Skip-gram predicts from one word at a time. The mean of their rows gives the predictions' geometric mean.
        is_summed = self._settings.pooling == "sum" and not self._settings.is_skipgram
        weights = np.ones(len(words)) if is_summed else 1 / np.repeat(sizes, sizes)
        contexts = _sum_weighted(self._input_vectors.resolve_terms(words)[0], weights, sizes)
        logits = _compute_scores(contexts, self._weights.output)
        logits += self._biases
        return _stack_with_ones(contexts), logits

    def _get_word_vectors(self, rows: RowIndices) -> Floats:
        """Return the output vectors of `rows`, with their biases as a last column."""
        return np.column_stack([self._weights.output[rows], self._biases[rows]])

    def _score_histories(self, words: list[Term], sizes: list[int]) -> tuple[Floats, Floats]:
        """Return a query for each history of `sizes[i]` items, and its products with all `_get_item_vectors`.

        The products are log probabilities, up to a constant. A history's own items get -inf.
        """
        rows = self.output_vectors.get_vectors(words)[1]
        queries = self._encode_histories(rows, sizes)
        inputs, outputs, summed = np.split(queries[:, :-1], 3, axis=1)
        logits = _compute_scores(inputs, self._weights.output)
        logits += _compute_scores(outputs, self._weights.input)
        logits += self._sum_index.compute_cosines(summed) * np.linalg.norm(summed, axis=1, keepdims=True)
        logits += self._log_priors
        logits[np.arange(len(sizes)).repeat(sizes), rows] = -np.inf
        return queries, logits

    def _encode_histories(self, rows: list[int], sizes: list[int]) -> Floats:
        """Return queries, (len(sizes), 3 * dim + 1), whose product with an item averages three log probabilities.

        A window has no direction, so the history may predict the item, or the item the history (by Bayes' rule).
        Both estimates are noisy for rare items, so the third, from cosine similarity, weighs as much as both together.
        """
        ends = np.cumsum(sizes)
        weights = HISTORY_DECAY ** (ends.repeat(sizes) - 1 - np.arange(len(rows)))
        weights /= np.add.reduceat(weights, ends - sizes).repeat(sizes)
        inputs, outputs = (_sum_weighted(matrix[rows], weights / 4, sizes) for matrix in self._weights[:2])
        directions = l2_normalize(_sum_weighted(self._sum_index.get_unit_vectors(rows), weights, sizes))
        return _stack_with_ones(inputs, outputs, directions * (_INVERSE_TEMPERATURE / 2))

    def _get_item_vectors(self, rows: Any) -> Floats:
        """Return the counterparts of `_encode_histories` for `rows`, with their log priors as a last column."""
        inputs, outputs = (matrix[rows] for matrix in self._weights[:2])
        return np.column_stack([outputs, inputs, self._sum_index.get_unit_vectors(rows), self._log_priors[rows]])

    @cached_property
    def _sampled_softmax(self) -> SampledSoftmax:
        return SampledSoftmax(self.output_vectors.model.provenance.noise[:], self._settings.neg)

    @cached_property
    def _log_priors(self) -> Floats:
        log_counts = np.log(np.maximum(self.output_vectors.counts, 1), dtype=np.float32)
        log_priors = (self._biases + log_counts) / 4 + _POPULARITY_EXPONENT / 2 * log_counts
        return log_priors - log_priors.mean()  # changes no ranking, and the search keeps more precision

    @cached_property
    def _sum_index(self) -> FlatIndex:
        return FlatIndex(self._weights.input, self._weights.output)

    @cached_property
    def _weights(self) -> Any:
        return self.output_vectors.model.weights.materialize()


def _compute_scores(queries: Floats, matrix: Floats) -> Floats:
    with np.errstate(over="ignore", invalid="ignore"):
        if not is_finite(scores := queries @ matrix.T):
            raise W2VError("The model's weights contain NaN or infinity.", "Train it again.")
    return scores


def _stack_with_ones(*matrices: Floats) -> Floats:
    """Concatenate the columns of `matrices` and a column of ones, which multiplies a target's bias."""
    return np.column_stack([*matrices, np.ones(len(matrices[0]), np.float32)])


def _sum_weighted(vectors: Floats, weights: NDArray[Any], sizes: list[int]) -> Floats:
    """Return the sum of `vectors * weights` over each consecutive segment of `sizes[i]` rows."""
    weighted = vectors * weights.astype(np.float32)[:, None]
    return sum_segments(weighted, np.arange(len(vectors)), np.cumsum([0, *sizes])).astype(np.float32)


def _compute_sigmoid_probabilities(logits: Floats, rows: RowIndices) -> Floats:
    """Return `p[rows]`, where `logits = log(p / (1 - p)) + constant` and `p` sums to 1. Overwrites `logits`.

    They are odds as a target is never its own negative. For the many words with small odds `x`, `x - x * x` stands in
    for `x / (1 + x)`, so Newton's method on the constant needs only their two sums.
    """
    best = logits.argmax()
    odds = np.exp(np.subtract(logits, logits[best], out=logits), out=logits)
    row_odds, odds[best] = odds[rows].astype(np.float64), 0
    other_sum = float(odds.sum())
    head = odds[odds > _MAX_TAIL_FRACTION * other_sum].astype(np.float64)
    tail_sum, tail_squares = other_sum - head.sum(), float(odds @ odds) - head @ head
    head, scale = np.append(head, 1), 1 / (1 + other_sum)
    for _ in range(_MAX_NEWTON_STEPS):
        probabilities, linear, quadratic = head / (1 / scale + head), scale * tail_sum, scale * scale * tail_squares
        if (residual := 1 - (total := probabilities.sum() + linear - quadratic)) < 1e-6:
            break
        scale *= 1 + residual / (probabilities @ (1 - probabilities) + linear - 2 * quadratic)
    return (row_odds / (1 / scale + row_odds) / total).astype(np.float32)


def _compute_softmax_probabilities(logits: Floats, rows: RowIndices) -> Floats:
    return _compute_softmax(logits)[rows]


def _compute_softmax(logits: Floats) -> Floats:
    weights = np.exp(logits - logits.max(initial=np.finfo(np.float32).min))  # all -inf if a history has every item
    weights /= max(1, weights.sum())
    return weights
