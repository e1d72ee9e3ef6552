"""Tags, entities and URLs in raw prose give no words."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

import w2vcli
from tests.corpus.helpers import format_records, read, read_records, write_file
from w2vcli.text import TokenizerConfig
from w2vcli.text.markup import strip_markup, strip_markup_bytes

CASES = [
    ("start.<br />good &amp; short", "start good short"),
    ("<p>It ends.</p><P CLASS=x>It starts.</P>", "It ends It starts"),
    ('See <a href="/a?b>c" title=\'d e\'>this</a>, <img src="f.png"/>now.', "See this now"),
    ("<b>W</b>ell, caf&eacute; don&#39;t&nbsp;stop&#10;&#x41;.", "Well café don't stop A"),
    ("One,&lt;br /&gt;two &amp;amp; &amp;quot;three.", "One two three"),
    ("Yes<!-- a <b> c -->, no<script>if (a<b) c()</script>.", "Yes no"),
    ("Read http://t.cn/AbC12xy, (https://de.wikipedia.org/wiki/Gödel_(x)) or www.a.org/b?c=1.", "Read or"),
    ("转发http://t.cn/AbC12xy今天开门。", "转发 今天 开门"),
    ("<content>书店今天开门。</content>", "书店 今天 开门"),
    ("<note><![CDATA[Hello, you.]]></note>", "Hello you"),
    ("If a < b, or a<b and c>d, then.", "If a b or a b and c d then"),
    ("The <unk> of AT&T, R&D; C++, List<String>.", "The unk of AT T R D C++ List String"),
    ("Awww.That is it, www.", "Awww That is it www"),
    ("我读<红楼梦>很久了。", "我读 红楼梦 很久 了"),
]


@pytest.mark.parametrize(("text", "expected"), CASES)
def test_markup_gives_no_words_in_a_corpus_or_a_query(text, expected):
    model, encoded = read(write_file("a.txt", text), format="text")
    assert format_records(model, encoded) == [expected.split()]
    assert TokenizerConfig.from_stored(model.text, model.text_files).tokenize(text) == expected.split()


def test_segmented_text_token_lists_and_ids_are_unchanged():
    tokens = ["it", "&apos;s", "<unk>", "<br>", "http://t.cn/AbC", "AT&T", ",", "a", "<", "b", "."]
    assert read_records([" ".join(tokens)]) == [tokens]
    assert read_records([tokens], tokenizer="words") == [tokens]
    events = [{"user": 1, "item": token} for token in tokens]
    assert read_records(events, field="item", group_by="user") == [tokens]


@pytest.mark.parametrize("version", [1, 2])
def test_earlier_versions_keep_their_tokens(version):
    tokens = TokenizerConfig("words", "auto", version=version).tokenize("start.<br />good &amp; http://t.cn")
    assert tokens == ["start", "br", "good", "amp", "http", "t", "cn"]


@pytest.mark.parametrize("line", ["start, good br amp short http.", "start good br amp short http"])
def test_markup_does_not_change_a_text_vector(line):
    w2vcli.train([line] * 50, dim=8, epochs=1, threads=1, quiet=True)
    texts = ["start.<br />good &amp; short http://t.cn/AbC12xy", "start. good short"]
    np.testing.assert_allclose(*w2vcli.load(quiet=True).text_vectors(texts), atol=1e-6)


@given(st.lists(st.sampled_from([*"\n\n é/<&", "<br />", "<x>", "</x>", "&#10;", "www.a.bc", "ftp://a"])).map("".join))
@example("<b>")
def test_batch_equals_its_lines_stripped_separately(text):
    assert strip_markup_bytes(text.encode()).decode() == "\n".join(map(strip_markup, text.split("\n")))


def test_user_dict_entry_is_not_markup():
    records = read_records(["Use <br>, www.a.org or www.b.org."], user_dict=["<br>", "www.a.org"])
    assert records == [["Use", "<br>", "www.a.org", "or"]]
