"""Synthetic labelled records, and conversions to the classifier's inputs."""

import random

import numpy as np
import pyarrow as pa

from w2vcli.classification.dataset import LabeledBatch
from w2vcli.classification.protocol import LabelSelection
from w2vcli.classification.records import RaggedArray, TokenizedRecords
from w2vcli.classification.training import WordVectors, train_classifier


def make_examples(count, label_count=3, seed=0, labels_per_record=1, noise=0.0):
    """Return (text, labels) pairs. A text has two words of each label's topic; `noise` of the labels are random."""
    rng, examples = random.Random(seed), []
    for _ in range(count):
        topics = rng.sample(range(label_count), rng.randint(1, labels_per_record))
        words = [f"t{topic}w{rng.randrange(12)}" for topic in topics for _ in range(2)]
        words += [f"filler{rng.randrange(40)}" for _ in range(4)]
        rng.shuffle(words)
        topics = [rng.randrange(label_count)] if rng.random() < noise else topics
        examples.append((" ".join(words), [f"topic{topic}" for topic in sorted(topics)]))
    return examples


def to_records(texts):
    lists = pa.array([text.split() for text in texts], pa.list_(pa.string()))
    encoded = lists.flatten().dictionary_encode()
    tokens = RaggedArray.from_lengths(encoded.indices.to_numpy(), lists.value_lengths().to_numpy())
    return TokenizedRecords(encoded.dictionary, tokens)


def to_batches(examples, batch_size=500):
    for start in range(0, len(examples), batch_size):
        texts, labels = zip(*examples[start : start + batch_size], strict=True)
        yield LabeledBatch(to_records(texts), pa.array(labels, pa.list_(pa.string())))


def to_word_vectors(vectors):
    table = np.array([[*vector, 1] for vector in vectors.values()], np.float32)
    return WordVectors(pa.array(list(vectors)), table.__getitem__)


def train(examples, vectors=None, **options):
    return train_classifier(to_batches(examples), to_word_vectors(vectors or {"unused": [1, 0]}), **options)


def compute_probabilities(classifier, texts):
    return np.concatenate(list(classifier.compute_probabilities(to_records(texts))))


def predict_labels(classifier, texts, *selection):
    labels = classifier.predict(to_records(texts), LabelSelection(*selection)).labels
    return [[classifier.labels[index] for index in ids] for ids in np.split(labels.ids, labels.offsets[1:-1])]


def compute_accuracy(classifier, examples):
    texts, expected = zip(*examples, strict=True)
    return np.mean(
        [actual == labels for actual, labels in zip(predict_labels(classifier, texts), expected, strict=True)]
    )
