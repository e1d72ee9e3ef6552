"""Lines of histories and word lists are read as written, or rejected."""

import json
from pathlib import Path

import pytest

import w2vcli
from tests.inference.models import make_random_vectors, parse_output, save_vectors
from w2vcli.config.settings import Settings
from w2vcli.model.model import History

PRODUCTS = ["iphone 15", "pixel 8", "playstation 5", "galaxy 4", "switch 2"]
IDS = ["Batman", "Batman Returns", "Fargo", "Ocean's Eleven", '12" Single', '"Heat"', "[REC]", "196", "50", "181"]
IDS += ["Star", "Wars", "Star Wars", "iphone", "pixel", *PRODUCTS]


@pytest.fixture(autouse=True)
def model(workspace):
    save_vectors(IDS, output=make_random_vectors(len(IDS), 8, seed=1), history=History("trained", Settings()))


@pytest.mark.parametrize("flag", ["--next", "--predict"])
@pytest.mark.parametrize(
    ("line", "items"),
    [
        ('"Batman Returns" Fargo', ["Batman Returns", "Fargo"]),
        ("Fargo 'Batman Returns'", ["Fargo", "Batman Returns"]),
        ('["Batman Returns", "Fargo", 50]', ["Batman Returns", "Fargo", "50"]),
        ("Batman Returns", ["Batman Returns"]),
        ('''"Ocean's Eleven" "12"" Single"''', ["Ocean's Eleven", '12" Single']),
        ('[REC] "Heat"', ["[REC]", '"Heat"']),
        ('"Star" "Wars" 50\t', ["Star", "Wars", "50"]),
    ],
)
def test_quotes_and_json_arrays_keep_an_id_whole(w2v, flag, line, items):
    result = w2v("query --json", flag, input=line)
    expected = w2vcli.load().predict(items, next=flag == "--next")
    assert parse_output(result)["results"] == [match._asdict() for match in expected]
    assert not result.stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("Batman Returns Fargo", '"Batman Returns"'),
        ("50 Star Wars", '"Star Wars"'),
        ('"Batman Returns Fargo', "must be closed"),
        ("['Batman Returns', 'Fargo']", "JSON array"),
        ("[50, null]", "JSON array"),
    ],
)
def test_an_ambiguous_history_fails_and_the_run_continues(w2v, line, message):
    answers = list(map(json.loads, w2v("query --next --json", input=f"50\n{line}\nFargo\n").stdout.splitlines()))
    assert message in answers[1]["error"]
    assert answers[2]["results"][0]["word"] == w2vcli.load().predict("Fargo", next=True)[0].word


def test_unquoted_arguments_that_split_an_id_are_rejected(w2v):
    assert '"Batman Returns"' in w2v("predict --next Batman Returns Fargo", status=2).stderr
    w2v("predict --next Star Wars absent")


@pytest.mark.parametrize("flag", ["--next", "--predict"])
def test_a_history_with_a_tab_is_rejected(w2v, flag):
    result = w2v("query", flag, input="196\t50 181\n", status=2)
    assert "cut -f" in result.stderr
    assert not result.stdout


def test_entries_that_end_in_falling_numbers_are_read_as_written(w2v):
    Path("products.txt").write_text(lines := "\n".join(PRODUCTS) + "\n")
    assert {match["word"] for match in parse_output(w2v("similar Fargo --among products.txt --json"))} == set(PRODUCTS)
    assert [line.split("\t")[0] for line in w2v("query -n 1", input=lines).stdout.splitlines()] == PRODUCTS


def test_piped_lines_in_another_encoding_are_rejected(w2v):
    assert "UTF-8" in w2v("query", input="Fargo café\n".encode("cp1252"), status=1).stderr


@pytest.mark.parametrize(
    "content",
    [
        "\r".join(PRODUCTS).encode(),
        ("word,count\r\n" + "".join(f'"{product}",7\r\n' for product in PRODUCTS)).encode("utf-8-sig"),
        json.dumps(PRODUCTS).encode(),
    ],
    ids=["cr", "csv", "json"],
)
def test_among_reads_lists_as_spreadsheets_save_them(w2v, content):
    Path("products.txt").write_bytes(content)
    result = w2v("similar Fargo --among products.txt --json")
    assert ({match["word"] for match in parse_output(result)}, result.stderr) == (set(PRODUCTS), "")


def test_among_reads_every_word_of_a_vocabulary_file(w2v):
    save_vectors(words := ["x", " ", '"', "a\tb", "back\\n", "Batman, The"])
    assert {match["word"] for match in parse_output(w2v("similar x --json --among w2v-model/vocab.tsv"))} == {
        *words[1:]
    }


def test_among_in_another_encoding_names_no_missing_option(w2v):
    Path("products.txt").write_text("\n".join(PRODUCTS), "utf-16")
    message = w2v("similar Fargo --among products.txt", status=1).stderr
    assert ("UTF-8" in message, "--encoding" in message) == (True, False)
