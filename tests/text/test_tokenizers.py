import itertools
import subprocess
import sys
from collections import Counter
from math import log

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.corpus.helpers import TEXT, format_records, read, read_cached_corpus, read_records, read_tokens, write_file
from w2vcli import UsageError, W2VError
from w2vcli.text import TokenizerConfig

RAW, SEGMENTED = "今天我们学习科学。", ["今天", "我们", "学习", "科学"]
UNUSUAL_CHARACTERS = "aAbΣİ1.,'-+_ \t\u3000\u0301\u1100\u1161\u212b\ufeff\x1b科学學\uf900😀Ｂ，の´"


def get_tokenizer_config(model):
    return TokenizerConfig.from_stored(model.text, model.text_files)


@pytest.mark.parametrize(
    ("text", "expected_tokenizer", "tokens"),
    [
        (RAW, "jieba", SEGMENTED),
        ("Gödel说don't学习科学，3.14", "jieba", ["Gödel", "说", "don't", "学习", "科学", "3.14"]),
        ("房价上涨３．５倍。", "jieba", ["房价", "上涨", "３．５", "倍"]),
        ("Science, at last.", "words", ["Science", "at", "last"]),
        ("“It's C++,” say _U.S._ e-mails.", "words", ["It's", "C++", "say", "U.S", "e-mails"]),
        ("हिन्दी भाषा, ठीक है।", "words", ["हिन्दी", "भाषा", "ठीक", "है"]),
        ("中华人民共和国 的 科学 技术 ， 很 好 。", "space", None),
        ("sku:12-A c++ (x) a/b u.s.", "space", None),
        ("mr. smith , at last .", "space", None),
    ],
)
def test_auto_selects_and_reports_a_tokenizer(w2v, text, expected_tokenizer, tokens):
    assert f"Tokenizer: {expected_tokenizer}," in w2v("vocab --min-count 1", write_file("a.txt", text)).stderr
    assert read_cached_corpus() == [tokens or text.split()]


def test_explicit_tokenizer_overrides_detection():
    assert read_records(["Science, at last."], tokenizer="space") == [["Science,", "at", "last."]]
    assert read_records(["科学，e\u0301a"], tokenizer="chars") == [["科", "学", "é", "a"]]
    assert read_records([["a,b", "c."]], tokenizer="words") == [["a,b", "c."]]


def test_raw_and_segmented_files_together():
    files = [write_file("raw.txt", RAW), write_file("cut.txt", "学习科学 sku:1 。")]
    model, encoded = read(files)
    assert format_records(model, encoded) == [SEGMENTED, ["学习科学", "sku:1", "。"]]
    assert read(files, base=model)[0].corpus.hash == model.corpus.hash


def test_updating_a_model_of_segmented_text_with_raw_chinese():
    raw = write_file("raw.txt", RAW)
    assert read_records(raw, base=read([TEXT])[0], grow=True) == [SEGMENTED]
    explicit_model = read([TEXT], tokenizer="space")[0]
    with pytest.raises(W2VError, match=r"raw\.txt looks like raw Chinese"):
        read(raw, base=explicit_model, grow=True)
    assert read_records(raw, base=explicit_model, grow=True, tokenizer="jieba") == [SEGMENTED]


def test_raw_lines_past_the_sample_are_segmented():
    records = read_records(write_file("a.txt", TEXT * 6000 + f"{RAW}\n" + TEXT))
    assert records[-3:] == [SEGMENTED, *records[:2]]


def test_long_names_in_segmented_text_stay_whole():
    lines = ["中国互联网络信息中心 发行 假 凭证", "中华人民共和国香港特别行政区", "学习 自然科学。"]
    assert read_records([TEXT * 100, *lines])[-3:] == [line.split() for line in lines]


def test_the_rules_are_stored_and_apply_to_later_text():
    stopwords, words = (
        write_file("stop.txt", "\ufeffThe\r\n我们\r\n"),
        write_file("dict.txt", "学习科学 9 n\n卡拉OK\n.NET\n"),
    )
    model, encoded = read([f"{RAW}THE 唱卡拉OK，用.NET"], lower=True, stopwords=stopwords, user_dict=words)
    assert format_records(model, encoded) == [["今天", "学习科学", "唱", "卡拉ok", "用", ".net"]]
    assert read_tokens(["the 卡拉Ok", "", "我们学习科学"], model) == [["卡拉ok"], [], ["学习科学"]]
    assert get_tokenizer_config(model).tokenize("我们学习科学.NET") == ["学习科学", ".net"]
    assert get_tokenizer_config(model).normalize("CAFE\u0301") == "café"
    assert "学习科学" not in read_records([RAW])[0]
    with pytest.raises(UsageError, match="`stopwords`"):
        read([RAW], base=model, stopwords=["other"])


