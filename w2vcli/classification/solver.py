"""A one-versus-rest linear SVM on scaled n-grams and summed word vectors, trained a chunk at a time."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2vcli.classification.dataset import ArrayFile, ArrayLocations, Chunk
from w2vcli.classification.feature_space import FeatureSpace
from w2vcli.classification.features import compute_scores, process_records
from w2vcli.classification.kernels.layout import COUNT_LABELS, TRAIN, SolverState
from w2vcli.classification.records import RaggedArray
from w2vcli.model.vector_math import make_slices
from w2vcli.model.weights import Floats

MAX_EPOCH_COUNT = 30
_MIN_EPOCH_COUNT = 3
_STOPPING_TOLERANCE = 0.005  # relative improvement of the held-out loss in one epoch
_LABEL_SMOOTHING = 2.0  # pseudo-occurrences of each feature, spread over the labels in proportion to their frequency


class Hyperparameters(NamedTuple):
    cost: float = 0.64
    """The SVM's C: the inverse of the regularisation strength."""
    vector_weight: float = 0.25
    """The length of a record's summed word vectors, relative to its n-grams."""
    character_fraction: float = 0.5
    """The part of the n-grams' squared length that goes to character n-grams."""
    relevance_exponent: float = 0.5
    """A feature's squared scale is its squared IDF times this power of its relevance to the labels."""


class Split(NamedTuple):
    """Holds out the records whose hash, as a fraction, is in [start, end). Duplicates are therefore never separated."""

    start: float = 0.0
    end: float = 0.0

    def find_held_out(self, chunk: Chunk) -> NDArray[np.bool_]:
        fractions = (chunk.record_hashes >> 32) / 2**32
        return (self.start <= fractions) & (fractions < self.end)


class HeldOutScores(NamedTuple):
    """Both have the shape (record_count, label_count)."""

    scores: Floats
    targets: NDArray[np.bool_]


class FeatureStatistics:
    """How often each feature occurs in the training records of `split`, and how much it says about their labels."""

    def __init__(self, space: FeatureSpace, split: Split) -> None:
        self.space, self.split, self.record_count = space, split, 0
        weights, sum_of_squares, held_out = space.allocate_weights(dim=0), 0.0, []
        for _, chunk, features in space.iter_chunks():
            is_held_out = split.find_held_out(chunk)
            selected = np.flatnonzero(~is_held_out)
            held_out.append([array.take(np.flatnonzero(is_held_out)) for array in (chunk.tokens, chunk.labels)])
            process_records(COUNT_LABELS, features, weights, selected, chunk.labels)
            vector_sums = features.vector_sums.reshape(chunk.tokens.record_count, features.dim)
            sum_of_squares += float(np.einsum("ij,ij->i", vector_sums, vector_sums)[selected].sum())
            self.record_count += len(selected)
        held_out_tokens, self.held_out_labels = map(RaggedArray.concatenate, zip(*held_out, strict=True))
        self.held_out_features = space.extract_features(held_out_tokens)
        self.vector_norm = (sum_of_squares / self.record_count) ** 0.5
        self._counts = weights.rows[:, space.label_count].copy()
        self._relevance = _compute_relevance(weights.rows[:, : space.label_count])
        idf = np.log((1 + self.record_count) / (1 + self._counts)).clip(min=0) + 1
        self._squared_idf = idf * idf * (self._counts > 0)

    def compute_squared_scales(self, hyperparameters: Hyperparameters) -> Floats:
        """Return each feature's squared scale. Their sum over a training record is 1 on average."""
        unnormalized = self._squared_idf * self._relevance**hyperparameters.relevance_exponent
        squared_scales, fraction = np.zeros_like(unnormalized), hyperparameters.character_fraction
        is_word_ngram = np.arange(len(unnormalized)) >= self.space.character_row_count
        for multiplicities, expected_sum in (self.space.character_counts, fraction), (is_word_ngram, 1 - fraction):
            part = unnormalized * multiplicities
            if actual_sum := float((part * self._counts).sum()) / self.record_count:
                squared_scales += part * (expected_sum / actual_sum)
        return squared_scales


