"""Derive the fields that format 1 did not store. A directory is migrated in memory as it is read, never rewritten."""

import os
from typing import Any, cast

import numpy as np

from w2vcli.model.model import History
from w2vcli.model.provenance import Provenance, compute_negative_distribution
from w2vcli.model.vocabulary import Vocabulary
from w2vcli.model.weights import Weights
from w2vcli.storage.arrays import Arrays, CheckedRows


def migrate_manifest(data: dict[str, Any]) -> dict[str, Any]:
    if data["format"] == 1 and data["corpus"] is not None:
        data["corpus"] |= {"kind": "text", "nodes": 0, "edges": 0}
    return data


def migrate_state(state: Arrays, word_count: int) -> Arrays:
    """Return a checkpoint's `state` in the current layout. Format 1 had one rate factor for all pre-existing rows."""
    if (inherited := state.get("loop/inherited")) is None:
        return state
    if inherited.shape != (4,) or not ((inherited >= 0) & (inherited < 1e18)).all():
        raise ValueError("loop/inherited is invalid")
    factors = np.where(np.arange(word_count) < inherited[:2, None], inherited[2], 1).astype(np.float32)
    run_id = np.array([int.from_bytes(os.urandom(8)) >> 1], np.int64)
    new_arrays = {
        "rate_factors": factors,
        "scale": inherited[3:],
        "given": np.zeros(2),
        "run": run_id,
        "replicas": 0 * run_id,
    }
    return {**state, **{f"loop/{name}": array for name, array in new_arrays.items()}}


def infer_provenance(vocabulary: Vocabulary, weights: Weights, history: History) -> Provenance:
    """Estimate the provenance of weights that have none: format 1, or a file from Keras's `save_weights`."""
    counts, settings = vocabulary.counts, history.settings
    if history.origin == "imported" and not counts.any() and weights.output is None:
        return Provenance.create_imported(len(counts))
    is_trained = counts > 0
    if history.origin == "trained" and weights.output is not None:
        # Output rows start at zero, and stay so for a word that the corpus lacked.
        is_trained = (output := cast(CheckedRows, weights.output).raw)[:, 0] != 0
        is_trained[~is_trained] = output[~is_trained].any(axis=1)
        counts = np.maximum(counts, 1) * is_trained
    tokens = np.float32(counts.sum()) * is_trained
    negative_rates = (
        compute_negative_distribution(counts, settings.noise_exponent) * settings.negatives_per_target
        if settings
        else is_trained
    )
    input_tokens = tokens.copy()
    if history.origin != "trained" and not is_trained.all():  # imported words come first, and have no counts
        imported_count = np.flatnonzero(~is_trained)[-1] + 1
        input_tokens[:imported_count] += Provenance.create_imported(imported_count).input_tokens
    return Provenance(counts, input_tokens, tokens * (weights.output is not None), negative_rates.astype(np.float32))
