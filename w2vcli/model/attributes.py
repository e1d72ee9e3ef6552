"""The attribute table that a model stores, from which it infers vectors again after each run."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2vcli.errors import W2VError
from w2vcli.model.vocabulary import Vocabulary

NEW, INFERRED, BLENDED = range(3)
"""An item's attributes have not been used yet; gave its vector; or were blended into its trained vector."""


class ItemAttributes(NamedTuple):
    """Each item's features. Items are stored by name, so the table is valid for any vocabulary."""

    item_lines: NDArray[np.uint8]
    """The items and their feature counts, in the format of `vocab.tsv`."""
    features: NDArray[np.int64]
    """The hashes of all items' features, concatenated."""
    states: NDArray[np.int64]
    """(item_count,): `NEW`, `INFERRED` or `BLENDED`."""
    status: NDArray[np.int64]
    """(2,): `is_pending` and `appended_count`."""

    @classmethod
    def create_pending(
        cls, items: Vocabulary, features: NDArray[np.int64], states: NDArray[np.int64]
    ) -> ItemAttributes:
        return cls(np.frombuffer(items.tsv, np.uint8), features, states, np.array([1, 0], np.int64))

    @property
    def is_pending(self) -> bool:
        """Whether the table has yet to be applied to the current weights."""
        return bool(self.status[:][:1].any())

    @property
    def appended_count(self) -> int:
        """The number of words at the end of the vocabulary that were added after the corpus was encoded."""
        return int(self.status[:][1:].sum())

    def with_status(self, is_pending: bool, appended_count: int) -> ItemAttributes:
        return self._replace(status=np.array([is_pending, appended_count], np.int64))

    def parse_items(self) -> Vocabulary:
        """Return the items, whose `counts` are their numbers of features. Raises W2VError if the arrays disagree."""
        items = Vocabulary(self.item_lines[:].tobytes())
        try:
            items.validate()
            if len(items) != len(self.states) or items.counts.sum() != len(self.features):
                raise ValueError("their lengths differ")
        except ValueError as error:
            raise W2VError(f"The model's attributes are damaged: {error}.", "Train the model again.") from None
        return items


def merge_attributes(stored: ItemAttributes, new: ItemAttributes) -> ItemAttributes:
    """Return the items of both tables. An item of both gets its `new` features, but is never blended twice."""
    stored_items, new_items, states = stored.parse_items(), new.parse_items(), stored.states[:]
    rows = np.array([stored_items.index.get(item, -1) for item in new_items.words], np.intp)
    is_kept = np.ones(len(stored_items), bool)
    is_kept[rows[rows >= 0]] = False
    return ItemAttributes.create_pending(
        Vocabulary(stored_items.select(is_kept).tsv + new_items.tsv),
        np.append(stored.features[:][is_kept.repeat(stored_items.counts)], new.features),
        np.append(states[is_kept], np.where((rows >= 0) & (states[rows] == BLENDED), BLENDED, NEW)),
    )
