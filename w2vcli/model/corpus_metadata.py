"""What a model stores about its corpus."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

KINDS = ("text", "events", "graph")


@dataclass(frozen=True)
class RecordLayout:
    """The options that grouped, ordered and truncated the records. `group_by` is empty unless the corpus is a log."""

    group_by: list[str]
    order_by: str | None
    gap: str | None
    hold_out_last: bool


@dataclass(frozen=True)
class EventTime:
    """A value of the `order_by` column: a number as written, or else a date and time as Unix seconds."""

    value: float
    is_number: bool

    def __str__(self) -> str:
        if self.is_number:
            return str(int(self.value) if self.value.is_integer() else self.value)
        return (datetime(1970, 1, 1) + timedelta(seconds=self.value)).isoformat()


@dataclass(frozen=True)
class CorpusMetadata:
    """The corpus that training reads, and the options that selected the vocabulary.

    Two instances are equal if they give the same token ids, so `layout` and `group_keys_hash` are not compared.
    """

    hash: str
    records: int
    tokens: int
    min_count: int
    max_vocab: int | None = None
    kind: str = "text"
    nodes: int = 0
    edges: int = 0
    """The node and edge counts of a graph. An undirected edge counts once in each direction."""
    layout: RecordLayout | None = field(default=None, compare=False)
    """None in formats 1 and 2."""
    group_keys_hash: str | None = field(default=None, compare=False)
    """Identifies the cache file with the group key of each record of a log. The model itself holds no group keys."""
    latest_time: EventTime | None = field(default=None, compare=False)
    """The time of the last event of an ordered log."""
