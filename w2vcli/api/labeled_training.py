"""The parts of `train` that `labels` and `pretrained` add. Arrow and the classifier are imported only when needed."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from w2vcli.config.fields import Options, select_options
from w2vcli.config.options import SourceOptions, TrainingOptions
from w2vcli.corpus.cache import CacheEntry, get_corpora_path
from w2vcli.corpus.encoded import EncodedCorpus
from w2vcli.corpus.loader import create_corpus_tokenizer, iter_record_batches
from w2vcli.errors import UsageError, W2VError
from w2vcli.messages import Option
from w2vcli.model.model import History, TrainedModel
from w2vcli.paths import CHECKPOINT_PREFIX
from w2vcli.progress import Reporter
from w2vcli.resources import count_usable_cores
from w2vcli.storage.directory import CorruptModelError, find_manifest, find_model, open_trained
from w2vcli.storage.overwrite import check_can_discard_checkpoint, check_can_discard_weights
from w2vcli.storage.writer import ModelWriter
from w2vcli.training.inputs import TrainingRequest, prepare_run
from w2vcli.training.planning import Plan
from w2vcli.training.post_training import PostTrainingStep

_PRETRAINED_OPTIONS = {"labels", "pretrained", "seed", "threads", "force"}
_FAILURE_HINT = (
    "The trained vectors are saved and can be used. Try again with `w2v train --resume`, or with "
    "`w2v train CORPUS --labels COLUMN --pretrained DIR`, where DIR is this model."
)


@contextmanager
def track_pending_records(model_directory: Path) -> Iterator[set[str]]:
    """Yield the directory's `History.pending_classifier` ids, to add to. On exit, delete the records of unused ones."""
    records_ids = _find_pending_ids(model_directory)
    try:
        yield records_ids
    finally:
        for records_id in records_ids and records_ids - _find_pending_ids(model_directory):
            if path := _find_records(records_id):
                path.unlink(missing_ok=True)


def _find_pending_ids(model_directory: Path) -> set[str]:
    records_ids = set()
    for prefix in "", CHECKPOINT_PREFIX:
        with suppress(CorruptModelError):
            manifest = find_manifest(model_directory, prefix)
            if manifest and manifest.training and manifest.training.pending_classifier:
                records_ids.add(manifest.training.pending_classifier)
    return records_ids


def _get_records_name(records_id: str) -> str:
    return f"labeled-{hashlib.sha256(ascii(records_id).encode()).hexdigest()[:32]}"  # the id comes from a file


def _find_records(records_id: str) -> Path | None:
    return next(get_corpora_path().glob(f"*/{_get_records_name(records_id)}"), None)


def prepare_labeled_run(
    request: TrainingRequest, column: str, records_ids: set[str], reporter: Reporter
) -> tuple[Plan, EncodedCorpus]:
    """Run `prepare_run`, cache the labelled records with the corpus, and add their id to `records_ids` and the plan."""
    from w2vcli.corpus.labeled_records import open_labeled_record_writer

    with open_labeled_record_writer(column) as records:
        plan, corpus = prepare_run(replace(request, labeled_records=records), reporter)
        records.finish()
        records_ids.add(records_id := os.urandom(16).hex())
        records.path.replace(corpus.path.with_name(_get_records_name(records_id)))
    return replace(plan, history=replace(plan.history, pending_classifier=records_id)), corpus


def create_classifier_step(options: Options) -> PostTrainingStep:
    fit = partial(_fit_pending_classifier, options.get("threads") or count_usable_cores())
    return PostTrainingStep(
        "classifier training", lambda model: bool(model.history.pending_classifier), fit, _FAILURE_HINT
    )


def _fit_pending_classifier(thread_count: int, model: TrainedModel, reporter: Reporter) -> TrainedModel:
    from w2vcli.inference.classifier_fit import fit_classifier

    if (path := _find_records(model.history.pending_classifier or "")) is None:
        raise W2VError("the labelled records are no longer in the cache.")
    seed = model.history.settings.seed if model.history.settings else TrainingOptions.seed
    with CacheEntry(path.parent).acquire():
        return fit_classifier(model, path, seed, thread_count, reporter)


def train_on_pretrained(corpus: Any, options: Options, writer: ModelWriter, reporter: Reporter) -> History:
    """Save a copy of the model `options["pretrained"]`, with a classifier that is trained on `corpus`."""
    from w2vcli.corpus.labeled_records import hash_labeled_texts, open_labeled_record_writer
    from w2vcli.inference.classifier_fit import fit_classifier

    source_options = select_options(SourceOptions, options)
    names = [name for name, value in options.items() if name not in {*_PRETRAINED_OPTIONS, *source_options}]
    if names := [name for name in names if options[name] is not False]:
        raise UsageError(
            t"{Option('pretrained')} keeps that model's vectors and tokenizer, so {Option(names[0])} does not apply.",
            "Omit it.",
        )
    if (pretrained_path := Path(options["pretrained"])).is_file():
        raise UsageError(f"{pretrained_path} is a file, not a model directory.", "Convert it with `w2v import` first.")
    model, force = open_trained(pretrained_path), bool(options.get("force"))
    check_can_discard_checkpoint(writer.model_directory, force)
    stored = None if force else find_model(writer.model_directory, mmap=True)
    if isinstance(stored, TrainedModel) and not _has_same_vectors(stored, model):
        check_can_discard_weights(writer.model_directory, force)
    with open_labeled_record_writer(options["labels"]) as records:
        sources = create_corpus_tokenizer(
            corpus, source_options, model, metadata=records.request, is_for_training=True
        ).sources
        for batch in iter_record_batches(sources, reporter):
            records.write(batch)
        records.finish()
        if (
            stored
            and stored.classifier
            and stored.classifier.metadata.get("texts_hash") != hash_labeled_texts(records.path)
        ):
            raise W2VError(
                f"{writer.model_directory} holds a classifier of other records, which this would replace.",
                t"Choose another directory, or discard it with {Option('force', True)}.",
            )
        thread_count = options.get("threads") or count_usable_cores()
        model = fit_classifier(model, records.path, options.get("seed", TrainingOptions.seed), thread_count, reporter)
    writer.save(model)
    reporter.log_info(f"Saved to {writer.model_directory}, with a copy of the vectors.")
    return model.history


def _has_same_vectors(first: TrainedModel, second: TrainedModel) -> bool:
    return first.vocabulary.words == second.vocabulary.words and np.array_equal(
        first.weights.input[:], second.weights.input[:]
    )
