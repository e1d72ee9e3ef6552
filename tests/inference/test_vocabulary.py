import pytest
from hypothesis import given
from hypothesis import strategies as st

from w2vcli.model.vocabulary import Vocabulary

special_text = st.text("\\tnr\t\n\r \x85\u2028\0a月", max_size=4)
entries = st.dictionaries(st.text() | special_text, st.integers(0, 10**18 - 1), min_size=1)


@given(entries)
def test_any_words_and_counts_survive_the_file(counts):
    loaded = Vocabulary(Vocabulary.from_words(list(counts), list(counts.values())).tsv)
    loaded.validate()
    assert loaded.words == [loaded.get_word(row) for row in range(len(loaded))] == list(counts)
    assert loaded.counts.tolist() == list(counts.values())


@given(entries, special_text)
def test_scanning_and_the_index_find_the_same_rows(counts, other):
    words = list(counts)
    tsv = Vocabulary.from_words(words, list(counts.values())).tsv
    for word in *words, other:
        assert (
            Vocabulary(tsv).find(word)
            == Vocabulary(tsv).index.get(word)
            == (words.index(word) if word in words else None)
        )


def test_the_index_is_built_only_for_many_words():
    words = [f"w{row}" for row in range(200)]
    vocabulary = Vocabulary.from_words(words, [1] * 200)
    assert vocabulary.find("w7") == 7
    assert "words" not in vars(vocabulary)
    assert list(map(vocabulary.find, words)) == list(range(200))
    assert "index" in vars(vocabulary)


def test_the_file_is_as_documented():
    assert (
        Vocabulary.from_words(["科学", "a\tb\n\r\\"], [2**33, 0]).tsv
        == "科学\t8589934592\na\\tb\\n\\r\\\\\t0\n".encode()
    )


@pytest.mark.parametrize(
    "tsv",
    [
        b"a\n",
        b"a\t1",
        b"a\t\n",
        b"a\t-1\n",
        b"a\t1\r\n",
        b"a\t1\t2\nb\n",
        b"a\nb\t1\t2\n",
        b"\xff\t1\n",
        b"a\t%d\n" % 10**19,
    ],
)
def test_a_malformed_file_is_rejected(tsv):
    with pytest.raises(ValueError, match=r"line|count|utf-8"):
        Vocabulary(tsv).validate()
