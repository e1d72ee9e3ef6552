"""Read edge lists and adjacency lists with the table reader, as columns of source, target and weight."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from w2vcli.errors import W2VError
from w2vcli.io.arrow import to_bool_array
from w2vcli.io.tables import DELIMITERS, WHITESPACE, Table, TableFile, TableSchema
from w2vcli.io.tables.header import find_column
from w2vcli.io.tables.schema import RowNumbers
from w2vcli.io.tables.splitting import split_line
from w2vcli.io.tables.values import make_locator, make_thousands_pattern, normalize_ids, parse_numbers
from w2vcli.messages import MessageLike, Option
from w2vcli.readers.delimited import report_assumed_header
from w2vcli.readers.fields import make_missing_field_error
from w2vcli.readers.options import ReaderOptions
from w2vcli.readers.protocol import ColumnBatch, Edges, Input
from w2vcli.readers.row_filter import RowFilter
from w2vcli.readers.statistics import ReadStatistics
from w2vcli.readers.streams import get_table_options, open_input

_SOURCE, _TARGET = "source|src|from|start|origin", "target|tgt|dst|dest|destination|to|end"
_USER = "user|uid|customer|member|buyer|visitor|reviewer|session|basket|order|author|用户"
_ITEM = "item|iid|product|movie|book|song|track|artist|article|paper|business|game|sku|商品|物品|电影"
_COLUMN_NAME = re.compile(
    rf"(?i)(?:{_SOURCE}|{_TARGET}|head|tail|node|vertex|id|name|user|item|friend|follow(?:er|ee|ed)|cit(?:ing|ed)"
    r"|parent|child|[源起终始目标节点用户好友]|[\W_]){1,4}"
)
_COMMENT, _COMMENT_AMONG_HASHTAGS = r"\s*(?:[#%]|//)", r"\s*(?:#\s|#$|%|//)"
_HASHTAG_TARGET = re.compile(r"#?[^#\s,;|]+[\s,;|]+#[^#\s]")
_POSSIBLE_NODE = re.compile(r"(?:[#%]|//)([^\s#%/].*)")
_NETWORKX_ATTRIBUTES = r" \{(?:(?:'.*)?'weight': ([^,{}]+)(?:, '.*)?|'.*)?\}$"
_MATRIX_MARKET = re.compile(r"(?i)%+\s*MatrixMarket")
_ADJLIST, _IGNORE_COLUMNS = Option("format", "adjlist"), Option("ignore_columns", True)
_SCHEMA = TableSchema(
    is_ragged=True,
    delimiters=(*DELIMITERS, "，", WHITESPACE, "::"),
    has_id_columns=True,
    comment_pattern=_COMMENT,
    suffix_pattern=rf"\s#\s.*|{_NETWORKX_ATTRIBUTES}",
)


def read_edges(input: Input, options: ReaderOptions, statistics: ReadStatistics) -> Iterator[Edges]:
    """Yield the edges of a file with one on each row."""
    with open_input(input) as stream:
        file = TableFile(stream, input.name, get_table_options(options, statistics))
        is_matrix = bool(_MATRIX_MARKET.match(next(filter(None, file.sample_lines[:9]), "")))
        schema = replace(_choose_schema(file, options), is_header=_has_node_names, skip_row_count=int(is_matrix))
        table = file.parse(replace(schema, min_column_count=2 + options.weights))
        report_assumed_header(table, options, statistics)
        location, row_filter = f"{input.name}, line", RowFilter(options, statistics)
        filter_indices = [_get_column_index(table, condition.column, options) for condition in options.conditions]
        parser = EdgeParser(location, options, statistics, table.header, table.width, table.delimiter, filter_indices)
        bipartite_evidence = _find_bipartite_evidence(table, file.sample_lines if is_matrix else [])
        for rows, line_numbers in table.iter_row_batches():
            if filter_indices:
                columns = [_get_column(rows, index) for index in filter_indices]
                is_match = row_filter.compute_mask(ColumnBatch(columns, np.asarray(line_numbers).tolist(), location))
                rows, line_numbers = rows.filter(is_match), np.asarray(line_numbers)[is_match]
            edges = parser.parse(rows, line_numbers)
            if options.comments is None:
                _check_comments(table, edges)
            yield edges._replace(bipartite_evidence=bipartite_evidence)


def read_adjlist(input: Input, options: ReaderOptions, statistics: ReadStatistics) -> Iterator[Edges]:
    """Yield the edges of a file whose rows are a node and then its neighbours."""
    with open_input(input) as stream:
        file = TableFile(
            stream, input.name, replace(get_table_options(options, statistics), header=bool(options.header))
        )
        table = file.parse(replace(_choose_schema(file, options), min_column_count=1))
        has_colons = all(row.cells[0].endswith(":") for row in table.sample_rows)  # as in `1: 2 3`
        for rows, line_numbers in table.iter_row_batches():
            row_indices, offsets = pc.list_parent_indices(rows).to_numpy(), rows.offsets.to_numpy()
            locate = make_locator(f"{input.name}, line", line_numbers, row_indices)
            nodes = normalize_ids(
                pc.utf8_rtrim(rows.values, ":") if has_colons else rows.values, locate, options.stored_ids
            )
            is_target = _is_filled(nodes)
            is_target &= is_target[offsets[row_indices]]
            is_target[offsets[:-1]] = False
            yield Edges(nodes.take(offsets[row_indices[is_target]]), nodes.filter(is_target), np.zeros(0))


class EdgeParser:
    """Validates rows of two nodes and an optional weight. `location` and a row's number identify it in messages."""

    def __init__(
        self,
        location: str,
        options: ReaderOptions,
        statistics: ReadStatistics,
        header: Sequence[str] = (),
        width: int = 3,
        delimiter: str = WHITESPACE,
        filter_indices: Sequence[int] = (),
    ) -> None:
        self._location, self._options, self._statistics, self._header = location, options, statistics, header
        self._width, self._delimiter = width, delimiter
        self._filter_indices = filter_indices  # the columns of `where`, which may be further ones
        # Spreadsheets that delimit by semicolons group digits by points. Elsewhere only a trailing zero suggests it.
        self._thousands = make_thousands_pattern(r"\d{3}" if delimiter == ";" else r"\d\d0")

    def parse(self, rows: pa.ListArray, line_numbers: RowNumbers) -> Edges:
        """Return the edges of the valid `rows`, and report the others as bad records."""
        options, statistics, header = self._options, self._statistics, self._header
        indices = self._select_columns(int(np.diff(rows.offsets.to_numpy()).max(initial=0)))
        sources, targets, *others = (_get_column(rows, index) for index in indices)
        is_valid, locate = np.ones(len(rows), bool), make_locator(self._location, line_numbers)
        if max(indices[:2]) < len(header):  # concatenated files repeat the header
            is_valid = ~(
                to_bool_array(pc.equal(sources, header[indices[0]]))
                & to_bool_array(pc.equal(targets, header[indices[1]]))
            )

        def reject_rows(is_bad: NDArray[np.bool_], cells: pa.StringArray, problem: str, hint: MessageLike) -> None:
            """Report the valid rows in `is_bad`, and mark them invalid. CELL in `problem` stands for the row's cell."""
            for index in np.flatnonzero(is_bad & is_valid).tolist():
                cause = f"{locate(index)}, {problem.replace('CELL', repr(cells[index].as_py()[:40]))}"
                if is_bad.all():  # skipping would leave nothing
                    raise W2VError(f"{cause}.", t"{hint}.")
                statistics.report_bad_record(cause, hint)
            is_valid[is_bad] = False

        hint = t"Put one edge on each line, or pass {Option('delimiter')} or {_ADJLIST}"
        reject_rows(~(_is_filled(sources) & _is_filled(targets)), sources, "does not have two nodes", hint)
        sources, targets = (normalize_ids(ids, locate, options.stored_ids) for ids in (sources, targets))
        is_missing = is_valid & ~(_is_filled(sources) & _is_filled(targets))
        statistics.incomplete_row_count += int(is_missing.sum())
        is_valid[is_missing] = False
        weights = np.zeros(0)
        if options.weights:
            weights = self._parse_weights(cells := others.pop(0), is_valid)
            reject_rows(~_is_filled(cells), cells, "has no weight", t"Add one or leave out {Option('weights', True)}")
            reject_rows(
                ~((weights >= 0) & (weights < np.inf)), cells, "has the weight CELL", "Use plain numbers from 0 up"
            )
        for index, cells in zip(indices[len(indices) - len(others) :], others, strict=True):
            name = f" ({name})" if (name := "".join(header[index : index + 1])) else ""
            ordinal, hint = "another", t"Pass {_IGNORE_COLUMNS} to read only the nodes and weights, or {_ADJLIST}"
            if index == indices[2]:
                ordinal = "a third"
                hint = t"Pass {Option('weights', True)} if it is a weight, {_IGNORE_COLUMNS}, or {_ADJLIST}"
            if index not in self._filter_indices:
                reject_rows(_is_filled(cells), cells, f"has {ordinal} column{name}, which holds CELL", hint)
        return Edges(sources.filter(is_valid), targets.filter(is_valid), weights[is_valid] if len(weights) else weights)

    def _select_columns(self, width: int) -> list[int]:
        """Return the indices of the source, the target, the weight, and any further columns that must be empty."""
        named = [
            next((index for index, name in enumerate(self._header) if re.fullmatch(f"(?i){names}", name)), None)
            for names in (_SOURCE, _TARGET, "weight")
        ]
        is_fully_named = None not in named
        named[:2] = (None, None) if None in named[:2] else named[:2]
        # A column with no name is empty, or holds the row numbers that pandas and R write.
        unnamed = [index for index, name in enumerate(self._header[:-1]) if name in ("", "Unnamed: 0")]
        others = (index for index in range(max(len(unnamed) + 3, width)) if index not in named + unnamed)
        indices = [next(others) if index is None else index for index in named]
        if self._options.ignore_columns:
            return indices[: 2 + self._options.weights]
        # After a weight, columns that the first row has too are attributes. A longer row may be an adjacency list's.
        min_index = width if is_fully_named else self._width if self._options.weights else 0
        return indices + [index for index in others if index >= min_index]

    def _parse_weights(self, cells: pa.StringArray, is_valid: NDArray[np.bool_]) -> NDArray[np.float64]:
        self._thousands.update(cells if is_valid.all() else cells.filter(is_valid))
        if examples := self._thousands.get_examples():
            raise W2VError(
                f"{self._location.rpartition(',')[0]} has the weights {' and '.join(examples)}, so a point may be a "
                "thousands separator or a decimal point.",
                "Remove the separators, or give every weight decimals.",
            )
        return parse_numbers(cells, self._delimiter == ";" and pc.any(pc.match_substring(cells, ",")).as_py())


