import os
import pickle
import random
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

import w2vcli
from w2vcli.sklearn import TextClassifier, TextVectorizer

OPTIONS = {"dim": 16, "threads": 1, "min_count": 1}


def make_examples(class_count, count=240):
    rng, labels = random.Random(0), [index % class_count for index in range(count)]
    return [" ".join(f"t{label}w{rng.randrange(8)}" for _ in range(8)) for label in labels], labels


def test_the_vectorizer_works_in_a_grid_search():
    texts, labels = make_examples(2)
    pipeline = make_pipeline(TextVectorizer(**OPTIONS), LogisticRegression())
    search = GridSearchCV(pipeline, {"textvectorizer__dim": [8, 12]}, cv=2, error_score="raise").fit(texts, labels)
    assert search.best_score_ > 0.9
    restored = pickle.loads(pickle.dumps(search))
    assert np.array_equal(restored.predict_proba(texts), search.predict_proba(texts))
    assert len(restored.best_estimator_[0].get_feature_names_out()) == search.best_params_["textvectorizer__dim"]
    assert set(os.listdir()) <= {"cache"}


@pytest.mark.parametrize("to_class", [int, "class {}".format])
def test_the_classifier_keeps_the_type_and_order_of_classes(to_class):
    texts, labels = make_examples(12)
    labels = list(map(to_class, labels))
    classifier = clone(TextClassifier(**OPTIONS)).fit(pd.Series(texts), labels)
    classifier = pickle.loads(pickle.dumps(classifier))
    assert classifier.predict(np.array(texts)).tolist() == labels
    probabilities = classifier.predict_proba(pd.Series([*texts, "", None, "two\nlines"]))
    assert probabilities.shape == (len(texts) + 3, 12)
    assert classifier.classes_[probabilities.argmax(axis=1)][:-3].tolist() == labels


def test_pretrained_vectors_are_copied():
    texts, labels = make_examples(2)
    w2vcli.train(texts, "source", quiet=True, **OPTIONS)
    expected = w2vcli.load("source").text_vectors(texts)
    vectorizer = TextVectorizer(pretrained="source").fit(texts)
    classifier = TextClassifier(pretrained="source", threads=1).fit([text.split() for text in texts], labels)
    shutil.rmtree("source")
    assert np.array_equal(vectorizer.transform(texts), expected)
    assert classifier.score(texts, labels) == 1


def test_invalid_use_is_an_error():
    for method in TextVectorizer().transform, TextClassifier().predict, TextClassifier().predict_proba:
        with pytest.raises(NotFittedError):
            method(["a"])
    for texts in "corpus.txt", pd.DataFrame({"text": ["a"]}):
        with pytest.raises(ValueError, match="one-dimensional"):
            TextVectorizer().fit(texts)
    with pytest.raises(ValueError, match="at least 2 classes"):
        TextClassifier().fit(["a", "b"], [1, 1])
    with pytest.raises(ValueError, match="`dim` does not apply"):
        TextVectorizer(pretrained="source", dim=4).fit(["a"])
