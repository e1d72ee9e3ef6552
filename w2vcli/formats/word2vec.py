"""Read word2vec's binary and text formats, which GloVe and fastText's .vec files also use.

Rows are split as bytes, at ASCII whitespace only. Memory is allocated for the rows read, never from the header.
"""

import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, takewhile

import numpy as np

from w2vcli.formats.vector_file import (
    NUMBER_PATTERN,
    FormatError,
    VectorFile,
    check_has_words,
    decode_words,
    validate_dim,
)
from w2vcli.messages import Option
from w2vcli.progress import ProgressCallback

HEADER = re.compile(rb"\s*(\d{1,30})[ \t]+(\d{1,30})[ \t]*(?:\r?\n|\r|\Z)")
_NUMBER = re.compile(NUMBER_PATTERN.encode())
_MAX_ROW_BYTES = 2**20
_SAMPLE_LINE_COUNT, _PRECISION_SAMPLE_ROWS = 64, 20
_PARSER_THREAD_COUNT = 4
_HEADER_HINT = "Copy it again, or fix the header."

type RawBatch = tuple[list[bytes], bytes]
"""The undecoded words of consecutive rows, and their values as float32 bytes."""


def read_word2vec(
    head: bytes, chunks: Iterator[bytes], encoding: str, limit: int | None, on_progress: ProgressCallback
) -> VectorFile:
    """Return the first `limit` rows of the file that consists of `head` and then `chunks`."""
    header_row_count, dim, batches = _detect_layout(head, chunks, limit)
    raw_words: list[bytes] = []
    values = bytearray()  # grows in place
    for batch_words, batch_values in batches:
        raw_words += batch_words
        values += batch_values
        on_progress(len(raw_words), "")
        if limit and len(raw_words) >= limit:
            del raw_words[limit:], values[4 * dim * limit :]
            break
    else:
        has_uncounted_row = raw_words[-1:] == [b"<unk>"]  # GloVe's -write-header does not count this row
        if header_row_count not in (None, len(raw_words), len(raw_words) - has_uncounted_row):
            raise FormatError(f"holds {len(raw_words):,} rows and its header says {header_row_count:,}.", _HEADER_HINT)
    file = decode_words(raw_words, np.frombuffer(values, "<f4").reshape(-1, dim), encoding)
    if header_row_count is None:
        check_has_words(file.words)
        if all("\t" in word.strip() for word in file.words):
            raise FormatError("has several columns of text.", t"Name the column of words with {Option('field')}.")
        if b"\t" in (line := split_sample_lines(head)[0]) and b" " in line.rpartition(b"\t")[2].strip():
            file = file._replace(words=_unescape_words(file.words))  # the layout that `w2v vector` prints
    if spaced_count := sum(" " in word for word in file.words):
        return file._replace(warnings=(*file.warnings, f"Words that hold a space: {spaced_count:,}."))
    return file


def split_sample_lines(data: bytes) -> list[bytes]:
    """Return the non-blank lines among the first lines of `data`."""
    lines = data[:_MAX_ROW_BYTES].split(b"\n" if b"\n" in data else b"\r", _SAMPLE_LINE_COUNT)
    return [line for line in lines[:_SAMPLE_LINE_COUNT] if line.strip()]


def is_text_format(lines: list[bytes]) -> bool:
    """Return whether most of `lines` end in whitespace-separated numbers."""
    return 2 * sum(_count_trailing_numbers(line) > 0 for line in lines) > len(lines)


def _detect_layout(
    head: bytes, chunks: Iterator[bytes], limit: int | None
) -> tuple[int | None, int, Iterator[RawBatch]]:
    """Return the header's row count (None without a header), the dimension, and the rows."""
    header = HEADER.match(head)
    row_count, dim = map(int, header.groups()) if header else (None, 0)
    body = head[header.end() :] if header else head
    lines = split_sample_lines(body)
    widths, is_text = list(map(_count_trailing_numbers, lines)), is_text_format(lines)
    if not header:
        if not is_text:
            raise FormatError(
                "is not a vector file.",
                t"w2v imports word2vec, GloVe and fastText files, and tables in CSV, TSV, xlsx, Parquet, JSON or npz. "
                t"For a table with an unusual separator, pass {Option('delimiter')}.",
            )
        dim = Counter(filter(None, widths)).most_common(1)[0][0]
    elif is_text and dim not in widths:
        raise FormatError(f"has {widths[0]:,} numbers in its first row and its header says {dim:,}.", "Fix the header.")
    validate_dim(dim, f"a header of {row_count:,} rows" if header else "rows")
    chunks = chain([body], chunks)
    if is_text:
        return row_count, dim, _iter_text_batches(chunks, dim, b"\n" if b"\n" in head else b"\r", limit)
    return row_count, dim, _iter_binary_batches(chunks, row_count or 0, dim)


def _count_trailing_numbers(line: bytes) -> int:
    fields = line.split()[not line[:1].isspace() :]  # the first field is the word, unless the word is whitespace
    return len(list(takewhile(_NUMBER.fullmatch, reversed(fields))))


