"""Apply a model's classifier to the records of any corpus, in order and in bounded memory."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from w2vcli.classification.batching import iter_complete_lines, iter_complete_records
from w2vcli.classification.protocol import LabelSelection, Predictions, deserialize_classifier
from w2vcli.classification.ranking import select_top_words
from w2vcli.config.fields import select_options
from w2vcli.config.options import VocabularyOptions
from w2vcli.config.validation import validate_optional_count
from w2vcli.corpus.loader import create_corpus_tokenizer, iter_record_batches
from w2vcli.errors import UsageError, W2VError
from w2vcli.inference.keyed_vectors import KeyedVectors
from w2vcli.inference.text_encoder import TextEncoder
from w2vcli.messages import Option
from w2vcli.model.model import TrainedModel
from w2vcli.parallel import map_in_parallel
from w2vcli.paths import WEIGHTS_FILE
from w2vcli.progress import Reporter
from w2vcli.readers.metadata import MetadataRequest, RecordMetadata
from w2vcli.storage.directory import wrap_read_errors

_EXPLANATION_WORD_COUNT = 5
_MULTILABEL_THRESHOLD = 0.5


class LabelScore(NamedTuple):
    """A label that a classifier predicts.

    Attributes:
        label: The label, without any `__label__` prefix.
        score: Its probability.
    """

    label: str
    score: float


class Classification(list[LabelScore]):
    """A record's labels, as a list with the most probable first.

    Attributes:
        record: The record's 0-based index in the corpus, counting the rows that `where` rejected.
        columns: The values of `keep_columns`, by name.
        words: With `explain`, up to 5 pairs of a word and its weight towards the first label. Otherwise None.
    """

    __slots__ = ("columns", "record", "words")
    record: int
    columns: dict[str, Any]
    words: list[tuple[str, float]] | None


class ClassifiedBatch(NamedTuple):
    metadata: RecordMetadata
    predictions: Predictions
    explanations: pa.ListArray | None
    """A list of `{word, weight}` for each record."""


def create_keyed_vectors(model: TrainedModel, reporter: Reporter) -> KeyedVectors:
    """Return the vectors that a classifier is trained on and tokenizes with, whichever ones the user has loaded."""
    return KeyedVectors(model, "sum" if model.default_vectors == "sum" else "blend", reporter=reporter)


class CorpusClassifier:
    """The classifier of `model`, which was read from `model_directory`. Raises W2VError if it has none."""

    def __init__(self, model: TrainedModel, model_directory: Path, reporter: Reporter) -> None:
        if model.classifier is None:
            hint = "Train one with `w2v train CORPUS --labels COLUMN`."
            if model.history.pending_classifier:
                hint = "Finish its training with `w2v train --resume`."
            raise W2VError(f"The model in {model_directory} has no classifier.", hint)
        with wrap_read_errors(model_directory / WEIGHTS_FILE):
            self.classifier = deserialize_classifier(model.classifier)
        self._model, self.reporter = model, reporter

    def select_labels(self, n: int | None, threshold: float | None) -> LabelSelection:
        """Return the selection that the user's `n` and `threshold` describe. Raises UsageError if one is invalid."""
        n, label_count = validate_optional_count(n), len(self.classifier.labels)
        if threshold is None:
            if n is None and self.classifier.is_multilabel:
                return LabelSelection(label_count, _MULTILABEL_THRESHOLD, keeps_best=True)
            return LabelSelection(min(n or 1, label_count))
        if not (isinstance(threshold, Real) and 0 <= threshold <= 1):
            raise UsageError(t"{Option('threshold')} must be a probability from 0 to 1, not {threshold!r}.")
        return LabelSelection(min(n or label_count, label_count), float(threshold))

    def map_batches[Result](
        self,
        function: Callable[[Any, RecordMetadata], Result],
        corpus: Any,
        request: MetadataRequest,
        options: Mapping[str, Any],
    ) -> Iterator[Result]:
        """Yield `function(batch, metadata)`, run on several threads, for each of the classifier's input batches."""
        options = {name: value for name, value in options.items() if value is not None}
        reporter = Reporter(options.pop("quiet", False) or self.reporter.quiet)
        if names := list(select_options(VocabularyOptions, options)):
            raise UsageError(t"A classifier has its own tokenizer, so {Option(names[0])} does not apply.", "Omit it.")
        batches: Iterator[tuple[Any, RecordMetadata]]
        if self.classifier.input_format == "lines":
            sources = create_corpus_tokenizer(corpus, options, self._model, metadata=request).sources
            batches = iter_complete_lines(iter_record_batches(sources, reporter))
        else:
            batches = iter_complete_records(self._encoder.iter_blocks(corpus, request, options, reporter))
        record_count = 0
        with reporter.track_progress("Classifying", "records") as report_progress:
            results = map_in_parallel(lambda item: (function(*item), len(item[1])), batches)
            for result, count in results:
                yield result
                report_progress(record_count := record_count + count, "")

    def iter_batches(
        self,
        corpus: Any,
        selection: LabelSelection,
        explain: bool,
        column_names: Sequence[str] | None,
        options: Mapping[str, Any],
    ) -> Iterator[ClassifiedBatch]:
        def classify_batch(batch: Any, metadata: RecordMetadata) -> ClassifiedBatch:
            predictions = self.classifier.predict(batch, selection)
            return ClassifiedBatch(metadata, predictions, self._explain(batch, predictions) if explain else None)

        return self.map_batches(classify_batch, corpus, MetadataRequest(columns=column_names or ()), options)

    def iter_classifications(self, *arguments: Any) -> Iterator[Classification]:
        """Yield a result for each record of `iter_batches(*arguments)`."""
        for metadata, (labels, probabilities), explanations in self.iter_batches(*arguments):
            names = map(self.classifier.labels.__getitem__, labels.ids.tolist())
            scores, columns = (
                list(map(LabelScore, names, probabilities.tolist(), strict=True)),
                metadata.list_column_values(),
            )
            word_lists = None if explanations is None else explanations.to_pylist()
            for index, (start, end) in enumerate(pairwise(labels.offsets.tolist())):
                result = Classification(scores[start:end])
                result.record, result.columns = int(metadata.record_indices[index]), columns[index]
                result.words = word_lists and [(entry["word"], entry["weight"]) for entry in word_lists[index]]
                yield result

    @cached_property
    def _encoder(self) -> TextEncoder:
        return TextEncoder(create_keyed_vectors(self._model, self.reporter), "frequency", {})

    def _explain(self, batch: Any, predictions: Predictions) -> pa.ListArray:
        """Return the words for each record's first label. A record without labels gets none."""
        labels = predictions.labels
        contributions = self.classifier.compute_contributions(
            batch, np.append(labels.ids, 0)[labels.offsets[:-1]].astype(np.int32)
        )
        values = contributions.values * (labels.lengths > 0).repeat(contributions.tokens.lengths)
        return select_top_words(contributions._replace(values=values), _EXPLANATION_WORD_COUNT)
