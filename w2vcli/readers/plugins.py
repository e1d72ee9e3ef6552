"""Readers that other packages register. A plug-in takes a path or URI and `ReaderOptions`, and yields Python values."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from w2vcli.errors import W2VError
from w2vcli.readers.options import ReaderOptions
from w2vcli.readers.protocol import Input, ValueBatch


@cache
def find_plugins() -> dict[str, Any]:
    from importlib.metadata import entry_points

    return {entry_point.name: entry_point for entry_point in entry_points(group="w2vcli.readers")}


def read_plugin(name: str, input: Input, options: ReaderOptions) -> Iterator[ValueBatch]:
    if input.member:
        raise W2VError(f"The {name} reader cannot read {input.name} inside an archive.", "Unpack it first.")
    yield ValueBatch(enumerate(_iter_records(name, input, options), 1), f"{input.name}, record")


def _iter_records(name: str, input: Input, options: ReaderOptions) -> Iterator[Any]:
    try:
        yield from find_plugins()[name].load()(input.location, options)
    except W2VError:
        raise
    except Exception as error:
        # Another's message about a URI may quote its password.
        detail = type(error).__name__ + (f": {error}" if input.name == input.location else "")
        raise W2VError(f"The {name} reader failed on {input.name} ({detail}).") from None
