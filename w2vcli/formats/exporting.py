"""Write vectors in other tools' formats."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np

from w2vcli.errors import W2VError
from w2vcli.io.formats import choose_format
from w2vcli.io.numbers import format_float_rows
from w2vcli.io.output import open_output
from w2vcli.io.signatures import FileSample, are_vector_rows, are_word_vector_rows, read_first_json_item
from w2vcli.model.weights import Floats
from w2vcli.search.flat_index import FlatIndex

_PROJECTOR_CONFIG = (
    b'embeddings {\n  tensor_name: "w2v"\n  tensor_path: "vectors.tsv"\n  metadata_path: "metadata.tsv"\n}\n'
)
_QUERY_JSON_KEYS = {"word", "spelled", "resolved", "vector"}
# The characters, and the blank words, that word2vec's formats and the projector's metadata cannot hold.
_INVALID_IN_WORD = re.compile(r"[ \t\n\r\v\f\0]|^\Z")
_INVALID_IN_LABEL = re.compile(r"[\t\n\r]|^[\s\ufeff]*\Z")


def write_word2vec(
    path: Path, format: str, words: Sequence[str], flat_index: FlatIndex, force: bool = False
) -> dict[str, str]:
    """Write `format`: binary, text or glove. Returns the words that it cannot hold, each with its replacement."""

    def is_glove(sample: FileSample) -> bool:
        return are_word_vector_rows([line.rstrip(" ").split(" ") for line in sample.split_lines()], flat_index.dim)

    recognize = is_glove if format == "glove" else None
    with open_output(path, [format], default=format, recognize=recognize, force=force) as output:
        replacements = _create_replacements(words, _INVALID_IN_WORD)
        if format != "glove":
            output.file.write(b"%d %d\n" % (len(flat_index), flat_index.dim))
        for rows in _iter_row_blocks(
            [replacements.get(word, word).encode() for word in words], flat_index, binary=format == "binary"
        ):
            output.file.write(rows)
    return replacements


def write_projector(
    directory: Path, words: Sequence[str], flat_index: FlatIndex, force: bool = False
) -> dict[str, str]:
    """Write the projector's three files. Returns the words that they cannot hold, each with its replacement."""
    if directory.is_file():
        raise W2VError(f"{directory} is a file, and the projector's three files need a directory.", "Name one.")
    if not directory.is_dir():
        choose_format(directory, [], default="lines")  # rejects a name such as v.parquet
        directory.mkdir()
    config_path = directory / "projector_config.pbtxt"
    is_earlier_export = config_path.is_file() and config_path.read_bytes() == _PROJECTOR_CONFIG
    replacements = _create_replacements(words, _INVALID_IN_LABEL)
    contents = {
        "vectors.tsv": (
            b"\n".join([*format_float_rows(flat_index[block], b"\t"), b""]) for block in flat_index.make_block_slices()
        ),
        "metadata.tsv": ["".join(f"{replacements.get(word, word)}\n" for word in words).encode()],
        config_path.name: [_PROJECTOR_CONFIG],  # replaced first, so an interrupted export can be repeated
    }
    open_file = partial(open_output, default="lines", recognize=lambda _: is_earlier_export, force=force)
    with ExitStack() as stack:  # no file is replaced until all are written
        files = [stack.enter_context(open_file(directory / name, ["tsv"])).file for name in contents]
        for file, chunks in zip(files, contents.values(), strict=True):
            file.writelines(chunks)
            file.flush()
    return replacements


def write_npy(file: BinaryIO, batches: Iterable[Floats], dim: int) -> None:
    """Write the rows of `batches` as one float32 matrix. NumPy pads the header, so the row count can be set last."""
    header = {"descr": "<f4", "fortran_order": False, "shape": (0, dim)}
    np.lib.format.write_array_header_1_0(file, header)
    row_count = 0
    for batch in batches:
        file.write(batch.astype("<f4", copy=False).tobytes())
        row_count += len(batch)
    file.seek(0)
    np.lib.format.write_array_header_1_0(file, header | {"shape": (row_count, dim)})


def is_query_output(sample: FileSample, format: str, has_words: bool, dim: int) -> bool:
    """Return whether `sample` is what `w2v vector` writes as csv, tsv, json or lines: for words, or else for texts."""
    if format == "json":
        if (item := read_first_json_item(sample)) is None:
            return True
        if has_words:
            return isinstance(item, dict) and {"word", "vector"} <= set(item) <= _QUERY_JSON_KEYS
        return isinstance(item, list) and are_vector_rows([list(map(repr, item))], dim)
    if format != "lines":
        rows = sample.split_rows("," if format == "csv" else "\t")
    elif has_words:
        rows = [[word, *rest.split(" ")] for word, _, rest in (line.partition("\t") for line in sample.split_lines())]
    else:
        rows = [line.split(" ") for line in sample.split_lines()]
    return are_word_vector_rows(rows, dim) if has_words else are_vector_rows(rows, dim)


def _iter_row_blocks(encoded_words: list[bytes], flat_index: FlatIndex, binary: bool) -> Iterator[bytes]:
    for block in flat_index.make_block_slices():
        vectors = flat_index[block]
        values = [row.tobytes() for row in vectors] if binary else format_float_rows(vectors)
        yield b"".join([b"%b %b\n" % row for row in zip(encoded_words[block], values, strict=True)])


def _create_replacements(words: Sequence[str], forbidden: re.Pattern[str]) -> dict[str, str]:
    """Map each word that matches `forbidden` to a unique replacement with `_` for each match."""
    invalid_words = list(filter(forbidden.search, words))
    replacements, used_words = {}, set(words) if invalid_words else set()
    for word in invalid_words:
        replacement = stem = forbidden.sub("_", word)
        suffix = 1
        while replacement in used_words:  # readers drop a duplicate word
            suffix += 1
            replacement = f"{stem}_{suffix}"
        used_words.add(replacement)
        replacements[word] = replacement
    return replacements