def _choose_schema(file: TableFile, options: ReaderOptions) -> TableSchema:
    if options.comments is False:
        return replace(_SCHEMA, comment_pattern=None, suffix_pattern=_NETWORKX_ATTRIBUTES)
    if options.comments is None and any(map(_HASHTAG_TARGET.match, file.sample_lines[:200])):
        return replace(_SCHEMA, comment_pattern=_COMMENT_AMONG_HASHTAGS)
    return _SCHEMA


def _get_column_index(table: Table, column: str, options: ReaderOptions) -> int:
    if (index := find_column(table.header, table.width, column, table.name)) is None:
        raise make_missing_field_error(table.name, column, table.header, options)
    return index


def _has_node_names(cells: list[str], rows_below: list[list[str]]) -> bool:
    names = list(filter(None, cells))[:2]
    is_numbered_pair = re.fullmatch(r"(?i)(..+)(?:1\n(\1)2|a\n(\1)b)", "\n".join(names))  # as in actor1, actor2
    return bool(is_numbered_pair) or _are_user_and_item(names) or all(map(_COLUMN_NAME.fullmatch, names))


def _are_user_and_item(names: list[str]) -> bool:
    patterns = (rf"(?i)(?:{entity})[ _]?(?:id|no|name|编号)?" for entity in (_USER, _ITEM))
    return all(any(re.fullmatch(pattern, name) for name in names) for pattern in patterns)


