"""Read fastText's binary models: the word vectors, the n-gram vectors, and the classifier of a supervised one."""

import codecs
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from w2vcli.formats.fasttext_file import UNVERSIONED, Header, ModelReader, create_corruption_error
from w2vcli.formats.vector_file import FormatError, VectorFile, decode_words
from w2vcli.messages import Option
from w2vcli.model.classifier import StoredClassifier
from w2vcli.model.subwords import MAX_WORD_LENGTH, SubwordModel
from w2vcli.model.vector_math import make_slices
from w2vcli.model.weights import Floats, LazyRows, RowSelection, is_finite
from w2vcli.progress import ProgressCallback

_END_OF_SENTENCE, _LABEL_PREFIX = b"</s>", b"__label__"
_LOSSES = {1: "hierarchical softmax", 2: "one-vs-all", 3: "softmax", 4: "one-vs-all"}
"""By fastText's number. Negative sampling, which is 2, predicts as one-vs-all does."""
_FIRST_VERSION_WITH_CLASSIFIER_NGRAMS = 12
_BATCH_WORDS, _BATCH_ROWS = 2048, 2**14
_MAX_WEIGHT = 1e12
"""Far above any trained weight, and low enough that no score overflows."""


def read_fasttext(
    chunks: Iterator[bytes], encoding: str, limit: int | None, on_progress: ProgressCallback
) -> VectorFile:
    """Return the first `limit` words with the vectors that fastText computes for them, and the model's other parts."""
    reader = ModelReader(chunks)
    header = _normalize_header(reader.header)
    is_utf8 = codecs.lookup(encoding).name == "utf-8"  # fastText hashed the file's bytes, and queries hash UTF-8
    if header.is_supervised:
        if not is_utf8:
            raise FormatError("is a fastText classifier, which must be in UTF-8.", t"Omit {Option('encoding')}.")
        with np.errstate(all="ignore"):  # the results are checked for overflow
            return _read_supervised(reader, header, limit, on_progress)
    raw_words = [reader.read_entry()[0] for _ in range(header.entry_count)][: header.word_count][:limit]
    if header.kept_bucket_count >= 0 or reader.read_flag():  # fastText quantises only classifiers
        raise create_corruption_error()
    reader.read_shape(header.row_count)
    vectors, subwords = reader.read_array("<f4", len(raw_words), header.dim), None
    if header.max_ngram_length:
        reader.skip_rows(header.word_count - len(raw_words))
        if not is_finite(ngram_vectors := reader.read_array("<f4", header.bucket_count, header.dim)):
            raise create_corruption_error()
        subwords = SubwordModel(header.min_ngram_length, header.max_ngram_length, ngram_vectors)
        add_ngrams = compute_word_vectors if header.version == UNVERSIONED else _add_ngrams
        add_ngrams(raw_words, vectors, subwords, on_progress)
    return decode_words(raw_words, vectors, encoding)._replace(subwords=subwords if is_utf8 else None)


def compute_word_vectors(
    raw_words: list[bytes], vectors: Floats, subwords: SubwordModel, on_progress: ProgressCallback | None = None
) -> None:
    """Replace each word's row of `vectors` by the mean of that row and the word's n-gram rows."""
    for batch in make_slices(len(raw_words), _BATCH_WORDS):
        vectors[batch] = subwords.compute_fasttext_vectors(raw_words[batch], vectors[batch])
        if on_progress:
            on_progress(batch.start, "")


def _add_ngrams(raw_words: list[bytes], vectors: Floats, subwords: SubwordModel, on_progress: ProgressCallback) -> None:
    """Run `compute_word_vectors` on all but the end-of-sentence token, which has n-grams only if unversioned."""
    excluded_rows = [row for row, word in enumerate(raw_words) if word == _END_OF_SENTENCE]
    excluded_vectors = vectors[excluded_rows]
    compute_word_vectors(raw_words, vectors, subwords, on_progress)
    vectors[excluded_rows] = excluded_vectors


def _normalize_header(header: Header) -> Header:
    """Return `header` with the n-gram lengths that take effect. A `max_ngram_length` of 0 means none."""
    min_length, max_length = max(1, header.min_ngram_length), min(header.max_ngram_length, MAX_WORD_LENGTH)
    ignores_lengths = header.is_supervised and header.version < _FIRST_VERSION_WITH_CLASSIFIER_NGRAMS
    if ignores_lengths or not header.bucket_count or max_length < min_length:
        min_length = max_length = 0
    word_ngram_length = max(1, header.word_ngram_length) if header.bucket_count else 1
    return header._replace(
        min_ngram_length=min_length, max_ngram_length=max_length, word_ngram_length=word_ngram_length
    )


