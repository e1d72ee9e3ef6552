from datetime import date
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.corpus.helpers import QUIET, format_jsonl, read, write_file
from tests.readers.test_archives import write_archive
from w2vcli import UsageError, W2VError
from w2vcli.corpus.encoded import END_OF_RECORD
from w2vcli.corpus.loader import create_corpus_tokenizer, iter_token_blocks
from w2vcli.readers.metadata import MetadataRequest, RecordMetadata


def read_with_metadata(corpus, request, model=None, **options):
    """Return each record's tokens and the metadata, after checking that every block has a row for each record."""
    records, parts = [[]], []
    for block in iter_token_blocks(create_corpus_tokenizer(corpus, options, model, metadata=request), QUIET):
        assert len(block.metadata) == np.count_nonzero(block.ids == END_OF_RECORD)
        parts.append(block.metadata)
        for index in block.ids.tolist():
            records.append([]) if index == END_OF_RECORD else records[-1].append(block.words[index].as_py())
    return records[:-1], RecordMetadata.concatenate(parts)


def test_training_blocks_have_no_metadata():
    assert [block.metadata for block in iter_token_blocks(create_corpus_tokenizer(["a b"], {}, None), QUIET)] == [None]


def test_columns_keep_their_types(small_batches):
    rows = [
        {"text": "a " * 50, "id": 2**60 + 1, "day": date(2024, 1, 31), "price": Decimal("1.50"), "by": {"name": "x"}},
        {"text": None, "id": None, "day": None, "price": None, "by": None},
        {"text": "b\nc", "id": 3, "day": date(2024, 2, 1), "price": Decimal("2.00"), "by": {"name": "y"}},
    ]
    pq.write_table(table := pa.Table.from_pylist(rows), "a.parquet")
    request = MetadataRequest(columns=list(rows[0]), texts=True)
    for corpus in rows, table, "a.parquet":
        records, metadata = read_with_metadata(corpus, request)
        assert records == [["a"] * 50, [], ["b", "c"]]
        assert metadata.list_column_values() == rows
        assert metadata.texts.to_pylist() == ["a " * 50, "", "b\nc"]
    assert [column.type for column in metadata.columns.values()] == table.schema.types


def test_indices_count_the_rows_of_all_sources_before_the_filter(small_batches):
    write_file("data/1.csv", "id,text\n007,a b\n8,c d\n")
    write_file(
        "data/2.jsonl", format_jsonl([{"id": 9, "text": "e f"}, {"id": 1, "text": "g"}, {"id": 10, "text": "h"}])
    )
    records, metadata = read_with_metadata("data", MetadataRequest(columns=["id"]), where="id>1")
    assert records == [["a", "b"], ["c", "d"], ["e", "f"], ["h"]]
    assert metadata.record_indices.tolist() == [0, 1, 2, 4]
    assert metadata.source_names.tolist() == ["data/1.csv"] * 2 + ["data/2.jsonl"] * 2
    assert metadata.columns["id"].tolist() == ["007", "8", 9, 10]
    assert read_with_metadata("data", MetadataRequest(), where="id>1", limit=3)[1].record_indices.tolist() == [0, 1, 2]


def test_absent_key_is_none_unless_no_record_has_it():
    rows = [{"text": "a"}, {"text": "b", "id": 1}]
    assert read_with_metadata(rows, MetadataRequest(columns=["id"]))[1].columns["id"].tolist() == [None, 1]
    with pytest.raises(W2VError, match=r"no field 'di'.*`keep_columns`"):
        read_with_metadata(rows, MetadataRequest(columns=["di"]))


def test_metadata_survives_phrases_hold_out_and_long_lines(small_batches):
    model, _ = read(["new york is big", "so new york", "new york was"] * 3, phrases=True, phrase_threshold=0.6)
    lines = ["x " + "new york " * 40 + "y z", "", "new york z"]
    path = write_file("a.txt", "\n".join(lines))
    records, metadata = read_with_metadata(path, MetadataRequest(texts=True), model, hold_out_last=True)
    assert records == [["x", *["new_york"] * 40, "y"], [], ["new_york"]]
    assert metadata.texts.to_pylist() == lines


def test_log_records_carry_group_keys_and_event_times(monkeypatch):
    monkeypatch.setattr("w2vcli.readers.events.grouping.SORTED_ROWS", 2)
    path = write_file("a.csv", "user,item,time\nv,a,3\nu,b,2.5\nu,c,1\nu,d,50\nu,e,2\n")
    options = {"field": "item", "group_by": "user", "order_by": "time", "gap": 10}
    records, metadata = read_with_metadata(path, MetadataRequest(columns=["user"], event_times=True), **options)
    assert records == [["c", "e", "b"], ["d"], ["a"]]
    assert metadata.group_keys.to_pylist() == metadata.columns["user"].to_pylist() == ["u", "u", "v"]
    assert metadata.event_times.to_pylist() == [[1, 2, 2.5], [50], [3]]
    with pytest.raises(UsageError, match="no single value of 'time'"):
        read_with_metadata(path, MetadataRequest(columns=["time"]), **options)


def test_documentation_beside_tables_does_not_shift_the_indices():
    files = {"README.md": "Some\nnotes\n", "LICENSE": "Terms\n", "data_dictionary.txt": "text: the text\n"}
    files |= {"x.csv": "text\na b\n", "y.csv": "text\nc d\n"}
    for name, content in files.items():
        write_file(f"data/{name}", content)
    for corpus in "data", write_archive("a.zip", files), write_archive("a.tar", files):
        records, metadata = read_with_metadata(corpus, MetadataRequest())
        assert (records, metadata.record_indices.tolist()) == ([["a", "b"], ["c", "d"]], [0, 1])


def test_edge_list_named_like_documentation_is_read():
    for name, content in {"README.txt": "About this graph\n", "citation.txt": "a b\n", "links.txt": "c d\n"}.items():
        write_file(f"data/{name}", content)
    assert sorted(read("data", format="edges")[0].vocabulary.words) == ["a", "b", "c", "d"]
