"""Validate a request for a map, then compute, write and describe its page."""

import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from w2vcli.analysis.points import check_no_record_options
from w2vcli.config.choices import MAX_MAP_POINT_COUNT
from w2vcli.errors import UsageError
from w2vcli.inference.keyed_vectors import KeyedVectors
from w2vcli.inference.text_encoder import TextEncoder
from w2vcli.io.output import open_output
from w2vcli.maps.content import MapData, compute_record_map, compute_word_map
from w2vcli.maps.page import MapPage, render_page
from w2vcli.messages import Option
from w2vcli.paths import StrPath
from w2vcli.progress import Reporter, format_bytes


def create_map(
    keyed_vectors: KeyedVectors,
    file: StrPath | None,
    n: int,
    k: int | None,
    *,
    word_labels: Mapping[str, str],
    corpus: Any,
    color_by: str | None,
    column_names: Sequence[str] | None,
    options: Mapping[str, Any],
    force: bool,
) -> MapPage:
    """Return the map of words, or of the records of `corpus` if it is not None, and write it to `file` if given."""
    if not isinstance(file, str | os.PathLike | None):
        raise UsageError("A map's first argument is its file.", "Without one, write map(n=...) or map(corpus=...).")
    if n > MAX_MAP_POINT_COUNT:
        raise UsageError(f"A map holds up to {MAX_MAP_POINT_COUNT:,} points, not {n:,}.", t"Lower {Option('n')}.")
    if corpus is None:
        check_no_record_options({"color_by": color_by, "keep_columns": column_names, **options})
    with nullcontext() if file is None else open_output(Path(file), ["html"], force=force) as output:
        if corpus is None:
            data = compute_word_map(keyed_vectors, n, k, word_labels)
        else:
            encoder = TextEncoder.from_options(keyed_vectors, options)
            data = compute_record_map(keyed_vectors, encoder, corpus, n, k, column_names or (), color_by)
        page = render_page(data)
        byte_count = output.file.write(page.html.encode()) if output else 0
    if file is not None:
        keyed_vectors.reporter.log_info(f"Wrote {file} ({format_bytes(byte_count)}).")
    _log_contents(data, keyed_vectors.reporter)
    return page


def _log_contents(data: MapData, reporter: Reporter) -> None:
    """Say what the page discloses, as its author may send it to others."""
    count, total, noun = len(data["texts"]), data["total"], data["noun"]
    amount = f"{count:,}{f' of {total:,}' * (count < total)} {noun}{'s' * (total > 1)}"
    if noun != "record":
        reporter.log_info(f"The page holds {amount} of the vocabulary{', with counts' * bool(data['fields'])}.")
        return
    columns = ", ".join(f"'{name}'" for name, _ in data["fields"][:-1])
    reporter.log_warning(
        f"The page holds corpus text: {amount}{', sampled at random' * (count < total)}"
        f"{f', with {columns}' * bool(columns)}. Anyone who receives it can read them."
    )
