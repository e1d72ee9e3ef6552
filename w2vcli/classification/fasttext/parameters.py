"""The stored form of a fastText classifier, and the checks that make it safe for the kernel to index."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from w2vcli.classification.fasttext.kernels.layout import FNV_OFFSET, FNV_PRIME, LANE_COUNT
from w2vcli.model.classifier import StoredClassifier
from w2vcli.model.weights import Floats

KIND = "fasttext"
LOSSES = "softmax", "one-vs-all", "hierarchical softmax"
MAX_NGRAM_LENGTH = 1000
MAX_PRUNED_BUCKET_COUNT = 2**28
_ARRAY_TYPES = {
    "entry_hashes": (np.uint32, 1),
    "entry_offsets": (np.int64, 1),
    "entry_bytes": (np.uint8, 1),
    "entry_rows": (np.int32, 1),
    "kept_buckets": (np.int32, 1),
    "rows": (np.float32, 2),
    "output": (np.float32, 2),
    "children": (np.int32, 2),
}
_SIGN_EXTENDED_BYTES = [byte | 0xFFFFFF00 * (byte > 127) for byte in range(256)]


@dataclass(frozen=True)
class FastTextParameters:
    """Raises ValueError on creation if the fields are inconsistent."""

    labels: list[str]
    loss: str
    min_ngram_length: int
    max_ngram_length: int
    word_ngram_length: int
    bucket_count: int
    word_count: int
    is_pruned: bool
    entry_hashes: NDArray[np.uint32]
    """Of the dictionary's words and labels, in ascending order."""
    entry_offsets: NDArray[np.int64]
    entry_bytes: NDArray[np.uint8]
    entry_rows: NDArray[np.int32]
    """-1 for a label."""
    kept_buckets: NDArray[np.int32]
    """If pruned, the bucket of each row after the words."""
    rows: Floats
    """For each word and then each bucket, and then `count_padding_rows` of zeros."""
    output: Floats
    """(label_count, width), or no rows if it is already multiplied into `rows`."""
    children: NDArray[np.int32]
    """For hierarchical softmax, the left and right child of each inner node."""

    def __post_init__(self) -> None:
        for name, (dtype, ndim) in _ARRAY_TYPES.items():
            array = getattr(self, name)
            _require(array.dtype == dtype and array.ndim == ndim and array.flags.c_contiguous, name)
        counts = self.min_ngram_length, self.max_ngram_length, self.word_ngram_length, self.bucket_count
        _require(all(type(count) is int and 0 <= count < 2**31 for count in (*counts, self.word_count)), "sizes")
        _require(max(counts[:3]) <= MAX_NGRAM_LENGTH, "n-gram lengths")
        _require(self.bucket_count > 0 or (not self.max_ngram_length and self.word_ngram_length <= 1), "bucket_count")
        _require(self.loss in LOSSES and len(self.labels) > 0, "loss or labels")
        self._validate_dictionary()
        self._validate_matrices()

    def _validate_dictionary(self) -> None:
        hashes, offsets = self.entry_hashes, self.entry_offsets
        _require(len(hashes) == len(self.entry_rows) == len(offsets) - 1, "entry count")
        _require((hashes[:-1] <= hashes[1:]).all(), "entry_hashes")
        is_ascending = (offsets[:-1] <= offsets[1:]).all()
        _require(offsets[0] == 0 and offsets[-1] == len(self.entry_bytes) and is_ascending, "entry_offsets")
        _require(_is_in_range(self.entry_rows, -1, self.word_count), "entry_rows")
        _require(type(self.is_pruned) is bool and _is_in_range(self.kept_buckets, 0, self.bucket_count), "kept_buckets")
        _require(self.bucket_count <= MAX_PRUNED_BUCKET_COUNT or not self.is_pruned, "bucket_count")

    def _validate_matrices(self) -> None:
        label_count, width = len(self.labels), self.rows.shape[1]
        row_count = self.word_count + (len(self.kept_buckets) if self.is_pruned else self.bucket_count)
        _require(width > 0 and len(self.rows) == row_count + count_padding_rows(width) < 2**31, "rows")
        _require(self.output.shape in ((label_count, width), (0, label_count)), "output")
        _require(self.output.shape[1] == width, "output")
        if self.loss == "hierarchical softmax":  # each node but the root has one parent, with a higher id
            _require(self.children.shape == (label_count - 1, 2), "children")
            is_tree = np.array_equal(np.sort(self.children, axis=None), np.arange(2 * label_count - 2))
            _require(is_tree and (np.arange(label_count, 2 * label_count - 1) > self.children.T).all(), "children")

    def serialize(self) -> StoredClassifier:
        metadata = {field.name: getattr(self, field.name) for field in fields(self) if field.name not in _ARRAY_TYPES}
        metadata["summary"] = {"loss": self.loss}
        return StoredClassifier(KIND, metadata, {name: getattr(self, name) for name in _ARRAY_TYPES})

    @classmethod
    def deserialize(cls, stored: StoredClassifier) -> FastTextParameters:
        values: Mapping[str, Any] = {**stored.metadata, **{name: stored.arrays[name][:] for name in _ARRAY_TYPES}}
        return cls(**{field.name: values[field.name] for field in fields(cls)})


def count_padding_rows(width: int) -> int:
    return -(-LANE_COUNT // width)


def index_entries(entries: Sequence[bytes], word_count: int) -> dict[str, Any]:
    """Return the `entry_*` fields for a dictionary whose first `word_count` `entries` are words."""
    hashes = np.fromiter(map(_hash_entry, entries), np.uint32, len(entries))
    order = np.argsort(hashes, kind="stable")
    sorted_entries = [entries[index] for index in order.tolist()]
    return {
        "entry_hashes": hashes[order],
        "entry_offsets": np.cumsum([0, *map(len, sorted_entries)], dtype=np.int64),
        "entry_bytes": np.frombuffer(b"".join(sorted_entries), np.uint8),
        "entry_rows": np.where(order < word_count, order, -1).astype(np.int32),
    }


def build_huffman_tree(label_counts: Sequence[int]) -> NDArray[np.int32]:
    """Return `children` for labels in descending order of count. As in fastText, an inner node wins a tie."""
    counts, children = list(label_counts), []
    next_leaf, next_inner = len(counts) - 1, len(counts)
    for _ in range(2 * len(label_counts) - 2):
        if next_leaf >= 0 and (next_inner == len(counts) or counts[next_leaf] < counts[next_inner]):
            children.append(next_leaf)
            next_leaf -= 1
        else:
            children.append(next_inner)
            next_inner += 1
        if len(children) % 2 == 0:
            counts.append(counts[children[-2]] + counts[children[-1]])
    return np.array(children, np.int32).reshape(-1, 2)


def _hash_entry(entry: bytes) -> int:
    state = FNV_OFFSET
    for byte in entry:
        state = (state ^ _SIGN_EXTENDED_BYTES[byte]) * FNV_PRIME & 0xFFFFFFFF
    return state


def _is_in_range(values: NDArray[Any], start: int, stop: int) -> bool:
    return not len(values) or bool(start <= values.min() and values.max() < stop)


def _require(condition: Any, subject: str) -> None:
    if not condition:
        raise ValueError(f"the fastText classifier has invalid {subject}")
