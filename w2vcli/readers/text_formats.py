"""Formats that are stored as text but are not a record per line: CoNLL-U and subtitles are read, markup is rejected."""

import html
import re
from collections.abc import Iterable, Iterator
from itertools import batched, groupby

from w2vcli.errors import W2VError
from w2vcli.io.lines import BadRowHandler
from w2vcli.messages import Option
from w2vcli.readers.protocol import RecordBatch, serialize_tokens

_SAMPLE_BYTES, _BATCH_RECORDS = 20_000, 2**12
_TIMING = r"(?:\d+:)?\d+:\d+[,.]\d+ *--> *\d.*"
_SIGNATURES = {
    "CoNLL-U": r"(?:#.*\n+)*+1(?:-\d+)?(?:\t[^\t\n]+){9}\n",
    "SubRip": rf"(?:\d+ *\n)?{_TIMING}",
    "WebVTT": r"WEBVTT(?:[ \t].*)?\n",
    "HTML": r"(?i:<!DOCTYPE html|<html\b)",
    "XML": r"<\?xml\b|<!DOCTYPE\b",
    "RTF": r"\{\\rtf\d",
    "SubStation Alpha": r"\[Script Info\]",
}
# Sentence markers, WikiExtractor's documents and fragments of HTML occur in plain text.
_PLAIN_TEXT_ELEMENT = r"(?i:s|doc id|[abipu]|br|div|em|font|h\d|img|li|span|strong|[ou]l)\b"
_XML_START = rf"<(?!{_PLAIN_TEXT_ELEMENT})[^\W\d][\w:.-]*(?:\s[^<>]*)?>"
_XML_END = rf"</(?!{_PLAIN_TEXT_ELEMENT})[\w:.-]+>|(?<!<br)(?<!<br )/>[ \t]*\n"
_XML_LINES = r"<([\w:.-]+)>[^<\n]*</\1> *\n\s*+(?:<\1>[^<\n]*</\1> *\n\s*+)*+[^\n]*"
"""One element, repeated, so its content is the text. The sample's last line may be incomplete."""
_CONLLU_TOKEN = r"(\d+)(?:-(\d+)|(\.\d+))?\t([^\t]+)\t"
_CUE_HEADER = rf"(?m)^(?:\ufeff?\d+ *\n)?{_TIMING}$"
_TAG_OR_STYLE = r"</?[A-Za-z\d][^<>]*>|\{\\[^{}]*\}"

type Chunks = Iterable[tuple[int, bytes]]
"""Valid UTF-8, each chunk with the number of its first line."""


def detect_text_format(first_chunk: bytes) -> str | None:
    """Return the name of the format that starts with `first_chunk`, or None for plain text."""
    sample = first_chunk[:_SAMPLE_BYTES].decode(errors="ignore").lstrip()
    if format_name := next((name for name, pattern in _SIGNATURES.items() if re.match(pattern, sample)), None):
        return format_name
    if not (re.match(_XML_START, sample) and re.search(_XML_END, sample)):
        return None
    return "XML lines" if re.fullmatch(_XML_LINES, sample) else "XML"


def read_text_format(format_name: str, chunks: Chunks, name: str, on_bad_line: BadRowHandler) -> Iterator[RecordBatch]:
    """Return batches with a record for each CoNLL-U sentence, subtitle cue or XML line of the file `name`.

    Raises:
        W2VError: There is no reader for `format_name`, which is a result of `detect_text_format`.
    """
    if format_name == "CoNLL-U":
        lines = (serialize_tokens(_parse_sentence(block, name, on_bad_line)) for block in _iter_blocks(chunks))
    elif format_name in ("SubRip", "WebVTT"):
        lines = (cue.encode() for block in _iter_blocks(chunks) for cue in _parse_cues(block, format_name == "WebVTT"))
    elif format_name == "XML lines":
        lines = (_extract_text(line).encode() for _, line in _iter_lines(chunks))
    else:
        raise W2VError(
            f"{name} looks like {format_name}, which is not a corpus format.",
            t"Extract its text to plain text or JSON Lines, or pass {Option('format', 'text')} to read every line.",
        )
    batches = batched(filter(None, lines), _BATCH_RECORDS, strict=False)
    return (RecordBatch(b"\n".join([*batch, b""]), is_tokenized=format_name == "CoNLL-U") for batch in batches)


def _iter_blocks(chunks: Chunks) -> Iterator[list[tuple[int, str]]]:
    """Yield each run of non-blank lines, with their line numbers."""
    blocks = groupby(_iter_lines(chunks), lambda line: not line[1].strip())
    return (list(block) for is_blank, block in blocks if not is_blank)


def _iter_lines(chunks: Chunks) -> Iterator[tuple[int, str]]:
    for line_number, chunk in iter_whole_lines(chunks):
        yield from enumerate(chunk.decode().split("\n")[:-1], line_number)


def iter_whole_lines(chunks: Chunks) -> Iterator[tuple[int, bytes]]:
    """Yield `chunks`, with those that end inside a line joined to the next."""
    parts: list[bytes] = []
    for line_number, chunk in chunks:
        parts.append(chunk)
        if chunk.endswith(b"\n"):
            yield line_number, b"".join(parts)
            parts.clear()


def _parse_sentence(block: list[tuple[int, str]], name: str, on_bad_line: BadRowHandler) -> list[str]:
    """Return the surface tokens: a multiword token replaces the words in its range, and empty nodes are skipped."""
    tokens, range_end = [], 0
    for line_number, line in block:
        if match := re.match(_CONLLU_TOKEN, line):
            word_id, last_word_id, empty_node_id, form = match.groups()
            if not empty_node_id and int(word_id) > range_end:
                tokens.append(form)
                range_end = int(last_word_id or 0)
        elif not line.lstrip("\ufeff").startswith("#"):
            on_bad_line(f"{name}, line {line_number:,}, is not a CoNLL-U token or comment", "Fix the line")
    return tokens


def _parse_cues(block: list[tuple[int, str]], is_webvtt: bool) -> list[str]:
    """Return the text of each cue in `block`. In WebVTT, text above a timing line is an identifier or metadata."""
    cues = re.split(_CUE_HEADER, "\n".join(line for _, line in block))[is_webvtt:]
    return list(map(_extract_text, cues))


def _extract_text(markup: str) -> str:
    return " ".join(html.unescape(re.sub(_TAG_OR_STYLE, "", markup)).split())
