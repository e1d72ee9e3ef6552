"""Resolve a corpus argument to its sources, and select the reader of each."""

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from w2vcli.errors import UsageError, W2VError
from w2vcli.io.archives import is_archive, iter_members
from w2vcli.io.compression import split_extensions
from w2vcli.io.tables.workbook import EXTENSIONS as WORKBOOK_EXTENSIONS
from w2vcli.messages import Option
from w2vcli.readers.locations import SCHEME, expand_location, parse_locations, redact_uri
from w2vcli.readers.options import ReaderOptions
from w2vcli.readers.plugins import find_plugins, read_plugin
from w2vcli.readers.protocol import Input, RawBatch, Reader, RecordBatch, Source
from w2vcli.readers.statistics import ReadStatistics

if TYPE_CHECKING:
    from w2vcli.readers.selection import RecordSelector

_READER_MODULES = {
    "text": "text",
    "jsonl": "jsonl",
    "csv": "delimited",
    "tsv": "delimited",
    "xlsx": "delimited",
    "parquet": "parquet",
    "baskets": "delimited",
}
"""The module in `readers` that defines `read_FORMAT`, for each file format."""
_FORMAT_ALIASES = {
    "": "text",
    "txt": "text",
    "json": "jsonl",
    "ndjson": "jsonl",
    "tab": "tsv",
    "pq": "parquet",
    **dict.fromkeys(WORKBOOK_EXTENSIONS, "xlsx"),
}
_GRAPH_FORMATS = "edges", "adjlist"
_TABLE_FORMATS = "csv", "tsv", "xlsx", "baskets", *_GRAPH_FORMATS
_TABLE_OPTIONS = "delimiter", "header", "sheet"
_README = re.compile(r"(?i)(?:.*[-_. ])?(?:read_?me|licen[cs]e|copying)(?:[-_.][\w.-]*)?")
_OTHER_DOCUMENTATION = re.compile(
    r"(?i)(?:copyright|changelog|citation|notice|authors|codebook|data[-_ ]?dictionary|\w*说明)(?:[-_.][\w.-]*)?"
)


class Sources:
    """One pass over the sources of a corpus. The members of an archive are discovered as it is read.

    Attributes:
        name: The name of the only input, or "the corpus".
        options: The options that the sources are read with.
        statistics: The result of the pass, which is complete once every source has been read.
    """

    def __init__(self, inputs: list[Input], options: ReaderOptions, statistics: ReadStatistics) -> None:
        self._inputs, self.options, self.statistics = inputs, options, statistics
        self.name = inputs[0].name if len(inputs) == 1 else "the corpus"

    def __iter__(self) -> Iterator[Source]:
        if self.options.group_by:  # one group's events may be in several files, so all the files form one source
            return iter([Source(self.name, self._read_events)])
        return map(self._make_source, self._iter_inputs())

    @cached_property
    def _selector(self) -> RecordSelector:
        from w2vcli.readers.selection import RecordSelector

        return RecordSelector(self.options, self.statistics)

    def _make_source(self, input: Input) -> Source:
        source = Source(input.name, lambda: self._selector.select_records(self._read_input(input), input.name))
        if (format := _select_format(input, self.options)) not in _GRAPH_FORMATS:
            return source
        from w2vcli.readers.graphs.edge_lists import read_adjlist, read_edges

        reader = read_edges if format == "edges" else read_adjlist
        return replace(source, read_edges=partial(reader, input, self.options, self.statistics))

    def _iter_inputs(self) -> Iterator[Input]:
        """Yield the inputs, with each archive replaced by its members, until `limit` is reached."""
        for input in self._inputs:
            for member in self._iter_members(input) if _is_archive(input) else [input]:
                self.statistics.field_names = []
                yield member
                if self._selector.is_exhausted:
                    return

    def _iter_members(self, archive: Input) -> Iterator[Input]:
        for name, file in iter_members(archive.location, self.statistics.ignored_files.append):
            if _is_ignored_documentation(name, (name for name, _ in iter_members(archive.location)), self.options):
                self.statistics.ignored_files.append(name)
            else:
                parents = name.removeprefix(f"{archive.location}/").split("/")[
                    :-1
                ]  # the first may only wrap the others
                yield Input(name, member=file, subdirectory=archive.subdirectory or "".join(parents[-1:]))

    def _read_input(self, input: Input) -> Iterable[RawBatch]:
        options = self._selector.get_reader_options()
        if (format := _select_format(input, options)) not in (*_READER_MODULES, "mongodb", "python"):
            return read_plugin(format, input, options)
        module = import_module(f"w2vcli.readers.{_READER_MODULES.get(format, format)}")
        reader: Reader = getattr(module, f"read_{format}")
        return reader(input, options, self.statistics)

    def _read_events(self) -> Iterator[RecordBatch]:
        from w2vcli.readers.events.grouping import group_events

        selector = self._selector
        log = (rows for input in self._iter_inputs() for rows in selector.select_events(self._read_input(input)))
        return selector.annotate_groups(group_events(log, self.options, self.statistics), self.name)


def find_sources(corpus: Any, options: ReaderOptions) -> Sources:
    """Return the sources of `corpus`: paths, a URI or Python records. Nothing is read yet.

    Raises:
        W2VError: A file is missing or has no reader.
        UsageError: An option does not apply to these sources.
    """
    statistics = ReadStatistics(skips_bad_records=options.skip_bad)
    locations = parse_locations(corpus)
    inputs = [Input("the corpus", records=corpus)] if locations is None else []
    for location in locations or ():
        paths = expand_location(location, statistics.ignored_files.append)
        for path in paths:
            if path != location and _is_ignored_documentation(path, paths, options):
                statistics.ignored_files.append(path)
            else:
                subdirectory = None if path == location else "".join(Path(path).relative_to(location).parts[:-1][:1])
                inputs.append(Input(redact_uri(path), path, subdirectory=subdirectory))
    formats = {_select_format(input, options) for input in inputs}
    if not options.format and any(map(_is_archive, inputs)):
        formats.update(_READER_MODULES)
    _validate_formats(formats, inputs[0].name, options)
    _validate_columns(options)
    return Sources(inputs, options, statistics)


