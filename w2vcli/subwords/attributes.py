"""Regress items' vectors on their attributes: infer the vectors of new items, and improve those of rare ones."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2vcli.model.attributes import BLENDED, INFERRED, NEW, ItemAttributes
from w2vcli.model.model import TrainedModel
from w2vcli.model.provenance import INFERRED_TOKENS
from w2vcli.model.vector_math import l2_normalize
from w2vcli.model.vocabulary import Vocabulary
from w2vcli.model.weights import Floats, Weights
from w2vcli.subwords.ngram_index import NgramIndex
from w2vcli.subwords.planning import carry_over_subwords
from w2vcli.subwords.regression import compute_ngram_coherence, estimate_ngram_weights, fit_ngram_vectors
from w2vcli.subwords.targets import compute_effective_counts

_L2_PENALTY, _HALF_CONFIDENCE_COUNT, _SWEEP_COUNT = 0.15, 5, 12
_NO_TARGET_PENALTY = 1e12
"""With this noise variance, an item does not affect the regression and only receives its prediction."""
_MIN_FEATURE_WEIGHT = 1e-3
_HOLD_OUT_STRIDE = 5
_MAX_PRIOR_COUNT, _COSINE_FOR_MAX_PRIOR = 10, 0.4
"""Attributes that predict held-out vectors with this cosine weigh as much as this many events."""
_PREDICTED_NORM = 0.8
"""Relative to the median trained row. A ridge prediction is shorter, by a factor that varies with its features."""


class AttributeFit(NamedTuple):
    model: TrainedModel
    inferred_count: int
    blended_count: int
    skipped_items: list[str]
    """The untrained items that share no feature with a trained item, and so have no vector."""
    held_out_cosine: float


def fit_attributes(model: TrainedModel) -> AttributeFit:
    """Apply `model.attributes` to the weights. An item outside the vocabulary is appended to it.

    An item's vector is written when its row of the table is new, and once more when it is first trained.
    """
    assert model.attributes
    table, items, states = model.attributes, model.attributes.parse_items(), model.attributes.states[:].copy()
    word_rows = model.vocabulary.index
    rows = np.array([word_rows.get(item, -1) for item in items.words], np.intp)
    tokens = np.where(rows >= 0, model.provenance.input_tokens[:][rows], 0)
    is_trained = tokens > INFERRED_TOKENS
    if not is_trained.any():
        skipped_model = replace(model, attributes=table.with_status(False, table.appended_count))
        return AttributeFit(skipped_model, 0, 0, items.words, 0.0)

    index, counts = _build_feature_index(table, items, is_trained), _count_events(model)[rows]
    confidence = is_trained * counts / (counts + _HALF_CONFIDENCE_COUNT)
    vectors = np.hstack([matrix[rows] for matrix in model.weights[:2] if matrix is not None])
    mean = np.average(vectors, axis=0, weights=confidence).astype(np.float32)
    vectors -= mean
    targets = l2_normalize(vectors)
    is_held_out = is_trained & (is_trained.cumsum() % _HOLD_OUT_STRIDE == 0)
    held_out_predictions = _predict_vectors(index, targets, confidence * ~is_held_out)[is_held_out]
    cosine = float(np.vecdot(held_out_predictions, targets[is_held_out]).sum() / max(1, is_held_out.sum()))
    predictions = _predict_vectors(index, targets, confidence)
    predictions *= _PREDICTED_NORM * np.median(np.linalg.norm(vectors[is_trained], axis=1))

    is_predictable = np.diff(index.starts) > 0
    is_blended = is_trained & (states != BLENDED)
    is_inferred = ~is_trained & is_predictable & ((states == NEW) | (tokens == 0))
    prior_count = _MAX_PRIOR_COUNT * np.clip(cosine / _COSINE_FOR_MAX_PRIOR, 0, 1) ** 2
    vectors += (predictions - vectors) * np.where(is_trained, prior_count / (prior_count + counts), 1)[:, None]
    vectors += mean
    states[is_blended], states[is_inferred] = BLENDED, INFERRED

    new_items = items.select(is_appended := is_inferred & (rows < 0))
    rows[is_appended] = len(model.vocabulary) + np.arange(len(new_items))
    is_written = is_blended | is_inferred
    model = _write_rows(model, new_items.words, rows[is_written], vectors[is_written], rows[is_inferred])
    table = table._replace(states=states).with_status(False, table.appended_count + len(new_items))
    skipped_items = items.select(~is_predictable & (tokens == 0)).words
    counts_by_outcome = int(is_inferred.sum()), int(is_blended.sum())
    return AttributeFit(replace(model, attributes=table), *counts_by_outcome, skipped_items, cosine)


def _count_events(model: TrainedModel) -> Floats:
    """Return the number of independent observations of each word. A node has its edges, however long the walks are."""
    counts = compute_effective_counts(model.provenance)
    if model.corpus and model.corpus.kind == "graph":
        return counts * min(1.0, max(1, model.corpus.edges) / model.corpus.tokens)
    return counts


def _build_feature_index(table: ItemAttributes, items: Vocabulary, is_trained: NDArray[np.bool_]) -> NgramIndex:
    """Index the features of trained items, as the regression's n-grams."""
    hashes, feature_ids = np.unique(table.features[:], return_inverse=True)
    item_counts = np.bincount(feature_ids[is_trained.repeat(items.counts)], minlength=len(hashes))
    is_shared = np.bincount(feature_ids) > 1
    starts = np.append(0, items.counts.cumsum())
    index = NgramIndex(hashes.astype(np.uint32), item_counts, starts, feature_ids.astype(np.int32), items.counts)
    index = index.select(is_shared & (item_counts > 0))
    return index._replace(ngram_counts=np.diff(index.starts))


