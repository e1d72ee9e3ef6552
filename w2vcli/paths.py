"""The paths of the model directory, its files, and the user's cache."""

import os
from contextlib import suppress
from pathlib import Path

StrPath = str | os.PathLike[str]

MANIFEST_FILE, VOCABULARY_FILE, WEIGHTS_FILE = "model.json", "vocab.tsv", "model.weights.h5"
RARE_COUNTS_FILE, STATE_FILE = "rare-counts.bin", "state.h5"
OPTIONAL_FILES = ("stopwords.txt", "user-dict.txt", "terms.txt", "phrases.tsv", RARE_COUNTS_FILE)
"""The files that a model has only if its manifest lists their checksums."""
SAVED_FILES = (MANIFEST_FILE, VOCABULARY_FILE, WEIGHTS_FILE, *OPTIONAL_FILES)
CHECKPOINT_PREFIX = "checkpoint."
"""A checkpoint is a second model in the same directory, with this prefix on each file name."""
CHECKPOINT_FILES = tuple(CHECKPOINT_PREFIX + name for name in (*SAVED_FILES, STATE_FILE))
MODEL_FILE_NAMES = (*SAVED_FILES, *CHECKPOINT_FILES)
"""Every name that w2v may write in a model directory."""


def get_model_path(model: StrPath | None) -> Path:
    return Path(model or os.environ.get("W2V_MODEL") or "w2v-model")


def is_model_file(path: Path) -> bool:
    """Return whether `path`, or the file it links to, is reserved for a model or for w2v's temporary files."""
    for candidate in path.resolve(), path.parent.resolve() / path.name:
        has_manifest = any((candidate.parent / (prefix + MANIFEST_FILE)).exists() for prefix in ("", CHECKPOINT_PREFIX))
        is_temporary = any(part.startswith(".w2v-") for part in candidate.parts[-2:])
        if is_temporary or (has_manifest and candidate.name.casefold() in MODEL_FILE_NAMES):
            return True
    return False


def get_cache_path() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("W2V_CACHE") or user_cache_path("w2v", appauthor=False))


def remove_if_empty(path: Path) -> None:
    with suppress(OSError):
        path.rmdir()