def _iter_binary_batches(chunks: Iterable[bytes], header_row_count: int, dim: int) -> Iterator[RawBatch]:
    remainder, row_count = b"", 0
    for chunk in chunks:
        data, start = remainder + chunk, 0
        words, values = [], []
        while 0 <= (word_end := data.find(b" ", start)) < len(data) - 4 * dim:
            words.append(data[start:word_end].lstrip(b"\r\n"))
            start = word_end + 1 + 4 * dim
            values.append(data[word_end + 1 : start])
        remainder, row_count = data[start:], row_count + len(words)
        yield words, b"".join(values)
        if len(remainder) > _MAX_ROW_BYTES:
            break
    if remainder.strip():
        expected = f"{header_row_count:,} rows of {dim:,} numbers"
        raise FormatError(f"is truncated in row {row_count + 1:,}, and its header says {expected}.", _HEADER_HINT)


def _iter_text_batches(chunks: Iterable[bytes], dim: int, newline: bytes, limit: int | None) -> Iterator[RawBatch]:
    """Yield one batch per chunk. Arrow parses numbers without the GIL, so several chunks are parsed in parallel."""
    futures: deque[Future[RawBatch]] = deque()
    remainder, row_count, recent_rows = b"", 0, deque[bytes](maxlen=_PRECISION_SAMPLE_ROWS)
    with ThreadPoolExecutor(_PARSER_THREAD_COUNT) as pool:
        for chunk in chain(chunks, [None]):
            if chunk is None and remainder[-1:].strip() and _is_last_number_truncated([*recent_rows, remainder], dim):
                raise FormatError(
                    f"is truncated inside the last number of row {row_count + 1:,}.",
                    "Copy it again or, if that number is complete, end the file with a line break.",
                )
            *lines, remainder = (remainder + (newline if chunk is None else chunk)).split(newline)
            rows = list(filter(None, map(bytes.rstrip, lines)))[: limit and limit - row_count]
            recent_rows.extend(rows[-_PRECISION_SAMPLE_ROWS:])
            futures.append(pool.submit(_parse_text_rows, rows, dim, row_count + 1))
            if (row_count := row_count + len(rows)) == limit:
                break
            if len(remainder) > _MAX_ROW_BYTES:
                raise FormatError(f"has no line break after row {row_count + 1:,}.", "Copy it again.")
            if len(futures) > _PARSER_THREAD_COUNT:
                yield futures.popleft().result()
        yield from (future.result() for future in futures)


def _is_last_number_truncated(rows: list[bytes], dim: int) -> bool:
    """Return whether the last number of `rows` has clearly fewer decimals than the others."""
    *lengths, last_length = [len(number.partition(b".")[2]) for row in rows for number in row.split()[-dim:]]
    typical_length = sorted(lengths)[len(lengths) // 10] if lengths else 0
    if typical_length < 3:
        return False
    # If lengths vary, a complete number may be short by chance, ten times less often for each missing decimal.
    tolerance = min(3, typical_length // 2) if min(lengths) != max(lengths) else 0
    return last_length < typical_length - tolerance


def _parse_text_rows(rows: list[bytes], dim: int, first_row_number: int) -> RawBatch:
    pairs = [_split_text_row(row, dim) for row in rows]
    if (values := _parse_floats([numbers for _, numbers in pairs], dim)) is None:
        index = next(index for index, (_, numbers) in enumerate(pairs) if _parse_floats([numbers], dim) is None)
        raise FormatError(
            f"does not have a word and {dim:,} numbers such as -0.25 in row {first_row_number + index:,}, which has "
            f"{len(rows[index].split()):,} fields.",
            "Copy it again, or fix that row.",
        )
    return [word for word, _ in pairs], values


def _split_text_row(row: bytes, dim: int) -> tuple[bytes, bytes]:
    """Return the word of `row`, and its numbers separated by single spaces."""
    word, _, numbers = row.partition(b" ")
    if numbers.count(b" ") == dim - 1 and not numbers.startswith(b" ") and b"\t" not in numbers:
        return word, numbers
    # With tabs, repeated spaces or spaces in the word, the last `dim` fields are the vector.
    fields = row.rsplit(maxsplit=dim)
    if len(fields) == dim and row[:1].isspace():
        return row[: row.index(fields[0]) - 1], b" ".join(fields)
    return fields[0], b" ".join(fields[1:])


def _parse_floats(lines: list[bytes], dim: int) -> bytes | None:
    """Return the values of `lines` as float32 bytes, or None unless each line is `dim` numbers."""
    import pyarrow as pa
    import pyarrow.compute as pc

    fields = pc.split_pattern(pa.array(lines, pa.binary()), " ").flatten()
    try:
        return fields.cast(pa.float32()).to_numpy().tobytes() if len(fields) == len(lines) * dim else None
    except pa.ArrowInvalid:
        return None


def _unescape_words(words: list[str]) -> list[str]:
    from w2vcli.io.arrow import to_string_array
    from w2vcli.io.cells import restore_texts

    return restore_texts(to_string_array(words), "lines").to_pylist()
