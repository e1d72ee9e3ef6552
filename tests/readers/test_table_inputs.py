"""Logs, baskets, graphs and corpora whose layout or values need more than splitting on commas."""

import zipfile

import pytest

from tests.corpus.helpers import read_cached_corpus, read_records, write_file
from tests.io.tables.test_rectangular_tables import make_workbook
from tests.readers.helpers import read_source_lines
from w2vcli import UsageError, W2VError
from w2vcli.io.stored_ids import find_stored_ids

EVENTS = {"field": "item", "group_by": "user", "order_by": "time"}
EVENT_FLAGS = "--field item --group-by user --order-by time --min-count 1"


def read_edge_set(content, format="edges", **options):
    """Return the directed edges that walks on the graph in `content` take."""
    path = write_file("graph.txt", content) if isinstance(content, str | bytes) else content
    walks = read_records(path, format=format, directed=True, walks=30, walk_length=2, **options)
    return {" ".join(walk) for walk in walks}


def test_workbook_as_corpus_log_and_edge_list():
    rows = [["Shop"], ["user", "item", "time", "text"], [1, 10, 2, "a b"], [1, 20.0, 1, "c\nd"]]
    path = write_file("a.xlsx", make_workbook(data=rows))
    assert read_records(path) == [["a", "b"], ["c", "d"]]
    assert read_source_lines(path, **EVENTS) == [["20", "10"]]
    edges = write_file("b.xlsx", make_workbook(data=[["source", "target"], [1, "New York"]]))
    assert read_edge_set(edges) == {"1 New York"}


def test_first_row_is_settled_by_the_header_option_and_reported(w2v):
    write_file("a.csv", "text,a b\nimage,c d\n")
    assert "Assumed that a.csv has a header" in w2v("vocab a.csv --field 2 --min-count 1").stderr
    assert "Assumed" not in w2v("vocab a.csv --field 2 --min-count 1 --no-header").stderr
    assert read_cached_corpus() == [["a", "b"], ["c", "d"]]
    write_file("a.csv", "text,a b\ntext,c d\n")
    assert "Assumed that a.csv has no header" in w2v("vocab a.csv --field 2 --min-count 1").stderr


@pytest.mark.parametrize("delimiter", [None, "::"])
def test_movielens_delimiter(delimiter):
    path = write_file("ratings.dat", "7::101::5::1000\n7::102::3::999\n")
    assert read_source_lines(path, field="2", group_by="1", order_by="4", delimiter=delimiter) == [["102", "101"]]


def test_events_with_missing_ids_are_counted(w2v):
    write_file("a.csv", "user,item,time\n1,7,1\n,8,2\nNULL,8,3\n\\N,9,4\n1,NULL,5\n1.0,7.0,6\n")
    assert "Skipped 4 rows with a missing id" in w2v(f"vocab a.csv {EVENT_FLAGS}").stderr
    assert read_cached_corpus() == [["7", "7"]]


@pytest.mark.parametrize("row", ["1,9.78014E+12,1", "9.78014E+12,a,1", "1,a,1.70614E+12"])
def test_rounded_ids_and_times_are_an_error(row):
    with pytest.raises(W2VError, match=r"line 3, has .*E\+12.*formatted as Text"):
        read_source_lines(write_file("a.csv", f"user,item,time\n1,a,1\n{row}\n"), **EVENTS, skip_bad=True)


def test_float_ids_are_kept_for_a_stored_model_that_has_them():
    path = write_file("a.csv", "user,item,time\n1,7.0,1\n1,8,2\n")
    assert read_source_lines(path, **EVENTS, stored_ids=find_stored_ids(b"8\t2\n7.0\t1\n")) == [["7.0", "8"]]


def test_a_missing_value_marker_is_kept_if_the_stored_vocabulary_has_it(tmp_path):
    path = tmp_path / "log.csv"
    path.write_text("user,item,time\nu,NULL,1\nu,#N/A,2\nu,8,3\n")
    options = {"field": "item", "group_by": "user", "order_by": "time"}
    assert read_source_lines(path, **options) == [["8"]]
    assert read_source_lines(path, **options, stored_ids=find_stored_ids(b"NULL\t2\n8\t1\n")) == [["NULL", "8"]]


def test_date_order_comes_from_the_whole_log(small_batches):
    rows = "user,item,time\n" + "1,b,02/01/2024 9:00\n1,a,01/02/2024 9:00\n" + "2,x,03/03/2024 9:00\n" * 9
    assert read_source_lines(write_file("a.csv", rows + "2,y,03/25/2024 9:00\n"), **EVENTS)[0] == ["a", "b"]
    assert read_source_lines(write_file("a.csv", rows + "2,y,25/03/2024 9:00\n"), **EVENTS, gap="40d")[0] == ["b", "a"]
    with pytest.raises(W2VError, match=r"line 2, has '02/01/2024'.*time_format"):
        read_source_lines(write_file("a.csv", rows), **EVENTS)
    assert read_source_lines("a.csv", **EVENTS, time_format="%d/%m/%Y %H:%M")[0] == ["b", "a"]


