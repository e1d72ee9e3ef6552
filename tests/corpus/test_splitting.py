import re
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from w2vcli.corpus.counting import counter
from w2vcli.corpus.tokenization.splitting import split_after_separators

PARTS = [*(bytes([byte]) for byte in b"\0\x08\t\n\x0b a\xe7\xff"), b"a word " * 9, b"x" * 64, b" " * 65]


@given(st.lists(st.sampled_from(PARTS), max_size=40).map(b"".join), st.booleans())
def test_fragments_end_after_each_separator(text, is_serialized):
    expected = text if is_serialized else text.replace(b"\t", b" ").replace(b"\n", b" \n")
    expected += b" " * (not expected.endswith((b" ", b"\n")))
    assert split_after_separators(text, is_serialized).to_pylist() == re.findall(b"[^ \n]*[ \n]", expected)


@pytest.mark.parametrize("max_keys", [10**6, 700])
def test_batches_that_threads_look_up_are_counted_exactly(max_keys, monkeypatch):
    monkeypatch.setattr(counter, "MAX_KEYS", max_keys)
    random = np.random.default_rng(0)
    batches = [[f"a longer word {number}" for number in random.zipf(1.6, 300)] for _ in range(150)]
    key_counter = counter.KeyCounter(pa.string(), Path("overflow"))
    key_counter.add_batches((pa.array(words), np.ones(len(words), np.int64)) for words in batches)
    assert Path("overflow").exists() == (max_keys == 700)
    words, counts, _ = key_counter.compute_totals(1)
    assert dict(zip(words.to_pylist(), counts, strict=True)) == Counter(word for words in batches for word in words)
