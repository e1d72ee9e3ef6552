"""The source of a cached corpus, and whether its files have changed. This is stored only in the cache."""

import hashlib
import os
import time
from typing import Any

from w2vcli.config.fields import Options, select_options
from w2vcli.config.options import SourceOptions
from w2vcli.errors import W2VError
from w2vcli.readers.locations import expand_location, parse_locations, redact_uri

SourceMetadata = dict[str, Any]


def describe_source(corpus: Any, options: Options) -> SourceMetadata:
    """Return the source metadata of `corpus`. Call it before reading, so that a concurrent change is detected."""
    locations = parse_locations(corpus)
    files = [os.path.abspath(location) for location in locations or [] if _is_rereadable(location)]
    others = (
        ["a Python iterable"]
        if locations is None
        else [redact_uri(location) for location in locations if not _is_rereadable(location)]
    )
    # Only files are ever read again. A database's filter may hold secrets.
    is_rereadable = not others and options.get("filter") is None
    return {
        "files": files,
        "stamp": compute_file_stamp(files),
        "others": others,
        "date": time.strftime("%Y-%m-%d %H:%M"),
        "options": select_options(SourceOptions, options) | {"tokenizer": options.get("tokenizer")}
        if is_rereadable
        else None,
    }


def compute_file_stamp(files: list[str]) -> str | None:
    """Return a hash that changes when any of `files` is written, added or removed, or None if one is inaccessible."""
    digest = hashlib.sha256()
    try:
        for path in (path for location in files for path in expand_location(location)):
            status = os.stat(path)
            digest.update(ascii((path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)).encode())
    except OSError, W2VError:
        return None
    return digest.hexdigest()


def format_source_names(origin: SourceMetadata) -> str:
    names = origin["files"] + origin["others"]
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")


def _is_rereadable(location: str) -> bool:
    """Return whether `location` can be read again. /dev/stdin may be a file now, but a different one next time."""
    return (
        location != "-"
        and not location.startswith(("/dev/std", "/dev/fd/", "/proc/"))
        and (os.path.isfile(location) or os.path.isdir(location))
    )
