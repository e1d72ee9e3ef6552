"""Sort a log of any size by group and time, with DuckDB, and split it into records."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from w2vcli.errors import W2VError
from w2vcli.io.arrow import get_string_bytes, replace_bytes, to_bool_array
from w2vcli.io.tables.timestamps import NUMBER, TIME_OF_DAY, TimestampParser, Timestamps
from w2vcli.io.tables.values import make_locator, normalize_ids
from w2vcli.messages import Option
from w2vcli.readers.events.gap import parse_gap
from w2vcli.readers.fields import cast_to_strings, is_text
from w2vcli.readers.metadata import RecordMetadata
from w2vcli.readers.options import ReaderOptions
from w2vcli.readers.protocol import SEPARATOR_ESCAPES, ColumnBatch, RecordBatch
from w2vcli.readers.statistics import ReadStatistics
from w2vcli.resources import count_usable_cores

SORT_MEMORY = "800MB"  # DuckDB spills the rest to disk
SORTED_ROWS = 2**18
_KEY_SEPARATOR = "\0"  # sorts before every character, so joined keys sort as tuples of their columns
_TEXT_BYTES, _ARTICLE_BYTES = 24, 400  # an item this long may be a text; this long, it is one
_MIN_EVENTS_TO_VALIDATE, _MAX_DISTINCT_TEXTS = 20, 0.8
_NATIVE_TIME_TYPES = pa.date32(), pa.date64(), pa.int32(), pa.int64(), pa.float32(), pa.float64()
_MAX_THREADS = 4  # each needs a share of the memory


def group_events(
    row_batches: Iterable[ColumnBatch], options: ReaderOptions, statistics: ReadStatistics
) -> Iterator[RecordBatch]:
    """Yield one record for each group or session of a log, in the order of the group keys as strings.

    Events with equal times keep the source's order.
    """
    gap, has_fractions = None if options.gap is None else parse_gap(options.gap), False
    with _connect_database(options) as database:
        parser = TimestampParser(options.order_by or "", options.time_format, database, statistics.report_bad_record)
        database.execute(
            "CREATE TABLE events (item VARCHAR, group_key VARCHAR, whole BIGINT, fraction DOUBLE, date INT)"
        )
        for rows in row_batches:
            events = _parse_events(rows, parser, options, statistics)
            if gap is not None and parser.kind:
                gap.check_unit(options.order_by, parser.kind == NUMBER)
            has_fractions = has_fractions or bool(events["fraction"].to_numpy().any())
            database.from_arrow(events).insert_into("events")
        if options.is_for_training and not options.accepts_text_items:
            _validate_items(database, options)
        source = "events"
        if len(dates := parser.resolve_dates()) > 1:
            whole = f"whole + list_extract({dates.tolist()}::BIGINT[], date + 1)"
            source = f"(SELECT rowid AS rowid, item, group_key, {whole} AS whole, fraction FROM events)"
        if options.order_by:
            [(statistics.latest_time,)] = database.sql(f"SELECT max(whole + fraction) FROM {source}").fetchall()
            statistics.has_numeric_times = parser.kind in (NUMBER, TIME_OF_DAY)
        time_columns = ["whole"] * bool(options.order_by) + ["fraction"] * has_fractions
        keeps_times = bool(options.order_by and options.metadata and options.metadata.event_times)
        selected_columns = ["item", "group_key", *time_columns * (gap is not None or keeps_times)]
        sort_keys = ", ".join(["group_key", *time_columns, "rowid"])
        ordered = database.sql(f"SELECT {', '.join(selected_columns)} FROM {source} ORDER BY {sort_keys}")
        batches = ordered.to_arrow_reader(SORTED_ROWS)
        yield from _make_batches(_find_record_ends(batches, None if gap is None else gap.length), keeps_times)


@contextmanager
def _connect_database(options: ReaderOptions) -> Iterator[duckdb.DuckDBPyConnection]:
    with options.open_scratch_directory() as directory:
        config = {"memory_limit": SORT_MEMORY, "temp_directory": str(directory)}
        config |= {"autoinstall_known_extensions": "false", "autoload_known_extensions": "false"}
        try:
            with closing(
                duckdb.connect(config={**config, "threads": min(count_usable_cores(), _MAX_THREADS)})
            ) as database:
                database.execute("SET enable_progress_bar = false")
                yield database
        except (duckdb.Error, RuntimeError, OSError) as error:  # through Arrow, DuckDB's errors arrive as OSError
            cause = str(error).partition("\n")[0].rstrip(".")
            if cause.startswith(("Query interrupted", "INTERRUPT Error")):
                raise KeyboardInterrupt from None
            if cause.startswith(("IO Error", "Out of Memory Error")):
                raise W2VError(
                    f"Cannot sort the events ({cause}).", "Set W2V_CACHE to a directory with more free space."
                ) from None
            raise


def _validate_items(database: duckdb.DuckDBPyConnection, options: ReaderOptions) -> None:
    """Raise W2VError if the items are whole texts. A product's title looks like one, but recurs across events."""
    sample = [item for (item,) in database.sql("SELECT item FROM events LIMIT 1000").fetchall()]
    lengths = [len(item.encode()) for item in sample if " " in item or not item.isascii()]
    if 2 * sum(length >= _TEXT_BYTES for length in lengths) <= len(sample):
        return
    [(event_count, item_count)] = database.sql("SELECT count(*), count(DISTINCT hash(item)) FROM events").fetchall()
    are_unique = event_count >= _MIN_EVENTS_TO_VALIDATE and item_count > _MAX_DISTINCT_TEXTS * event_count
    if are_unique or 2 * sum(length >= _ARTICLE_BYTES for length in lengths) > len(sample):
        raise W2VError(
            t"{Option('group_by')} makes each value of {Option('field')} one item, but "
            t"{options.field or 'the default field'!r} holds whole texts ({item_count:,} distinct values in "
            t"{event_count:,} rows).",
            t"To train on their words, leave out {Option('group_by')}. If they are items, pass "
            t"{Option('tokenizer', 'space')}.",
        )


