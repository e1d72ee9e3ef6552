"""The datasets of `model.weights.h5`: the weights in Keras 3's layout, and under `w2v/` the parts that Keras ignores.

To add an optional group of arrays, give `Model` a field that holds a NamedTuple or None, and list it in `ARRAY_GROUPS`
and in `overwrite.OPTIONAL_PARTS`.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2vcli.model.alignment import AlignmentTarget
from w2vcli.model.attributes import ItemAttributes
from w2vcli.model.bootstrap import BootstrapVectors
from w2vcli.model.model import Model
from w2vcli.model.provenance import Provenance
from w2vcli.model.subwords import MAX_WORD_LENGTH, SubwordModel
from w2vcli.model.transitions import Transitions
from w2vcli.model.weights import Weights
from w2vcli.paths import VOCABULARY_FILE
from w2vcli.storage.arrays import SUBWORD_ROWS_DATASET, Arrays
from w2vcli.storage.classifier import collect_classifier_arrays, parse_classifier_arrays
from w2vcli.storage.manifest import Manifest

# Keras keys weights by the layer's class name and the variable's position.
WEIGHT_DATASETS = ("layers/input_table/vars/0", "layers/output_table/vars/0", "layers/bias_table/vars/0")
_VOCABULARY_CHECKSUM = "w2v/vocabulary_crc32"
_NGRAM_LENGTHS, _NGRAM_HASHES, _BLEND, _KEPT_BLEND, _STEM_WEIGHT = (
    f"w2v/spelling/{name}" for name in ("lengths", "hashes", "blend", "kept_blend", "stem_weight")
)


class ArraySpec(NamedTuple):
    """An axis of `shape` is `words`, `dim`, or another name for a length that the group's arrays must agree on."""

    dtype: type
    shape: tuple[str, ...]


_FLOAT_PER_WORD = ArraySpec(np.float32, ("words",))
ARRAY_GROUPS: dict[str, tuple[Any, list[ArraySpec]]] = {
    "bootstrap": (BootstrapVectors, [ArraySpec(np.int8, ("words", "models", "dim"))]),
    "transitions": (
        Transitions,
        [
            ArraySpec(np.int32, ("sources",)),
            ArraySpec(np.int32, ("entries",)),
            *[ArraySpec(np.float32, ("entries",))] * 2,
            ArraySpec(np.float32, ("sources",)),
            ArraySpec(np.float32, ("parameters",)),
        ],
    ),
    "provenance": (Provenance, [ArraySpec(np.int64, ("words",)), *[_FLOAT_PER_WORD] * 3]),
    "attributes": (
        ItemAttributes,
        [ArraySpec(np.uint8, ("bytes",)), *(ArraySpec(np.int64, (axis,)) for axis in ("features", "items", "status"))],
    ),
    "alignment": (AlignmentTarget, [ArraySpec(np.int64, ("rows",)), ArraySpec(np.float32, ("rows", "dim"))]),
}
"""By field of `Model`: its NamedTuple class, and a spec for each member, which is stored as `w2v/FIELD/MEMBER`."""


def collect_weight_arrays(model: Model, vocabulary_checksum: int) -> Arrays:
    """Return the arrays of `model` by dataset name."""
    datasets: list[tuple[str, Any]] = [
        *zip(WEIGHT_DATASETS, model.weights or (), strict=False),
        (_KEPT_BLEND, model.kept_blend),
    ]
    for group_name in ARRAY_GROUPS:
        datasets += zip(_get_dataset_names(group_name), getattr(model, group_name) or (), strict=False)
    if subwords := model.subwords:
        datasets += [
            (_NGRAM_LENGTHS, np.array([subwords.min_ngram_length, subwords.max_ngram_length], np.int64)),
            (SUBWORD_ROWS_DATASET, subwords.rows),
            (_NGRAM_HASHES, subwords.hashes),
            (_BLEND, subwords.blend),
        ]
        if subwords.stem_weight:
            datasets.append((_STEM_WEIGHT, np.array([subwords.stem_weight], np.float32)))
    datasets += collect_classifier_arrays(model.classifier).items()
    arrays = {name: array for name, array in datasets if array is not None}
    return {**arrays, _VOCABULARY_CHECKSUM: np.array([vocabulary_checksum], np.int64)}


