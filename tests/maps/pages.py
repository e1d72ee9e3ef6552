"""A model with planted topics, and the data of a page."""

import json
import re
from pathlib import Path

import numpy as np

from tests.inference.models import make_random_vectors, save_vectors

TOPICS = ["科学", "music", "sport"]


def save_topic_model(words_per_topic=20, extra_words=(), **options):
    """Word `music7` is near the other `music` words. Counts fall in the order of the returned words."""
    words = [f"{topic}{index}" for index in range(words_per_topic) for topic in TOPICS] + list(extra_words)
    vectors = 4 * np.eye(16)[np.arange(len(words)) % len(TOPICS)] + 0.3 * make_random_vectors(len(words), 16)
    save_vectors(words, vectors, counts=range(len(words) + 4, 4, -1), **options)
    return words


def make_records(count):
    return [
        {"text": f"{topic}{index % 7} {topic}{index % 11} {topic}{index % 13}", "topic": topic, "price": index}
        for index in range(count)
        for topic in [["music", "sport"][index % 2]]
    ]


def write_records(records, name="records.jsonl"):
    Path(name).write_text("".join(json.dumps(record) + "\n" for record in records))


def read_page_data(html):
    return json.loads(re.search(r'<script id="data" type="application/json">(.*?)</script>', html)[1])


def get_legend_values(data, index=-1):
    """Return the name of each point's group."""
    return [data["legends"][index]["names"][group] for group in data["legends"][index]["groups"]]
