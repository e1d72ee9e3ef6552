"""Train word2vec vectors and use them: `build_vocab`, `train` and `load`."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from w2vcli.dependencies import MissingPackageFinder
from w2vcli.errors import UsageError, W2VError
from w2vcli.version import __version__

if TYPE_CHECKING:
    from w2vcli.api.importing import import_vectors
    from w2vcli.api.training import train
    from w2vcli.api.vectors import load
    from w2vcli.api.vocab import build_vocab
    from w2vcli.config.callback import EpochMetrics

__all__ = ["EpochMetrics", "UsageError", "W2VError", "__version__", "build_vocab", "import_vectors", "load", "train"]

sys.meta_path.append(MissingPackageFinder)

# Imported on first use, so that `w2v --help` and queries do not pay for what they never call.
_LAZY_MODULES = {
    "EpochMetrics": "config.callback",
    "build_vocab": "api.vocab",
    "import_vectors": "api.importing",
    "load": "api.vectors",
    "train": "api.training",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY_MODULES:
        raise AttributeError(f"module 'w2vcli' has no attribute {name!r}")
    return getattr(import_module(f"w2vcli.{_LAZY_MODULES[name]}"), name)
