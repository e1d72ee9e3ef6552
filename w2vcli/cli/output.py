"""Print results: aligned tables on a terminal, UTF-8 lines or JSON elsewhere. A word is always shown as text."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from w2vcli.log import escape_control_characters

if TYPE_CHECKING:
    from w2vcli.api.vectors import Vectors

# Characters that would end a line, split a column, or control a terminal at the end of the pipe.
_UNSAFE_IN_LINES = re.compile(r"[\\\x00-\x1f\x7f-\x9f\u2028\u2029]")
_UNSAFE_IN_JSON = re.compile(r"[\x7f-\x9f\u2028\u2029\ud800-\udfff]")

Cell = str | int | float | None


def write_stdout(text: str) -> None:
    encoding = sys.stdout.encoding if sys.stdout.isatty() else "utf-8"
    sys.stdout.buffer.write(text.encode(encoding, "backslashreplace"))
    sys.stdout.buffer.flush()


def print_table(rows: Iterable[Sequence[Cell]], headers: Sequence[str] = ()) -> None:
    """Print `rows`: aligned and under `headers` on a terminal, and otherwise tab-separated without headers."""
    write_stdout(_format_aligned(list(rows), headers) if sys.stdout.isatty() else "".join(map(format_line, rows)))


def print_result(rows: Iterable[Sequence[Cell]], value: Any, as_json: bool, headers: Sequence[str] = ()) -> None:
    """Print `value` as JSON, or else the table `rows`."""
    if as_json:
        write_stdout(format_json_line(value))
    else:
        print_table(rows, headers)


def describe_unknown_words(words: Iterable[str], vectors: Vectors) -> dict[str, Any]:
    """Return the JSON keys for a query's unknown words, if it has any: the words, and how each was resolved."""
    if not (unknown := [word for word in words if word not in vectors]):
        return {}
    resolved = {word: dict(zip(("step", "words"), vectors.resolve_word(word), strict=True)) for word in unknown}
    return {"spelled": unknown, "resolved": resolved}


def format_line(cells: Sequence[Cell]) -> str:
    return "\t".join([escape_text(cell) if isinstance(cell, str) else format_number(cell) for cell in cells]) + "\n"


def format_json_line(value: Any) -> str:
    return _UNSAFE_IN_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(value, ensure_ascii=False)) + "\n"


def escape_text(text: str) -> str:
    if text.isprintable() and "\\" not in text:
        return text
    return _UNSAFE_IN_LINES.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def format_number(value: float | None) -> str:
    return "n/a" if value is None else str(value) if isinstance(value, int) else f"{value:.4f}"


def _format_aligned(rows: list[Sequence[Cell]], headers: Sequence[str]) -> str:
    from wcwidth import wcswidth

    if not rows:
        return ""
    columns = []
    for first_cell, cells in zip(rows[0], zip(*([headers] if headers else []), *rows, strict=True), strict=True):
        texts = [escape_control_characters(cell) if isinstance(cell, str) else format_number(cell) for cell in cells]
        width = max(map(wcswidth, texts))
        padded = ((text, " " * (width - wcswidth(text))) for text in texts)
        columns.append([text + padding if isinstance(first_cell, str) else padding + text for text, padding in padded])
    return "".join("  ".join(cells).rstrip() + "\n" for cells in zip(*columns, strict=True))