def _predict_vectors(index: NgramIndex, targets: Floats, confidence: NDArray[Any]) -> Floats:
    """Return a unit vector for each item, from a regression on the `targets` whose `confidence` is positive."""
    has_target = confidence > 0
    vectors = targets * has_target[:, None]
    feature_ids = index.ngram_ids[has_target.repeat(np.diff(index.starts))]
    index = index._replace(word_counts=np.bincount(feature_ids, minlength=len(index.hashes)))
    weights = estimate_ngram_weights(index, compute_ngram_coherence(index, vectors)).clip(_MIN_FEATURE_WEIGHT)
    penalties = np.where(has_target, _L2_PENALTY / np.maximum(confidence, 1e-6), _NO_TARGET_PENALTY)
    fit_ngram_vectors(index, weights, vectors, penalties.astype(np.float32), _SWEEP_COUNT)
    return l2_normalize(vectors * (np.diff(index.starts) > 0)[:, None])


def _write_rows(
    model: TrainedModel, new_words: list[str], rows: NDArray[np.intp], vectors: Floats, inferred_rows: NDArray[np.intp]
) -> TrainedModel:
    """Return `model` with `new_words` appended, and `vectors` (input and output side by side) in `rows`."""
    word_count, dim = len(model.vocabulary) + len(new_words), model.weights.dim

    def pad_rows(array: Any) -> Any:
        return None if array is None else np.pad(array[:], [(0, len(new_words))] + [(0, 0)] * (len(array.shape) - 1))

    weights = Weights(*map(pad_rows, model.weights))
    provenance = model.provenance.pad_to(word_count)
    weights.input[rows], provenance.input_tokens[inferred_rows] = vectors[:, :dim], INFERRED_TOKENS
    if weights.output is not None and weights.bias is not None:
        # An inferred item gets the prior probability of the rarest trained item.
        trained_rows = np.flatnonzero(provenance.output_tokens > INFERRED_TOKENS)
        rarest_row = trained_rows[provenance.counts[trained_rows].argmin()]
        weights.output[rows], provenance.output_tokens[inferred_rows] = vectors[:, dim:], INFERRED_TOKENS
        weights.bias[inferred_rows] = weights.bias[rarest_row]
        provenance.noise[inferred_rows] = provenance.noise[rarest_row]
    is_changed = np.zeros(word_count, bool)
    is_changed[rows] = True
    new_lines = Vocabulary.from_words(new_words, np.zeros(len(new_words))).tsv
    extended = replace(
        model,
        vocabulary=Vocabulary(model.vocabulary.tsv + new_lines),
        weights=weights,
        provenance=provenance,
        subwords=None,  # a fitted blend is out of date, so the subword fit runs again
    )
    return carry_over_subwords(model, extended, is_changed)
