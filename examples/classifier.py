"""A topic classifier on trained vectors. Run `w2v train examples/corpus.txt` first."""

from pathlib import Path

import keras
import numpy as np

from w2vcli.keras import embedding, tokenizer

topics, texts = np.genfromtxt(Path(__file__).with_name("topics.tsv"), str, delimiter="\t", encoding="utf-8").T
names, labels = np.unique(topics, return_inverse=True)
ids = tokenizer()(texts)

output = keras.layers.Dense(len(names), "softmax", kernel_initializer="zeros")
model = keras.Sequential([embedding(), keras.layers.GlobalAveragePooling1D(), output])
model.compile(keras.optimizers.Adam(0.1), "sparse_categorical_crossentropy", metrics=["accuracy"])
model.fit(ids[0::2], labels[0::2], epochs=20, verbose=0)
_, accuracy = model.evaluate(ids[1::2], labels[1::2], verbose=0)
print(f"Accuracy on sentences that it has not seen: {accuracy:.0%}")
