"""An imported fastText classifier, which tokenizes and scores lines as fastText's `predict` does."""

import threading
from collections.abc import Iterator
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from w2vcli.classification.fasttext.kernels import layout
from w2vcli.classification.fasttext.parameters import KIND, FastTextParameters
from w2vcli.classification.protocol import LabelSelection, Predictions, TokenContributions
from w2vcli.classification.ranking import select_top_labels
from w2vcli.classification.records import RaggedArray
from w2vcli.jit import load_kernel
from w2vcli.jit.arrays import allocate_aligned
from w2vcli.jit.packing import pack_struct
from w2vcli.model.classifier import StoredClassifier
from w2vcli.model.weights import Floats

_TEXT_PREFIX = b"</s> "  # the kernel reads each newline as this token
_MAX_CACHE_BYTES = 2**25
_MAX_CACHE_BITS = 18
_MAX_BLOCK_VALUES = 2**20


class FastTextClassifier:
    """Implements `Classifier`. A line with no row at all, not even one for `</s>`, gets no label."""

    kind: ClassVar[str] = KIND
    input_format: ClassVar[Literal["tokens", "lines"]] = "lines"

    def __init__(self, parameters: FastTextParameters) -> None:
        self._parameters, self.labels = parameters, parameters.labels
        self.is_multilabel = parameters.loss == "one-vs-all"
        self._padded_width = -(-parameters.rows.shape[1] // layout.LANE_COUNT) * layout.LANE_COUNT
        self._features = _create_features(parameters)
        self._output = layout.OutputLayer(
            len(self.labels), not len(parameters.output), self._pad_columns(parameters.output), parameters.children
        )
        self._thread_state = threading.local()

    def predict(self, batch: bytes, selection: LabelSelection) -> Predictions:
        if self._parameters.loss == "hierarchical softmax":
            return self._search_tree(batch, selection)
        operation, label_count = layout.SIGMOID if self.is_multilabel else layout.SOFTMAX, len(self.labels)
        has_rows = [np.empty(0, bool)]

        def iter_probabilities() -> Iterator[Floats]:
            for results in self._iter_results(batch, operation, label_count):
                has_rows.append(results.lengths > 0)
                yield results.values[:, ::-1]  # fastText breaks a tie in favour of the later label

        labels, probabilities = select_top_labels(iter_probabilities(), selection)
        is_kept = np.concatenate(has_rows).repeat(labels.lengths)
        return Predictions(labels._replace(ids=label_count - 1 - labels.ids).filter(is_kept), probabilities[is_kept])

    def compute_contributions(self, batch: bytes, label_ids: NDArray[np.int32]) -> TokenContributions:
        arguments, max_token_count = self._create_arguments(batch), len(batch) // 2 + 1
        lengths, offsets = np.empty(batch.count(b"\n"), np.int64), np.zeros(2 * max_token_count + 1, np.int32)
        values, label_ids = np.empty(max_token_count, np.float32), np.ascontiguousarray(label_ids, np.int32)
        if len(label_ids) != len(lengths) or not ((label_ids >= 0) & (label_ids < len(self.labels))).all():
            raise ValueError("label_ids must have one valid label for each record")
        _run_kernel(arguments, layout.Results(lengths, 0, values, offsets, self._directions, label_ids), layout.EXPLAIN)
        token_count = int(lengths.sum())
        # The strings alternate between tokens and the gaps between them.
        buffers = map(pa.py_buffer, (offsets, arguments.text))
        words = pa.StringArray.from_buffers(max(0, 2 * token_count - 1), *buffers)
        tokens = RaggedArray.from_lengths(2 * np.arange(token_count), lengths)
        return TokenContributions(words, tokens, values[:token_count])

    def count_training_records(self, batch: bytes) -> float | None:
        return None

    def serialize(self) -> StoredClassifier:
        return self._parameters.serialize()

    @classmethod
    def deserialize(cls, stored: StoredClassifier) -> Self:
        return cls(FastTextParameters.deserialize(stored))

    def _search_tree(self, batch: bytes, selection: LabelSelection) -> Predictions:
        column_count = min(selection.max_count, len(self.labels))
        blocks = [(np.empty(0, np.int32), np.empty(0, np.float32), np.empty(0, np.int64))]
        for results in self._iter_results(batch, layout.TREE, column_count, selection.threshold):
            is_kept = np.arange(column_count) < results.lengths[:, None]
            blocks.append((results.ids[is_kept], results.values[is_kept], results.lengths))
        label_ids, probabilities, lengths = map(np.concatenate, zip(*blocks, strict=True))
        return Predictions(RaggedArray.from_lengths(label_ids, lengths), probabilities)

    def _iter_results(
        self, batch: bytes, operation: int, column_count: int, threshold: float = 0.0
    ) -> Iterator[layout.Results]:
        """Yield results for blocks of lines, so that many labels do not multiply the memory of a batch."""
        arguments = self._create_arguments(batch)
        record_count = int(np.count_nonzero(arguments.text == ord("\n")))
        block_size = max(1, _MAX_BLOCK_VALUES // column_count)
        for first in range(0, record_count, block_size):
            shape = min(block_size, record_count - first), column_count
            values, label_ids = np.empty(shape, np.float32), np.empty(shape, np.int32)
            results = layout.Results(np.empty(shape[0], np.int64), column_count, values, label_ids, 0, 0)
            _run_kernel(arguments, results, operation, threshold)
            yield results

    def _create_arguments(self, batch: bytes) -> layout.Arguments:
        if not hasattr(self._thread_state, "scratch"):
            self._thread_state.scratch = self._create_scratch()
        scratch = self._thread_state.scratch._replace(cursor=np.array([len(_TEXT_PREFIX), 0], np.int64))
        text = np.frombuffer(b"".join([_TEXT_PREFIX, batch, bytes(layout.MAX_CACHED_BYTES)]), np.uint8)
        token_hashes, no_results = np.empty(len(batch) // 2 + 2, np.int32), layout.Results(0, 0, 0, 0, 0, 0)
        return layout.Arguments(
            self._features, self._output, scratch, no_results, self._padded_width, text, token_hashes
        )

    def _create_scratch(self) -> layout.Scratch:
        slot_bytes = 8 * layout.CACHE_KEY_WIDTH + 4 * self._padded_width
        bit_count = max(1, min(_MAX_CACHE_BITS, (_MAX_CACHE_BYTES // slot_bytes).bit_length() - 1))
        return layout.Scratch(
            cache_shift=64 - bit_count,
            cache_keys=allocate_aligned(2**bit_count, 2 * layout.CACHE_KEY_WIDTH).view(np.int64),
            cache_sums=allocate_aligned(2**bit_count + 1, self._padded_width),
            hidden=allocate_aligned(self._padded_width),
            pending_rows=np.empty(layout.PENDING_ROW_COUNT, np.int64),
            heap_nodes=np.empty(len(self.labels), np.int32),
            heap_probabilities=np.empty(len(self.labels), np.float32),
            cursor=0,
        )

    @cached_property
    def _directions(self) -> Floats:
        """For each label, the direction of the hidden vector that favours it over the other labels."""
        parameters, label_count = self._parameters, len(self.labels)
        weights = parameters.output if len(parameters.output) else np.eye(label_count, dtype=np.float32)
        if parameters.loss == "softmax":
            weights = weights - weights.mean(axis=0)
        elif parameters.loss == "hierarchical softmax":  # the signed sum of the nodes on the label's path
            paths = np.zeros((2 * label_count - 1, weights.shape[1]), np.float32)
            for node, (left, right) in reversed(list(enumerate(parameters.children.tolist()))):
                parent_path = paths[label_count + node]
                paths[left], paths[right] = parent_path - weights[node], parent_path + weights[node]
            weights = paths[:label_count]
        return self._pad_columns(weights)

    def _pad_columns(self, matrix: Floats) -> Floats:
        padded = allocate_aligned(len(matrix), self._padded_width)
        padded[:, : matrix.shape[1]] = matrix
        return padded


def _run_kernel(arguments: layout.Arguments, results: layout.Results, operation: int, threshold: float = 0.0) -> None:
    packed = pack_struct(arguments._replace(results=results))
    kernel = load_kernel("w2vcli.classification.fasttext.kernels.prediction.classify_lines")
    kernel(packed.ctypes.data, operation, len(results.lengths), threshold)


def _create_features(parameters: FastTextParameters) -> layout.Features:
    hashes, buckets = parameters.entry_hashes, parameters.kept_buckets
    bit_count = max(1, len(hashes).bit_length())
    slot_sizes = np.bincount(hashes >> 32 - bit_count, minlength=2**bit_count)
    entries = hashes, parameters.entry_offsets, parameters.entry_bytes, parameters.entry_rows
    bucket_mask: Any = 0
    bucket_rows: Any = 0
    if parameters.is_pruned:  # the mask fits the processor's cache, and rules out most buckets
        bucket_mask = np.zeros(parameters.bucket_count // 8 + 1, np.uint8)
        np.bitwise_or.at(bucket_mask, buckets >> 3, (1 << (buckets & 7)).astype(np.uint8))
        bucket_rows = np.zeros(parameters.bucket_count, np.int32)
        bucket_rows[buckets] = parameters.word_count + np.arange(len(buckets))
    return layout.Features(
        dictionary=layout.Dictionary(32 - bit_count, np.append(0, slot_sizes.cumsum()), *entries),
        min_ngram_length=parameters.min_ngram_length,
        max_ngram_length=parameters.max_ngram_length,
        word_ngram_length=parameters.word_ngram_length,
        bucket_count=parameters.bucket_count,
        word_count=parameters.word_count,
        is_pruned=parameters.is_pruned,
        bucket_mask=bucket_mask,
        bucket_rows=bucket_rows,
        width=parameters.rows.shape[1],
        rows=parameters.rows,
    )