def _read_supervised(
    reader: ModelReader, header: Header, limit: int | None, on_progress: ProgressCallback
) -> VectorFile:
    if header.version == UNVERSIONED and header.word_ngram_length > 1:
        raise FormatError(
            "is a classifier with word n-grams in fastText's 2016 format, which does not record how they are hashed.",
            "Import its .vec file, or train a new one with `w2v train CORPUS --labels`.",
        )
    entries = [reader.read_entry() for _ in range(header.entry_count)]
    buckets, bucket_rows = reader.read_array("<i4", max(0, header.kept_bucket_count), 2).T
    is_permutation = np.array_equal(np.sort(bucket_rows), np.arange(len(buckets)))
    if not (is_permutation and header.label_count and header.loss in _LOSSES):
        raise create_corruption_error()
    kept_buckets = buckets[np.argsort(bucket_rows)]
    inputs = reader.read_matrix(header.row_count, is_quantized := reader.read_flag())
    output = reader.read_matrix(header.label_count, reader.read_flag() and is_quantized)[:]
    classifier = _create_classifier(header, entries, kept_buckets, inputs, output)
    raw_words = [word for word, _ in entries[: header.word_count][:limit]]
    vectors, subwords = inputs[: len(raw_words)], None
    if header.max_ngram_length and header.kept_bucket_count:
        lengths = header.min_ngram_length, header.max_ngram_length
        if header.kept_bucket_count > 0:
            rows = _PrunedBuckets(inputs, header, kept_buckets).as_array()
            vectors = np.pad(vectors, ((0, 0), (0, 1)), constant_values=1)
            _add_ngrams(raw_words, vectors, SubwordModel(*lengths, rows), on_progress)
            vectors = vectors[:, :-1] / vectors[:, -1:]
        elif is_quantized:  # decoded, the n-gram vectors would be many times the file's size
            rows = RowSelection(inputs, np.arange(header.word_count, header.row_count)).as_array()
            _add_ngrams(raw_words, vectors, SubwordModel(*lengths, rows), on_progress)
        else:
            subwords = SubwordModel(*lengths, inputs[header.word_count :])
            _add_ngrams(raw_words, vectors, subwords, on_progress)
    return decode_words(raw_words, vectors, "utf-8")._replace(subwords=subwords, classifier=classifier)


class _PrunedBuckets(LazyRows):
    """Each bucket's row followed by 1, or zeros if it was pruned. In a mean, the last column corrects the divisor."""

    def __init__(self, inputs: Floats, header: Header, kept_buckets: NDArray[np.int32]) -> None:
        super().__init__((header.bucket_count, header.dim + 1), np.dtype(np.float32))
        order = np.argsort(kept_buckets)
        self._inputs, self._buckets, self._rows = inputs, kept_buckets[order], header.word_count + order

    def __getitem__(self, buckets: Any) -> Floats:
        indices = np.searchsorted(self._buckets, buckets).clip(max=len(self._buckets) - 1)
        rows = np.pad(self._inputs[self._rows[indices]], ((0, 0), (0, 1)), constant_values=1)
        return rows * (self._buckets[indices] == buckets)[:, None]


def _create_classifier(
    header: Header, entries: list[tuple[bytes, int]], kept_buckets: NDArray[np.int32], inputs: Floats, output: Floats
) -> StoredClassifier:
    """With no more labels than dimensions, the two matrices are multiplied, which leaves one score for each label."""
    from w2vcli.classification.fasttext import parameters

    is_folded, loss = header.label_count <= header.dim, _LOSSES[header.loss]
    width = min(header.label_count, header.dim)
    rows = np.zeros((len(inputs) + parameters.count_padding_rows(width), width), np.float32)
    for batch in make_slices(len(inputs), _BATCH_ROWS):
        rows[: len(inputs)][batch] = inputs[batch] @ output.T if is_folded else inputs[batch]
    if not all(-_MAX_WEIGHT < matrix.min() <= matrix.max() < _MAX_WEIGHT for matrix in (rows, output)):
        raise create_corruption_error()
    labels, counts = zip(*entries[header.word_count :], strict=True)
    try:
        return parameters.FastTextParameters(
            labels=[label.removeprefix(_LABEL_PREFIX).decode(errors="backslashreplace") for label in labels],
            loss=loss,
            min_ngram_length=header.min_ngram_length,
            max_ngram_length=header.max_ngram_length,
            word_ngram_length=header.word_ngram_length,
            bucket_count=header.bucket_count,
            word_count=header.word_count,
            is_pruned=header.kept_bucket_count >= 0,
            kept_buckets=kept_buckets,
            rows=rows,
            output=np.empty((0, width), np.float32) if is_folded else output,
            children=parameters.build_huffman_tree(counts if loss == "hierarchical softmax" else []),
            **parameters.index_entries([entry for entry, _ in entries], header.word_count),
        ).serialize()
    except ValueError as error:
        raise create_corruption_error() from error
