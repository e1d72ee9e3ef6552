"""Parse token lists saved as text: `['new york', 'tea']` (pandas), `['a' 'b']` (NumPy), `["a","b"]` (JSON)."""

import ast
import json
import re
import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial

from w2vcli.readers.protocol import RecordBatch, serialize_tokens
from w2vcli.readers.statistics import ReadStatistics

_SAMPLE_BYTES, _SAMPLE_RECORDS = 2**16, 100
_VALUE = r"""u?'[^'\\]*(?:\\.[^'\\]*)*'|u?"[^"\\]*(?:\\.[^"\\]*)*"|-?\d+(?:\.\d*)?"""
_ITEM = re.compile(rf"(?:np\.\w+\()?({_VALUE})\)?(?:\s*,\s*|\s+|$)")
_CELL = re.compile(rb"""\n\[['"]""")
_OPENING = re.compile(rb"""\s*(?:\[\s*(?:np\.\w+\()?u?['"]|\[[-\d.,\s]*\]\s*$|\[np\.|\('[^']*',)""")


def parse_list_literals(
    batches: Iterable[tuple[RecordBatch, bool]], name: str, statistics: ReadStatistics
) -> Iterator[RecordBatch]:
    """Yield `batches` with list literals parsed as token lists. Each comes with whether its lines are cells.

    A cell that lists two or more strings is always a list. A `[1]`, or a line of a text file, may be prose, so for
    those the source's first records decide.
    """
    holds_lists, number = None, 0
    for batch, are_cells in batches:
        if holds_lists is None and batch.lines.strip():
            sample = list(filter(None, batch.lines.lstrip()[:_SAMPLE_BYTES].split(b"\n")))[:_SAMPLE_RECORDS]
            holds_lists = batch.is_tokenized is not True and 4 * sum(map(_is_list_literal, sample)) >= len(sample)
        may_hold_list = (
            are_cells and batch.is_tokenized is not True and b"[" in batch.lines and _CELL.search(b"\n" + batch.lines)
        )
        if (holds_lists or may_hold_list) and batch.lines.endswith(b"\n"):
            parse = partial(_parse_record, name=name, statistics=statistics) if holds_lists else _parse_if_unambiguous
            records = [
                parse(line, is_tokenized, number + index)
                for index, (line, is_tokenized) in enumerate(batch.iter_records(), 1)
            ]
            batch = RecordBatch.from_lines(*map(list, zip(*records, strict=True)))._replace(metadata=batch.metadata)
        number += batch.lines.count(b"\n") if holds_lists is not False else 0
        yield batch


def _parse_if_unambiguous(line: bytes, is_tokenized: bool, _: int) -> tuple[bytes, bool]:
    with suppress(ValueError, SyntaxError):
        if (
            not is_tokenized
            and line.startswith((b"['", b'["'))
            and len(items := parse_list_items(line.decode().strip())) > 1
        ):
            return serialize_tokens(items), True
    return line, is_tokenized


def _is_list_literal(line: bytes) -> bool:
    """Return whether `line` opens and closes like a list. The sample may have truncated a long one."""
    return bool(_OPENING.match(line)) and (line.rstrip().endswith((b"]", b")")) or len(line) > _SAMPLE_BYTES // 4)


def _parse_record(
    line: bytes, is_tokenized: bool, number: int, name: str, statistics: ReadStatistics
) -> tuple[bytes, bool]:
    if is_tokenized or not _OPENING.match(line):
        return line, is_tokenized
    with suppress(ValueError, SyntaxError):
        return serialize_tokens(parse_list_items(line.decode().strip())), True
    problem = f"{name}, record {number:,}, starts like a list of tokens, but is cut short or holds something else"
    statistics.report_bad_record(problem, "Save whole lists (NumPy shortens long arrays with ...)")
    return b"", True


def parse_list_items(text: str) -> list[str]:
    """Return the items of a list literal. Raises ValueError or SyntaxError if `text` is not one."""
    if text[0] + text[-1] not in ("[]", "()"):
        raise ValueError
    content = text[1:-1].strip()
    if content[:1] in ("'", '"') and content[0] == content[-1] and "\\" not in content:
        for separator in ", ", ",", " ":  # nearly every list is this simple, and splitting is several times quicker
            items = content[1:-1].split(content[0] + separator + content[0])
            if content.count(content[0]) == 2 * len(items):
                return items
    items, offset = [], 0
    while offset < len(content):
        if not (match := _ITEM.match(content, offset)):
            raise ValueError
        items.append(_parse_value(match[1].removeprefix("u")))
        offset = match.end()
    return items


def _parse_value(literal: str) -> str:
    if literal[0] not in "'\"":
        return literal
    if "\\" not in literal:
        return literal[1:-1]
    with suppress(ValueError):
        return json.loads(literal)  # JSON and Python escape some characters differently
    with warnings.catch_warnings(action="ignore"):
        return ast.literal_eval(literal)
