"""Score a classifier's predictions against the true labels, a batch at a time."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from w2vcli.classification.protocol import Predictions
from w2vcli.io.arrow import to_string_array
from w2vcli.jit.hashtable import KeyIndex

_CONFUSION_COUNT, _CALIBRATION_BIN_COUNT = 10, 10


@dataclass(frozen=True)
class LabelScores:
    """The scores of one label. `support` is the number of records that have it."""

    label: str
    precision: float
    recall: float
    f1: float
    support: int


@dataclass(frozen=True)
class Confusion:
    """`count` records have `label`, but their most probable label is `predicted`, which is not one of theirs."""

    label: str
    predicted: str
    count: int


@dataclass(frozen=True)
class ClassifierEvaluation:
    """A classifier's scores on labelled records. The fields are the keys of `w2v eval --json`.

    Attributes:
        file: The corpus.
        kind: "classifier".
        score: The same as `accuracy`.
        total: The number of labelled records.
        training_records: How many of them were also training records. None for an imported classifier.
        accuracy: The fraction of records whose most probable label is correct.
        macro_f1: The mean F1 of the labels that occur or were predicted.
        micro_f1: The F1 over all pairs of a record and a label.
        calibration_error: The expected calibration error of the most probable label, in 10 bins.
        labels: For each label, most frequent first: `label`, `precision`, `recall`, `f1` and `support`.
        confusions: The 10 most frequent errors: the true `label`, the `predicted` one, and their `count`.
    """

    file: str
    kind: str
    score: float
    total: int
    training_records: int | None
    accuracy: float
    macro_f1: float
    micro_f1: float
    calibration_error: float
    labels: list[LabelScores]
    confusions: list[Confusion]


class MetricAccumulator:
    """`labels` are the classifier's. A true label that is not among them counts as an error."""

    def __init__(self, labels: list[str]) -> None:
        self._label_index, self.record_count, self._correct_count = KeyIndex.from_keys(to_string_array(labels)), 0, 0
        self._actual, self._predicted, self._matched, self._confusions = (Counter[int]() for _ in range(4))
        self._calibration_sums = np.zeros(_CALIBRATION_BIN_COUNT)

    def add(self, true_labels: pa.ListArray, predictions: Predictions) -> None:
        """Add some records, each of which has at least one true and one predicted label."""
        predicted, best = predictions.labels, predictions.labels.offsets[:-1]
        records = pc.list_parent_indices(true_labels).to_numpy()
        true_pairs = np.unique(records << 32 | self._label_index.add(true_labels.flatten()))
        is_match = np.isin(predicted.record_indices << 32 | predicted.ids, true_pairs)
        records, true_ids, is_correct = true_pairs >> 32, true_pairs & 0xFFFFFFFF, is_match[best]
        confusions = (true_ids << 32 | predicted.ids[best][records])[~is_correct[records]]
        counters = self._actual, self._predicted, self._matched, self._confusions
        for counter, keys in zip(counters, (true_ids, predicted.ids, predicted.ids[is_match], confusions), strict=True):
            counter.update(dict(zip(*(array.tolist() for array in np.unique_counts(keys)), strict=True)))
        confidences = predictions.probabilities[best]
        bins = (confidences * _CALIBRATION_BIN_COUNT).astype(np.intp).clip(max=_CALIBRATION_BIN_COUNT - 1)
        self._calibration_sums += np.bincount(bins, confidences - is_correct, _CALIBRATION_BIN_COUNT)
        self.record_count += len(best)
        self._correct_count += int(is_correct.sum())

    def compute_scores(self, file: str, training_record_count: int | None) -> ClassifierEvaluation:
        names, labels = self._label_index.keys.to_pylist(), []
        for index in sorted(self._actual | self._predicted, key=lambda index: (-self._actual[index], names[index])):
            matched, predicted, actual = self._matched[index], self._predicted[index], self._actual[index]
            precision, recall = matched / max(1, predicted), matched / max(1, actual)
            labels.append(LabelScores(names[index], precision, recall, 2 * matched / (predicted + actual), actual))
        pairs = sorted(self._confusions.items(), key=lambda item: (-item[1], item[0]))[:_CONFUSION_COUNT]
        accuracy = self._correct_count / self.record_count
        return ClassifierEvaluation(
            file=file,
            kind="classifier",
            score=accuracy,
            total=self.record_count,
            training_records=training_record_count,
            accuracy=accuracy,
            macro_f1=sum(label.f1 for label in labels) / len(labels),
            micro_f1=2 * self._matched.total() / (self._predicted.total() + self._actual.total()),
            calibration_error=float(np.abs(self._calibration_sums).sum() / self.record_count),
            labels=labels,
            confusions=[Confusion(names[pair >> 32], names[pair & 0xFFFFFFFF], count) for pair, count in pairs],
        )
