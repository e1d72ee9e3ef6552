"""A reader for w2v: `w2v vocab news.sqlite --collection articles --field body`."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from w2vcli import UsageError


def read(location: str, options: Any) -> Iterator[dict[str, Any]]:
    """Yield each row as a mapping. w2v picks the field, tokenises it, and stops at --limit."""
    if not options.collection or options.filter is not None:
        raise UsageError("The SQLite reader needs a table's name as --collection, and takes no --filter.")
    table = options.collection.replace('"', '""')
    path = Path(location.removeprefix("sqlite://")).resolve()
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as database:
        database.row_factory = sqlite3.Row
        yield from map(dict, database.execute(f'SELECT * FROM "{table}" ORDER BY rowid'))
