"""Cluster words or records by k-means on their unit vectors."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from w2vcli.analysis.cluster_names import select_member_words, select_record_words
from w2vcli.analysis.points import (
    RecordPoints,
    WordPoints,
    check_no_record_options,
    iter_records,
    sample_records,
    select_words,
)
from w2vcli.errors import UsageError
from w2vcli.inference.keyed_vectors import KeyedVectors, Match
from w2vcli.inference.text_encoder import TextEncoder
from w2vcli.inference.text_search import Hit, ScoredRecords, iter_hits
from w2vcli.messages import Option
from w2vcli.model.vector_math import l2_normalize
from w2vcli.model.weights import Floats
from w2vcli.search.flat_index import FlatIndex

NO_CLUSTER = -1
_MAX_DEFAULT_CLUSTER_COUNT = 50

Assignments = NDArray[np.intp]


class Cluster(NamedTuple):
    """A group of similar words or records.

    Attributes:
        cluster: Its number. Cluster 0 is the largest.
        name: Its most central common words, separated by commas.
        members: A `Match` for each word or a `Hit` for each record, most central first. A member's score is its
            cosine with the cluster's centroid.
    """

    cluster: int
    name: str
    members: list[Match] | list[Hit]


@dataclass(frozen=True)
class Clustering:
    """The centroids of k-means, (cluster_count, dim), by descending size, and the words that name each cluster."""

    centroids: Floats
    name_words: list[list[str]]

    @property
    def names(self) -> list[str]:
        return [", ".join(words) or f"cluster {cluster}" for cluster, words in enumerate(self.name_words)]

    def assign_vectors(self, vectors: Floats) -> tuple[Assignments, Floats]:
        """Return each unit vector's cluster and its cosine with that centroid. A zero vector gets `NO_CLUSTER`."""
        assignments, cosines = _find_nearest_centroids(self.centroids, vectors)
        return np.where(vectors.any(axis=1), assignments, NO_CLUSTER), cosines


def cluster_words(points: WordPoints, k: int | None) -> Clustering:
    return _fit_clustering(points.vectors, k, partial(select_member_words, points))


def cluster_records(
    keyed_vectors: KeyedVectors, encoder: TextEncoder, sample: RecordPoints, k: int | None
) -> Clustering:
    return _fit_clustering(sample.vectors, k, partial(select_record_words, keyed_vectors, encoder, sample))


def assign_corpus(
    keyed_vectors: KeyedVectors, encoder: TextEncoder, corpus: Any, n: int, k: int | None, column_names: Sequence[str]
) -> tuple[list[str], Iterator[tuple[Assignments, ScoredRecords]]]:
    """Fit clusters to a sample of `n` records. Return their names, and batches of all records with their clusters."""
    batches = list(iter_records(encoder, corpus, column_names))  # a pipe cannot be read twice
    clustering = cluster_records(keyed_vectors, encoder, sample_records(batches, n)[0], k)
    results = ((batch.metadata, *clustering.assign_vectors(batch.vectors)) for batch in batches)
    return clustering.names, ((clusters, ScoredRecords(metadata, scores)) for metadata, clusters, scores in results)


def list_clusters(
    keyed_vectors: KeyedVectors,
    k: int | None,
    n: int,
    corpus: Any,
    column_names: Sequence[str] | None,
    options: Mapping[str, Any],
) -> list[Cluster]:
    """Return the clusters of the `n` most frequent words, or of the records of `corpus` if it is not None."""
    members: list[tuple[int, Any]] = []
    if corpus is None:
        check_no_record_options({"keep_columns": column_names, **options})
        clustering = cluster_words(points := select_words(keyed_vectors, n), k)
        names, (assignments, scores) = clustering.names, clustering.assign_vectors(points.vectors)
        members += zip(assignments.tolist(), map(Match, points.words, scores.tolist(), strict=True), strict=True)
    else:
        encoder = TextEncoder.from_options(keyed_vectors, options)
        names, batches = assign_corpus(keyed_vectors, encoder, corpus, n, k, column_names or ())
        for assignments, records in batches:
            members += zip(assignments.tolist(), iter_hits([records]), strict=True)
    clusters = [Cluster(cluster, name, []) for cluster, name in enumerate(names)]
    for cluster, member in sorted(members, key=lambda pair: -pair[1].score):
        if cluster != NO_CLUSTER:
            clusters[cluster].members.append(member)
    return clusters


def _fit_clustering(
    vectors: Floats, k: int | None, select_name_words: Callable[[Assignments, Floats], list[list[str]]]
) -> Clustering:
    distinct_count = len(set(map(bytes, vectors.round(5) + 0)))  # adding 0 turns -0.0 into 0.0
    if k is None:
        k = min(distinct_count, _MAX_DEFAULT_CLUSTER_COUNT, math.ceil(math.sqrt(len(vectors) / 2)))
    elif k > distinct_count:
        raise UsageError(
            t"{Option('k', k)} exceeds the number of distinct vectors, {distinct_count:,}.", t"Lower {Option('k')}."
        )
    from sklearn.cluster import KMeans

    with threadpool_limits(1):  # threads sum in varying order, and a map and a table must agree
        centroids = KMeans(k, n_init=1, random_state=0).fit(vectors).cluster_centers_
    sizes = np.bincount(_find_nearest_centroids(centroids, vectors)[0], minlength=k)
    centroids = centroids[np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]]
    return Clustering(centroids, select_name_words(_find_nearest_centroids(centroids, vectors)[0], centroids))


def _find_nearest_centroids(centroids: Floats, vectors: Floats) -> tuple[Assignments, Floats]:
    """Search is exact and independent of the batch, so a record has one cluster in a sample and in its corpus."""
    rows, cosines = FlatIndex(l2_normalize(centroids)).search(vectors, 1)
    return rows[:, 0], cosines[:, 0]