@pytest.mark.parametrize(
    "content",
    [
        "# Exported: today\ngreen tea,oat milk,jam\nrye bread\noat milk,jam\n",
        'Item 1;Item 2;Item 3\ngreen tea; oat milk;jam\nrye bread;;\n"oat milk";;jam\n',
    ],
)
def test_baskets(w2v, content):
    w2v("vocab --format baskets --min-count 1", write_file("a.csv", content))
    assert read_cached_corpus() == [["green tea", "oat milk", "jam"], ["rye bread"], ["oat milk", "jam"]]


def test_readme_beside_tables_is_ignored_and_counted(w2v):
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("README.md", "About this data set\n")
        archive.writestr("data.csv", "user,item,time,text\n1,a,1,x y\n1,b,2,z\n")
    assert read_records("a.zip") == [["x", "y"], ["z"]]
    assert "README.md" in w2v(f"vocab a.zip {EVENT_FLAGS}").stderr
    write_file("graph/README", "About this data set\n"), write_file("graph/edges.txt", "a b\n")
    assert read_edge_set(write_file("graph/LICENSE.txt", "Free to use\n").parent) == {"a b"}
    assert ["About", "this", "data", "set"] in read_records("graph")


@pytest.mark.parametrize(("line", "field"), [("主队战胜了对手{0}\t{0}", 1), ("sport\tthe home team won {0}", 2)])
def test_labelled_texts_in_a_text_file_name_the_column(w2v, line, field):
    write_file("a.txt", "".join(line.format(number) + "\n" for number in range(5)))
    assert f"--format tsv --field {field}" in w2v("vocab a.txt", status=1).stderr


@pytest.mark.parametrize(
    "preamble",
    ["user_id,item_id\n", "% bip unweighted\n", "%%MatrixMarket matrix coordinate pattern general\n2,3,2\n"],
)
def test_overlapping_sides_require_the_bipartite_option(preamble):
    content = (preamble + "1,2\n2,3\n").replace(",", " ")
    with pytest.raises(W2VError, match=r"'2' is on both sides.*bipartite=True"):
        read_edge_set(content)
    assert read_edge_set(content, bipartite=True) == {"source:1 target:2", "source:2 target:3"}
    assert read_edge_set(content, bipartite=False) == {"1 2", "2 3"}


def test_disjoint_sides_keep_their_ids():
    assert read_edge_set("customer,product\nann,tea\nbob,jam\n") == {"ann tea", "bob jam"}


def test_matrix_market_banner_with_one_percent_sign():
    assert read_edge_set("%MatrixMarket matrix coordinate real general\n9 9 1\n1 2 5\n", weights=True) == {"1 2"}


def test_comment_that_may_be_an_edge_requires_the_comments_option():
    with pytest.raises(W2VError, match=r"line 2, could be a comment or an edge.*comments=False"):
        read_edge_set("ann bob\n#python ann\n")
    assert read_edge_set("ann bob\n#python ann\n", comments=False) == {"ann bob", "#python ann"}
    assert read_edge_set("ann bob\n#python ann\n", comments=True) == {"ann bob"}
    assert read_edge_set("#from to\nann bob\n#bob ann\n# a note\n") == {"ann bob"}


def test_first_edge_that_may_be_a_header_requires_the_header_option():
    with pytest.raises(W2VError, match="header=True` or `header=False"):
        read_edge_set("Berlin,Paris\nM1,A2\nA2,B3\n")
    assert read_edge_set("Berlin,Paris\nM1,A2\nA2,B3\n", header=False) == {"Berlin Paris", "M1 A2", "A2 B3"}


@pytest.mark.parametrize("content", ["# NetworkX\n1 2 3 4\n2 1 3\n5\n", "1: 2 3 4\n2: 1 3\n", "1,2,3,4\n2,1,3,\n"])
def test_adjacency_list(content):
    assert read_edge_set(content, "adjlist") == {"1 2", "1 3", "1 4", "2 1", "2 3"}
    with pytest.raises(W2VError, match="format='adjlist'"):
        read_edge_set(content)


def test_further_columns_can_be_ignored():
    content = "1 2 1 1000\n2 3 5 1001\n"
    assert read_edge_set(content, weights=True) == read_edge_set(content, ignore_columns=True) == {"1 2", "2 3"}
    assert read_edge_set("1 2 {'color': 'red', 'weight': 2}\n", weights=True) == {"1 2"}


def test_edges_from_python_strings():
    assert read_edge_set(["source,target", "a,b", "NULL,b"]) == {"a b"}


@pytest.mark.parametrize(
    ("content", "message"),
    [("a;b;1.200\na;c;950\n", "950 and 1.200.*thousands"), ("target,weight\nLima,1.5\nBern,1200\n", "two nodes")],
)
def test_unclear_weights_are_an_error(content, message):
    with pytest.raises(W2VError, match=message):
        read_edge_set(content, weights=True)


@pytest.mark.parametrize("options", [{"header": False}, {"sheet": "a"}, {"format": "adjlist", "weights": True}])
def test_table_options_that_cannot_apply_are_an_error(options):
    with pytest.raises(UsageError):
        read_records(write_file("a.txt", "a b\n"), **options)
