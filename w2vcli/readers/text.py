"""Read plain text, with a record for each line or paragraph."""

import re
from collections.abc import Iterator
from itertools import chain

import pyarrow as pa

from w2vcli.errors import UsageError
from w2vcli.messages import Option
from w2vcli.readers.detect_format import check_is_text
from w2vcli.readers.fasttext_labels import LABEL_COLUMN, has_labels, remove_labels, split_labels
from w2vcli.readers.options import ReaderOptions
from w2vcli.readers.paragraphs import join_paragraphs
from w2vcli.readers.protocol import ColumnBatch, Input, RawBatch, RecordBatch
from w2vcli.readers.statistics import ReadStatistics
from w2vcli.readers.streams import read_lines
from w2vcli.readers.text_formats import Chunks, detect_text_format, iter_whole_lines, read_text_format

_WIKIEXTRACTOR_TAG = re.compile(rb'^(?:<doc id="[^<\n]*>|</doc>)[ \t]*$', re.MULTILINE)


def read_text(input: Input, options: ReaderOptions, statistics: ReadStatistics) -> Iterator[RawBatch]:
    """Yield the records of `input`. Unless `options.format` is set, its first lines may select another text format.

    Raises:
        UsageError: `options` requests a column other than the labels of fastText lines.
        W2VError: The file is in a format that is not plain text.
    """
    chunks = read_lines(input, options, statistics, whole=options.paragraphs)
    if (first := next(chunks, None)) is None:
        return
    first_chunk, chunks = first[1], chain([first], chunks)
    if len(options.fields) > 1:
        has_prefixes = has_labels(first_chunk)
        _check_label_column(has_prefixes, input, options)
        if not has_prefixes:
            yield from _read_directory_labels(chunks, input, options)
            return
        for line_number, lines in iter_whole_lines(chunks):
            texts, labels = split_labels(lines)
            columns = [texts, *[labels] * (len(options.fields) - 1)]
            yield ColumnBatch(columns, range(line_number, line_number + len(texts)), f"{input.name}, line")
        return
    if not options.format and not has_labels(first_chunk):
        if format_name := detect_text_format(first_chunk):
            yield from read_text_format(format_name, chunks, input.name, statistics.report_bad_record)
            return
        check_is_text(first_chunk, input.name, options, statistics)
    text_chunks = _remove_annotations(chunks)
    yield from map(RecordBatch, join_paragraphs(text_chunks) if options.paragraphs else text_chunks)


def _check_label_column(has_prefixes: bool, input: Input, options: ReaderOptions) -> None:
    has_label_column = not options.paragraphs if has_prefixes else input.subdirectory is not None
    if set(options.fields[1:]) != {LABEL_COLUMN} or not has_label_column:
        raise UsageError(
            f"{input.name} is read as plain text, which has no columns, apart from {LABEL_COLUMN!r} in `__label__` "
            "lines or in a directory with a subdirectory for each label.",
            t"For those, name that column, as in {Option('labels', LABEL_COLUMN)}. "
            t"For a table, pass its {Option('format')}.",
        )


def _read_directory_labels(chunks: Chunks, input: Input, options: ReaderOptions) -> Iterator[ColumnBatch]:
    """Yield the lines or paragraphs of `input`, each with the name of its subdirectory unless it is blank."""
    line_chunks, record_count = _remove_annotations(iter_whole_lines(chunks)), 0
    label = (input.subdirectory or "").encode(errors="replace").decode()
    if options.paragraphs:
        line_chunks = (lines for _, lines in iter_whole_lines(enumerate(join_paragraphs(line_chunks))))
    for lines in line_chunks:
        texts = lines.decode().split("\n")[:-1]
        labels = pa.array([label if text.strip() else "" for text in texts], pa.string())
        row_numbers = range(record_count + 1, (record_count := record_count + len(texts)) + 1)
        columns = [pa.array(texts, pa.string()), *[labels] * (len(options.fields) - 1)]
        yield ColumnBatch(columns, row_numbers, f"{input.name}, record")


def _remove_annotations(chunks: Chunks) -> Iterator[bytes]:
    """Yield `chunks` without fastText's labels and WikiExtractor's tags."""
    for _, lines in chunks:
        if b"<" in lines and (b"</doc>" in lines or b"<doc id=" in lines):  # the first test is by far the fastest
            lines = _WIKIEXTRACTOR_TAG.sub(b"", lines)
        yield remove_labels(lines)
