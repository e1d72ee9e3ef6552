from pathlib import Path

import numpy as np
import pytest

import w2vcli
from tests.inference.models import parse_output, save_vectors
from tests.maps.pages import TOPICS, make_records, save_topic_model, write_records


def test_word_clusters_are_the_planted_topics(w2v):
    words = save_topic_model()
    vectors = w2vcli.load()
    clusters = vectors.cluster(3, n=59)
    assert [len(cluster.members) for cluster in clusters] == [20, 20, 19]
    assert {frozenset(word for word, _ in cluster.members) for cluster in clusters} == {
        frozenset(word for word in words[:59] if word.startswith(topic)) for topic in TOPICS
    }
    members, scores = zip(*clusters[0].members, strict=True)
    assert scores == pytest.approx([match.score for match in rank_by_centrality(vectors, members)], abs=1e-5)
    rows = [(word, number, name, score) for number, name, members in clusters for word, score in members]
    assert [tuple(row.values()) for row in parse_output(w2v("cluster -k 3 -n 59 --json"))] == rows
    assert w2v("cluster -k 3 -n 59").stdout.splitlines()[0] == "{}\t{}\t{}\t{:.4f}".format(*rows[0])
    w2v("cluster -k 3 -o clusters.tsv")
    assert Path("clusters.tsv").read_text().startswith("word\tcluster\tname\tscore\n")


def rank_by_centrality(vectors, words):
    centroid = (vectors[words] / np.linalg.norm(vectors[words], axis=1, keepdims=True)).mean(axis=0)
    return vectors.similar([centroid], n=len(words), among=words)


def test_a_name_has_central_common_words_and_one_form_of_each():
    words = ["the", "city", "cities", "town", "village", *(f"word{index}" for index in range(7)), "hamlet"]
    angles = np.array([1.2, 0.02, -0.05, 0.1, -0.2, *[-0.8, 0.8] * 3, -1.1, 0])
    save_vectors(words, np.array([np.cos(angles), np.sin(angles)]).T, counts=range(13, 0, -1))
    assert w2vcli.load().cluster(1)[0].name == "city, town, village"


def test_every_record_gets_a_row_and_clusters_are_named_by_their_own_words(w2v):
    save_topic_model()
    records = [*make_records(61), {"text": "unknown", "topic": "none"}]
    write_records(records)
    rows = parse_output(w2v("cluster -k 2 -n 30 --in records.jsonl --field text --keep-columns topic --json"))
    assert [(row["record"], row["text"]) for row in rows] == list(enumerate(record["text"] for record in records))
    assert (rows[-1]["cluster"], rows[-1]["name"]) == (None, None)
    assert all(row["name"].count(row["columns"]["topic"]) == 3 for row in rows[:-1])
    clusters = w2vcli.load().cluster(2, 30, corpus="records.jsonl", field="text", keep_columns="topic")
    assert {hit.record: (number, name, hit.columns) for number, name, hits in clusters for hit in hits} == {
        row["record"]: (row["cluster"], row["name"], row["columns"]) for row in rows[:-1]
    }


def test_names_stay_aligned_with_texts_that_have_line_breaks():
    save_topic_model()
    texts = ["music1\nmusic2\n\nmusic3\n", "sport1\r\nsport2", "music1 music2", "sport1 sport2 sport3"]
    for _, name, hits in w2vcli.load().cluster(2, corpus=texts):
        assert name.count(hits[0].text[:5]) == 3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"k": 0}, "`k` must be"), ({"k": 61}, "exceeds"), ({"keep_columns": "id"}, "applies to a corpus's records")],
)
def test_invalid_arguments(arguments, message):
    save_topic_model()
    with pytest.raises(w2vcli.UsageError, match=message):
        w2vcli.load().cluster(**arguments)