def _validate_float_ids(column: pa.Array, field: str | None) -> None:
    """Raise W2VError if a float `column` holds ids too large for its precision, as distinct ids would merge."""
    if pa.types.is_floating(column.type):
        values = np.abs(column.to_numpy(zero_copy_only=False))
        if (values > 2.0 ** (np.finfo(values.dtype).nmant + 1)).any():
            raise W2VError(
                f"The column {field!r} stores ids as floats, and those near {np.nanmax(values):.3g} have lost digits.",
                "Export the column again as integers or strings.",
            )


def _parse_events(
    rows: ColumnBatch, parser: TimestampParser, options: ReaderOptions, statistics: ReadStatistics
) -> pa.Table:
    """Return the events of `rows`. A row without an item or a group is counted and skipped; any other needs a time."""
    time_index = 1 + len(options.group_columns)
    for index, field in enumerate(options.required_fields):
        column = rows.columns[index]
        if index < time_index:
            _validate_float_ids(column, field)
            column = normalize_ids(
                cast_to_strings(column, rows, statistics),
                make_locator(rows.location, rows.row_numbers),
                options.stored_ids,
            )
        elif not (isinstance(column.type, pa.TimestampType) or column.type in _NATIVE_TIME_TYPES):
            column = cast_to_strings(column, rows, statistics)
        rows.columns[index] = column
        is_empty = to_bool_array(pc.equal(column, "") if is_text(column.type) else column.is_null(nan_is_null=True))
        if is_empty.any():
            if index < time_index:
                statistics.incomplete_row_count += int(is_empty.sum())
            for row_index in np.flatnonzero(is_empty).tolist() if index == time_index else ():
                statistics.report_bad_record(
                    f"{rows.location} {rows.row_numbers[row_index]:,}, has nothing in {field!r}"
                )
            row_numbers = np.asarray(rows.row_numbers)[~is_empty].tolist()
            rows = ColumnBatch([column.filter(~is_empty) for column in rows.columns], row_numbers, rows.location)
    times = Timestamps.make_zeros(len(rows.row_numbers))
    if options.order_by and len(rows.row_numbers):
        times = parser.parse(rows.columns[time_index], make_locator(rows.location, rows.row_numbers))
    items, *keys = rows.columns[:time_index]
    group_keys = pc.binary_join_element_wise(*keys, _KEY_SEPARATOR) if len(keys) > 1 else keys[0]
    events = pa.table([items, group_keys, *times[:3]], ["item", "group_key", "whole", "fraction", "date"])
    return events if times.is_valid.all() else events.filter(times.is_valid)


def _find_record_ends(
    ordered: Iterable[pa.RecordBatch], gap: float | None
) -> Iterator[tuple[pa.RecordBatch, np.ndarray]]:
    """Yield the events, with whether each ends its record. That depends on the next event, so the last one waits."""
    events = None
    for batch in ordered:
        events = batch if events is None else pa.concat_batches([events[-1:], batch])
        ends = to_bool_array(pc.not_equal(events["group_key"][:-1], events["group_key"][1:]))
        if gap is not None:
            whole, *fractions = (np.diff(column.to_numpy()) for column in events.columns[2:])
            ends |= (whole - gap + sum(fractions)).round(10) > 0  # unrounded, 0.4 - 0.1 would be over 0.3
        yield events[:-1], ends
    if events:
        yield events[-1:], np.array([True])


def _make_batches(batches: Iterable[tuple[pa.RecordBatch, np.ndarray]], keeps_times: bool) -> Iterator[RecordBatch]:
    """Serialize each batch of events, with the group key and optionally the event times of each record that ends."""
    times = np.zeros(0)  # of the record that is still open
    for events, ends in batches:
        group_keys, event_times = events["group_key"].filter(ends), None
        if keeps_times:
            offsets = np.append(0, len(times) + np.flatnonzero(ends) + 1)
            times = np.append(times, sum(column.to_numpy() for column in events.columns[2:]))
            event_times, times = pa.ListArray.from_arrays(offsets, times[: offsets[-1]]), times[offsets[-1] :]
        items = replace_bytes(events["item"], SEPARATOR_ESCAPES)
        lines = get_string_bytes(pc.binary_join_element_wise(items, pc.if_else(ends, b"\n", b""), b" "))
        metadata = RecordMetadata(np.arange(len(group_keys)), group_keys=group_keys, event_times=event_times)
        yield RecordBatch(bytes(lines), is_tokenized=True, metadata=metadata)
