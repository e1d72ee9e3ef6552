"""The Python side of the kernels: the features of words, and calls that process records."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from w2vcli.classification.kernels.layout import (
    BUCKET_COUNT,
    MAX_WORD_BYTES,
    SCORE,
    SEEN_SLOT_COUNT,
    ExtractionArguments,
    LinearArguments,
    LinearWeights,
    RecordFeatures,
    SolverState,
    VectorTable,
    WordFeatures,
)
from w2vcli.classification.records import RaggedArray
from w2vcli.io.arrow import get_offsets, get_string_bytes
from w2vcli.jit import load_kernel
from w2vcli.jit.hashtable import KeyIndex
from w2vcli.jit.packing import pack_struct

NO_VECTORS = VectorTable(0, 0, 0)
_NO_STATE = SolverState(0, 0, 0, 0)


def get_row_width(label_count: int) -> int:
    """Return the number of floats in a row of `LinearWeights`: 4, or a multiple of 8."""
    return 4 if label_count < 4 else (label_count + 8) // 8 * 8


def build_bucket_index(buckets: NDArray[np.int32]) -> NDArray[np.int64]:
    """Return the `WordFeatures.bucket_index` that gives row `i` to `buckets[i]`, which must be strictly increasing."""
    has_row = np.zeros(BUCKET_COUNT, bool)
    has_row[buckets] = True
    masks = np.packbits(has_row, bitorder="little").view("<u4")
    return np.cumulative_sum(np.bitwise_count(masks)[:-1], dtype=np.int64, include_initial=True) << 32 | masks


def hash_words(words: pa.StringArray) -> NDArray[np.int64]:
    """Return `WordFeatures.hashes` alone."""
    return np.asarray(extract_word_features(words, None, max_bytes=0).hashes)


def extract_word_features(
    words: pa.StringArray, bucket_index: NDArray[np.int64] | None, max_bytes: int = MAX_WORD_BYTES
) -> WordFeatures:
    """Return the hash and the rows of each word, ignoring case. Without `bucket_index`, the rows are the buckets."""
    words = pc.utf8_lower(words)
    data, byte_offsets = np.frombuffer(get_string_bytes(words), np.uint8), get_offsets(words) - get_offsets(words)[0]
    max_row_count = 3 * int(np.diff(byte_offsets).clip(max=max_bytes).sum()) + 4 * len(words)
    features = WordFeatures(
        hashes=np.empty(len(words), np.int64),
        row_offsets=np.zeros(len(words) + 1, np.int64),
        rows=np.empty(max_row_count + 1, np.int32),
        bucket_index=bucket_index,
        is_indexed=bucket_index is not None,
    )
    packed = pack_struct(features)
    kernel = load_kernel("w2vcli.classification.kernels.extraction.extract_word_features")
    kernel(packed.ctypes.data, data.ctypes.data, byte_offsets.ctypes.data, len(words), max_bytes)
    return features._replace(rows=features.rows[: features.row_offsets[-1]])


def find_words(index: KeyIndex, words: pa.StringArray) -> NDArray[np.int32]:
    """Return the id in `index` of each word, or else that of its lower-case form, or else -1."""
    ids = index.find(words, -1)
    if len(unknown := np.flatnonzero(ids < 0)):
        ids[unknown] = index.find(pc.utf8_lower(words.take(unknown)), -1)
    return ids


def extract_record_features(
    words: WordFeatures, tokens: RaggedArray, vector_table: VectorTable = NO_VECTORS
) -> RecordFeatures:
    """Return the features of the records in `tokens`, whose ids index `words` and `vector_table.indices`."""
    return _run_extraction(words, tokens, vector_table, has_sources=False)[0]


def extract_attributed_features(words: WordFeatures, tokens: RaggedArray) -> tuple[RecordFeatures, NDArray[np.int64]]:
    """Return the features of the records, and `ExtractionArguments.sources`."""
    return _run_extraction(words, tokens, NO_VECTORS, has_sources=True)


def _run_extraction(
    words: WordFeatures, tokens: RaggedArray, vector_table: VectorTable, has_sources: bool
) -> tuple[RecordFeatures, NDArray[np.int64]]:
    word_row_count = int(np.diff(words.row_offsets).take(tokens.ids).sum())
    max_row_count = word_row_count + len(tokens.ids) + tokens.record_count + 1
    features = RecordFeatures(
        rows=np.empty(max_row_count, np.int32),
        row_offsets=np.zeros(tokens.record_count + 1, np.int64),
        dim=vector_table.dim,
        vector_sums=np.zeros(tokens.record_count * vector_table.dim, np.float32),
    )
    seen, sources = np.zeros(SEEN_SLOT_COUNT, np.int64), np.empty(max_row_count * has_sources, np.int64)
    packed = pack_struct(ExtractionArguments(words, vector_table, *tokens, seen, features, has_sources, sources))
    load_kernel("w2vcli.classification.kernels.extraction.extract_features")(packed.ctypes.data, tokens.record_count)
    return features._replace(rows=features.rows[: features.row_offsets[-1]]), sources[: features.row_offsets[-1]]


def compute_scores(
    features: RecordFeatures, weights: LinearWeights, selected: NDArray[np.int64], vector_scale: float = 0.0
) -> NDArray[np.float32]:
    """Return the (selected_count, label_count) scores of the records at the indices `selected`."""
    scores = np.empty((len(selected), weights.label_count), np.float32)
    process_records(SCORE, features, weights, selected, vector_scale=vector_scale, output=scores)
    return scores


def process_records(
    operation: int,
    features: RecordFeatures,
    weights: LinearWeights,
    selected: NDArray[np.int64],
    labels: RaggedArray | None = None,
    *,
    vector_scale: float = 0.0,
    dual_penalty: float = 0.0,
    state: SolverState = _NO_STATE,
    output: NDArray[np.float32] | None = None,
) -> None:
    """Run one operation of `kernels/linear.py` on the records at the indices `selected`."""
    label_ids, label_offsets = labels or (0, 0)
    buffers = [np.zeros(size, np.float32) for size in (weights.dim + 1, weights.row_width, weights.row_width)]
    packed = pack_struct(LinearArguments(features, weights, label_ids, label_offsets, state, output, *buffers))
    selected = np.ascontiguousarray(selected, np.int64)
    kernel = load_kernel("w2vcli.classification.kernels.linear.process_records")
    kernel(packed.ctypes.data, selected.ctypes.data, len(selected), operation, vector_scale, dual_penalty)
