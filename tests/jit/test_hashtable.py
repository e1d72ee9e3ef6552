from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from w2vcli import W2VError
from w2vcli.jit.hashtable import KeyIndex

KEYS = {
    pa.string(): st.text("ab科", max_size=9),
    pa.binary(): st.builds(bytes.__add__, st.sampled_from([bytes(size) for size in range(20)]), st.binary(max_size=1)),
    pa.int64(): st.integers(-40, 40) | st.integers(-(2**63), 2**63 - 1),
}


@pytest.mark.parametrize("key_type", KEYS, ids=str)
@given(data=st.data())
def test_indices_match_a_dict(key_type, data):
    key_index, expected = KeyIndex(key_type), {}
    for keys in data.draw(st.lists(st.lists(KEYS[key_type], max_size=80), max_size=4)):
        array = pa.array([data.draw(KEYS[key_type]), *keys], key_type)[1:]  # a slice's offsets do not start at zero
        assert key_index.find(array, -2).tolist() == [expected.get(key, -2) for key in keys]
        assert key_index.add(array).tolist() == [expected.setdefault(key, len(expected)) for key in keys]
        assert key_index.keys.to_pylist() == list(expected)


def test_keys_that_differ_in_one_byte_or_only_in_length_are_distinct():
    keys = [
        b"x" * prefix_length + byte + b"x" * suffix_length
        for prefix_length in range(140)
        for suffix_length in range(20)
        for byte in (b"\0", b"\xff")
    ]
    keys += [bytes(length) for length in range(2, 300)] + [b""]
    key_index = KeyIndex.from_keys(pa.array(keys))
    assert key_index.find(pa.array(keys), -1).tolist() == list(range(len(keys)))


def test_long_keys_with_colliding_hashes_are_distinct():
    key_index = KeyIndex.from_keys(pa.array(["a long key, the first"]))
    key_index._bytes[20] += 1  # the slot is now another key's
    assert key_index.add(pa.array(["a long key, the first"])).tolist() == [1]


@pytest.mark.parametrize("pattern", ["{}", "https://example.org/items/{}.html"])
def test_a_growing_table_agrees_with_arrow_on_several_threads(pattern):
    keys = pa.array(map(pattern.format, np.random.default_rng(0).integers(400_000, size=600_000)), pa.string())
    key_index, expected = KeyIndex(pa.string()), keys.dictionary_encode()
    key_index.add(keys[:1000])
    initial_keys = key_index.keys
    np.testing.assert_array_equal(key_index.add(keys), expected.indices)
    assert (key_index.keys, initial_keys) == (expected.dictionary, expected.dictionary[: len(initial_keys)])
    with ThreadPoolExecutor(3) as pool:
        for indices in pool.map(key_index.find, [keys] * 3, [-1] * 3):
            np.testing.assert_array_equal(indices, expected.indices)


def test_keys_over_two_gigabytes_are_rejected():
    key_index = KeyIndex.from_keys(pa.array(["a"]))
    key_index._offsets[1] = 2**31 - 50
    with pytest.raises(W2VError, match="2 GB"):
        key_index.add(pa.array(["b" * 50]))


def test_keys_are_counted_while_the_table_grows():
    keys = np.random.default_rng(0).integers(500, size=5000)
    index = KeyIndex.from_keys(pa.array([7, 1000]))
    indices, counts = index.add_and_count(pa.array(keys))
    assert np.array_equal(counts, np.bincount(indices, minlength=len(index)))
