"""The filter never rules out a token that the resolver would find."""

import random

import numpy as np
import pytest

import w2vcli
from tests.inference.models import save_vectors
from w2vcli.inference import entry_filter
from w2vcli.inference.variants import fold_words
from w2vcli.io.arrow import to_string_array

PIECES = [
    *"aAＡßİiıΣςǅﬁ½㈱_,-7é乾干",
    "SS",
    "e\u0301",
    "科學",
    "科学",
    "反覆",
    "反复",
    "\uf900",
    "한",
    "\u1112\u1161\u11ab",
]


def make_words(seed, count):
    generator = random.Random(seed)
    return sorted({"".join(generator.choices(PIECES, k=generator.randint(1, 3))) for _ in range(count)})


def test_every_character_passes_the_filter_of_its_folded_forms():
    characters = [chr(code) for code in (*range(0x21, 0x3400), *range(0xF900, 0x10500), *range(0x1D400, 0x1F300))]
    signer = entry_filter._Signer(distinguishes_han=False)
    for forms in fold_words(characters), [character.lower() for character in characters]:
        signatures = (signer.sign_words(to_string_array(words)) for words in (characters, forms))
        np.testing.assert_array_equal(*(entry_filter._to_slots(values, 2**32) for values in signatures))


@pytest.mark.parametrize(("prefix", "other_prefix"), [("word", "word,"), ("科学", "数学")])
def test_most_other_tokens_are_ruled_out(prefix, other_prefix):
    words, tokens = (to_string_array([f"{text}{number}" for number in range(1000)]) for text in (prefix, other_prefix))
    assert len(entry_filter.EntryFilter(words).find_candidates(tokens)) < 150


@pytest.mark.parametrize("rules", [{}, {"lower": True}, {"nfkc": True, "simplified": True}])
def test_text_vectors_are_the_same_with_the_filter(workspace, monkeypatch, rules):
    save_vectors(
        make_words(0, 500), text={"tokenizer": "space", "choice": "auto", "lower": False, "version": 3} | rules
    )
    vectors, texts = w2vcli.load(quiet=True), make_words(1, 5000)
    results = []
    for min_filtered_tokens in 0, 10**9:
        monkeypatch.setattr("w2vcli.inference.token_refiner._MIN_FILTERED_TOKENS", min_filtered_tokens)
        results.append(vectors.text_vectors(texts))
    np.testing.assert_array_equal(*results)
