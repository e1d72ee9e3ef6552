"""The trained linear classifier. It holds everything that prediction needs except the tokenizer."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from w2vcli.classification.calibration import KNOTS, Calibration
from w2vcli.classification.features import (
    build_bucket_index,
    compute_scores,
    extract_attributed_features,
    extract_record_features,
    extract_word_features,
    find_words,
    get_row_width,
    hash_words,
)
from w2vcli.classification.kernels.layout import BUCKET_COUNT, NORM_SMOOTHING, LinearWeights, WordFeatures
from w2vcli.classification.protocol import LabelSelection, Predictions, TokenContributions
from w2vcli.classification.ranking import select_top_labels
from w2vcli.classification.records import RaggedArray, TokenizedRecords, hash_records
from w2vcli.io.arrow import get_offsets, get_string_bytes, split_buffer
from w2vcli.jit.arrays import allocate_aligned
from w2vcli.jit.hashtable import KeyIndex
from w2vcli.model.classifier import StoredClassifier
from w2vcli.model.vector_math import make_slices
from w2vcli.model.weights import Floats

_SCORES_PER_BLOCK = 2**18
_MAX_STORED_VALUE = 2**15  # rows are scaled to this, as small values would be subnormal in float16
_DTYPES = {
    "buckets": np.int32,
    "word_bytes": np.uint8,
    "word_offsets": np.int32,
    "word_hashes": np.int64,
    "rows": np.float16,
    "bias": np.float32,
    "record_hashes": np.uint64,
}


class LinearClassifier:
    """Implements `Classifier`. `summary` describes the training run.

    `rows` has a row for each feature bucket, and then a folded row for each vocabulary word: the sum of the rows of
    its features and of its vector. Any other word is the sum of those of its features that have a row.
    """

    kind: ClassVar[str] = "linear"
    input_format: ClassVar[Literal["tokens", "lines"]] = "tokens"

    def __init__(self, metadata: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> None:
        self._metadata, self._arrays = metadata, arrays
        self.labels: list[str] = metadata["labels"]
        self.is_multilabel = bool(metadata["is_multilabel"])
        self.summary: Mapping[str, Any] = metadata["summary"]
        self._calibration = Calibration(list(map(float, metadata["slopes"])), float(metadata["intercept"]))
        self._hash_limit = np.uint64(arrays["record_hashes"][-1] if metadata["has_sampled_hashes"] else 2**64 - 1)
        self._bucket_index = build_bucket_index(arrays["buckets"])
        self._vocabulary = KeyIndex.from_keys(split_buffer(arrays["word_bytes"], arrays["word_offsets"]))
        label_count, width = len(self.labels), get_row_width(len(self.labels))
        rows, bias = allocate_aligned(len(arrays["rows"]), width), allocate_aligned(1, width)
        np.multiply(arrays["rows"], np.float32(metadata["row_scale"]), out=rows[:, : label_count + 1])
        bias[0, :label_count] = arrays["bias"]
        self._weights = LinearWeights(label_count, width, rows, 0, bias)

    @classmethod
    def from_weights(
        cls,
        *,
        labels: list[str],
        is_multilabel: bool,
        calibration: Calibration,
        summary: Mapping[str, Any],
        buckets: NDArray[np.int32],
        words: pa.StringArray,
        row_blocks: Sequence[Floats],
        bias: Floats,
        record_hashes: NDArray[np.uint64],
        has_sampled_hashes: bool,
    ) -> Self:
        """Round the weights to their stored precision, so that predictions are the same before and after saving."""
        max_value = max(float(max(rows.max(initial=1), -rows.min(initial=0))) for rows in row_blocks)
        row_scale = max_value / _MAX_STORED_VALUE
        arrays = {
            "buckets": buckets,
            "word_bytes": np.frombuffer(get_string_bytes(words), np.uint8),
            "word_offsets": get_offsets(words) - get_offsets(words)[0],
            "word_hashes": hash_words(words),
            "rows": np.concatenate(
                [np.divide(rows, row_scale, out=np.empty(rows.shape, np.float16)) for rows in row_blocks]
            ),
            "bias": bias.copy(),
            "record_hashes": record_hashes,
        }
        metadata = {"labels": labels, "is_multilabel": is_multilabel, "summary": summary, "row_scale": row_scale}
        return cls(metadata | calibration._asdict() | {"has_sampled_hashes": has_sampled_hashes}, arrays)

    def predict(self, batch: TokenizedRecords, selection: LabelSelection) -> Predictions:
        return select_top_labels(self.compute_probabilities(batch), selection)

    def compute_probabilities(self, batch: TokenizedRecords) -> Iterator[Floats]:
        """Yield the probabilities of consecutive records, in blocks of shape (record_count, label_count)."""
        features = extract_record_features(self._find_word_features(batch.words), batch.tokens)
        records = np.arange(batch.tokens.record_count)
        for block in make_slices(len(records), max(1, _SCORES_PER_BLOCK // len(self.labels))):
            scores = compute_scores(features, self._weights, records[block])
            yield self._calibration.compute_probabilities(scores, self.is_multilabel)

    def compute_contributions(self, batch: TokenizedRecords, label_ids: NDArray[np.int32]) -> TokenContributions:
        """A bigram's contribution is divided equally between its two tokens."""
        features, sources = extract_attributed_features(self._find_word_features(batch.words), batch.tokens)
        records, rows = RaggedArray(features.rows, features.row_offsets).record_indices, self._weights.rows
        norms = np.sqrt(np.bincount(records, rows[features.rows, len(self.labels)]) + NORM_SMOOTHING)
        halves = rows[features.rows, label_ids[records]] / (2 * norms[records])
        first, last = (
            np.bincount(tokens, halves, len(batch.tokens.ids)) for tokens in (sources // 2, -(-sources // 2))
        )
        return TokenContributions(batch.words, batch.tokens, (first + last).astype(np.float32))

    def count_training_records(self, batch: TokenizedRecords) -> float:
        """The count is exact, unless there were too many training records to store: then it is an estimate."""
        stored, hashes = (
            self._arrays["record_hashes"],
            hash_records(batch.tokens, hash_words(batch.words)),
        )
        match_count = int((stored[np.searchsorted(stored, hashes).clip(max=len(stored) - 1)] == hashes).sum())
        return match_count * len(hashes) / max(1, int((hashes <= self._hash_limit).sum()))

    def serialize(self) -> StoredClassifier:
        return StoredClassifier(self.kind, self._metadata, self._arrays)

    @classmethod
    def deserialize(cls, stored: StoredClassifier) -> Self:
        arrays, labels = (
            {name: np.ascontiguousarray(stored.arrays[name][:]) for name in _DTYPES},
            stored.metadata["labels"],
        )
        if not (isinstance(labels, list) and len(labels) > 1 and all(isinstance(label, str) for label in labels)):
            raise ValueError("the classifier's labels must be a list of at least 2 strings")
        buckets, word_offsets, word_count = arrays["buckets"], arrays["word_offsets"], len(arrays["word_hashes"])
        shapes = {
            "rows": (len(buckets) + word_count, len(labels) + 1),
            "word_offsets": (word_count + 1,),
            "bias": (len(labels),),
        }
        for name, array in arrays.items():
            if array.dtype != _DTYPES[name] or array.shape != shapes.get(name, (array.size,)):
                raise ValueError(f"the classifier's {name} has the wrong type or shape: {array.dtype} {array.shape}")
        if (np.diff(buckets.astype(np.int64), prepend=-1, append=BUCKET_COUNT) <= 0).any():
            raise ValueError(f"the classifier's buckets must be increasing and below {BUCKET_COUNT}")
        if (np.diff(word_offsets.astype(np.int64), prepend=0, append=len(arrays["word_bytes"])) < 0).any():
            raise ValueError("the classifier's word_offsets must be increasing and within word_bytes")
        if len(stored.metadata["slopes"]) != len(KNOTS) + 1:
            raise ValueError(f"the classifier's calibration must have {len(KNOTS) + 1} slopes")
        if not len(arrays["record_hashes"]):
            raise ValueError("the classifier's record_hashes is empty")
        return cls(stored.metadata, arrays)

    def _find_word_features(self, words: pa.StringArray) -> WordFeatures:
        """Give each vocabulary word its folded row, and each other word the rows of its features."""
        word_ids = find_words(self._vocabulary, words)
        is_known = word_ids >= 0
        unknown = extract_word_features(words.take(np.flatnonzero(~is_known)), self._bucket_index)
        hashes, row_counts = np.empty(len(words), np.int64), np.ones(len(words), np.int64)
        hashes[is_known], hashes[~is_known] = self._arrays["word_hashes"][word_ids[is_known]], unknown.hashes
        row_counts[~is_known] = np.diff(unknown.row_offsets)
        rows = (len(self._arrays["buckets"]) + word_ids).repeat(row_counts)
        rows[(~is_known).repeat(row_counts)] = unknown.rows
        return unknown._replace(hashes=hashes, row_offsets=np.append(0, row_counts.cumsum()), rows=rows)
