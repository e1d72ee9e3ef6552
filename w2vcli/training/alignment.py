"""Rotate a new model onto an earlier one, so that vectors which were stored elsewhere stay comparable."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from w2vcli.errors import UsageError, W2VError
from w2vcli.messages import Option
from w2vcli.model.alignment import AlignmentTarget
from w2vcli.model.model import TrainedModel
from w2vcli.model.vector_math import compute_procrustes_axes, l2_normalize
from w2vcli.model.weights import Floats
from w2vcli.progress import Reporter
from w2vcli.storage.directory import open_trained
from w2vcli.training.planning import Plan

_MIN_SHARED_WORDS, _MAX_SHARED_WORDS = 3, 20_000
_OPTION = Option("align_to")


def open_reference_model(path: Path) -> TrainedModel:
    """Return the words of the model in `path` that have a vector. Raises W2VError if it is not a trained model."""
    if path.is_file():
        raise UsageError(t"{_OPTION} needs a model directory, and {path} is a file.", "Convert it with `w2v import`.")
    try:
        return open_trained(path, mmap=True).select_trained_words()
    except W2VError as error:
        raise W2VError(t"{_OPTION} cannot use {path}: {error}") from error


def create_alignment_target(reference: TrainedModel, plan: Plan) -> AlignmentTarget:
    """Return a copy of the vectors of `reference` for the most frequent words that `plan` will train.

    Raises W2VError if the dimensions differ, or too few words are shared.
    """
    if (dim := reference.weights.dim) != plan.settings.dim:
        raise UsageError(
            t"The model of {_OPTION} has {dim} dimensions, and this run has {plan.settings.dim}.",
            t"Pass {Option('dim', dim)}.",
        )
    index = reference.vocabulary.index
    reference_rows = np.array([index.get(word, -1) for word in plan.model.vocabulary.words], np.intp)
    rows = np.flatnonzero((reference_rows >= 0) & (plan.provenance.input_tokens > 0))
    if len(rows) < _MIN_SHARED_WORDS:
        raise W2VError(
            t"The model of {_OPTION} shares {len(rows)} words with this corpus, and a rotation needs at least "
            t"{_MIN_SHARED_WORDS}.",
            "Name an earlier model of the same words or items.",
        )
    rows = np.sort(rows[np.argsort(-plan.provenance.counts[rows], kind="stable")[:_MAX_SHARED_WORDS]])
    return AlignmentTarget(rows.astype(np.int64), _get_unit_vectors(reference, reference_rows[rows]))


def align_model(model: TrainedModel, reporter: Reporter) -> TrainedModel:
    """Return `model` with every matrix rotated onto `model.alignment`, or unchanged if that is None."""
    if model.alignment is None:
        return model
    from threadpoolctl import threadpool_limits

    rows, targets = model.alignment.rows[:].clip(0, len(model.vocabulary) - 1), model.alignment.vectors[:]
    sources = _get_unit_vectors(model, rows)
    with threadpool_limits(1):  # a fixed summation order, for reproducibility
        source_axes, covariances, target_axes = compute_procrustes_axes(sources.T.astype(float) @ targets)
        rotation = (source_axes @ target_axes.T).astype(np.float32)

        def rotate_matrix(matrix: Any) -> Any:
            return None if matrix is None else matrix[:] @ rotation

        weights, subwords = model.weights, model.subwords
        aligned = replace(
            model,
            weights=weights._replace(input=rotate_matrix(weights.input), output=rotate_matrix(weights.output)),
            subwords=subwords
            and replace(subwords, rows=rotate_matrix(subwords.rows), blend=rotate_matrix(subwords.blend)),
            kept_blend=rotate_matrix(model.kept_blend),
            alignment=None,
        )
    reporter.log_info(
        f"Aligned on {len(rows):,} shared words. Their mean cosine with their earlier vectors is "
        f"{covariances.sum() / len(rows):.2f}."
    )
    return aligned


def _get_unit_vectors(model: TrainedModel, rows: NDArray[Any]) -> Floats:
    """Return the default vectors of `rows`, without subwords: those are fitted later, in the input matrix's space."""
    vectors, output = model.weights.input[rows], model.weights.output
    return l2_normalize(vectors + output[rows] if output is not None and model.default_vectors == "sum" else vectors)
