"""Train a `LinearClassifier` from labelled records, with no settings to choose."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from w2vcli.classification.dataset import CHUNK_SCORE_COUNT, MAX_STORED_HASH_COUNT, Dataset, LabeledBatch
from w2vcli.classification.feature_space import FeatureSpace, get_max_row_count
from w2vcli.classification.features import NO_VECTORS, find_words
from w2vcli.classification.kernels.layout import VectorTable
from w2vcli.classification.linear import LinearClassifier
from w2vcli.classification.solver import FeatureStatistics, Solver, Split
from w2vcli.classification.tuning import Trial, evaluate_trial, tune_hyperparameters
from w2vcli.jit.hashtable import KeyIndex
from w2vcli.model.vector_math import make_slices
from w2vcli.model.weights import Floats

_MAX_HELD_OUT_COUNT, _MAX_HELD_OUT_FRACTION = 10_000, 0.1
_MAX_THREAD_COUNT, _MAX_TUNING_BYTES = 4, 2**29  # each thread has its own weights
_FOLDING_BATCH_SIZE = 2**18  # words times the width of a row


class WordVectors(NamedTuple):
    words: pa.StringArray
    """Distinct, with the most frequent first."""
    get_weighted_vectors: Callable[[NDArray[np.integer]], Floats]
    """Maps indices of `words` to (index_count, dim + 1): each word's vector times its weight, and then its weight."""


def train_classifier(
    batches: Iterable[LabeledBatch],
    vectors: WordVectors,
    *,
    thread_count: int = 1,
    seed: int = 1,
    scratch_directory: Path | None = None,
    on_epoch: Callable[[], None] = lambda: None,
) -> LinearClassifier:
    """Train a classifier, choosing its hyperparameters, epoch count and calibration on held-out records.

    Args:
        batches: the records, which are read once.
        vectors: word vectors. They are folded into the result, which does not need them afterwards.
        thread_count: threads for feature extraction and the hyperparameter search. The result does not depend on it.
        seed: seeds the order of the records.
        scratch_directory: for temporary files of about 8 bytes per token, plus at most 1 GB.
        on_epoch: called after each epoch of each trial, from any thread.

    Raises:
        W2VError: if the records have fewer than 2 distinct labels, or more than `MAX_LABEL_COUNT`.
    """
    vocabulary, dim = KeyIndex.from_keys(vectors.words), vectors.get_weighted_vectors(np.arange(0)).shape[1] - 1
    dataset = Dataset(batches, vocabulary, dim, scratch_directory, seed)
    # The classifier stores a row for each word with a vector, so the rarest words of a huge vocabulary are left out.
    if len(vocabulary) > (max_word_count := get_max_row_count(len(dataset.labels))):
        vocabulary = KeyIndex.from_keys(vectors.words[:max_word_count])
    vector_table, mean_vector = _build_vector_table(vectors, find_words(vocabulary, dataset.words), dataset.word_counts)
    space = FeatureSpace(dataset, 1, vector_table, thread_count)
    trial = _tune_in_threads(space, dataset.is_multilabel, seed, thread_count, on_epoch)
    if len(dataset) > 1:
        vector_table = vector_table if trial.hyperparameters.vector_weight else NO_VECTORS
        space = FeatureSpace(dataset, len(dataset), vector_table, thread_count)
    solver, trial = _fit_final_model(dataset, space, trial, seed, on_epoch)
    words, word_rows = _fold_words(vocabulary, vectors, mean_vector, solver)
    return LinearClassifier.from_weights(
        labels=dataset.labels,
        is_multilabel=dataset.is_multilabel,
        calibration=trial.calibration,
        summary=_summarize_training(dataset, trial),
        buckets=space.buckets,
        words=words,
        row_blocks=[solver.weights.rows[:, : space.label_count + 1], word_rows],
        bias=solver.weights.dense_rows[-1, : space.label_count],
        record_hashes=dataset.record_hashes,
        has_sampled_hashes=len(dataset.record_hashes) == MAX_STORED_HASH_COUNT,
    )


def _build_vector_table(
    vectors: WordVectors, vocabulary_ids: NDArray[np.int32], word_counts: NDArray[np.int64]
) -> tuple[VectorTable, Floats]:
    """Return the centred vectors of the dataset's words, and the mean that was subtracted from them."""
    has_vector = vocabulary_ids >= 0
    table, counts = vectors.get_weighted_vectors(vocabulary_ids[has_vector]), word_counts[has_vector]
    sums = np.einsum("i,ij->j", counts.astype(np.float32), table)
    mean_vector = sums[:-1] / (sums[-1] or 1)
    vector_indices = np.where(has_vector, has_vector.cumsum() - 1, -1).astype(np.int32)
    centered = _center_vectors(table, mean_vector)
    return VectorTable(centered.shape[1], centered, vector_indices), mean_vector


