"""Read JSON: one record on each line, or an array of records. A record is an object, a list of tokens or a string."""

import codecs
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

import orjson

from w2vcli.errors import W2VError
from w2vcli.io.compression import split_extensions
from w2vcli.io.lines import ENCODING_HINT, MAX_RECORD_BYTES, check_record_size, split_line_chunks
from w2vcli.readers.options import ReaderOptions
from w2vcli.readers.protocol import Input, ValueBatch
from w2vcli.readers.statistics import ReadStatistics
from w2vcli.readers.streams import read_byte_chunks

_HEAD_BYTES = 2**16  # the sample that decides between lines and one document
_SLICE_CHARACTERS, _PREFIX_CHARACTERS, _MAX_FAILED_GUESSES = 2**14, 40, 8
_SPACE = re.compile(r"[ \t\n\ufeff]*")
_MAX_TOKEN_LENGTH = 10  # as in `-Infinity`: a syntax error this near the end may be a truncated token


def read_jsonl(input: Input, options: ReaderOptions, statistics: ReadStatistics) -> Iterator[ValueBatch]:
    chunks, head = read_byte_chunks(input, options), b""
    while len(head.lstrip()) < _HEAD_BYTES and (chunk := next(chunks, b"")):
        head += chunk
    chunks = chain([head], chunks)
    if _is_one_document(head.lstrip(), "json" in (options.format, split_extensions(input.name)[0])):
        yield ValueBatch(
            enumerate(_DocumentParser(chunks, input.name, options).iter_records(), 1), f"{input.name}, record"
        )
    else:
        yield ValueBatch(_parse_lines(chunks, input.name, options, statistics), f"{input.name}, line")


def _is_one_document(head: bytes, is_named_json: bool) -> bool:
    """Return whether `head` starts an array or an indented object, rather than one record on each line.

    A line that is a list of strings is a token list, unless it is the whole content of a `.json` file.
    """
    line, _, rest = head.partition(b"\n")
    if line.startswith(b"[") and (
        line[1:100].lstrip().startswith((b"{", b"[")) or (is_named_json and not rest.strip())
    ):
        return True
    is_continued = line.rstrip().endswith((b"[", b"{", b",")) or rest.lstrip().startswith((b",", b"]"))
    return line.startswith((b"[", b"{")) and is_continued and b"\n" in head


def _parse_lines(
    chunks: Iterator[bytes], name: str, options: ReaderOptions, statistics: ReadStatistics
) -> Iterator[tuple[int, Any]]:
    for start, lines in split_line_chunks(chunks, name, options.encoding, statistics.report_bad_record):
        for number, line in enumerate(lines.splitlines(), start):
            if not line or line.isspace():
                continue
            try:
                yield number, orjson.loads(line)
            except orjson.JSONDecodeError:
                yield number, _parse_leniently(line, f"{name}, line {number:,}", statistics)


def _parse_leniently(line: bytes, location: str, statistics: ReadStatistics) -> Any:
    """Parse `line` with the standard library, which accepts NaN as Python writes it. Returns None if it is skipped."""
    try:
        return json.loads(line.decode("utf-8-sig"))
    except json.JSONDecodeError as error:
        statistics.report_bad_record(
            f"{location}, is not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno:,})"
        )
    except (ValueError, RecursionError) as error:
        statistics.report_bad_record(f"{location}, is not valid JSON ({error})")
    return None


