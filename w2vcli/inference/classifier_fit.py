"""Train a classifier for a model, on records that are tokenized exactly as `classify` tokenizes them."""

import re
from dataclasses import replace
from itertools import count
from pathlib import Path
from time import perf_counter

from w2vcli.classification.batching import iter_complete_records
from w2vcli.classification.dataset import LabeledBatch
from w2vcli.classification.linear import LinearClassifier
from w2vcli.classification.training import WordVectors, train_classifier
from w2vcli.corpus.labeled_records import hash_labeled_texts, read_labeled_records
from w2vcli.inference.classification import create_keyed_vectors
from w2vcli.inference.text_encoder import TextEncoder
from w2vcli.io.arrow import to_string_array
from w2vcli.model.model import TrainedModel
from w2vcli.progress import Reporter
from w2vcli.readers.metadata import MetadataRequest


def fit_classifier(
    model: TrainedModel, records_path: Path, seed: int, thread_count: int, reporter: Reporter
) -> TrainedModel:
    """Return `model` with a classifier of the records that a `LabeledRecordWriter` wrote to `records_path`."""
    start_time, quiet = perf_counter(), Reporter(quiet=True)
    keyed_vectors = create_keyed_vectors(model, quiet)
    encoder, epoch_numbers = TextEncoder(keyed_vectors, "frequency", {}), count(1)
    blocks = encoder.iter_blocks(read_labeled_records(records_path), MetadataRequest(labels="label"), {}, quiet)
    with reporter.track_progress("Training the classifier", "epochs") as report_progress:
        classifier = train_classifier(
            (LabeledBatch(records, metadata.labels) for records, metadata in iter_complete_records(blocks)),
            WordVectors(to_string_array(keyed_vectors.words), encoder.create_pooler().weight_rows),
            thread_count=thread_count,
            seed=seed,
            scratch_directory=records_path.parent,
            on_epoch=lambda: report_progress(next(epoch_numbers), ""),
        )
    reporter.log_info(_format_summary(classifier, perf_counter() - start_time))
    if joined_label := _find_joined_label(classifier.labels):
        reporter.log_warning(f'{joined_label[:64]!r} is read as one label. For several, write a list: ["a", "b"].')
    stored = classifier.serialize()
    stored = stored._replace(metadata={**stored.metadata, "texts_hash": hash_labeled_texts(records_path)})
    return replace(model, classifier=stored, history=replace(model.history, pending_classifier=None))


def _find_joined_label(labels: list[str]) -> str | None:
    """Return a label that consists of other labels and delimiters, if there is one."""
    known = set(labels)
    return next(
        (
            label
            for label in labels
            if len(parts := re.split(r"\s*[,;|，、]\s*", label)) > 1 and known.issuperset(parts)
        ),
        None,
    )


def _format_summary(classifier: LinearClassifier, seconds: float) -> str:
    summary, kind = classifier.summary, "multi-label classifier" if classifier.is_multilabel else "classifier"
    sizes = f"{len(classifier.labels):,} labels on {summary['records']:,} records"
    result = "There are too few distinct records to hold any out."
    if summary["held_out_records"]:
        result = (
            f"Its held-out accuracy is {summary['held_out_accuracy']:.3f}, on {summary['held_out_records']:,} records."
        )
    return f"Trained a {kind} for {sizes} in {seconds:,.1f} s. {result}"
