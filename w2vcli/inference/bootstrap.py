"""Confidence intervals and neighbour stability, from a model's bootstrap vectors."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from w2vcli.inference.keyed_vectors import KeyedVectors, Match
from w2vcli.inference.lookup import Term, Terms
from w2vcli.messages import Option
from w2vcli.model.bootstrap import BootstrapVectors
from w2vcli.model.vector_math import l2_normalize, make_slices
from w2vcli.model.weights import Floats
from w2vcli.search.ranking import RowIndices, top_k_indices

_CONFIDENCE_LEVEL = 0.95
_BLOCK_VALUES = 2**19


class Estimate(float):
    """A float with its 95% confidence interval, from a model that was trained with `bootstrap`.

    Attributes:
        low: The lower bound, or None if the bootstrap models have no vector for a word of the query.
        high: The upper bound, or None.
    """

    low: float | None = None
    high: float | None = None


class BootstrapMatch(Match):
    """A `Match` from a model that was trained with `bootstrap`. It unpacks as `word, score`.

    Attributes:
        stability: The fraction of the bootstrap models in which the word is also among the `n` neighbours, or None
            if they have no vector for a term of the query. It is not an item of the tuple.
    """

    stability: float | None = None

    def _asdict(self) -> dict[str, Any]:
        return super()._asdict() | {"stability": self.stability}

    def __repr__(self) -> str:
        return f"BootstrapMatch(word={self.word!r}, score={self.score!r}, stability={self.stability!r})"


class BootstrapModels:
    """Computes cosines in every bootstrap model at once. Rows are those of `KeyedVectors.model`."""

    def __init__(self, vectors: BootstrapVectors) -> None:
        self._directions, self.count = vectors.directions, vectors.model_count

    def get_unit_vectors(self, rows: Any) -> Floats:
        """Return (len(rows), count, dim), with zeros where a model did not train the word."""
        return normalize_last_axis(self._directions[rows].astype(np.float32))

    def get_term_vectors(self, term_rows: Sequence[Sequence[int]]) -> Floats:
        """Return (len(term_rows), count, dim): the direction of the sum of each term's rows, or zeros for no rows."""
        sums = [self.get_unit_vectors(np.array(rows, np.intp)).sum(axis=0) for rows in term_rows]
        return normalize_last_axis(np.stack(sums))

    def compute_cosines(self, queries: Floats, rows: RowIndices) -> Floats:
        """Return (len(rows), count) for unit `queries` (count, dim). It is NaN where either vector is missing."""
        cosines = np.empty((len(rows), self.count), np.float32)
        for block in make_slices(len(rows), max(1, _BLOCK_VALUES // queries.size)):
            vectors = self._directions[rows[block]].astype(np.float32)
            with np.errstate(invalid="ignore"):
                cosines[block] = np.vecdot(vectors, queries) / np.sqrt(np.vecdot(vectors, vectors))
        cosines[:, ~queries.any(axis=1)] = np.nan
        return cosines


def find_bootstrap_models(keyed_vectors: KeyedVectors) -> BootstrapModels | None:
    """Return the bootstrap models, or None if there are fewer than two or they describe another embedding matrix."""
    model = keyed_vectors.model
    if model.bootstrap is None or model.bootstrap.model_count < 2:
        return None
    tables = ["sum"] if model.default_vectors == "sum" else ["blend"] if model.subwords else ["blend", "input"]
    if keyed_vectors.table not in tables:
        keyed_vectors.reporter.log_info(
            t"Intervals and stability are available only for {Option('vectors', tables[0])}."
        )
        return None
    return BootstrapModels(model.bootstrap)


def normalize_last_axis(vectors: Floats) -> Floats:
    return l2_normalize(vectors.reshape(-1, vectors.shape[-1])).reshape(vectors.shape)


def compute_paired_cosines(first: Floats, second: Floats) -> Floats:
    """Return the dot products of unit vectors along the last axis, with NaN where either is zero."""
    return np.where(first.any(axis=-1) & second.any(axis=-1), np.vecdot(first, second), np.float32(np.nan))


def compute_variances(replicates: NDArray[np.floating]) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Return each row's sample variance, without its NaN values, and its degrees of freedom. Below 1, it is NaN."""
    counts = (~np.isnan(replicates)).sum(axis=1)
    means = np.nansum(replicates, axis=1, dtype=np.float64) / np.maximum(counts, 1)
    squares = np.nansum((replicates - means[:, None]) ** 2, axis=1)
    return np.where(counts > 1, squares / np.maximum(counts - 1, 1), np.nan), counts - 1


def compute_bounds(values: Any, variances: Any, degrees_of_freedom: Any, limit: float = 1.0) -> NDArray[np.float64]:
    """Return (2, len(values)): Student's t interval around each value, within `limit` of 0. NaN propagates.

    Bootstrap cosines have the right spread but are biased low, so the centre is the full model's value.
    """
    from scipy.special import stdtrit

    margins = stdtrit(np.maximum(degrees_of_freedom, 1), (1 + _CONFIDENCE_LEVEL) / 2) * np.sqrt(variances)
    return np.clip([values - margins, values + margins], -limit, limit)


def list_optional_floats(values: NDArray[np.floating]) -> list[Any]:
    """Return `values` as nested lists, with None for NaN."""
    return np.where(np.isnan(values), np.array(None), values).tolist()


def estimate_similarity(keyed_vectors: KeyedVectors, a: Term, b: Term, score: float) -> float:
    """Return `score`, the cosine of `a` and `b`, as an `Estimate` if there are bootstrap models."""
    if (models := find_bootstrap_models(keyed_vectors)) is None:
        return score
    cosines = compute_paired_cosines(*models.get_term_vectors(keyed_vectors.resolve_terms([a, b])[1]))
    estimate = Estimate(score)
    estimate.low, estimate.high = list_optional_floats(compute_bounds(score, *compute_variances(cosines[None]))[:, 0])
    return estimate


def add_stability(
    keyed_vectors: KeyedVectors, terms: Terms, matches: list[Match], candidates: RowIndices | None
) -> list[Match]:
    """Return `matches`, the neighbours of `terms` among `candidates`, as `BootstrapMatch` if there are such models."""
    if (models := find_bootstrap_models(keyed_vectors)) is None:
        return matches
    results = [BootstrapMatch(*match) for match in matches]
    term_rows = keyed_vectors.resolve_terms([*terms.positive, *terms.negative])[1]
    if not (matches and all(term_rows)):
        return [*results]
    vectors, positive_count = models.get_term_vectors(term_rows), len(terms.positive)
    queries = normalize_last_axis(vectors[:positive_count].sum(axis=0) - vectors[positive_count:].sum(axis=0))
    queries[~vectors.any(axis=2).all(axis=0)] = 0  # a model that lacks a term confirms no neighbour
    rows = np.arange(len(keyed_vectors.flat_index)) if candidates is None else candidates
    rows = rows[~np.isin(rows, list(chain(*term_rows)))]
    neighbour_counts = np.zeros(len(keyed_vectors.flat_index), np.int64)
    for cosines in np.nan_to_num(models.compute_cosines(queries, rows).T, nan=-2):
        best = top_k_indices(cosines, len(matches))
        neighbour_counts[rows[best[cosines[best] > -2]]] += 1
    for result in results:
        result.stability = int(neighbour_counts[keyed_vectors.lookup.get_row(result.word)]) / models.count
    return [*results]
