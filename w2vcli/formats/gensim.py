"""Read the files that gensim's `save` writes, from version 0.12 to 4, without gensim."""

from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
from zipfile import BadZipFile
from zlib import error as ZlibError

import numpy as np
from numpy.typing import NDArray

from w2vcli.formats.fasttext import compute_word_vectors
from w2vcli.formats.pickles import PickledObject, parse_pickle, to_array
from w2vcli.formats.vector_file import FormatError, OutputWeights, VectorFile, decode_words, validate_dim
from w2vcli.model.provenance import compute_negative_distribution
from w2vcli.model.subwords import MAX_WORD_LENGTH, SubwordModel
from w2vcli.model.weights import Floats, is_finite

_NULL_WORD = "\0"  # gensim's padding entry
_DEFAULT_NOISE_EXPONENT = 0.75


class _SavedObject(NamedTuple):
    """An object of the file at `path`. Its large arrays are in side files named `PATH{infix}.ATTRIBUTE.npy`."""

    pickled: PickledObject
    path: Path
    infix: str = ""

    def get_attribute(self, *names: str) -> Any:
        """Return the first of the attributes `names` that is not None. gensim's versions differ in their names."""
        return next((value for name in names if (value := self.pickled.get_attribute(name)) is not None), None)

    def get_member(self, name: str) -> _SavedObject:
        """Return the nested object `name`, or this one in the versions that did not nest it."""
        member = self.get_attribute(name)
        return _SavedObject(member, self.path, f"{self.infix}.{name}") if isinstance(member, PickledObject) else self

    def read_matrix(self, *names: str, row_count: int | None = None) -> Floats | None:
        """Return a copy of the first `row_count` rows of the first of the matrices `names` that exists, or None.

        A side file's name is built from `names` and never from the pickle, so it cannot leave the directory.
        """
        separate_names = self.get_attribute("__numpys") or []
        for name in names:
            if name in separate_names or name.encode() in separate_names:
                matrix = self._open_side_file(name)
            elif isinstance(value := self.get_attribute(name), PickledObject):
                matrix = to_array(value)
            else:
                continue
            if matrix.ndim != 2 or matrix.dtype.kind not in "fiu":
                raise ValueError(f"{name} is not a numeric matrix")
            with np.errstate(over="ignore"):
                return np.array(matrix[:row_count], np.float32, order="C")
        return None

    def _open_side_file(self, name: str) -> NDArray[Any]:
        stem = f"{self.path.name}{self.infix}.{name}"
        is_compressed = self.path.suffix in (".gz", ".bz2")
        path = self.path.with_name(f"{stem}.npz" if is_compressed else f"{stem}.npy")
        if not path.is_file():
            raise FormatError(
                f"is a gensim model whose array {name} is in {path.name}, which is missing.",
                "Copy that file into the same directory. If the model was renamed, rename its side files too.",
            )
        try:
            if not is_compressed:
                return np.lib.format.open_memmap(path, "r")
            with open(path, "rb") as file:
                return np.lib.npyio.NpzFile(file, allow_pickle=False)["val"]
        except ValueError, EOFError, KeyError, BadZipFile, ZlibError, MemoryError:
            raise FormatError(f"has a corrupt or truncated side file, {path.name}.", "Copy it again.") from None


def read_gensim(stream: BinaryIO, path: Path, encoding: str, limit: int | None) -> VectorFile:
    """Return the first `limit` words of a Word2Vec, FastText or KeyedVectors pickle, which was opened from `path`.

    `encoding` applies to words that were saved as bytes, as Python 2 did.
    """
    try:
        root = parse_pickle(stream)
        _check_class(root)
        return _read_model(_SavedObject(root, path), encoding, limit)
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        raise FormatError("is a pickle that is corrupt or truncated.", "Copy or download it again.") from error


def _check_class(root: Any) -> None:
    name = root.name if isinstance(root, PickledObject) else type(root).__name__
    if name.startswith("gensim.") and name.endswith(".Doc2Vec"):
        raise FormatError(
            "is a gensim Doc2Vec model, with vectors for both words and documents.",
            "Save one set with `model.wv.save(file)` or `model.dv.save(file)`, and import that.",
        )
    # A user's subclass has a name of its own.
    has_vectors = isinstance(root, PickledObject) and any(map(root.get_attribute, ("wv", "index_to_key", "index2word")))
    if not has_vectors:
        raise FormatError(
            f"is not a vector file but a pickle of {name[:80]!r} without word vectors.",
            "The only pickles that w2v reads are gensim's trained Word2Vec, FastText and KeyedVectors.",
        )


