"""Measure how well vectors separate labels, against baselines that use no vectors."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from w2vcli.errors import W2VError
from w2vcli.evaluation.logistic_regression import fit_and_predict
from w2vcli.evaluation.results import TaskEvaluation
from w2vcli.evaluation.sampling import LabelledSample
from w2vcli.evaluation.tf_idf import compute_character_features, compute_word_features
from w2vcli.inference.keyed_vectors import KeyedVectors
from w2vcli.inference.text_encoder import TextEncoder
from w2vcli.messages import Option
from w2vcli.model.vector_math import l2_normalize
from w2vcli.model.weights import Floats
from w2vcli.parallel import map_in_parallel
from w2vcli.search.all_pairs import find_all_neighbours, mark_other_rows
from w2vcli.search.flat_index import FlatIndex
from w2vcli.search.topk.sparse import search_sparse_product

LabelMatrix = NDArray[np.bool_]
"""Shape (record_count, label_count)."""

_MAX_LABELS = 1000
_MAX_BASELINE_QUERIES = 2000
_MAX_BASELINE_CHARACTERS = 5_000_000


def score_labels(
    corpus_name: str, sample: LabelledSample, n: int, keyed_vectors: KeyedVectors, encoder: TextEncoder
) -> TaskEvaluation:
    """Return precision at `n` and classification accuracy on `sample`, for its vectors and for each baseline."""
    label_matrix = _binarize_labels(corpus_name, sample.labels)
    vectors, n = l2_normalize(encoder.encode_corpus(sample.corpus, None)), min(n, len(label_matrix) - 1)
    if not (is_covered := vectors.any(axis=1)).any():
        raise W2VError(
            f"No record of {corpus_name} has a word that the model knows.",
            t"Name the text column with {Option('field')}.",
        )

    def iter_jobs() -> Iterator[Callable[[], tuple[str, dict[str, float]]]]:
        """Python code that holds the GIL computes the features, while the kernels of the earlier jobs run."""
        yield lambda: ("model", _score_vectors(vectors, is_covered, label_matrix, n))
        for method, features in _iter_tf_idf_features(sample.texts, keyed_vectors):
            yield partial(_score_baseline, method, features, label_matrix, n)

    methods = dict(map_in_parallel(lambda job: job(), iter_jobs()))
    train_labels, test_labels = label_matrix[0::2], label_matrix[1::2]
    methods["commonest label"] = {
        "precision": float(label_matrix.mean(axis=0).max()),
        "accuracy": _compute_accuracy(np.broadcast_to(train_labels.mean(axis=0), test_labels.shape), test_labels),
    }
    return TaskEvaluation(
        corpus_name, "labels", methods["model"]["precision"], int(is_covered.sum()), len(vectors), n, methods
    )


def _binarize_labels(corpus_name: str, records: list[set[str]]) -> LabelMatrix:
    labels = {label: column for column, label in enumerate(sorted(set().union(*records)))}
    if not 2 <= len(labels) <= min(_MAX_LABELS, len(records) // 2):
        raise W2VError(
            f"{corpus_name} has {len(labels):,} labels for {len(records):,} distinct records. Evaluation requires "
            f"2 to {_MAX_LABELS:,} labels, and at least twice as many records.",
            t"Check the column named by {Option('labels')}.",
        )
    label_matrix = np.zeros((len(records), len(labels)), bool)
    rows = np.arange(len(records)).repeat(list(map(len, records)))
    label_matrix[rows, [labels[label] for record in records for label in record]] = True
    return label_matrix


def _iter_tf_idf_features(texts: list[str], keyed_vectors: KeyedVectors) -> Iterator[tuple[str, csr_array]]:
    """Yield each baseline's name and features. Ids get no character baseline."""
    words = list(map(keyed_vectors.lookup.rules.tokenize, texts))
    token_count = sum(map(len, words))
    if token_count > 1.5 * len(texts):  # single-word records share no words
        yield "TF-IDF of words", compute_word_features(words)
    if keyed_vectors.model.kind == "text" and token_count and sum(map(len, texts)) <= _MAX_BASELINE_CHARACTERS:
        is_dense_script = sum(len(word) for text in words for word in text) < 3 * token_count
        yield "TF-IDF of characters", compute_character_features(texts, (1, 2) if is_dense_script else (3, 4))


def _score_vectors(vectors: Floats, is_covered: NDArray[np.bool_], labels: LabelMatrix, n: int) -> dict[str, float]:
    neighbours = find_all_neighbours(FlatIndex(vectors), n)[0]
    precision = _compute_precision(neighbours, labels) * is_covered
    return {"precision": float(precision.mean()), "accuracy": _evaluate_classifier(csr_array(vectors), labels)}


def _score_baseline(method: str, features: csr_array, labels: LabelMatrix, n: int) -> tuple[str, dict[str, float]]:
    """Return `method` and its metrics. Sparse products are too slow to find the neighbours of all records."""
    neighbours = search_sparse_product(features[:_MAX_BASELINE_QUERIES], features.T.tocsr(), n + 1)
    precision = _compute_precision(neighbours[mark_other_rows(neighbours)].reshape(-1, n), labels)
    return method, {"precision": float(precision.mean()), "accuracy": _evaluate_classifier(features, labels)}


def _compute_precision(neighbours: NDArray[np.integer], label_matrix: LabelMatrix) -> NDArray[np.float64]:
    """Return, for each row of `neighbours`, the fraction of them that share a label with that record."""
    query_labels = label_matrix[: len(neighbours)]
    return np.mean([(query_labels & label_matrix[column]).any(axis=1) for column in neighbours.T], axis=0)


def _evaluate_classifier(features: csr_array, label_matrix: LabelMatrix) -> float:
    """Return the accuracy on the odd rows of a logistic regression that is fitted to the even rows."""
    return _compute_accuracy(fit_and_predict(features[0::2], label_matrix[0::2], features[1::2]), label_matrix[1::2])


def _compute_accuracy(scores: NDArray[Any], label_matrix: LabelMatrix) -> float:
    """Return the accuracy of predicting the top k of `scores` for a record with k labels. It equals micro-F1."""
    ranked = np.take_along_axis(label_matrix, np.argsort(-scores, axis=1, kind="stable"), axis=1)
    return float(ranked[np.arange(label_matrix.shape[1]) < label_matrix.sum(axis=1, keepdims=True)].mean())
