"""The batch forms of lookup and tokenizing equal their forms for one word."""

import random

import pytest

from w2vcli.inference.lookup import WordLookup
from w2vcli.model.model import Model
from w2vcli.model.vocabulary import Vocabulary
from w2vcli.text import TokenizerConfig

PIECES = [
    "一带",
    "一路",
    "科學",
    "科学",
    "的",
    "が",
    "か\u3099",
    "한",
    "é",
    "e\u0301",
    "Σ",
    "Ａ",
    "a",
    "7",
    "，",
    " ",
    "ไทย",
]
NORMALIZATIONS = [{}, {"lower": True}, {"nfkc": True, "simplified": True}]


def make_words(seed, pieces=PIECES):
    rng = random.Random(seed)
    return list(dict.fromkeys("".join(rng.choices(pieces, k=rng.randint(0, 3))) for _ in range(400)))


@pytest.mark.parametrize("normalization", NORMALIZATIONS)
@pytest.mark.parametrize("pieces", [PIECES, [*PIECES, "\n"]])
def test_find_rows_equals_find(normalization, pieces):
    known_words, words = make_words(0), make_words(1, pieces)
    vocabulary = Vocabulary.from_words(known_words, [1] * len(known_words))
    lookup = WordLookup(vocabulary, Model(vocabulary, TokenizerConfig(**normalization).to_stored()), "w2v similar")
    assert lookup.find_rows(words) == list(map(lookup.find, words))
    assert lookup.normalize_words(words) == list(map(lookup.normalize, words))


@pytest.mark.parametrize("normalization", NORMALIZATIONS)
@pytest.mark.parametrize("tokenizer", ["space", "jieba", "icu"])
def test_tokenize_words_equals_tokenize(normalization, tokenizer):
    files = {"terms.txt": "一带一路\n".encode(), "stopwords.txt": "的\n".encode(), "user-dict.txt": "科学a\n".encode()}
    rules, words = TokenizerConfig(tokenizer, "auto", files=files, **normalization), make_words(2, [*PIECES, "\n"])
    assert rules.tokenize_words(words) == list(map(rules.tokenize, words))
