"""The table of output formats, and the choice of one from a file name."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from w2vcli.errors import UsageError, W2VError
from w2vcli.io import plot_signatures, signatures
from w2vcli.io.compression import split_extensions
from w2vcli.io.signatures import FileSample
from w2vcli.paths import is_model_file

Recognizer = Callable[[FileSample], bool]


class FileFormat(NamedTuple):
    """How a format is named, and how an existing file of it is recognised.

    A table format has `read_columns`, which raises ValueError for other content and returns None if the file has no
    rows to tell by. Any other format has `recognize`, unless only the writer knows what its content looks like.
    """

    description: str
    extensions: tuple[str, ...]
    is_compressible: bool = False
    recognize: Recognizer | None = None
    read_columns: Callable[[FileSample], list[str] | None] | None = None


FORMATS = {
    "csv": FileFormat("CSV", ("csv",), True, read_columns=partial(signatures.read_delimited_columns, delimiter=",")),
    "tsv": FileFormat("TSV", ("tsv",), True, read_columns=partial(signatures.read_delimited_columns, delimiter="\t")),
    "jsonl": FileFormat("JSONL", ("jsonl", "ndjson"), True, read_columns=signatures.read_jsonl_columns),
    "json": FileFormat("JSON", ("json",), True, read_columns=signatures.read_json_columns),
    "parquet": FileFormat("Parquet", ("parquet",), read_columns=signatures.read_parquet_columns),
    "lines": FileFormat("plain text", ("txt",), True),
    "binary": FileFormat("word2vec binary", ("bin",), True, signatures.is_word2vec_binary),
    "text": FileFormat("word2vec text", ("txt", "vec"), True, signatures.is_word2vec_text),
    "glove": FileFormat("GloVe", (), True),
    "npy": FileFormat("NumPy matrix", ("npy",), recognize=signatures.is_npy_matrix),
    "keras": FileFormat("Keras", ("keras",), recognize=signatures.is_keras_export),
    "pdf": FileFormat("PDF plot", ("pdf",), recognize=plot_signatures.is_pdf_plot),
    "png": FileFormat("PNG plot", ("png",), recognize=plot_signatures.is_png_plot),
    "svg": FileFormat("SVG plot", ("svg",), recognize=plot_signatures.is_svg_plot),
    "html": FileFormat("map", ("html", "htm"), recognize=plot_signatures.is_map_page),
}
TABLE_FORMATS = tuple(name for name, format in FORMATS.items() if format.read_columns)

_GENERIC_EXTENSIONS = {"bin", "txt", "vec"}
"""They select a default format, but other tools use them for several, so any format may be written under them."""
_UNSUPPORTED_EXTENSIONS = re.compile(
    "xls[xmb]?|ods|docx?|pptx?|xml|ya?ml|npz|h5|hdf5|mat|rds|dta|sav|pkl|pickle|pth?|safetensors|onnx|ftz|kv|"
    "arrow|feather|orc|avro|db|sqlite3?|duckdb|zip|tar|tgz|7z|rar|lz4|jpe?g|gif|webp|tiff?|eps"
)


def choose_format(path: Path, formats: Sequence[str], default: str | None = None) -> str:
    """Return the one of `formats` (keys of `FORMATS`) that the extension of `path` names, or else `default`.

    Raises UsageError if the extension names any other format, if there is no `default`, or if the format cannot be
    compressed as the name asks. Raises W2VError if the name is reserved for a model's own file.
    """
    if is_model_file(path):
        raise W2VError(f"{path} is one of a model's own files.", "Choose another name.")
    extension, compression = split_extensions(path.name)
    selected = next((name for name in formats if extension in FORMATS[name].extensions), None)
    if selected is None and not _is_reserved(extension):
        selected = default
    if selected is None:
        *others, last = [f".{known}" for name in formats for known in FORMATS[name].extensions[:1]] or [".txt"]
        expected = f"{', '.join(others)} or {last}" if others else last
        raise UsageError(
            f"Cannot write {path} in the format that its name implies.", f"Use a name ending in {expected}."
        )
    if compression and not FORMATS[selected].is_compressible:
        raise UsageError(f"{FORMATS[selected].description} output cannot be compressed.", f"Name it {path.stem}.")
    return selected


def _is_reserved(extension: str) -> bool:
    """Return whether other programs would expect one specific format under `extension`."""
    is_supported = any(extension in format.extensions for format in FORMATS.values())
    return (is_supported and extension not in _GENERIC_EXTENSIONS) or bool(_UNSUPPORTED_EXTENSIONS.fullmatch(extension))
