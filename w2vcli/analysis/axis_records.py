"""Score records and groups of records on an axis, in one pass and bounded memory.

A record's score is the weighted mean of its words' scores. The cosine of its mean vector would grow with its length,
because the norm of a mean shrinks as words are added.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from w2vcli.analysis.axis import Axis
from w2vcli.errors import W2VError
from w2vcli.inference.bootstrap import compute_bounds, compute_variances, list_optional_floats
from w2vcli.inference.pooling import MeanPooler
from w2vcli.inference.text_encoder import TextEncoder
from w2vcli.model.weights import Floats
from w2vcli.readers.group_labels import NO_GROUP, GroupLabeler
from w2vcli.readers.metadata import MetadataRequest, RecordMetadata, list_values

_WEIGHTING = "frequency"


@dataclass(frozen=True)
class RecordScore:
    """A record's position on an axis.

    Attributes:
        record: Its 0-based index in the corpus, counting the rows that `where` rejected.
        score: The weighted mean of its words' scores, or None if no word has a vector.
        low: The lower bound of the 95% interval, or None without bootstrap models.
        high: The upper bound, or None.
        text: Its text as written.
        columns: The values of `keep_columns` by name.
    """

    record: int
    score: float | None
    low: float | None
    high: float | None
    text: str
    columns: dict[str, Any]


@dataclass(frozen=True)
class GroupScore:
    """A group's position on an axis.

    Attributes:
        group: Its label.
        records: The number of its records that have a score.
        mean: Their mean score, or None if there are none.
        low: The lower bound of the mean's 95% interval, or None for fewer than two records.
        high: The upper bound, or None.
    """

    group: str
    records: int
    mean: float | None
    low: float | None
    high: float | None


class _AxisPooler(MeanPooler):
    """Pools scores instead of vectors: the full model's, each bootstrap model's, and a 1 that marks a scored record."""

    def __init__(self, axis: Axis, vocabulary_index: Any) -> None:
        super().__init__(axis.keyed_vectors, vocabulary_index, _WEIGHTING, dim=len(axis.bootstrap_directions) + 2)
        self._axis, self._vector_pooler = axis, MeanPooler(axis.keyed_vectors, vocabulary_index, _WEIGHTING)

    def weight_rows(self, rows: NDArray[np.integer]) -> Floats:
        table = self._project_rows(self._vector_pooler.weight_rows(rows))
        if models := self._axis.models:
            replicates = models.compute_cosines(self._axis.bootstrap_directions, rows.astype(np.intp))
            np.copyto(table[:, 1:-2], replicates * table[:, -1:], where=~np.isnan(replicates))
        return table

    def weight_subwords(self, words: Sequence[str]) -> Floats:
        return self._project_rows(self._vector_pooler.weight_subwords(words))

    def _project_rows(self, weighted_vectors: Floats) -> Floats:
        """The full model's score stands in for a word that a bootstrap model lacks."""
        table = np.empty((len(weighted_vectors), self._dim + 1), np.float32)
        table[:, :-2] = np.vecdot(weighted_vectors[:, :-1], self._axis.direction)[:, None]
        table[:, -2:] = weighted_vectors[:, -1:]
        return table


class _AxisEncoder(TextEncoder):
    def __init__(self, axis: Axis, options: Mapping[str, Any]) -> None:
        super().__init__(axis.keyed_vectors, _WEIGHTING, options)
        self._axis = axis

    def create_pooler(self) -> MeanPooler:
        return _AxisPooler(self._axis, self._vocabulary_index)

    def iter_scores(self, corpus: Any, request: MetadataRequest) -> Iterator[tuple[NDArray[np.float64], Any]]:
        """Yield (record_count, 1 + model_count) scores with their metadata. A record without a vector has NaN."""
        has_axis = np.append(True, self._axis.bootstrap_directions.any(axis=1))
        for means, metadata in self.iter_batches(corpus, request):
            yield np.where((means[:, -1:] > 0) & has_axis, means[:, :-1].astype(float), np.nan), metadata


def iter_score_batches(
    axis: Axis, corpus: Any, column_names: Sequence[str] | None, options: Mapping[str, Any]
) -> Iterator[tuple[RecordMetadata, NDArray[np.float64]]]:
    """Yield batches of records, each with (3, record_count): the scores and their bounds, or NaN where undefined."""
    request = MetadataRequest(columns=column_names or (), texts=True)
    for scores, metadata in _AxisEncoder(axis, options).iter_scores(corpus, request):
        values = np.full((3, len(scores)), np.nan)
        values[0] = scores[:, 0]
        if axis.models:
            values[1:] = compute_bounds(scores[:, 0], *compute_variances(scores[:, 1:]))
        yield metadata, values


def iter_record_scores(
    axis: Axis, corpus: Any, column_names: Sequence[str] | None, options: Mapping[str, Any]
) -> Iterator[RecordScore]:
    for metadata, values in iter_score_batches(axis, corpus, column_names, options):
        columns = metadata.list_column_values() if column_names else [{} for _ in range(len(metadata))]
        fields = metadata.record_indices.tolist(), *list_optional_floats(values), list_values(metadata.texts), columns
        yield from map(RecordScore, *fields, strict=True)


def score_groups(axis: Axis, corpus: Any, by: str, period: str | None, options: Mapping[str, Any]) -> list[GroupScore]:
    """Return each group's mean score, in the order of the labels.

    Its variance is that of a mean of independent records, plus that between any bootstrap models.
    """
    labeler = GroupLabeler(by, period, options)
    totals = np.zeros((0, len(axis.bootstrap_directions) + 3))  # the count, the sum of squares, each model's sum
    for scores, metadata in _AxisEncoder(axis, labeler.reader_options).iter_scores(corpus, labeler.request):
        groups = labeler.assign_groups(metadata)
        totals = np.pad(totals, ((0, max(0, int(groups.max(initial=NO_GROUP)) + 1 - len(totals))), (0, 0)))
        is_counted = (groups != NO_GROUP) & ~np.isnan(scores[:, 0])
        terms = np.column_stack([np.ones(len(scores)), scores[:, 0] ** 2, scores])
        np.add.at(totals, groups[is_counted], terms[is_counted])
    labeler.log_unlabeled_records(axis.keyed_vectors.reporter)
    if not len(totals):
        raise W2VError(f"No record has a value in the column '{by}'.")
    counts = totals[:, 0]
    with np.errstate(divide="ignore", invalid="ignore"):
        means = totals[:, 2:] / counts[:, None]
        variances = np.where(counts > 1, (totals[:, 1] / counts - means[:, 0] ** 2).clip(0) / (counts - 1), np.nan)
        degrees_of_freedom = counts - 1
        if axis.models:  # Welch-Satterthwaite
            model_variances, model_degrees = compute_variances(means[:, 1:])
            denominators = variances**2 / degrees_of_freedom + model_variances**2 / model_degrees
            variances = variances + model_variances
            degrees_of_freedom = variances**2 / denominators
    values = list_optional_floats(
        np.vstack([means[:, 0], compute_bounds(means[:, 0], variances, degrees_of_freedom)]).T
    )
    labels = labeler.labels
    return [GroupScore(labels[index], int(counts[index]), *values[index]) for index in labeler.get_sorted_indices()]
