"""User dictionary entries stay whole, and traditional Chinese is converted exactly once."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.corpus.helpers import format_records, read, read_records
from w2vcli.text import TokenizerConfig


def tokenize_corpus_and_query(text, **options):
    """Return the tokens of `text` as a corpus record, after checking that a query gives the same."""
    model, encoded = read([text], **options)
    [tokens] = format_records(model, encoded)
    assert TokenizerConfig.from_stored(model.text, model.text_files).tokenize(text) == tokens
    return tokens


@pytest.mark.parametrize(
    ("tokenizer", "entry", "text", "expected"),
    [
        ("auto", "双十一", "双十一天猫", ["双十一", "天猫"]),
        ("jieba", "双十一", "双十一天猫", ["双十一", "天猫"]),
        ("words", "C++", "C++11, now.", ["C++", "11", "now"]),
        ("jieba", "猫", "熊猫和猫", ["熊猫", "和", "猫"]),
    ],
)
def test_user_dict_entry_is_not_split(tokenizer, entry, text, expected):
    assert tokenize_corpus_and_query(text, tokenizer=tokenizer, user_dict=[entry]) == expected


@pytest.mark.parametrize("tokenizer", ["jieba", "icu"])
def test_any_substring_is_kept_whole_as_an_entry(tokenizer):
    text, random = "今年双十一天猫商城成交额超过去年同期水平", np.random.default_rng(0)
    for start, length in zip(random.integers(len(text) - 4, size=8), random.integers(2, 5, size=8), strict=True):
        entry = text[start : start + length]
        assert entry in TokenizerConfig(tokenizer, "given").with_lines("user-dict.txt", [entry]).tokenize(text)


@pytest.mark.parametrize(
    "options",
    [
        {"tokenizer": "jieba"},
        {"tokenizer": "jieba", "nfkc": True},
        {"tokenizer": "jieba", "user_dict": ["將軍"]},
        {"tokenizer": "icu"},
        {"tokenizer": "chars"},
        {"tokenizer": "words"},
    ],
    ids=str,
)
def test_simplified_keeps_phrase_exceptions(options):
    tokens = tokenize_corpus_and_query("樊於期是將軍，生於秦國。", simplified=True, **options)
    assert "".join(tokens) == "樊於期是将军生于秦国"


@pytest.mark.parametrize("segmented_record", ["生於 秦國", ["生於", "秦國"]], ids=["text", "tokens"])
def test_simplified_keeps_phrase_exceptions_in_raw_lines_of_a_segmented_corpus(segmented_record):
    records = read_records([*["生於 秦國"] * 500, segmented_record, "樊於期是將軍，生於秦國。"], simplified=True)
    assert records[-2] == ["生于", "秦国"]
    assert "".join(records[-1]) == "樊於期是将军生于秦国"


def test_nfkc_precedes_the_conversion():
    assert tokenize_corpus_and_query("\u2fba車很快。", tokenizer="jieba", nfkc=True, simplified=True)[0] == "马车"


def test_opencc_config_in_the_working_directory_is_ignored():
    conversion = {"dict": {"type": "text", "file": "local.txt"}}
    Path("local.txt").write_text("學\t猫\n")
    Path("t2s.json").write_text(json.dumps({"name": "local", "conversion_chain": [conversion]}))
    code = "from w2vcli.text import TokenizerConfig; print(TokenizerConfig(simplified=True).normalize('科學'))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "科学\n"


def test_version_2_keeps_its_tokens():
    rules = replace(TokenizerConfig("jieba", "given", simplified=True), version=2).with_lines(
        "user-dict.txt", ["双十一"]
    )
    assert rules.tokenize("雙十一天貓") == ["双十", "一天", "猫"]
    assert rules.tokenize("樊於期") == ["樊", "于", "期"]