def _read_model(model: _SavedObject, encoding: str, limit: int | None) -> VectorFile:
    keyed_vectors = model.get_member("wv")
    all_keys = keyed_vectors.get_attribute("index_to_key", "index2word")
    if not isinstance(all_keys, list):
        raise ValueError("the keys are not a list")
    keys = all_keys[:limit]
    subwords, warnings = _read_subwords(keyed_vectors)
    vectors = keyed_vectors.read_matrix("vectors", "syn0", row_count=limit)
    if vectors is None:  # gensim 4 recomputes a FastText model's word vectors when it loads
        vectors = keyed_vectors.read_matrix("vectors_vocab", row_count=limit)
        if vectors is not None and subwords and len(vectors) == len(keys):
            compute_word_vectors([_encode_key(key, "utf-8") for key in keys], vectors, subwords)
    if not keys:
        raise FormatError("holds no vectors.")
    if vectors is None or len(vectors) != len(keys):
        raise FormatError(
            f"has {len(keys):,} words but {0 if vectors is None else len(vectors):,} vectors.",
            "Check that its .npy files come from the same `save` call.",
        )
    validate_dim(vectors.shape[1])
    if subwords and subwords.rows.shape[1] != vectors.shape[1]:
        raise ValueError("the n-gram vectors have another dimension")
    counts = _read_counts(keyed_vectors, all_keys)
    output = None if counts is None else _read_output(model, counts, vectors.shape)
    is_kept = np.array([key is not None and key != _NULL_WORD for key in keys])  # None marks a preallocated row
    rows = slice(len(keys)) if is_kept.all() else np.flatnonzero(is_kept)
    keys = [key for key, keep in zip(keys, is_kept.tolist(), strict=True) if keep]
    if all(isinstance(key, str) for key in keys):
        encoding = "utf-8"
    file = decode_words([_encode_key(key, encoding) for key in keys], vectors[rows], encoding)
    return file._replace(
        warnings=file.warnings + warnings,
        subwords=subwords,
        counts=None if counts is None else counts[rows],
        output=output and output.select_rows(rows),
    )


def _encode_key(key: Any, encoding: str) -> bytes:
    if not isinstance(key, bytes | str | int | float):
        raise FormatError("has a key that is neither a string nor a number.", "Save the model with string keys.")
    return key if isinstance(key, bytes) else str(key).encode(encoding, "surrogatepass")


def _read_counts(keyed_vectors: _SavedObject, keys: list[Any]) -> NDArray[np.int64] | None:
    """Return the count of each of `keys`, or None if the model has no true counts."""
    if (attributes := keyed_vectors.get_attribute("expandos")) is not None:
        values = to_array(attributes["count"]).tolist() if "count" in attributes else []
    else:
        entries = keyed_vectors.get_attribute("vocab")
        values = [entries[key].get_attribute("count") for key in keys]
    if len(values) != len(keys) or not all(isinstance(value, int | float) and 0 <= value < 2**53 for value in values):
        return None
    counts = np.array(values, np.int64)
    # `load_word2vec_format` makes up the counts N, N - 1, ..., 1.
    is_placeholder = not keyed_vectors.infix and np.array_equal(counts, np.arange(len(counts), 0, -1))
    return None if (is_placeholder and keyed_vectors.get_attribute("window") is None) or not counts.any() else counts


def _read_output(model: _SavedObject, counts: NDArray[np.int64], shape: tuple[int, ...]) -> OutputWeights | None:
    """Return the weights of negative sampling. Those of hierarchical softmax belong to tree nodes, not to words."""
    if not (negative_count := model.get_attribute("negative")):
        return None
    matrix = model.get_member("trainables").read_matrix("syn1neg", row_count=shape[0])
    if matrix is None or matrix.shape != shape or not np.count_nonzero(matrix):
        return None
    exponent = model.get_member("vocabulary").get_attribute("ns_exponent")
    with np.errstate(all="ignore"):
        distribution = compute_negative_distribution(
            counts, _DEFAULT_NOISE_EXPONENT if exponent is None else float(exponent)
        )
        negative_rates = (float(negative_count) * distribution[: shape[0]]).astype(np.float32)
    if not (is_finite(matrix) and is_finite(negative_rates) and negative_rates.min() >= 0):
        raise ValueError("the output weights are not finite")
    return OutputWeights(matrix, negative_rates)


def _read_subwords(keyed_vectors: _SavedObject) -> tuple[SubwordModel | None, tuple[str, ...]]:
    """Return the n-gram vectors of a FastText model, or a warning if they cannot be used."""
    min_length, max_length = (keyed_vectors.get_attribute(name) for name in ("min_n", "max_n"))
    if not max_length or max_length < min_length or keyed_vectors.get_attribute("bucket") == 0:
        return None, ()
    if not keyed_vectors.get_attribute("compatible_hash") or keyed_vectors.get_attribute("hash2index"):
        return None, (
            "The n-gram vectors were skipped: this early gensim version did not index them as fastText does.",
        )
    rows = keyed_vectors.read_matrix("vectors_ngrams")
    if rows is None or len(rows) != keyed_vectors.get_attribute("bucket") or not is_finite(rows):
        raise ValueError("the n-gram vectors are invalid")
    return SubwordModel(max(1, int(min_length)), min(int(max_length), MAX_WORD_LENGTH), rows), ()
