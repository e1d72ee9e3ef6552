"""Read the inputs of queries other than their arguments: piped lines, word lists and vectors."""

import io
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from w2vcli.errors import UsageError, W2VError

if TYPE_CHECKING:
    from w2vcli.model.weights import Floats

_BATCH_BYTES = 2**20


def iter_stdin_lines() -> Iterator[list[str]]:
    """Yield the complete lines that have arrived, so a file is answered in batches and a waiting program at once."""
    partial_line = b""
    while chunk := sys.stdin.buffer.read1(_BATCH_BYTES):  # type: ignore[union-attr]
        content, _, partial_line = (partial_line + chunk).replace(b"\r", b"\n").rpartition(b"\n")
        if b"\0" in chunk or len(partial_line) > _BATCH_BYTES:
            raise W2VError("The input is not lines of UTF-8 text.", "Pass one word or expression per line.")
        yield _decode_lines(content)
    yield _decode_lines(partial_line)


def select_first_column(lines: list[str]) -> list[str]:
    """Return each line, or its first cell if it has tabs, as the lines of vocab.tsv do."""
    from w2vcli.model.vocabulary import unescape

    # Before a tab, even a space is a word.
    cells = (unescape(line.lstrip("\t").partition("\t")[0]) if "\t" in line else line.strip(" ") for line in lines)
    return list(filter(None, cells))


def read_words(name: str) -> list[str]:
    """Return the entries, as written, of the word list in the file `name`, or on standard input for `-`."""
    from w2vcli.model.vocabulary import unescape
    from w2vcli.text.wordlists import read_entries

    content = _read_bytes(name)
    try:
        entries = read_entries(io.BytesIO(content), name)
    except W2VError as error:  # its hint may name reading options, which word queries do not have
        raise W2VError(error.cause, "Save the list as UTF-8 text with one entry per line.") from None
    is_vocabulary_file = re.fullmatch(rb"(?:[^\t\n]*+\t\d++\r?\n)++", content)  # only vocab.tsv escapes its words
    return list(map(unescape, entries)) if is_vocabulary_file else entries


def read_vectors(name: str, dim: int) -> Floats:
    """Return the vectors, (vector_count, dim), in any output of `w2v vector`, or in .npy, JSON or lines of numbers."""
    import numpy as np

    content = _read_bytes(name)
    try:
        if content.startswith(b"\x93NUMPY"):
            rows = np.load(io.BytesIO(content))
        elif content.startswith(b"PAR1"):
            import pyarrow as pa
            import pyarrow.parquet as pq

            rows = pq.read_table(pa.BufferReader(content))["vector"].to_pylist()
        elif header := re.match(rb"[^\n]*[,\t]vector_(\d{1,5})\r?\n", content):
            rows = _parse_vector_table(content, name, int(header[1]) + 1)
        else:
            rows = _parse_vectors(content.decode("utf-8-sig").strip(), dim)
        with np.errstate(over="ignore"):
            vectors = np.atleast_2d(np.asarray(rows).astype(np.float32))
    except ValueError, TypeError, KeyError, EOFError, RecursionError, OverflowError, OSError:
        raise UsageError(f"{name} is not .npy, JSON, lines of {dim} numbers or Parquet with a vector column.") from None
    if vectors.shape[1:] != (dim,) or not len(vectors):
        raise UsageError(f"The vectors in {name} have {vectors[:1].size:,} dimensions, but the model has dim={dim}.")
    return vectors


def _decode_lines(content: bytes) -> list[str]:
    """Return the non-blank lines of `content`. Raises W2VError unless it is UTF-8."""
    try:
        return [line.decode().removeprefix("\ufeff") for line in content.splitlines() if line.strip()]
    except UnicodeDecodeError:
        raise W2VError("The input is not UTF-8 text.", "Save it as UTF-8, with one entry per line.") from None


def _parse_vector_table(content: bytes, name: str, dim: int) -> list[tuple[str, ...]]:
    """Return the cells of the columns `vector_0` to `vector_{dim - 1}` in each row of a CSV or TSV table."""
    from w2vcli.io.tables import TableOptions, TableSchema, read_table

    schema = TableSchema(columns=[f"vector_{index}" for index in range(dim)])
    batches = read_table(io.BytesIO(content), name, schema, TableOptions(header=True)).iter_column_batches()
    return [row for columns, _ in batches for row in zip(*(column.to_pylist() for column in columns), strict=True)]


def _parse_vectors(text: str, dim: int) -> Any:
    """Parse JSON, JSONL, an array as NumPy prints it, or lines of numbers."""
    if re.match(r"[\[{]", text):
        try:
            is_jsonl = re.search(r"}\s*\n{", text)
            items = [json.loads(line) for line in text.split("\n") if line.strip()] if is_jsonl else json.loads(text)
        except ValueError:  # such as an array that NumPy printed, or a word that starts with a bracket
            text = " ".join(text[1:-1].split()) if text.endswith("]") else text
        else:
            items = [items] if isinstance(items, dict) else items
            return [item["vector"] if isinstance(item, dict) else item for item in items]
    rows = [_parse_numbers(line, dim) for line in text.split("\n") if line.strip()]
    return [row[0] for row in rows] if all(len(row) == 1 for row in rows) and dim > 1 else rows


def _parse_numbers(line: str, dim: int) -> list[float]:
    """Return the numbers after any word or kept columns. A numeric word must be quoted or followed by a tab."""
    if " " in (last_cell := line.rstrip().rpartition("\t")[2]).strip():
        line = last_cell
    elif line.rstrip().count("\t") == dim:
        line = line.partition("\t")[2]
    cells = line.replace(",", " ").split()
    has_word = len(cells) > dim and not re.fullmatch(r"[-+]?[.\d]+(?:[eE][-+]?\d+)?", cells[-dim - 1])
    return list(map(float, cells[-dim:] if has_word else cells))


def _read_bytes(name: str) -> bytes:
    from w2vcli.io.input_files import open_input_file

    if name == "-":
        return sys.stdin.buffer.read()
    with open_input_file(Path(name)) as stream:
        return stream.read()
