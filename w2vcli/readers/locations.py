"""Expand the paths and URIs of a corpus to files, and format them without credentials."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from w2vcli.errors import UsageError, W2VError
from w2vcli.io.archives import OnIgnored, is_ignored_path
from w2vcli.paths import get_cache_path

_MODEL_FILES = ("model.json", "vocab.tsv")
COSMOS_APP_NAME = re.compile(r"(?<=[?&]appname=)@[\w-]+@(?=&|$)", re.IGNORECASE)
"""Azure Cosmos DB's URIs have this option, whose `@` signs do not end a password."""
SCHEME = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://")


def parse_locations(corpus: Any) -> list[str] | None:
    """Return the paths and URIs that `corpus` names, or None if it is itself the records.

    A string inside a list is always text, so that no record can cause a file or a connection to be opened.
    """
    if isinstance(corpus, str | os.PathLike):
        corpus = [corpus]
    elif (hasattr(corpus, "columns") and hasattr(corpus, "__arrow_c_stream__")) or is_networkx_object(corpus):
        return None  # a data frame, or a graph, whose edge view is a mapping
    elif not isinstance(corpus, Iterable) or isinstance(corpus, bytes | Mapping) or hasattr(corpus, "columns"):
        raise UsageError(f"A corpus is a path, a URI or an iterable of records, not {type(corpus).__name__}.")
    elif not (isinstance(corpus, list | tuple) and corpus):
        return None
    elif not all(isinstance(item, os.PathLike) for item in corpus):
        if all(isinstance(item, str | os.PathLike) and os.path.exists(item) for item in corpus[:100]):
            raise UsageError("Strings in a list are read as text, but these name files.", "Give them as pathlib.Path.")
        return None
    return [_resolve_environment_variable(os.fsdecode(item)) for item in corpus]


def is_networkx_object(corpus: Any) -> bool:
    """Whether `corpus` is a NetworkX graph or edge view. NetworkX is not a dependency, so it is not imported."""
    return any(
        base.__module__.startswith("networkx.") and ("Edge" in base.__name__ or base.__name__ == "Graph")
        for base in type(corpus).__mro__
    )


def expand_location(location: str, on_ignored: OnIgnored = lambda name: None) -> list[str]:
    """Return the sorted files of a directory, except those passed to `on_ignored`, or else `[location]`."""
    if location == "-" or SCHEME.match(location):
        return [location]
    if not os.path.exists(location):
        raise W2VError(f"There is no file or directory {redact_uri(location)}.", "Check the path.")
    if not os.path.isdir(location):
        return [location]
    if not (files := list(_walk_directory(Path(location), {get_cache_path().resolve()}, on_ignored))):
        raise W2VError(f"The directory {location} holds no corpus files.", "Name one that does.")
    return files


def redact_uri(location: str) -> str:
    """Return `location` without credentials, even if they are not percent-encoded."""
    if location == "-":
        return "standard input"
    if os.path.exists(location) or not (SCHEME.search(location) or re.search(":.*@", location, re.DOTALL)):
        return location
    scheme = match[0] if (match := SCHEME.match(location)) else ""
    credentials, _, address = COSMOS_APP_NAME.sub("", location).removeprefix(scheme).rpartition("@")
    # After a `?`, the last `@` may belong to a secret among the options.
    return scheme + (
        "..." if "?" in credentials or ("@" not in location and _may_be_credentials(address)) else address.split("?")[0]
    )


def _may_be_credentials(address: str) -> bool:
    """Return whether `address`, which should be `host:port`, may be `user:password` without a host."""
    return bool(re.match(r"[^/?\[]*:(?!\d+(?:[/?,]|$))", address))


def _resolve_environment_variable(location: str) -> str:
    if not location.startswith("env:"):
        return location
    if not (value := os.environ.get(name := location.removeprefix("env:"), "").strip()):
        name = name if name.isidentifier() else "named after env:"
        raise W2VError(f"The environment variable {name} is not set.", "Set it to the corpus's URI or path.")
    if not (SCHEME.match(value) or os.path.exists(value)):
        raise W2VError(f"The environment variable {name} holds neither a URI nor a file's path.", "Set it to one.")
    return value


def _walk_directory(directory: Path, visited: set[Path], on_ignored: OnIgnored) -> Iterator[str]:
    is_model = any(
        all((directory / (prefix + name)).exists() for name in _MODEL_FILES) for prefix in ("", "checkpoint.")
    )
    if is_model or directory.resolve() in visited:
        on_ignored(str(directory))
        return
    visited.add(directory.resolve())
    for path in sorted(directory.iterdir()):
        if is_ignored_path(path.name):
            on_ignored(str(path))
        elif path.is_dir():
            yield from _walk_directory(path, visited, on_ignored)
        elif path.is_file() or not path.exists():  # a broken link must fail, and a pipe would block
            yield os.path.join(directory, path.name)
        else:
            on_ignored(str(path))