def _center_vectors(table: Floats, mean_vector: Floats) -> Floats:
    """Subtract the weighted mean from weighted vectors, and pad them with zeros to a multiple of 8 columns."""
    centered = np.zeros((len(table), -(-len(mean_vector) // 8) * 8), np.float32)
    np.multiply(table[:, -1:], -mean_vector, out=centered[:, : len(mean_vector)])
    centered[:, : len(mean_vector)] += table[:, :-1]
    return centered


def _tune_in_threads(
    space: FeatureSpace, is_multilabel: bool, seed: int, thread_count: int, on_epoch: Callable[[], None]
) -> Trial:
    is_cancelled = threading.Event()

    def check_cancelled() -> None:
        if is_cancelled.is_set():
            raise CancelledError
        on_epoch()

    weight_bytes = 4 * max(1, len(space.buckets)) * space.label_count
    executor = ThreadPoolExecutor(min(thread_count, _MAX_THREAD_COUNT, max(1, _MAX_TUNING_BYTES // weight_bytes)))
    try:
        return tune_hyperparameters(space, is_multilabel, seed, executor, check_cancelled)
    finally:  # after Ctrl-C, running trials end with their current epoch
        is_cancelled.set()
        executor.shutdown(cancel_futures=True)


def _fit_final_model(
    dataset: Dataset, space: FeatureSpace, trial: Trial, seed: int, on_epoch: Callable[[], None]
) -> tuple[Solver, Trial]:
    """Train on all records. If `trial` saw only a sample, stop and calibrate on a new held-out part of the dataset."""
    max_count = min(_MAX_HELD_OUT_COUNT, CHUNK_SCORE_COUNT // space.label_count)
    split = Split(0, min(_MAX_HELD_OUT_FRACTION, max_count / dataset.record_count))
    held_out_count = sum(int(split.find_held_out(dataset[index]).sum()) for index in range(len(dataset)))
    # Duplicates share a hash, so a dataset of few distinct texts may have no usable split.
    if len(dataset) == 1 or not 0 < held_out_count <= min(4 * max_count, dataset.record_count // 2):
        solver = Solver(FeatureStatistics(space, Split()), trial.hyperparameters, seed)
        for _ in range(trial.epoch_count + 2):
            solver.run_epoch()
            on_epoch()
        return solver, trial
    solver = Solver(FeatureStatistics(space, split), trial.hyperparameters, seed)
    held_out = solver.run_until_converged(on_epoch)
    solver.run_epoch(includes_held_out=True)
    return solver, evaluate_trial(trial.hyperparameters, solver.epoch_count, held_out, dataset.is_multilabel)


def _fold_words(
    vocabulary: KeyIndex, vectors: WordVectors, mean_vector: Floats, solver: Solver
) -> tuple[pa.StringArray, Floats]:
    """Return the vocabulary and the frequent words, and a row for each: that of its features plus its vector."""
    weights, vector_count = solver.weights, len(vocabulary)
    vocabulary.add(solver.space.frequent_words)
    words = vocabulary.keys
    folded = np.empty((len(words), weights.label_count + 1), np.float32)
    for batch in make_slices(len(words), max(1, _FOLDING_BATCH_SIZE // max(weights.row_width, 32))):
        features = solver.space.extract_word_features(words[batch])
        rows, has_rows = (
            np.zeros((len(features.hashes), weights.row_width), np.float32),
            np.diff(features.row_offsets) > 0,
        )
        rows[has_rows] = np.add.reduceat(weights.rows[features.rows], features.row_offsets[:-1][has_rows])
        if weights.dim and len(indices := np.arange(*batch.indices(vector_count))):
            word_vectors = _center_vectors(vectors.get_weighted_vectors(indices), mean_vector)
            rows[: len(indices)] += word_vectors @ weights.dense_rows[:-1] * solver.vector_scale
        folded[batch] = rows[:, : weights.label_count + 1]
    return words, folded


def _summarize_training(dataset: Dataset, trial: Trial) -> dict[str, Any]:
    return {
        "records": dataset.record_count,
        "held_out_records": trial.held_out_count,
        "held_out_accuracy": trial.accuracy,
        "epochs": trial.epoch_count,
        **trial.hyperparameters._asdict(),
    }