def _find_bipartite_evidence(table: Table, matrix_lines: list[str]) -> str:
    """Return a clause that says why the two columns of `table` seem to be separate id spaces, or an empty string."""
    shape = next((line.split()[:2] for line in matrix_lines if line.strip() and line[0] != "%"), [])
    if len(set(shape)) == 2:
        return f"{table.name} is a {' by '.join(shape)} matrix"
    if any(re.match(r"%\s*bip\b", line) for line in table.comments.values()):
        return f"{table.name} is marked `% bip`"
    if _are_user_and_item(names := list(filter(None, table.header))[:2]):
        return f"{table.name} has the columns {' and '.join(names)}"
    return ""


def _check_comments(table: Table, edges: Edges) -> None:
    """Raise W2VError if a comment may be an edge, such as `#python ann`. `#bob ann` is one if `bob` is a node."""
    candidates = [
        (line_number, line, match[1], cells[1])
        for line_number, line in table.comments.items()
        if _POSSIBLE_NODE.match(line) and len(cells := split_line(line, table.delimiter)) == max(2, table.width)
        if (match := _POSSIBLE_NODE.match(cells[0])) and not match[1].isdecimal()
    ]
    table.comments.clear()
    nodes = {*edges.sources.to_pylist(), *edges.targets.to_pylist()} if candidates else set()
    for line_number, line, source, target in candidates:
        is_among_names = line_number > table.sample_rows[0].line_number and any(map(str.isalpha, nodes))
        if source not in nodes and not source.endswith(":") and (target in nodes or is_among_names):
            raise W2VError(
                f"{table.name}, line {line_number:,}, could be a comment or an edge: {line[:60]}.",
                t"Pass {Option('comments', False)} to read such lines as edges, or {Option('comments', True)} to skip "
                t"them.",
            )


def _get_column(rows: pa.ListArray, index: int) -> pa.StringArray:
    """Return cell `index` of each row, or an empty string where the row is shorter."""
    offsets = rows.offsets.to_numpy()
    return rows.values.take(pa.array(offsets[:-1] + index, mask=offsets[:-1] + index >= offsets[1:])).fill_null("")


def _is_filled(cells: pa.StringArray) -> NDArray[np.bool_]:
    return pc.binary_length(cells).to_numpy() > 0
