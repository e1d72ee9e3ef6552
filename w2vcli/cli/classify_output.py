"""Format the results of `w2v classify`: an object for each record in JSON, and elsewhere a row for each label."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from w2vcli.cli.record_output import ResultBatch, choose_record_format, output_records
from w2vcli.inference.classification import ClassifiedBatch
from w2vcli.io.arrow import to_string_array
from w2vcli.io.cells import format_cells


def output_classifications(
    batches: Iterable[ClassifiedBatch],
    labels: list[str],
    explain: bool,
    column_names: Sequence[str] | None,
    *,
    output: Path | None,
    as_json: bool,
    force: bool,
) -> None:
    names = to_string_array(labels)
    if choose_record_format(output, as_json) in ("json", "jsonl"):
        fields = {"labels": pa.json_(), **({"words": pa.json_()} if explain else {})}
        quoted_names = format_cells(names, "json")
        results = (_to_json_columns(batch, quoted_names) for batch in batches)
    else:
        fields = {"label": pa.string(), "score": pa.float32(), **({"words": pa.string()} if explain else {})}
        results = (_to_label_rows(batch, names) for batch in batches)
    output_records(
        results, fields, column_names, output=output, as_json=as_json, force=force, trailing_field_count=len(fields)
    )


def _to_json_columns(batch: ClassifiedBatch, quoted_names: pa.StringArray) -> ResultBatch:
    labels, probabilities = batch.predictions
    scores = format_cells(pa.array(probabilities, pa.float64()), "json")
    columns = [_format_object_lists({"label": quoted_names.take(labels.ids), "score": scores}, labels.offsets)]
    if batch.explanations is not None:
        words, weights = batch.explanations.flatten().flatten()
        cells = {"word": format_cells(words, "json"), "weight": format_cells(weights.cast(pa.float64()), "json")}
        columns.append(_format_object_lists(cells, batch.explanations.offsets))
    return batch.metadata, columns


def _format_object_lists(cells: Mapping[str, pa.StringArray], offsets: np.ndarray | pa.Array) -> pa.Array:
    """Return a JSON array for each range of `offsets`, of objects whose values are the JSON texts `cells`."""
    parts = [
        part
        for index, (key, column) in enumerate(cells.items())
        for part in (f'{", " if index else "{"}"{key}": ', column)
    ]
    objects = pc.binary_join_element_wise(*parts, "}", "", null_handling="replace", null_replacement="null")
    items = pc.binary_join(pa.ListArray.from_arrays(offsets, objects), ", ")
    return pa.ExtensionArray.from_storage(pa.json_(), pc.binary_join_element_wise("[", items, "]", ""))


def _to_label_rows(batch: ClassifiedBatch, names: pa.StringArray) -> ResultBatch:
    """A record without labels gets one row of empty cells. The words are in the row of its first label."""
    labels, probabilities = batch.predictions
    metadata, label_ids, scores = batch.metadata, pa.array(labels.ids), pa.array(probabilities)
    row_counts = labels.lengths.clip(min=1)
    records = np.arange(labels.record_count).repeat(row_counts)
    if (labels.lengths != 1).any():
        has_label = (labels.lengths > 0)[records]
        indices = pa.array(has_label.cumsum() - 1, mask=~has_label)
        metadata, label_ids, scores = metadata[records], label_ids.take(indices), scores.take(indices)
    columns = [names.take(label_ids), scores]
    if batch.explanations is not None:
        word_lists = pa.ListArray.from_arrays(batch.explanations.offsets, batch.explanations.values.field("word"))
        columns.append(pc.binary_join(word_lists, " ").take(pa.array(records, mask=np.diff(records, prepend=-1) == 0)))
    return metadata, columns
