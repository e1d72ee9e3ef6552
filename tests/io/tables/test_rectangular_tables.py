import csv
import io
import subprocess
import sys
from datetime import datetime

import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from w2vcli import W2VError
from w2vcli.io.tables import DELIMITERS, MissingColumnError, TableOptions, TableSchema, read_table


def read_columns(content, columns, delimiters=DELIMITERS, **options):
    """Return the line number and selected cells of each row."""
    stream = io.BytesIO(content.encode() if isinstance(content, str) else content)
    table = read_table(stream, "a.csv", TableSchema(columns=columns, delimiters=delimiters), TableOptions(**options))
    return [
        row
        for arrays, line_numbers in table.iter_column_batches()
        for row in zip(line_numbers, *(array.to_pylist() for array in arrays), strict=True)
    ]


def make_workbook(**sheets):
    workbook, stream = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    workbook.save(stream)
    return stream.getvalue()


@pytest.mark.parametrize("delimiter", [*DELIMITERS, "::"])
def test_header_is_found_by_name_below_titles(delimiter):
    content = 'Text\nExported,today\n\nid,Text\n1,"a\nb"\n\n2,c\n'.replace(",", delimiter)
    assert read_columns(content, ["text", "1"], (*DELIMITERS, "::")) == [(5, "a\nb", "1"), (8, "c", "2")]


@pytest.mark.parametrize("delimiter", ["::", "，", "~", " "])
def test_delimiter_option_overrides_detection(delimiter):
    assert read_columns(f"a,b{delimiter}c\nd,e{delimiter}f\n", ["2"], delimiter=delimiter) == [(1, "c"), (2, "f")]


def test_header_option_overrides_detection():
    assert read_columns("id,body\n1,a\n", ["2"], header=False) == [(1, "body"), (2, "a")]
    assert read_columns("kind,body\nnews,a\n", ["2"], header=True) == [(2, "a")]
    with pytest.raises(W2VError, match="header=False` requires"):
        read_columns("id,body\n1,a\n", ["body"], header=False)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("1;a,b,c\n2;d,e\n3;x,y\n", ["a,b,c", "d,e", "x,y"]),
        ("1;2;0,5\n2;3;1,2\n", ["2", "3"]),
        ("2024-01-02,sat; mat\n2024-01-03,a; b\n", ["sat; mat", "a; b"]),
        ("x,a;b,c\ny,d;e,f\n", ["a;b", "d;e"]),
        ("1,Toy,A|B\n2,Jump,A|B\n", ["Toy", "Jump"]),
        ("one, two\nthree\nfour, five, six\nseven\n", None),
    ],
)
def test_headerless_table_with_several_candidate_delimiters(content, expected):
    cells = [cell for _, cell in read_columns(content, ["2" if expected else "1"])]
    assert cells == (expected or content.splitlines())


def test_equally_good_delimiters_are_an_error():
    with pytest.raises(W2VError, match=r"';' or ','.*`delimiter"):
        read_columns("u1;3,5;4,5\nu2;1,5;2,5\n", ["2"])


def test_missing_column_lists_the_names():
    with pytest.raises(MissingColumnError, match="'words' or 'text'") as error:
        read_columns("Report\nid;body\n1;a\n", [("words", "text")])
    assert error.value.seen_names == ["id", "body"]


def test_first_record_may_be_longer_than_the_sample():
    document = "a line, with; marks\n" * 20_000
    assert read_columns(f'1,"{document}"\n2,b\n', ["2"]) == [(1, document), (20_002, "b")]


def test_skipped_row_keeps_its_position():
    problems = []
    rows = read_columns(
        'id,text\n1,a\n2\n3,"b\n4,c\n', ["text"], on_bad_row=lambda problem, _: problems.append(problem)
    )
    assert rows == [(2, "a"), (3, ""), (4, ""), (5, "c")]
    assert [problem.split(", ")[1] for problem in problems] == ["line 3", "line 4"]


@pytest.mark.parametrize("content", ["", "\n \n", "id,text\n", make_workbook()], ids=range(4))
def test_empty_table_has_no_rows(content):
    assert read_columns(content, ["text"]) == []


@settings(derandomize=True, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.text('ab é,;|"\n\t', max_size=60), max_size=8), st.sampled_from(DELIMITERS))
def test_csv_round_trip_across_chunks(monkeypatch, texts, delimiter):
    monkeypatch.setattr("w2vcli.io.lines.BATCH_BYTES", 16)
    monkeypatch.setattr("w2vcli.io.tables.reader._SAMPLE_BYTES", 16)
    stream = io.StringIO()
    csv.writer(stream, delimiter=delimiter).writerows([("id", "text"), *enumerate(texts)])
    assert [row[2] for row in read_columns(stream.getvalue(), ["id", "text"])] == texts


def test_workbook_cells_are_formatted_as_csv():
    rows = [["Orders"], [], [None, "user", "item", "time"], [None, 7, 9780141036144, datetime(2024, 1, 5, 9, 30)]]
    content = make_workbook(notes=[["Read me"]], orders=[*rows, [None, 1.5, 12345678901234567890, None]])
    assert read_columns(content, ["user", "item", "time"]) == [
        (4, "7", "9780141036144", "2024-01-05T09:30:00"),
        (5, "1.5", "1.23456789012346E+19", ""),
    ]


def test_several_matching_sheets_require_the_sheet_option():
    content = make_workbook(old=[["text"], ["a"]], new=[["text"], ["b"]])
    with pytest.raises(W2VError, match=r"\(old, new\).*sheet"):
        read_columns(content, ["text"])
    assert read_columns(content, ["text"], sheet="new") == [(2, "b")]
    with pytest.raises(W2VError, match="no sheet 'other'"):
        read_columns(content, ["text"], sheet="other")


def test_truncated_workbook_is_an_error():
    with pytest.raises(W2VError, match="damaged"):
        read_columns(make_workbook(data=[["text"], ["a"]])[:-200], ["text"])


def test_small_tables_import_neither_arrow_nor_duckdb():
    code = """
import io, sys
from w2vcli.io.tables import TableSchema, read_table
rows = list(read_table(io.BytesIO(b"a;b,c\\nd;e\\n"), "a", TableSchema(is_ragged=True)).iter_rows())
assert len(rows) == 2 and not {"pyarrow", "duckdb"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
