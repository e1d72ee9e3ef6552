"""What `classify`, `eval` and storage need from a classifier."""

from pkgutil import resolve_name
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from w2vcli.classification.records import RaggedArray
from w2vcli.model.classifier import StoredClassifier

_CLASSES = {
    "linear": "w2vcli.classification.linear:LinearClassifier",
    "fasttext": "w2vcli.classification.fasttext:FastTextClassifier",
}
"""By `Classifier.kind`. A class is imported only when a model has it."""


class LabelSelection(NamedTuple):
    """Selects a record's `max_count` most probable labels, of those whose probability is at least `threshold`."""

    max_count: int = 1
    threshold: float = 0.0
    keeps_best: bool = False
    """Whether the most probable label is selected even if it is below `threshold`."""


class Predictions(NamedTuple):
    """Each record's labels, as indices into `Classifier.labels`, with the most probable first."""

    labels: RaggedArray
    probabilities: NDArray[np.float32]
    """One for each of `labels.ids`."""


class Classifier[Batch](Protocol):
    """Several threads may call the methods at once. A record's result never depends on the rest of its batch."""

    kind: ClassVar[str]
    input_format: ClassVar[Literal["tokens", "lines"]]
    """`Batch` is `TokenizedRecords` from the model's tokenizer, or UTF-8 `bytes` with a newline after each record."""
    labels: list[str]
    is_multilabel: bool
    """Whether the probabilities are independent of one another. Otherwise they sum to 1."""

    def predict(self, batch: Batch, selection: LabelSelection) -> Predictions:
        """Return each record's labels. `ranking.select_top_labels` implements this from probabilities."""

    def compute_contributions(self, batch: Batch, label_ids: NDArray[np.int32]) -> TokenContributions:
        """Return what each token adds to the linear score of a label. `label_ids` has that label for each record."""

    def count_training_records(self, batch: Batch) -> float | None:
        """Return how many of the records were training records, or None if the classifier did not store those."""

    def serialize(self) -> StoredClassifier: ...

    @classmethod
    def deserialize(cls, stored: StoredClassifier) -> Self:
        """Validate all that a kernel relies on. Raises ValueError, KeyError or TypeError if `stored` is corrupt."""


class TokenContributions(NamedTuple):
    words: pa.StringArray
    tokens: RaggedArray
    """Indices into `words`."""
    values: NDArray[np.float32]
    """One for each of `tokens.ids`."""


def deserialize_classifier(stored: StoredClassifier) -> Classifier[Any]:
    """Return the classifier of any kind that `stored` describes. Raises ValueError if it is corrupt."""
    if stored.kind not in _CLASSES:
        raise ValueError(f"the classifier's kind is '{stored.kind}', and must be one of: {', '.join(_CLASSES)}")
    try:
        classifier: Classifier[Any] = resolve_name(_CLASSES[stored.kind]).deserialize(stored)
    except (KeyError, TypeError) as error:
        raise ValueError(f"the classifier has a missing or invalid field ({error})") from error
    return classifier