def _compute_relevance(label_counts: Floats) -> Floats:
    """Return the KL divergence of each feature's smoothed label distribution from that of all features."""
    prior = label_counts.sum(axis=0, dtype=np.float64) + 1e-3
    prior = (prior / prior.sum()).astype(np.float32)
    divergences = np.empty(len(label_counts), np.float32)
    for rows in make_slices(len(label_counts), max(1, 2**16 // len(prior))):
        counts = label_counts[rows] + _LABEL_SMOOTHING * prior
        probabilities = counts / np.einsum("ij->i", counts)[:, None]
        divergences[rows] = np.einsum("ij,ij->i", probabilities, np.log(probabilities / prior))
    return divergences.clip(min=1e-6)


class Solver:
    """Dual coordinate descent. Between epochs, the non-zero dual variables of each chunk are kept on disk."""

    def __init__(self, statistics: FeatureStatistics, hyperparameters: Hyperparameters, seed: int) -> None:
        self.space, self._split, self.epoch_count = statistics.space, statistics.split, 0
        self._held_out = statistics.held_out_features, statistics.held_out_labels
        self._dual_penalty, self._random = 0.5 / hyperparameters.cost, np.random.default_rng(seed)
        self.vector_scale = hyperparameters.vector_weight / statistics.vector_norm if statistics.vector_norm else 0.0
        self.weights = self.space.allocate_weights(self.space.vector_table.dim if self.vector_scale else 0)
        self.weights.rows[:, self.space.label_count] = statistics.compute_squared_scales(hyperparameters)
        self._row_counts = np.zeros(self.space.character_row_count, np.int32)
        self._dual_file, self._dual_locations = ArrayFile(self.space.scratch_directory), dict[int, ArrayLocations]()

    def run_epoch(self, includes_held_out: bool = False) -> None:
        """Visit each training record once, in a random order."""
        dual_file = ArrayFile(self.space.scratch_directory)
        for index, chunk, features in self.space.iter_chunks(self._random):
            duals = np.zeros(chunk.tokens.record_count * self.space.label_count, np.float32)
            squared_norms = np.zeros(chunk.tokens.record_count, np.float32)
            if self.epoch_count:
                nonzero, values, squared_norms[:] = self._dual_file.read(self._dual_locations[index])
                duals[nonzero] = values
            selected = self._random.permutation(np.flatnonzero(~self._split.find_held_out(chunk) | includes_held_out))
            process_records(
                TRAIN,
                features,
                self.weights,
                selected,
                chunk.labels,
                vector_scale=self.vector_scale,
                dual_penalty=self._dual_penalty,
                state=SolverState(duals, squared_norms, len(self._row_counts), self._row_counts),
            )
            nonzero = np.flatnonzero(duals > 0).astype(np.int32)
            self._dual_locations[index] = dual_file.append(nonzero, duals[nonzero], squared_norms)
        self._dual_file, self.epoch_count = dual_file, self.epoch_count + 1

    def run_until_converged(self, on_epoch: Callable[[], None]) -> HeldOutScores:
        """Run epochs until the squared hinge loss of the held-out records stops changing, and return their scores."""
        previous_loss = np.inf
        while True:
            self.run_epoch()
            on_epoch()
            if self.epoch_count < _MIN_EPOCH_COUNT - 1:
                continue
            held_out = self._score_held_out()
            loss = np.square((1 - np.where(held_out.targets, held_out.scores, -held_out.scores)).clip(min=0)).sum()
            if abs(previous_loss - loss) <= _STOPPING_TOLERANCE * loss or self.epoch_count == MAX_EPOCH_COUNT:
                return held_out
            previous_loss = loss

    def _score_held_out(self) -> HeldOutScores:
        features, labels = self._held_out
        scores = compute_scores(features, self.weights, np.arange(labels.record_count), self.vector_scale)
        return HeldOutScores(scores, labels.to_indicators(self.space.label_count))
