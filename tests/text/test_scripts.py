"""Scripts without spaces, unusual characters, and the versions of the text rules."""

import re
from pathlib import Path

import pytest

from tests.corpus.helpers import TEXT, format_records, read, read_cached_corpus, read_records, read_tokens, write_file
from w2vcli import W2VError
from w2vcli.storage.directory import read_model
from w2vcli.text import TokenizerConfig

JAPANESE = "今日は、とてもいい天気ですね。散歩に行きます。"
FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format-1"


@pytest.mark.parametrize(
    ("text", "expected_words"),
    [
        (JAPANESE, {"今日", "とても", "天気", "散歩"}),
        ("วันนี้อากาศดีมาก ฉันจะไปเดินเล่นที่สวน", {"อากาศ", "ฉัน", "สวน"}),
        ("ຂ້ອຍຮັກປະເທດລາວຫຼາຍ", {"ຂ້ອຍ", "ຮັກ", "ລາວ"}),
        ("ខ្ញុំស្រលាញ់ប្រទេសរបស់ខ្ញុំណាស់", {"ខ្ញុំ", "ណាស់"}),
        ("ကျွန်တော်ကျောင်းကိုသွားမယ်", {"ကျောင်း", "သွား"}),
    ],
)
def test_scripts_without_spaces_are_segmented(w2v, text, expected_words):
    assert "Tokenizer: icu," in w2v("vocab --min-count 1", write_file("a.txt", text)).stderr
    (tokens,) = read_cached_corpus()
    assert expected_words <= set(tokens)
    assert "".join(tokens) == re.sub("[ 、。]", "", text)
    assert read_records([" ".join(tokens)]) == [tokens]


def test_each_line_of_a_mixed_file_gets_its_own_segmenter():
    chinese = "今天我们学习自然科学。"
    expected = read_records([chinese]) + read_records([JAPANESE])
    for copies in (1, 20), (20, 1):
        records = read_records([chinese] * copies[0] + [JAPANESE] * copies[1])
        assert [records[0], records[-1]] == expected


@pytest.mark.parametrize(
    ("text", "expected", "expected_in_version_1"),
    [
        ("İstanbul, at last.", ["istanbul", "at", "last"], ["i\u0307stanbul", "at", "last"]),
        ("上涨３．５左右。", ["上涨", "３．５", "左右"], ["上涨", "３", "５", "左右"]),
        ("We won🎉🎉, 👍🏽 🇫🇷!", ["we", "won", "🎉", "🎉", "👍🏽", "🇫🇷"], ["we", "won"]),
        ("A hy\xadphen, here.", ["a", "hyphen", "here"], ["a", "hy", "phen", "here"]),
    ],
)
def test_tokens_depend_on_the_rules_version(text, expected, expected_in_version_1):
    assert read_records([text], lower=True) == [expected]
    old = TokenizerConfig.from_stored(
        {"tokenizer": "words", "choice": "auto", "lower": True, "phrase_threshold": None}, {}
    )
    assert old.tokenize(text) == expected_in_version_1


def test_an_update_keeps_the_version_of_the_rules():
    old = read_model(FORMAT_1)
    model, encoded = read(["房价上涨３．５倍🎉。"], base=old, grow=True)
    assert format_records(model, encoded) == [["房价", "上涨", "３", "５", "倍"]]
    assert TokenizerConfig.from_stored(model.text, model.text_files).version == 1
    with pytest.raises(W2VError, match="newer"):
        TokenizerConfig.from_stored({**model.text, "version": 99}, {})


def test_later_japanese_is_segmented_for_a_model_of_segmented_text():
    assert read_tokens([JAPANESE], read([TEXT, "天気 散歩"])[0]) == [["天気", "散歩"]]


@pytest.mark.parametrize(
    ("option", "variant", "plain"),
    [
        ("--nfkc", "我们看ＮＢＡ的⼈很多，ﬁne。", "我们看NBA的人很多，fine。"),
        ("--simplified", "我們學習科學。", "我们学习科学。"),
    ],
)
def test_variant_characters_are_folded_in_the_corpus_and_in_queries(w2v, option, variant, plain):
    w2v(f"train --dim 8 {option}", write_file("a.txt", f"{variant}\n{plain}\n" * 5))
    assert read_cached_corpus() == read_records([plain]) * 10
    variant_word, canonical_word = ("ＮＢＡ", "NBA") if option == "--nfkc" else ("科學", "科学")
    assert w2v(f"similar {variant_word}").stdout == w2v(f"similar {canonical_word}").stdout
    model = read_model(Path("w2v-model"))
    assert read_tokens([[variant_word], variant], model) == [[canonical_word], *read_records([plain])]


def test_simplifying_looks_at_whole_words():
    assert read_records(["乾隆 乾燥 藉口"], simplified=True) == [["乾隆", "干燥", "借口"]]
    with pytest.raises(W2VError, match="`simplified`"):
        read([TEXT], base=read([TEXT])[0], simplified=True)
