"""Fit a subword model: select the informative n-grams, regress their vectors, and blend them with the word vectors."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from w2vcli.jit.arrays import allocate_aligned
from w2vcli.model.model import TrainedModel
from w2vcli.model.subwords import SubwordModel
from w2vcli.model.vector_math import l2_normalize, make_slices
from w2vcli.model.weights import Floats, RowSelection
from w2vcli.parallel import run_in_parallel
from w2vcli.subwords.ngram_index import MAX_NGRAM_LENGTH, build_ngram_index
from w2vcli.subwords.regression import compute_ngram_coherence, estimate_ngram_weights, fit_ngram_vectors
from w2vcli.subwords.targets import TargetVectors

_BLOCK_ROWS = 2048
_MIN_NGRAM_WEIGHT, _MIN_MEAN_COHERENCE = 0.01, 0.02
_MIN_NGRAM_COUNT = 100
_L2_PENALTY, _MIN_NGRAM_FRACTION = 0.05, 1 / 3
_STEM_WEIGHT = 0.5
_MAX_PREDICTION_WEIGHT = 1.25
_NGRAMS_FOR_FULL_WEIGHT = 35  # a word of seven or eight letters


def fit_subwords(model: TrainedModel, always: bool = False) -> TrainedModel:
    """Return `model` with its `subwords` fitted.

    `subwords` is None if no n-gram is useful or, unless `always` is set, if the n-grams are uninformative as a whole.
    """
    with threadpool_limits(1):  # a fixed summation order, for reproducibility
        subwords = _fit_subword_model(
            model.select_trained_words(), always, is_imported=model.history.origin == "imported"
        )
    if subwords and subwords.blend is not None:
        is_trained = model.provenance.input_tokens[:] > 0
        rows = np.where(is_trained, is_trained.cumsum() - 1, -1)
        blend = subwords.blend[:-1] if is_trained.all() else RowSelection(subwords.blend, rows).as_array()
        subwords = replace(subwords, blend=blend)
    settings = model.history.settings and replace(model.history.settings, spelling=subwords is not None)
    return replace(model, subwords=subwords, kept_blend=None, history=replace(model.history, settings=settings))


def _fit_subword_model(model: TrainedModel, always: bool, is_imported: bool) -> SubwordModel | None:
    """Fit to a `model` whose words are all trained. The blend has an extra row of zeros, for untrained words."""
    with ThreadPoolExecutor(1) as pool:
        pending_targets = pool.submit(TargetVectors, model)
        index, word_count = build_ngram_index(model.vocabulary.words), len(model.vocabulary)
    targets = pending_targets.result()
    blend = allocate_aligned(word_count + 1, model.weights.dim)
    vectors = blend[:word_count]  # one buffer for the targets, then the predictions, then their blend

    def fill_vectors(compute_rows: Callable[[slice], Floats]) -> None:
        run_in_parallel(lambda rows: np.copyto(vectors[rows], compute_rows(rows)), make_slices(word_count, _BLOCK_ROWS))

    fill_vectors(lambda rows: targets[rows])
    coherence = compute_ngram_coherence(index, vectors)
    if not (always or _is_informative(coherence)):
        return None
    ngram_weights = estimate_ngram_weights(index, coherence)
    if not (is_useful := ngram_weights > _MIN_NGRAM_WEIGHT).any():
        return None
    index = index.select(is_useful)
    if is_imported:
        fill_vectors(lambda rows: l2_normalize(model.weights.input[rows]))
    # Short words, as in Chinese, have few n-grams. At full weight, neighbours would merely share a character.
    ngram_fraction = min(1.0, float(index.ngram_counts.mean() / _NGRAMS_FOR_FULL_WEIGHT))
    l2_penalty = _L2_PENALTY if is_imported else _L2_PENALTY / max(ngram_fraction, _MIN_NGRAM_FRACTION)
    ngram_vectors = fit_ngram_vectors(index, ngram_weights[is_useful], vectors, l2_penalty / targets.confidence)
    hashes = index.hashes.astype(np.int64)
    if is_imported:
        ngram_vectors *= np.median(np.linalg.norm(model.weights.input[:_BLOCK_ROWS].astype(float), axis=1)).item()
        return SubwordModel(1, MAX_NGRAM_LENGTH, ngram_vectors, hashes, stem_weight=_STEM_WEIGHT)
    subword_weight = _MAX_PREDICTION_WEIGHT * ngram_fraction**0.5

    def blend_rows(rows: slice) -> Floats:
        blended = targets.add_mean_direction(rows, targets[rows] + subword_weight * vectors[rows])
        if model.kept_blend is None:
            return blended
        kept = model.kept_blend[rows]
        return np.where(kept.any(axis=1, keepdims=True), kept, blended)

    fill_vectors(blend_rows)
    return SubwordModel(1, MAX_NGRAM_LENGTH, ngram_vectors, hashes, blend, _STEM_WEIGHT)


def _is_informative(coherence: Floats) -> bool:
    """Return whether the mean `coherence` exceeds what chance gives for this number of n-grams."""
    return len(coherence) >= _MIN_NGRAM_COUNT and bool(
        coherence.mean() > _MIN_MEAN_COHERENCE + 1 / len(coherence) ** 0.5
    )
