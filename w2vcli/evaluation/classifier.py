"""Score a model's classifier on labelled records."""

from collections.abc import Mapping
from itertools import compress
from typing import Any

import numpy as np

from w2vcli.classification.metrics import ClassifierEvaluation, MetricAccumulator
from w2vcli.classification.records import TokenizedRecords
from w2vcli.errors import W2VError
from w2vcli.inference.classification import CorpusClassifier
from w2vcli.messages import Option
from w2vcli.readers.locations import parse_locations, redact_uri
from w2vcli.readers.metadata import MetadataRequest, RecordMetadata


def evaluate_classifier(
    corpus_classifier: CorpusClassifier, corpus: Any, column: str, options: Mapping[str, Any]
) -> ClassifierEvaluation:
    """Return the scores of the default predictions for the records of `corpus` that have a label in `column`."""
    classifier, selection = corpus_classifier.classifier, corpus_classifier.select_labels(None, None)

    def predict_labeled(batch: Any, metadata: RecordMetadata) -> tuple[Any, ...]:
        has_label = metadata.labels.value_lengths().to_numpy() > 0
        if isinstance(batch, TokenizedRecords):
            batch = batch._replace(tokens=batch.tokens.take(np.flatnonzero(has_label)))
        elif not has_label.all():
            batch = b"".join(line + b"\n" for line in compress(batch.split(b"\n"), has_label))
        return (
            metadata.labels.filter(has_label),
            classifier.predict(batch, selection),
            classifier.count_training_records(batch),
        )

    accumulator, training_counts = MetricAccumulator(classifier.labels), []
    for labels, predictions, count in corpus_classifier.map_batches(
        predict_labeled, corpus, MetadataRequest(labels=column), options
    ):
        accumulator.add(labels, predictions)
        training_counts.append(count)
    name = " ".join(map(redact_uri, parse_locations(corpus) or ["the corpus"]))
    if not accumulator.record_count:
        raise W2VError(f"No record of {name} has a label.", t"Check the column that {Option('labels')} names.")
    training_count = None if None in training_counts else min(accumulator.record_count, round(sum(training_counts)))
    scores, known_labels = accumulator.compute_scores(name, training_count), set(classifier.labels)
    if unknown := [row.label for row in scores.labels if row.label not in known_labels]:
        if not any(row.support for row in scores.labels if row.label in known_labels):
            raise W2VError(
                f"The classifier has none of the labels of {name}, such as {unknown[0][:64]!r}. "
                f"Its own are like {classifier.labels[0][:64]!r}.",
                t"Check the column that {Option('labels')} names.",
            )
        corpus_classifier.reporter.log_warning(
            f"Labels that the classifier lacks, counted as errors: {len(unknown):,}, such as {unknown[0][:64]!r}."
        )
    return scores
