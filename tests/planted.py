"""A corpus with planted topics. Every engine must find them."""

import numpy as np

from w2vcli.storage.directory import read_trained

OBJECTIVES = [{"arch": "cbow", "loss": "softmax"}, {"arch": "cbow", "loss": "sigmoid"}, {"arch": "skipgram"}]


def make_topic_records(count=1500, topics=6, words=10, length=12, seed=0):
    """Each record draws from one topic's words (`t2w7` is word 7 of topic 2), and a fifth from common fillers."""
    rng = np.random.default_rng(seed)

    def draw_word(topic):
        return f"filler{rng.integers(3)}" if rng.random() < 0.2 else f"t{topic}w{rng.integers(words)}"

    return [[draw_word(topic) for _ in range(length)] for topic in rng.integers(topics, size=count)]


def write_topic_corpus(path, **sizes):
    path.write_text("".join(" ".join(record) + "\n" for record in make_topic_records(**sizes)))
    return path


def compute_topic_purity(model_directory, neighbours=3):
    """Return the fraction of topic words' nearest neighbours that are in the same topic."""
    model, weights = read_trained(model_directory)
    return compute_model_purity(model.vocabulary.words, weights.input, neighbours)


def compute_model_purity(words, vectors, neighbours):
    topics = np.array([word.split("w")[0] for word in words])
    unit_vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    cosines = unit_vectors @ unit_vectors.T
    np.fill_diagonal(cosines, -2)
    is_same_topic = topics[np.argsort(-cosines, axis=1)[:, :neighbours]] == topics[:, None]
    return is_same_topic[np.char.startswith(topics, "t")].mean()