def parse_weight_arrays(arrays: Arrays, manifest: Manifest) -> tuple[Weights, dict[str, Any]]:
    """Return the weights in `arrays`, and the other parts by field of `Model`.

    A file that Keras wrote has only the weights, so no part that was fitted to earlier weights survives it.
    Raises ValueError if an array is missing, or does not match `manifest`.
    """
    if _VOCABULARY_CHECKSUM in arrays and arrays[_VOCABULARY_CHECKSUM][:].tolist() != [manifest.crc32[VOCABULARY_FILE]]:
        raise ValueError("it belongs to another vocabulary")
    word_count, dim = manifest.words, manifest.dim
    input_name, output_name, bias_name = WEIGHT_DATASETS
    weights = Weights(_get_array(arrays, input_name, word_count, dim))
    if output_name in arrays or bias_name in arrays:
        output = _get_array(arrays, output_name, word_count, dim)
        weights = Weights(weights.input, output, _get_array(arrays, bias_name, word_count))
    parts = {group_name: _parse_group(arrays, group_name, manifest) for group_name in ARRAY_GROUPS}
    parts["subwords"] = _parse_subwords(arrays, manifest) if SUBWORD_ROWS_DATASET in arrays else None
    parts["kept_blend"] = _find_array(arrays, _KEPT_BLEND, word_count, dim)
    parts["classifier"] = parse_classifier_arrays(arrays)
    return weights, parts


def _parse_group(arrays: Arrays, group_name: str, manifest: Manifest) -> Any:
    """Return the NamedTuple of an entry of `ARRAY_GROUPS`, or None if `arrays` has none of its members."""
    (group_class, specs), names = ARRAY_GROUPS[group_name], _get_dataset_names(group_name)
    if not any(name in arrays for name in names):
        return None
    lengths, members = {"words": manifest.words, "dim": manifest.dim}, []
    for name, spec in zip(names, specs, strict=True):
        lengths = dict(zip(spec.shape, arrays[name].shape if name in arrays else (), strict=False)) | lengths
        members.append(_get_array(arrays, name, *map(lengths.get, spec.shape), dtype=spec.dtype))
    return group_class(*members)


def _parse_subwords(arrays: Arrays, manifest: Manifest) -> SubwordModel:
    min_length, max_length = _get_array(arrays, _NGRAM_LENGTHS, 2, dtype=np.int64)[:].tolist()
    if not ((ngram_count := len(arrays[SUBWORD_ROWS_DATASET])) and 1 <= min_length <= max_length <= MAX_WORD_LENGTH):
        raise ValueError(f"it has {ngram_count} n-grams of lengths {min_length} to {max_length}")
    stem_weight = float(_get_array(arrays, _STEM_WEIGHT, 1)[:][0]) if _STEM_WEIGHT in arrays else 0.0
    if not 0 <= stem_weight <= 1:
        raise ValueError(f"{_STEM_WEIGHT} is {stem_weight} and must be from 0 to 1")
    return SubwordModel(
        min_length,
        max_length,
        rows=_get_array(arrays, SUBWORD_ROWS_DATASET, ngram_count, manifest.dim),
        hashes=_find_array(arrays, _NGRAM_HASHES, ngram_count, dtype=np.int64),
        blend=_find_array(arrays, _BLEND, manifest.words, manifest.dim),
        stem_weight=stem_weight,
    )


def _get_array(arrays: Arrays, name: str, *shape: Any, dtype: type = np.float32) -> NDArray[Any]:
    if name not in arrays:
        raise ValueError(f"it has no dataset {name}")
    if (array := arrays[name]).shape != shape or array.dtype != dtype:
        raise ValueError(f"{name} is {array.dtype} {array.shape} and should be {np.dtype(dtype)} {shape}")
    return array


def _find_array(arrays: Arrays, name: str, *shape: Any, dtype: type = np.float32) -> NDArray[Any] | None:
    return _get_array(arrays, name, *shape, dtype=dtype) if name in arrays else None


def _get_dataset_names(group_name: str) -> list[str]:
    return [f"w2v/{group_name}/{member}" for member in ARRAY_GROUPS[group_name][0]._fields]
