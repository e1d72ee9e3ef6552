"""A text classifier as the model directory stores it. `classification.protocol` turns it into a usable one."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from numpy.typing import NDArray

from w2vcli.errors import W2VError
from w2vcli.messages import Option

MAX_LABEL_COUNT = 10_000


class StoredClassifier(NamedTuple):
    kind: str
    metadata: Mapping[str, Any]
    """JSON values. `labels` is a list of strings, and the optional `summary` an object for `w2v info` to show."""
    arrays: Mapping[str, NDArray[Any]]
    """Numeric arrays of at least one dimension."""


def check_max_label_count(label_count: int) -> None:
    if label_count > MAX_LABEL_COUNT:
        raise W2VError(
            f"The records have more than {MAX_LABEL_COUNT:,} distinct labels, which is a classifier's limit.",
            t"Check that {Option('labels')} names a column of categories, and not of ids or texts.",
        )


def check_min_label_count(labels: list[str]) -> None:
    if len(labels) < 2:
        found = f"every labelled record has the label {labels[0][:64]!r}" if labels else "no record has a label"
        raise W2VError(
            f"A classifier needs at least 2 distinct labels, but {found}.",
            t"Check the column that {Option('labels')} names.",
        )
