"""Project vectors to two dimensions, deterministically."""

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from w2vcli.model.weights import Floats

Points = NDArray[np.float64]


def project_pca(vectors: Floats) -> Points:
    centred = vectors.astype(np.float64) - vectors.mean(axis=0)
    left_vectors, singular_values, _ = np.linalg.svd(centred, full_matrices=False)
    return np.pad(left_vectors * singular_values, [(0, 0), (0, 2)])[:, :2]


def project_tsne(vectors: Floats) -> Points:
    initial_points = project_pca(vectors)
    if len(initial_points) < 4 or not initial_points.any():
        return initial_points
    from sklearn.manifold import TSNE

    # A low perplexity suits small groups of words. Low exaggeration leaves space in a cluster for its labels.
    perplexity, initial_points = (
        min(12 if len(initial_points) < 1000 else 30, len(initial_points) / 3),
        initial_points * 1e-4 / initial_points.std(),
    )
    estimator = TSNE(perplexity=perplexity, early_exaggeration=4, max_iter=400, init=initial_points)
    with threadpool_limits(1):  # threads are slower for so few points
        return project_pca(estimator.fit_transform(vectors))  # rotates the longest axis to horizontal
