"""Corpora from NetworkX, pandas, polars and Arrow."""

import networkx as nx
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import w2vcli
from tests.corpus.helpers import RECORDS, TEXT, read_records, write_file

EDGES = [("New York", "Lima", 1.5), ("Lima", "Bern", 40), ("Bern", "New York", 2), ("Bern", "Oslo", 3)]


def create_graph(graph_class=nx.Graph):
    graph = graph_class()
    graph.add_weighted_edges_from(EDGES)
    return graph


def write_edge_table():
    pq.write_table(pa.table(nx.to_pandas_edgelist(create_graph())), "edges.parquet")
    return "edges.parquet"


@pytest.mark.parametrize("weights", [False, True])
@pytest.mark.parametrize(
    "create_corpus",
    [
        create_graph,
        lambda: create_graph().edges,
        lambda: create_graph().edges(data=True),
        lambda: create_graph(nx.MultiGraph).edges,
        lambda: nx.to_pandas_edgelist(create_graph()),
        lambda: pl.from_pandas(nx.to_pandas_edgelist(create_graph())).select("weight", "target", "source"),
        write_edge_table,
    ],
)
def test_graph_objects_give_the_walks_of_the_edge_list(create_corpus, weights):
    options = {"format": "edges", "weights": weights, "walks": 2, "walk_length": 10}
    expected = read_records([edge[: 2 + weights] for edge in EDGES], **options)
    assert read_records(create_corpus(), **options) == expected


def test_graph_errors_name_the_cause():
    with pytest.raises(w2vcli.UsageError, match="format='edges'"):
        read_records(create_graph().edges)
    with pytest.raises(w2vcli.W2VError, match="has no weight"):
        read_records(nx.path_graph(3).edges, format="edges", weights=True)
    with pytest.raises(w2vcli.W2VError, match="no column 'source'"):
        read_records(pd.DataFrame({"user": [1], "item": [2]}), format="edges")
    with pytest.raises(w2vcli.W2VError, match="2, does not have two nodes"):
        read_records(pd.DataFrame({"source": [1, 2], "target": [2, None]}), format="edges")


@pytest.mark.parametrize("create_series", [pl.Series, pd.Series, pa.array, lambda values: pa.chunked_array([values])])
@pytest.mark.parametrize("values", [[*RECORDS, None], TEXT.splitlines(), [{"words": record} for record in RECORDS]])
def test_a_series_of_records(create_series, values):
    assert read_records(create_series(values)) == RECORDS


def write_articles(bodies):
    return write_file(
        "news.csv", "year,body\n" + "".join(f"{2020 + row % 2},{body}\n" for row, body in enumerate(bodies))
    )


@pytest.mark.parametrize(
    "bodies",
    [
        [f"Story {row} " + "goes on and on. " * 40 for row in range(4)],
        [f"第{row}家书店今天开门营业" for row in range(40)],
    ],
)
def test_whole_texts_are_rejected_as_items(w2v, bodies):
    command = "vocab --field body --group-by year"
    assert "'body' holds whole texts" in w2v(command, write_articles(bodies), status=1).stderr
    w2v(command, "news.csv", "--tokenizer", "space")


def test_recurring_titles_are_items():
    titles = [f"White hanging heart tea light holder no. {row % 5}" for row in range(40)]
    assert set(read_records(write_articles(titles), field="body", group_by="year")[0]) == set(titles)


def test_a_polars_categorical_column_of_ids():
    frame = pl.DataFrame({"user": [1, 1, 1], "item": ["a", None, "b"]}).cast({"item": pl.Categorical})
    assert read_records(frame, field="item", group_by="user") == [["a", "b"]]
