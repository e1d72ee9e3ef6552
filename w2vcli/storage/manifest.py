"""`model.json`: what a model's other files are, and how they were made.

To add an optional field, declare it as `name: Type | None = None` in `Manifest` or in a dataclass that it contains.
"""

import json
import math
import re
from dataclasses import MISSING, Field, asdict, dataclass, fields, is_dataclass
from types import UnionType
from typing import Any, BinaryIO, get_args, get_origin

from w2vcli.model.corpus_metadata import KINDS, CorpusMetadata
from w2vcli.model.model import ORIGINS, History
from w2vcli.paths import OPTIONAL_FILES, VOCABULARY_FILE
from w2vcli.storage.migration import migrate_manifest

FORMAT = 3


class UnsupportedFormatError(Exception):
    """The manifest's format is newer than `FORMAT`. The argument is its version."""


@dataclass(frozen=True)
class Manifest:
    format: int
    words: int
    dim: int | None
    crc32: dict[str, int]
    text: dict[str, Any]
    corpus: CorpusMetadata | None
    training: History | None

    def to_json(self) -> bytes:
        return (json.dumps(asdict(self), indent=2, ensure_ascii=False) + "\n").encode()


def read_manifest(file: BinaryIO) -> Manifest:
    """Parse `file`. Raises ValueError for a missing or mistyped field; the options' limits do not apply."""
    try:
        data = json.loads(file.read())
        if _convert_value(data["format"], int, "format") > FORMAT:
            raise UnsupportedFormatError(data["format"])
        manifest: Manifest = _convert_value(migrate_manifest(data), Manifest, "the manifest")
    except KeyError as error:
        raise ValueError(f"it has no field {error}") from error
    except (TypeError, AttributeError, RecursionError, OverflowError) as error:
        raise ValueError("its fields are not those of a w2v model") from error
    if set(manifest.crc32) - set(OPTIONAL_FILES) != {VOCABULARY_FILE}:
        raise ValueError("it lists files that a model does not have")
    # The hashes name cache entries, so they must not contain path separators.
    hashes = [manifest.corpus.hash, manifest.corpus.group_keys_hash] if manifest.corpus else []
    if not all(value is None or re.fullmatch("[0-9a-f]{16,128}", value) for value in hashes):
        raise ValueError("corpus.hash or corpus.group_keys_hash is not hexadecimal")
    if manifest.corpus and manifest.corpus.kind not in KINDS:
        raise ValueError(f"corpus.kind must be one of {', '.join(KINDS)}")
    if not (manifest.format and manifest.words) or (manifest.training and not manifest.dim):
        raise ValueError("format, words and dim must be positive")
    if manifest.training and manifest.training.origin not in ORIGINS:
        raise ValueError(f"training.origin must be one of {', '.join(ORIGINS)}")
    if manifest.training and manifest.training.default_vectors not in (None, "input", "sum"):
        raise ValueError("training.default_vectors must be input or sum")
    return manifest


def _get_stored_value(values: dict[str, Any], field: Field[Any]) -> Any:
    """Return `values[field.name]`. An absent setting takes its option's legacy value, and an optional field None."""
    before = field.metadata["option"].before if field.metadata else None if field.default is None else MISSING
    return values[field.name] if before is MISSING else values.get(field.name, before)


def _convert_value(value: Any, field_type: Any, name: str) -> Any:
    """Convert the JSON `value` of the field `name` to `field_type`. Raises ValueError if it has another type."""
    if isinstance(field_type, UnionType):
        return None if value is None else _convert_value(value, get_args(field_type)[0], name)
    if isinstance(field_type, type) and is_dataclass(field_type):
        return field_type(
            **{
                field.name: _convert_value(_get_stored_value(value, field), field.type, field.name)
                for field in fields(field_type)
            }
        )
    if get_origin(field_type) is dict:
        return {key: _convert_value(item, get_args(field_type)[1], name) for key, item in value.items()}
    if get_origin(field_type) is list and isinstance(value, list):
        return [_convert_value(item, get_args(field_type)[0], name) for item in value]
    if field_type is float and type(value) in (int, float) and math.isfinite(value):
        return float(value)
    if field_type is Any or (
        type(value) is field_type and field_type is not float and (field_type is not int or 0 <= value < 2**63)
    ):
        return value
    raise ValueError(f"{name} has a value of the wrong type")
