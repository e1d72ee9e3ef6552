"""Describe the contents of a model directory, for `w2v info`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

from w2vcli.model.classifier import StoredClassifier
from w2vcli.model.model import TrainedModel
from w2vcli.paths import CHECKPOINT_PREFIX
from w2vcli.storage.directory import find_checkpoint, find_manifest, find_model, read_model
from w2vcli.training.state import RunState


def describe_model(model_directory: Path) -> dict[str, Any]:
    """Return the JSON object of `w2v info`. Its `unfinished` is the completed fraction of an interrupted run."""
    if checkpoint := find_checkpoint(model_directory, mmap=True):
        stored = find_model(model_directory, mmap=True)
        model = stored or checkpoint.model  # an interrupted first run has left only its checkpoint
    else:
        model = stored = read_model(model_directory, mmap=True)
    trained = stored if isinstance(stored, TrainedModel) else None
    manifest = find_manifest(model_directory, "" if stored else CHECKPOINT_PREFIX)
    state = RunState.from_checkpoint(checkpoint) if checkpoint else None
    return {
        "format": manifest and manifest.format,
        "words": len(model.vocabulary),
        "untrained": trained and int((trained.provenance.input_tokens[:] == 0).sum()),
        "inferred": int(trained.provenance.is_inferred.sum()) if trained and trained.attributes else None,
        "dim": trained and trained.weights.dim,
        "text": dict(model.text),
        "corpus": model.corpus and asdict(model.corpus),
        "training": trained and asdict(trained.history),
        "threads": model.history and model.history.threads,
        "ngrams": len(trained.subwords.rows) if trained and trained.subwords else None,
        "awaits_spelling": bool(trained and trained.needs_subword_fit),
        "classifier": trained and trained.classifier and _describe_classifier(trained.classifier),
        "unfinished": state and state.completed_chunks / state.chunk_count,
    }


def _describe_classifier(classifier: StoredClassifier) -> dict[str, Any]:
    return {"kind": classifier.kind, "labels": classifier.metadata["labels"], **classifier.metadata.get("summary", {})}