class _DocumentParser:
    """Parses arrays of records, or indented objects, incrementally.

    After a syntax error the start of the next record is unknown, so `skip_bad` does not apply to one.
    """

    def __init__(self, chunks: Iterator[bytes], name: str, options: ReaderOptions) -> None:
        self._texts = codecs.iterdecode(chunks, "utf-8")
        self._name, self._encoding = name, options.encoding or "UTF-8"
        self._text, self._offset, self._first_line_number = "", 0, 1
        self._failed_guesses = 0  # consecutive, in the current buffer
        self._parse = json.JSONDecoder().raw_decode

    def iter_records(self) -> Iterator[Any]:
        while self._peek_character():
            if not self._consume("["):
                yield self._parse_value()
            elif not self._consume("]"):
                yield self._parse_value()
                while self._consume(","):
                    yield from self._parse_slice()
                    yield self._parse_value()
                if not self._consume("]"):
                    raise self._make_syntax_error("Expecting ',' or ']'", self._offset)

    def _parse_slice(self) -> list[Any]:
        """Return the next records, parsed at once by the faster orjson, or [] if their end cannot be guessed.

        The guess is a comma followed by the prefix of the next record. A wrong guess gives invalid JSON.
        """
        if self._failed_guesses < _MAX_FAILED_GUESSES:
            prefix = self._text[self._offset : self._offset + _PREFIX_CHARACTERS].partition(":")[0]
            prefix = prefix if "{" in prefix else prefix[: len(prefix) - len(prefix.lstrip()) + 1]
            if (end := self._text.rfind("," + prefix, self._offset, self._offset + _SLICE_CHARACTERS)) > self._offset:
                with suppress(orjson.JSONDecodeError):
                    if values := orjson.loads(f"[{self._text[self._offset : end]}]"):
                        self._offset, self._failed_guesses = end + 1, 0
                        return values
            self._failed_guesses += 1
        return []

    def _consume(self, character: str) -> bool:
        is_next = self._peek_character() == character
        self._offset += is_next
        return is_next

    def _peek_character(self) -> str:
        while True:
            self._offset = _SPACE.match(self._text, self._offset).end()  # type: ignore[union-attr]
            if self._offset < len(self._text) or not self._read_more():
                return self._text[self._offset : self._offset + 1]

    def _parse_value(self) -> Any:
        self._peek_character()
        while True:
            try:
                value, end = self._parse(self._text, self._offset)
                if end < len(self._text) - _MAX_TOKEN_LENGTH or not self._read_more():  # a number may continue
                    self._offset = end
                    return value
            except json.JSONDecodeError as error:
                may_be_truncated = error.pos >= len(self._text) - _MAX_TOKEN_LENGTH or error.msg.startswith(
                    "Unterminated"
                )
                if not (may_be_truncated and self._read_more()):
                    raise self._make_syntax_error(error.msg.removesuffix(" at"), error.pos) from None
            except (ValueError, RecursionError) as error:
                raise self._make_syntax_error(str(error), self._offset) from None

    def _read_more(self) -> bool:
        """Return whether more text was read. The buffer at least doubles, so a long record is parsed few times."""
        texts, line = [self._text[self._offset :]], self._get_line_number(self._offset)
        check_record_size(len(texts[0]), self._name, line)
        try:
            while sum(map(len, texts)) <= min(2 * len(texts[0]), MAX_RECORD_BYTES) and (text := next(self._texts, "")):
                texts.append(text)
        except UnicodeDecodeError as error:
            line += "".join(texts).count("\n") + error.object.count(b"\n", 0, error.start)
            raise W2VError(
                f"{self._name}, line {line:,}, is not valid {self._encoding}.", t"{ENCODING_HINT}."
            ) from None
        if len(texts) > 1:
            self._text, self._offset, self._first_line_number = "".join(texts), 0, line
            self._failed_guesses = 0
        return len(texts) > 1

    def _get_line_number(self, offset: int) -> int:
        return self._first_line_number + self._text.count("\n", 0, offset)

    def _make_syntax_error(self, cause: str, offset: int) -> W2VError:
        if "\0" in self._text:
            return W2VError(f"{self._name} holds NUL bytes.", t"{ENCODING_HINT}.")
        position = f"before {self._text[offset : offset + 20]!r}" if offset < len(self._text) else "where the file ends"
        return W2VError(
            f"{self._name}, line {self._get_line_number(offset):,}, is not valid JSON ({cause} {position}).", "Fix it."
        )