def test_imported_words_are_not_normalised_and_corrupt_rules_are_rejected():
    assert TokenizerConfig.from_stored({}, {}).normalize("Cafe\u0301") == "Cafe\u0301"
    for change in {"tokenizer": "os.system"}, {"lower": "no"}, {"choice": []}, {"phrase_threshold": "x"}:
        with pytest.raises(W2VError, match="damaged"):
            TokenizerConfig.from_stored(TokenizerConfig().to_stored() | change, {})


def test_normalising_a_query_imports_nothing_heavy():
    code = "import sys, w2vcli.text as t; t.TokenizerConfig().normalize('A'); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "pyarrow", "rjieba"} & set(modules)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.text(UNUSUAL_CHARACTERS, max_size=12), max_size=20),
    st.sampled_from(["space", "words", "jieba", "icu", "chars"]),
    st.sets(st.sampled_from(["lower", "nfkc", "simplified"])),
    st.booleans(),
)
def test_the_fast_path_agrees_with_tokenising_each_record(
    small_batches, monkeypatch, texts, tokenizer, switches, phrases
):
    # A batch must fit a whole record, since a run without separators that fills a batch is cut at its end.
    monkeypatch.setattr("w2vcli.corpus.tokenization.batching.BATCH_BYTES", 4 * 64)
    texts = ["x y", *texts, *texts]
    options = {"tokenizer": tokenizer, "stopwords": ["b"], "phrases": phrases} | dict.fromkeys(switches, True)
    model, encoded = read(texts, **options)
    expected = list(map(get_tokenizer_config(model).tokenize, texts))
    assert format_records(model, encoded) == list(filter(None, expected))
    assert read_tokens(texts, model, tokenizer=tokenizer) == expected
    counts = Counter(token for tokens in expected for token in tokens)
    rows = list(zip(model.vocabulary.words, model.vocabulary.counts.tolist(), strict=True))
    assert rows == sorted(counts.items(), key=lambda row: (-row[1], row[0]))


@pytest.mark.parametrize(
    ("tokenizer", "switches"),
    [
        *itertools.product(["space", "words", "jieba", "icu", "chars"], [{}, {"lower": True, "nfkc": True}]),
        *itertools.product(["words", "jieba", "icu"], [{"user_dict": [".NET", "etc.", "Yahoo!"]}]),
    ],
    ids=str,
)
def test_punctuation_around_words_is_read_as_in_a_query(tokenizer, switches):
    words = ["", "x", "etc", "NET", "Yahoo", "3", "C++", "U.S", "don't", "科学", "\ufe0f", "\u0338x"]
    signs = TokenizerConfig().get_tokenizer("words").trimmed_punctuation + "+#"
    texts = [f"{sign}{word} {word}{sign} {sign}({word}{sign}{sign} y" for sign in signs for word in words]
    model, encoded = read(texts, tokenizer=tokenizer, **switches)
    assert format_records(model, encoded) == list(map(get_tokenizer_config(model).tokenize, texts))


def make_phrase_corpus():
    random = np.random.default_rng(1)
    units = [*(f"w{number}" for number in range(30)), "new york", "new york city", "hong kong", "new", "city"]
    return [" ".join(random.choice(units, 8)) for _ in range(200)]


@pytest.mark.parametrize("threshold", [0.1, 0.5, 0.9])
def test_phrases_are_the_pairs_that_reach_the_npmi(threshold):
    records = [text.split() for text in make_phrase_corpus()]
    words = Counter(word for record in records for word in record)
    pairs, total = Counter(pair for record in records for pair in itertools.pairwise(record)), words.total()
    expected = {
        (a, b)
        for (a, b), count in pairs.items()
        if a != b and count >= 5 and log(count * total / words[a] / words[b]) / log(total / count) >= threshold
    }
    assert ("hong", "kong") in expected
    assert (
        set(get_tokenizer_config(read(records, min_count=5, phrases=True, phrase_threshold=threshold)[0]).phrases[0])
        == expected
    )


def test_phrases_mean_the_same_at_any_size_and_apply_to_later_text():
    model = read(make_phrase_corpus(), min_count=5, phrases=True)[0]
    assert read(make_phrase_corpus() * 10, min_count=5, phrases=True)[0].text_files == model.text_files
    assert "hong" not in model.vocabulary.words
    later_texts = ["hong kong new york city", "hong", "kong w1", "hong unknown kong"]
    assert read_tokens(later_texts, model) == [["hong_kong", "new_york_city"], [], ["w1"], []]
    assert read_records(later_texts[:1], base=model) == [["hong_kong", "new_york_city"]]


def test_phrases_of_three_and_four_words(small_batches):
    units = [*(f"w{number}" for number in range(40)), "new york", "new york times", "los angeles police department"]
    model = read([" ".join(np.random.default_rng(1).choice(units, 3000))], min_count=5, phrases=True)[0]
    phrases = {word for word in model.vocabulary.words if not word.startswith("w")}
    assert phrases == {"new_york", "new_york_times", "los_angeles_police_department"}
    assert get_tokenizer_config(model).tokenize("new york times in new york") == ["new_york_times", "in", "new_york"]
