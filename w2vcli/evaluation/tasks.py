"""Evaluate a model on the user's own task: labelled records, or sequences whose last items were held out."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from w2vcli.config.fields import select_options
from w2vcli.config.options import VocabularyOptions
from w2vcli.corpus.counting.hashing import hash_strings
from w2vcli.corpus.encoded import END_OF_RECORD
from w2vcli.corpus.encoder import get_latest_time, get_record_layout
from w2vcli.corpus.loader import create_corpus_tokenizer, iter_record_batches, iter_token_blocks
from w2vcli.corpus.tokenization.corpus_tokenizer import CorpusTokenizer
from w2vcli.errors import UsageError, W2VError
from w2vcli.evaluation import sequences
from w2vcli.evaluation.labels import score_labels
from w2vcli.evaluation.leakage import HOLD_OUT_HINT, select_held_out_records
from w2vcli.evaluation.results import TaskEvaluation
from w2vcli.evaluation.sampling import sample_labelled_records
from w2vcli.inference.keyed_vectors import KeyedVectors
from w2vcli.inference.prediction import Predictor
from w2vcli.inference.text_encoder import TextEncoder
from w2vcli.io.arrow import to_string_array
from w2vcli.io.compression import split_extensions
from w2vcli.io.label_files import read_labels
from w2vcli.io.tables import TableOptions
from w2vcli.jit.hashtable import KeyIndex
from w2vcli.messages import Option
from w2vcli.model.model import TrainedModel
from w2vcli.progress import Reporter
from w2vcli.readers.fasttext_labels import LABEL_COLUMN
from w2vcli.readers.locations import parse_locations, redact_uri
from w2vcli.readers.metadata import MetadataRequest
from w2vcli.transitions.counting import count_transitions

_MAX_RECORDS = 50_000
_MAX_LATER_EVENTS_PER_RECORD = 20  # each copies its history, and no single record should dominate the score
_UNKNOWN_ID = END_OF_RECORD - 1


def evaluate_labels(
    keyed_vectors: KeyedVectors, corpus: Any, column: str, n: int, options: Mapping[str, Any]
) -> TaskEvaluation:
    """Return how well the vectors of the records of `corpus` separate the labels in `column`, with `n` neighbours."""
    if conflicts := [Option(name) for name in ("group_by", "hold_out_last", "paragraphs") if options.get(name)]:
        raise UsageError(
            t"{Option('labels')} cannot be combined with {conflicts}: it requires a label for each input record."
        )
    name, options = _format_corpus_name(corpus), dict(options)
    if _is_label_file(name, column, options):
        table_options = TableOptions(**{key: options.pop(key, None) for key in ("delimiter", "header", "encoding")})
        corpus = [{"1": word, "2": labels} for word, labels in read_labels(Path(name), table_options)]
        options["field"] = "1"
    weighting, quiet = options.pop("weighting", None) or "frequency", options.pop("quiet", None)
    encoder = TextEncoder(keyed_vectors, weighting, {**select_options(VocabularyOptions, options), "quiet": quiet})
    request, reporter = MetadataRequest(labels=column, texts=True), Reporter(quiet or keyed_vectors.reporter.quiet)
    sources = create_corpus_tokenizer(corpus, options, keyed_vectors.model, metadata=request).sources
    sample = sample_labelled_records(iter_record_batches(sources, reporter), _MAX_RECORDS)
    return score_labels(name, sample, n, keyed_vectors, encoder)


def check_single_training_run(model: TrainedModel) -> None:
    """Raise W2VError if the weights come from more than the one corpus that the model describes."""
    reasons = {"imported": "it was imported", "updated": "it was trained in several runs"}
    if model.history.origin in reasons:
        latest_time, hint = model.history.latest_time, HOLD_OUT_HINT
        if latest_time:
            hint = t"Score later events with {Option('after', str(latest_time))}. {hint}"
        raise W2VError(f"The model may know the last items, as {reasons[model.history.origin]}.", hint)


def evaluate_next(
    predictor: Predictor, corpus: Any, n: int, options: Mapping[str, Any], after: Any = None
) -> TaskEvaluation:
    """Return the hit rate at `n` of the model and the baselines: on last items, or on the events later than `after`.

    Items are rows of the stored vocabulary, as in the cached corpus.
    """
    keyed_vectors, name = predictor.output_vectors, _format_corpus_name(corpus)
    model, reporter = keyed_vectors.stored, keyed_vectors.reporter
    request = None if after is None else MetadataRequest(event_times=True)
    tokenizer = create_corpus_tokenizer(corpus, {**options, "hold_out_last": None}, model, metadata=request)
    if after is None:
        cases = _select_last_items(model, tokenizer, name, reporter)
    else:
        cases = _select_later_events(model, tokenizer, after, name, reporter)
    pairs = list(zip(cases.histories, cases.targets, strict=True))
    if not (covered_count := sum(bool(history) and item >= 0 for history, item in pairs)):
        raise W2VError(f"No record of {name} has a known item and a known last item.", t"Check {Option('field')}.")
    if repeat_count := sum(item in history for history, item in pairs):
        reporter.log_info(f"Last items that repeat an earlier one, and are a miss for every method: {repeat_count:,}.")
    is_predictable = model.provenance.output_tokens[:] > 0
    transitions = count_transitions(cases.baseline_ids, len(is_predictable))
    counts = np.bincount(cases.baseline_ids[cases.baseline_ids >= 0], minlength=len(is_predictable))
    rankers: dict[str, sequences.Ranker] = {
        "model": partial(sequences.rank_by_model, predictor, is_predictable),
        "directed counts": partial(sequences.rank_by_directed_counts, transitions, counts),
        "co-occurrence": partial(sequences.rank_by_cooccurrence, transitions),
        "popularity": partial(sequences.rank_by_popularity, model.provenance.counts[:]),
    }
    scores = sequences.score_cases(rankers, cases, n)
    methods = {method: {metric: float(values.mean()) for metric, values in scores[method].items()} for method in scores}
    differences = {
        baseline: {
            metric: sequences.estimate_difference(scores["model"][metric] - values, cases.record_indices)
            for metric, values in scores[baseline].items()
        }
        for baseline in list(scores)[1:]
    }
    return TaskEvaluation(
        name, "next", methods["model"]["hit_rate"], covered_count, len(pairs), n, methods, differences
    )


def _select_last_items(
    model: TrainedModel, tokenizer: CorpusTokenizer, name: str, reporter: Reporter
) -> sequences.RankingCases:
    """Return a case for each sampled record of two or more items whose last item was not trained on."""
    rows, group_hashes, _ = _read_events(model, tokenizer, reporter)
    ends = np.flatnonzero(rows == END_OF_RECORD)
    if not len(last_indices := ends[1:][np.diff(ends) > 2] - 1):
        raise W2VError(
            f"No record of {name} has two items.",
            t"For an event log, pass {Option('group_by')} and {Option('order_by')}.",
        )
    is_in_history = (rows >= 0) & (np.roll(rows, -1) != END_OF_RECORD)
    offsets = np.append(0, np.searchsorted(np.flatnonzero(is_in_history), last_indices))
    ids, groups = rows[is_in_history], None if group_hashes is None else group_hashes[np.diff(ends) > 2]
    counts = np.bincount(ids, minlength=len(model.vocabulary))
    records = sequences.Sequences(ids, offsets, rows[last_indices], counts, groups)
    sampled_indices = _sample_indices(len(last_indices))
    indices = select_held_out_records(model, records, sampled_indices, get_record_layout(tokenizer.options), name)
    if excluded_count := len(sampled_indices) - len(indices):
        reporter.log_warning(f"Records not scored because they may be in the training corpus: {excluded_count:,}.")
    baseline_ids = rows[is_in_history | (rows == END_OF_RECORD)]
    return sequences.RankingCases(
        records.get_histories(indices), records.last_items[indices].tolist(), indices, baseline_ids
    )


def _select_later_events(
    model: TrainedModel, tokenizer: CorpusTokenizer, after: Any, name: str, reporter: Reporter
) -> sequences.RankingCases:
    """Return a case for each sampled event later than `after`, whose history is all that precedes it in its record."""
    from w2vcli.evaluation.later_events import check_same_unit, check_trained_before, parse_split_time

    if not (order_by := tokenizer.options.order_by):
        raise UsageError(t"{Option('after')} needs {Option('group_by')} and {Option('order_by')}.")
    check_trained_before(model, split_time := parse_split_time(after, tokenizer.options.time_format), order_by)
    rows, _, times = _read_events(model, tokenizer, reporter)
    if latest_time := get_latest_time(tokenizer.statistics):
        check_same_unit(split_time, latest_time, f"the events of {name}")
    if len(times) != (is_event := rows != END_OF_RECORD).sum():
        raise W2VError(
            t"{Option('after')} needs an item for each event, but the model's phrases or stop words remove some.",
            t"Train it without {Option('phrases')} and {Option('stopwords')}.",
        )
    is_later = np.zeros(len(rows), bool)
    is_later[is_event] = times > split_time.value
    ends, positions = np.flatnonzero(~is_event), np.flatnonzero(is_later & np.roll(is_event, 1))
    records = np.searchsorted(ends, positions) - 1
    positions = positions[np.arange(len(records)) - np.searchsorted(records, records) < _MAX_LATER_EVENTS_PER_RECORD]
    if not len(positions := positions[_sample_indices(len(positions))]):
        raise W2VError(
            f"No event of {name} is later than {split_time} and follows another in its record. The latest is at "
            f"{latest_time}.",
            "Name a log with both the earlier and the later events.",
        )
    records, is_known = np.searchsorted(ends, positions) - 1, rows >= 0
    known_items, offsets = rows[is_known].tolist(), is_known.cumsum() - is_known
    histories = [known_items[start:end] for start, end in zip(offsets[ends[records]], offsets[positions], strict=True)]
    if 2 * (earlier_count := int((is_known & ~is_later).sum())) < (trained_count := model.provenance.counts[:].sum()):
        reporter.log_warning(
            f"The baselines count only the {earlier_count:,} earlier events of {name}, and the model was trained on "
            f"{trained_count:,}. Name the whole log for a fair comparison."
        )
    return sequences.RankingCases(histories, rows[positions].tolist(), records, rows[is_known & ~is_later | ~is_event])


def _sample_indices(count: int) -> NDArray[np.intp]:
    return np.sort(np.random.default_rng(0).permutation(count)[:_MAX_RECORDS])


def _read_events(
    model: TrainedModel, tokenizer: CorpusTokenizer, reporter: Reporter
) -> tuple[NDArray[np.int32], NDArray[np.uint64] | None, NDArray[np.float64]]:
    """Return the items' rows with `END_OF_RECORD` around each record, a log's group hashes, and any requested times."""
    words = KeyIndex.from_keys(to_string_array(model.vocabulary.words))
    block_rows, times = [np.array([END_OF_RECORD], np.int32)], [np.zeros(0)]
    group_hashes: list[NDArray[np.uint64]] = []
    for block in iter_token_blocks(tokenizer, reporter):
        block_rows.append(np.append(words.find(block.words, _UNKNOWN_ID), np.int32(END_OF_RECORD)).take(block.ids))
        if block.metadata and block.metadata.group_keys is not None:
            group_hashes.append(hash_strings(block.metadata.group_keys))
        if block.metadata and block.metadata.event_times is not None:
            times.append(block.metadata.event_times.flatten().to_numpy())
    return np.concatenate(block_rows), np.concatenate(group_hashes) if group_hashes else None, np.concatenate(times)


def _format_corpus_name(corpus: Any) -> str:
    return " ".join(map(redact_uri, parse_locations(corpus) or ["the corpus"]))


def _is_label_file(name: str, column: str, options: Mapping[str, Any]) -> bool:
    """Return whether `name` is a text file of words and their labels. Raise UsageError if it cannot have `column`."""
    if (options.get("format") or split_extensions(name)[0]) not in ("", "txt", "text") or not os.path.isfile(name):
        return False
    if column == "2" and options.get("field") in (None, "1"):
        return True
    if column == LABEL_COLUMN or options.get("delimiter"):
        return False
    raise UsageError(
        f"{name} is plain text, whose columns have no names.",
        t"For lines of a word and then its labels, pass {Option('labels', 2)}. For fastText's `__label__` lines, pass "
        t"{Option('labels', LABEL_COLUMN)}. For a table, pass its {Option('format')}.",
    )
