import io

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.io.tables.test_rectangular_tables import make_workbook
from w2vcli import W2VError
from w2vcli.io.tables import DELIMITERS, NO_DELIMITER, WHITESPACE, TableOptions, TableSchema, read_table

PAIRS = TableSchema(
    is_ragged=True,
    delimiters=(*DELIMITERS, WHITESPACE),
    min_column_count=3,
    comment_pattern=r'\s*(?:#|"?:)',
    is_header=lambda cells, _: "word1" in cells,
)
WORDS = TableSchema(is_ragged=True, delimiters=("\t", ",", NO_DELIMITER))
EDGES = TableSchema(is_ragged=True, delimiters=(*DELIMITERS, WHITESPACE, "::"), has_id_columns=True)


def open_table(content, schema, **options):
    stream = io.BytesIO(content.encode() if isinstance(content, str) else content)
    return read_table(stream, "a.txt", schema, TableOptions(**options))


def read_cells(content, schema, **options):
    return [row.cells for row in open_table(content, schema, **options).iter_rows()]


@pytest.mark.parametrize(
    "content",
    [
        "sun\tmoon\t9\nsun\t科学\t1\n",
        "\ufeffsun moon  9 \r\n\r\nsun\t科学\t1",
        "sun moon\t9\nsun 科学\t1\n",
        "Word 1,Word 2,Human (mean)\nsun,moon,9\nsun,科学,1\n",
        'My pairs;;\n;;\nword1;word2;score\n"sun";"moon";9\nsun;科学;1\n',
        make_workbook(pairs=[["# note"], ["word1", "word2", "score"], ["sun", "moon", 9], ["sun", "科学", 1]]),
    ],
    ids=range(6),
)
def test_word_pairs_in_any_dialect(content):
    assert read_cells(content, PAIRS) == [["sun", "moon", "9"], ["sun", "科学", "1"]]


def test_comments_keep_their_line_numbers():
    table = open_table("# top\n: one\na b c d\n\n: two\ne f g h\n", PAIRS)
    assert [row.line_number for row in table.iter_rows()] == [3, 6]
    assert table.comments == {1: "# top", 2: ": one", 5: ": two"}


def test_placeholder_above_numbers_is_not_a_header():
    assert len(read_cells("a b ?\na b 1\n", PAIRS)) == len(read_cells("a b NaN\na b 1\n", PAIRS)) == 2


def test_word_list_entries_stay_whole():
    entries = [",", '"', '"a"', "iphone 15", "pixel 8"]
    assert read_cells("\n".join(entries), WORDS) == [[entry] for entry in entries]
    assert read_cells("word,count\nthe,9\nof course,3\n", WORDS) == [["the", "9"], ["of course", "3"]]


@pytest.mark.parametrize("rows", ["u1,p22\nu3,p4\n", "B000F83SZQ,0439023483\nB00AQN4D8Y,B0192CTMYG\n", "1,2\n2,3\n"])
def test_unknown_names_above_generated_ids_are_a_header(rows):
    assert open_table("buyer,product\n" + rows, EDGES).header == ["buyer", "product"]


def test_first_row_that_may_be_an_edge_requires_the_header_option():
    content = "Berlin,Paris\nM1,A2\nA2,B3\n"
    with pytest.raises(W2VError, match=r"line 1, could be a header or data.*header=True` or `header=False"):
        read_cells(content, EDGES)
    assert len(read_cells(content, EDGES, header=False)) == 3
    assert len(read_cells(content, EDGES, header=True)) == 2


@pytest.mark.parametrize(
    ("line", "expected"),
    [("7::101", ["7", "101"]), ("std::a std::b", ["std::a", "std::b"]), ("sp|1|a,sp|2|b", ["sp|1|a", "sp|2|b"])],
)
def test_delimiter_precedence(line, expected):
    assert read_cells(f"{line}\n" * 3, EDGES) == [expected] * 3


@settings(derandomize=True)
@given(st.lists(st.text('ab ,#"\t\u3000', max_size=9), max_size=6), st.sampled_from([",", "\t", WHITESPACE]))
def test_arrow_and_python_give_the_same_rows(lines, delimiter):
    python_table, arrow_table = (open_table("\n".join(lines), PAIRS, delimiter=delimiter, header=False) for _ in "12")
    batches = arrow_table.iter_row_batches()
    rows = [row for cells, line_numbers in batches for row in zip(line_numbers, cells.to_pylist(), strict=True)]
    assert rows == [row[:2] for row in python_table.iter_rows()]
    assert arrow_table.comments == python_table.comments
