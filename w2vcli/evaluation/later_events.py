"""Select the events after a time, and check that the model was trained only on earlier ones."""

import re
from typing import Any

import duckdb
import pyarrow as pa

from w2vcli.errors import UsageError, W2VError
from w2vcli.io.tables.timestamps import NUMBER, TIME_OF_DAY, TimestampParser
from w2vcli.messages import MessageLike, Option
from w2vcli.model.corpus_metadata import EventTime
from w2vcli.model.model import TrainedModel
from w2vcli.readers.fields import format_cell

_AFTER = Option("after")
_LAST_INSTANT_OF_DAY = 24 * 3600 - 1e-6


def parse_split_time(after: Any, time_format: str | None) -> EventTime:
    """Return the time `after`: a number, a date or datetime, or a string in ISO 8601 or in `time_format`.

    A date without a time of day includes that whole day, as it does in `where`.
    """
    text = format_cell(after)

    def reject_time(problem: MessageLike, hint: MessageLike) -> None:
        raise UsageError(t"{_AFTER} must be a number or a time such as 2026-05-31, not {text[:64]!r}.")

    if not text:
        reject_time("", "")
    with duckdb.connect() as connection:
        time_format = None if re.match(r"\d{4}-\d\d-\d\d", text) else time_format
        parser = TimestampParser("after", time_format, connection, reject_time)
        times = parser.parse(pa.array([text]), lambda _: "The time")
        value = int(times.whole[0] + parser.resolve_dates()[times.date_indices[0]]) + float(times.fraction[0])
    is_number = parser.kind in (NUMBER, TIME_OF_DAY)
    has_time_of_day = re.search("%-?[HITXcs]", time_format) if time_format else re.search(r":|\dT\d", text)
    is_date = not (is_number or has_time_of_day or value % (24 * 3600))
    return EventTime(value + _LAST_INSTANT_OF_DAY * is_date, is_number)


def check_trained_before(model: TrainedModel, after: EventTime, order_by: str) -> None:
    """Raise W2VError unless every event that trained `model` is at or before `after`, in the column `order_by`."""
    latest, layout = model.history.latest_time, model.corpus and model.corpus.layout
    if latest is None:
        raise W2VError(
            "The model may know the later events: it does not store the times of all that it was trained on.",
            t"Train a new model, and each update, with {Option('order_by')}.",
        )
    if layout and layout.order_by != order_by:
        raise W2VError(
            t"The model's times are those of {Option('order_by', layout.order_by)}, so it may know the later events.",
            "Pass the same column.",
        )
    check_same_unit(after, latest, "the model's training events")
    if latest.value > after.value:
        raise W2VError(
            t"The model was trained on events up to {str(latest)}, which overlap those after "
            t"{str(after)}, so it knows the answers.",
            t"Pass {Option('after', str(latest))} or later, or train on earlier events with {Option('where')}.",
        )


def check_same_unit(after: EventTime, other: EventTime, description: str) -> None:
    if after.is_number != other.is_number:
        raise UsageError(
            t"{_AFTER} is {str(after)}, but {description} have times such as {str(other)}.",
            "Write it as the column does.",
        )
