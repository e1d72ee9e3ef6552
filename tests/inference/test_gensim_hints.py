import pytest

import w2vcli


@pytest.fixture
def vectors(tmp_path):
    (tmp_path / "v.txt").write_text("a 1 0\nb 0 1\nc 1 1\n")
    w2vcli.import_vectors(tmp_path / "v.txt", "m", quiet=True)
    return w2vcli.load("m")


@pytest.mark.parametrize(
    ("name", "message"),
    [("most_similar", "`similar"), ("wv", "itself"), ("key_to_index", "`index"), ("other", "no attribute 'other'")],
)
def test_a_gensim_attribute_names_ours(vectors, name, message):
    with pytest.raises(AttributeError, match=message):
        getattr(vectors, name)


def test_a_gensim_keyword_names_ours(vectors):
    with pytest.raises(TypeError, match=r"`topn` .* `n`"):
        vectors.similar("a", topn=1)
    with pytest.raises(TypeError, match=r"`positive` .* `words`"):
        vectors.similar(positive=["a"])
    assert vectors.similar("a", n=1)[0].word == "c"
