"""Find each point's nearest neighbours, and project the points to two dimensions with them."""

import logging

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from w2vcli.model.weights import Floats
from w2vcli.plotting.projection import Points, project_pca, project_tsne
from w2vcli.progress import Reporter
from w2vcli.resources import count_usable_cores
from w2vcli.search.all_pairs import find_all_neighbours
from w2vcli.search.flat_index import FlatIndex

_PERPLEXITY = 15
_NEIGHBOUR_COUNT = 3 * _PERPLEXITY
_EARLY_ITERATIONS, _MAIN_ITERATIONS = 100, 350
_PROGRESS_ITERATIONS = 50
_MIN_FFT_POINTS = 2000
"""For fewer points, Barnes-Hut is faster, as the FFT's cost depends on the map's area."""
_MIN_OPENTSNE_POINTS = 500
"""Fewer points use the projection of plots, which spaces small groups for their labels."""


def find_neighbours(vectors: Floats) -> tuple[NDArray[np.intp], Floats]:
    """Return the indices and cosines of each row's nearest other rows, each (row_count, neighbour_count)."""
    return find_all_neighbours(FlatIndex(vectors), _NEIGHBOUR_COUNT)


def project_points(vectors: Floats, neighbours: NDArray[np.intp], cosines: Floats, reporter: Reporter) -> Points:
    """Return the t-SNE positions, (row_count, 2), of unit `vectors`, given the result of `find_neighbours`."""
    if len(vectors) < _MIN_OPENTSNE_POINTS:
        return project_tsne(vectors)
    from openTSNE import TSNE
    from openTSNE.affinity import PerplexityBasedNN
    from openTSNE.nearest_neighbors import PrecomputedNeighbors

    logging.getLogger("openTSNE").setLevel(logging.ERROR)
    distances = np.sqrt(2 - 2 * cosines.astype(np.float64))
    affinities = PerplexityBasedNN(perplexity=_PERPLEXITY, knn_index=PrecomputedNeighbors(neighbours, distances))
    # The jitter separates equal vectors.
    initial_points = project_pca(vectors) + np.random.default_rng(0).normal(0, 1e-3, (len(vectors), 2))
    iteration_count = _EARLY_ITERATIONS + _MAIN_ITERATIONS
    completed = iter(range(_PROGRESS_ITERATIONS, iteration_count + 1, _PROGRESS_ITERATIONS))
    with reporter.track_progress("Projecting", "iterations", iteration_count) as report_progress:
        estimator = TSNE(
            early_exaggeration=4,  # a low value leaves space in a cluster for its labels
            early_exaggeration_iter=_EARLY_ITERATIONS,
            exaggeration=1.3,  # opens gaps between topics
            n_iter=_MAIN_ITERATIONS,
            negative_gradient_method="fft" if len(vectors) >= _MIN_FFT_POINTS else "bh",
            ints_in_interval=1.5,  # a coarser grid than the default, which takes twice as long
            min_num_intervals=10,
            n_jobs=count_usable_cores() if len(vectors) >= _MIN_FFT_POINTS else 1,
            callbacks=lambda *_: report_progress(next(completed), ""),
            callbacks_every_iters=_PROGRESS_ITERATIONS,
            random_state=0,
        )
        with threadpool_limits(1, "blas"):
            points = estimator.fit(affinities=affinities, initialization=initial_points * 1e-4 / initial_points.std())
    return project_pca(np.asarray(points))  # rotates the longest axis to horizontal
