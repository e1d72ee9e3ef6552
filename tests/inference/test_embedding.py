import numpy as np

import w2vcli
from tests.inference.models import save_vectors


def test_ids_find_the_vectors_and_padding_is_masked():
    from w2vcli.keras import embedding, tokenizer

    import keras  # isort: skip

    table = save_vectors(["科学", "技术", "nba"], text={"tokenizer": "jieba", "choice": "auto", "lower": True})
    ids = tokenizer()(["科学，技术NBA", "技术 unknown", "", ["NBA"]])
    assert ids.tolist() == [[2, 3, 4], [3, 1, 0], [1, 0, 0], [4, 0, 0]]
    assert tokenizer(w2vcli.load(), length=2)("科学 技术 NBA").tolist() == [[2, 3]]
    keras.Sequential([keras.Input((None,)), embedding(), keras.layers.GlobalAveragePooling1D()]).save("own.keras")
    pooled = keras.ops.convert_to_numpy(keras.saving.load_model("own.keras")(ids))
    assert np.allclose(pooled, [table.mean(axis=0), table[1] / 2, 0 * table[0], table[2]], atol=1e-6)
    assert (embedding().trainable_weights, len(embedding(trainable=True).trainable_weights)) == ([], 1)