def _validate_formats(formats: set[str], name: str, options: ReaderOptions) -> None:
    """Raise UsageError if an option applies to none of `formats`. `name` is that of the first input."""
    format, format_hint = Option("format", options.format), t"Name its {Option('format')}."
    if (options.collection or options.filter is not None) and formats <= {*_READER_MODULES, *_GRAPH_FORMATS}:
        raise UsageError(
            t"{Option('collection')} and {Option('filter')} are for a database, and this corpus is in files.",
            t"Leave them out. To select the rows of a table, pass {Option('where')}.",
        )
    if options.group_by and formats & {"text", "baskets", *_GRAPH_FORMATS} and options.format:
        raise UsageError(t"{format} has no columns for {Option('group_by')}.", "Leave one of them out.")
    if options.where and formats & {"baskets", "adjlist"}:
        raise UsageError(t"{format} has no columns for {Option('where')}.", "Leave one of them out.")
    if options.field and formats == {"text"}:
        raise UsageError(t"{name} is read as plain text, which has no {Option('field')}.", format_hint)
    if options.field and options.kind != "text" and not options.group_by:
        raise UsageError(t"{format} has no {Option('field')}.", "Leave it out.")
    if options.weights and "adjlist" in formats:
        raise UsageError(
            t"{format} has no weights.", t"Leave out {Option('weights')}, or pass {Option('format', 'edges')}."
        )
    for option in _TABLE_OPTIONS if formats.isdisjoint(_TABLE_FORMATS) else ():
        if getattr(options, option) is not None:
            raise UsageError(t"{Option(option)} is for tables, and {name} is not read as one.", format_hint)
    if options.paragraphs and ("text" not in formats or options.kind != "text"):
        raise UsageError(t"{Option('paragraphs')} is for files of plain text.", "Leave it out.")


def _validate_columns(options: ReaderOptions) -> None:
    if options.time_format and not (options.order_by or options.conditions):
        raise UsageError(t"{Option('time_format')} needs {Option('order_by')} or {Option('where')}.")
    if not (options.metadata and options.group_by):
        return
    group_by = Option("group_by")
    if options.label_column:
        raise UsageError(
            t"{Option('labels')} cannot be combined with {group_by}: a group's events may have different labels."
        )
    if columns := [column for column in options.metadata.columns if column not in options.group_columns]:
        raise UsageError(
            t"With {group_by}, a record is a group of events, which has no single value of {columns[0]!r}.",
            t"Pass only the {group_by} columns to {Option('keep_columns')}.",
        )


def _is_ignored_documentation(name: str, sibling_names: Iterable[str], options: ReaderOptions) -> bool:
    """Return whether `name` is a README or licence beside structured files. Beside plain text, it is corpus text."""

    def is_documentation(name: str) -> bool:
        is_match = any(pattern.fullmatch(os.path.basename(name)) for pattern in (_README, _OTHER_DOCUMENTATION))
        return is_match and _get_file_format(name) == "text"

    if not is_documentation(name):
        return False
    sibling = next((sibling for sibling in sibling_names if not is_documentation(sibling)), None)
    if sibling is None or _select_format(Input(sibling), options) == "text":
        return False
    # Among edge lists that are all named `.txt`, `citation.txt` is one more of them.
    return bool(_README.fullmatch(os.path.basename(name))) or _get_file_format(sibling) != "text"


def _is_archive(input: Input) -> bool:
    extension = split_extensions(input.name)[0]
    return is_archive(input.name) and not SCHEME.match(input.location) and extension not in find_plugins()


def _select_format(input: Input, options: ReaderOptions) -> str:
    """Return the name of the reader of `input`, from its URI scheme, `options.format` or its extension."""
    if input.records is not None:
        return "python"
    if match := SCHEME.match(input.location):
        if (scheme := match[1].lower()) in ("mongodb", "mongodb+srv"):
            return "mongodb"
        if scheme not in find_plugins():
            raise W2VError(f"No reader is installed for {scheme}:// addresses.", "Save the corpus as a file first.")
        return scheme
    format = _get_file_format(input.name)
    if options.format and not (options.kind == "graph" and format == "parquet"):
        format = _FORMAT_ALIASES.get(options.format.lower(), options.format.lower())
        if format not in (built_in := [*_READER_MODULES, *_GRAPH_FORMATS]) and format not in find_plugins():
            choices = ", ".join([*built_in, *find_plugins()])
            raise UsageError(t"{Option('format')} must be one of {choices}, not {options.format!r}.")
    # Plain text has one column besides its text: the `__label__` prefixes of fastText's format, or its subdirectory.
    columns = options.fields[1 + bool(input.subdirectory is not None and options.label_column) :]
    needs_columns = set(columns) - {"label"} or (len(options.fields) > 1 and options.field)
    is_table = needs_columns or options.group_by or options.delimiter
    return "csv" if format == "text" and is_table and not options.format else format


def _get_file_format(name: str) -> str:
    """Return the format that the extension of `name` implies."""
    format = _FORMAT_ALIASES.get(extension := split_extensions(name)[0], extension)
    return format if (format in _READER_MODULES and format != "baskets") or format in find_plugins() else "text"
