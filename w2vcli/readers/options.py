"""The immutable options that every reader receives."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from tempfile import TemporaryDirectory
from typing import Any

from w2vcli.config.options import SourceOptions
from w2vcli.io.stored_ids import NO_STORED_IDS, StoredIds
from w2vcli.readers.conditions import Condition, parse_condition
from w2vcli.readers.metadata import MetadataRequest


@dataclass(frozen=True, kw_only=True)
class ReaderOptions(SourceOptions):
    """The user's source options, and what the calling job needs from the records.

    A reader's `limit` is the number of records that remain to be read from its source. It is None with `where`,
    because the limit counts only the rows that match. Plug-ins read `field`, `collection`, `filter`, `encoding` and
    `limit`.

    Attributes:
        metadata: The values to keep for each record, or None to keep only its tokens.
        is_for_training: Enables the checks that reject a corpus which was probably read in the wrong format.
        accepts_text_items: Whether an event's item may be a whole text.
        stored_ids: The forms of ids, such as `7.0`, that are kept because a stored vocabulary has them.
        open_scratch_directory: Returns a context manager that gives a temporary directory for sorting events.
    """

    metadata: MetadataRequest | None = None
    is_for_training: bool = False
    accepts_text_items: bool = False
    stored_ids: StoredIds = NO_STORED_IDS
    open_scratch_directory: Callable[[], Any] = TemporaryDirectory

    @property
    def kind(self) -> str:
        """The kind of corpus: text, events or graph. The tokens of the last two are ids, which are never split."""
        format = (self.format or "").lower()
        if self.group_by or format == "baskets":
            return "events"
        return "graph" if format in ("edges", "adjlist") else "text"

    @property
    def group_columns(self) -> list[str]:
        """The columns of `group_by`, which together form the group key. Empty unless the corpus is an event log."""
        return _to_list(self.group_by)

    @property
    def label_column(self) -> str | None:
        return self.metadata.labels if self.metadata else None

    @property
    def kept_columns(self) -> list[str]:
        """The requested columns that must be read. Those of an event log are parts of its group key."""
        return list(self.metadata.columns) if self.metadata and not self.group_by else []

    @cached_property
    def conditions(self) -> list[Condition]:
        """The parsed expressions of `where`. Raises UsageError if one is invalid."""
        return list(map(parse_condition, _to_list(self.where)))

    @property
    def required_fields(self) -> list[str | None]:
        """The fields that every record must have. The first is its text or item, where None is the default field."""
        return [self.field, *self.group_columns, *filter(None, [self.order_by, self.label_column])]

    @property
    def fields(self) -> list[str | None]:
        """The fields of a `ColumnBatch`: `required_fields`, `kept_columns`, and the column of each condition."""
        return [*self.required_fields, *self.kept_columns, *(condition.column for condition in self.conditions)]


def _to_list(value: Any) -> list[str]:
    return [value] if isinstance(value, str) else list(value or ())
