"""One-versus-rest logistic regression with an L2 penalty: liblinear's objective, solved for many labels in one pass."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from w2vcli import jit
from w2vcli.jit.arrays import allocate_aligned
from w2vcli.model.vector_math import make_slices
from w2vcli.model.weights import Floats
from w2vcli.parallel import map_in_parallel
from w2vcli.search.topk.sparse import get_index_arrays

BLOCK_LABELS = 16
"""Number of labels that are fitted together. A feature's weights for them fill one cache line."""
_COST = 10.0
"""The inverse of the regularisation strength."""
_GRADIENT_TOLERANCE, _MAX_EPOCH_COUNT = 0.1, 100
_INITIAL_LOGIT = -30  # the dual variables then round to 0, as the initial weights require


def fit_and_predict(
    train_features: sparse.csr_array, train_labels: NDArray[np.bool_], test_features: sparse.csr_array
) -> Floats:
    """Return the log odds (test_count, label_count) of `test_features`. A row of features has a norm of at most 1.

    `train_labels` is (train_count, label_count). The intercept is regularised like any other weight.
    """
    record_count, run_epoch = len(train_labels), jit.load_kernel("w2vcli.evaluation.kernels.logistic.run_epoch")
    intercepts = sparse.csr_array(np.ones((record_count, 1), np.float32))
    features = sparse.hstack([train_features, intercepts], "csr", np.float32)
    squared_norms = np.add.reduceat(np.square(features.data), features.indptr[:-1])
    inputs = *get_index_arrays(features), features.data, squared_norms

    def predict_block(block: slice) -> Floats:
        label_count, random = train_labels[:, block].shape[1], np.random.default_rng(0)
        signs, logits, gradients = np.zeros((3, record_count, BLOCK_LABELS), np.float32)
        signs[:, :label_count], logits[:] = np.where(train_labels[:, block], 1, -1), _INITIAL_LOGIT
        weights = allocate_aligned(features.shape[1], BLOCK_LABELS)
        for _ in range(_MAX_EPOCH_COUNT):
            arrays = *inputs, signs, random.permutation(record_count), logits, gradients, weights
            run_epoch(*(array.ctypes.data for array in arrays), record_count, _COST)
            if np.abs(gradients).max() < _GRADIENT_TOLERANCE:
                break
        return test_features @ weights[:-1, :label_count] + weights[-1, :label_count]

    return np.hstack(list(map_in_parallel(predict_block, make_slices(train_labels.shape[1], BLOCK_LABELS))))
