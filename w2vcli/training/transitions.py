"""Give a plan the transitions of its log or graph, and for a new log the fitted parameters of the next-item score."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from w2vcli.corpus import cache
from w2vcli.corpus.encoded import END_OF_RECORD, EncodedCorpus
from w2vcli.model.transitions import ScoreParameters
from w2vcli.model.weights import Floats
from w2vcli.progress import Reporter
from w2vcli.training.health import TrainingHealthError
from w2vcli.training.loop import TrainingLoop
from w2vcli.training.planning import Plan, WordStatistics, plan_run
from w2vcli.training.signals import StopSignals
from w2vcli.training.trainer import Trainer
from w2vcli.transitions.fitting import fit_parameters
from w2vcli.transitions.histories import Histories
from w2vcli.transitions.table import (
    accumulate_counts,
    compute_directions,
    get_final_counts,
    to_count_matrix,
    to_transitions,
)

TrainerFactory = Callable[[Plan, EncodedCorpus], AbstractContextManager[tuple[Trainer, int]]]

_LOG_WINDOW_SIZE, _WALK_WINDOW_SIZE = 10, 5
_GRAPH_PARAMETERS = ScoreParameters(
    transition_weight=1.0,
    cosine_weight=3.0,
    popularity_weight=0.25,
    final_count_weight=0.0,
    backward_weight=1.0,
    smoothing=1e-3,
    source_exponent=1.0,
    target_exponent=0.0,
)
_CHUNK_IDS = 2**18
_MIN_WALK_IDS, _WALK_IDS_PER_NODE = 2**21, 160
_MAX_VALIDATION_IDS, _MIN_HELD_OUT_EVENTS, _MAX_HELD_OUT_EVENTS = 2**21, 200, 4000
_VALIDATION_EPOCH_FRACTION = 0.2


def add_transitions(plan: Plan, corpus: EncodedCorpus, start_trainer: TrainerFactory) -> Plan:
    """Return `plan` with the transitions of `corpus` added to those of `plan.model`, whose parameters are kept."""
    stored, kind, counts = plan.model.transitions, plan.model.kind, plan.provenance.counts[:]
    if not stored and (kind == "text" or plan.history.origin == "updated"):  # one update's counts would mislead
        return plan
    if stored:
        parameters = stored.get_parameters()
    else:
        parameters = _GRAPH_PARAMETERS if kind == "graph" else _fit_to_held_out_events(plan, corpus, start_trainer)
    # Each round of walks starts from every node, so the first rounds are a sample of the whole graph.
    max_length = max(_MIN_WALK_IDS, _WALK_IDS_PER_NODE * len(counts)) if kind == "graph" else corpus.length
    window_size = _WALK_WINDOW_SIZE if kind == "graph" else _LOG_WINDOW_SIZE
    chunks = _iter_chunks(corpus, window_size, min(max_length, corpus.length))
    matrix = accumulate_counts(to_count_matrix(stored, len(counts)), chunks, window_size, counts)
    final_counts = get_final_counts(stored, len(counts)) + _count_final_items(corpus)
    return replace(plan, model=replace(plan.model, transitions=to_transitions(matrix, final_counts, parameters)))


def _count_final_items(corpus: EncodedCorpus) -> Floats:
    """Return for each item the number of records that end with it."""
    counts = np.zeros(len(corpus.counts), np.float32)
    for ids in _iter_chunks(corpus, 1, corpus.length):
        items = ids[:-1][ids[1:] == END_OF_RECORD]
        counts += np.bincount(items[items != END_OF_RECORD], minlength=len(counts))
    return counts


def _iter_chunks(corpus: EncodedCorpus, window_size: int, length: int) -> Iterator[NDArray[np.int32]]:
    """Yield the first `length` ids in chunks, each after the `window_size` ids that precede it."""
    chunk_size = max(_CHUNK_IDS, 8 * len(corpus.counts))  # adding a chunk takes a pass over all rows
    for start in range(0, length, chunk_size):
        yield corpus.read([start - window_size], min(chunk_size, length - start) + window_size)[0]


def _fit_to_held_out_events(plan: Plan, corpus: EncodedCorpus, start_trainer: TrainerFactory) -> ScoreParameters:
    """Return the parameters that best predict the last events of some records, or the defaults for a small log.

    The run's own vectors are trained on those events, and would get too much weight. So a short run without them
    supplies the vectors.
    """
    ids, item_count = corpus.read([0], min(corpus.length, _MAX_VALIDATION_IDS))[0], len(corpus.counts)
    ends = np.flatnonzero(ids == END_OF_RECORD)
    records = Histories(ids, np.append(0, ends + 1))
    eligible = np.flatnonzero(records.lengths > 2)
    held_out = np.random.default_rng(0).permutation(eligible)[: min(_MAX_HELD_OUT_EVENTS, len(eligible) // 2)]
    lists = [ids[records.offsets[record] : ends[record]].tolist() for record in held_out]
    lists = [items for items in lists if items[-1] not in items[:-1]]  # repeats are not recommended by default
    if len(lists) < _MIN_HELD_OUT_EVENTS:
        return ScoreParameters()
    ids = np.delete(ids[: ends[-1] + 1], ends[held_out] - 1)
    counts = np.bincount(ids[ids != END_OF_RECORD], minlength=item_count)
    with cache.open_scratch_directory() as directory:
        ids.tofile(directory / cache.IDS_FILE)
        remaining = EncodedCorpus(directory / cache.IDS_FILE, len(ids), counts)
        try:
            unit_vectors = _train_validation_vectors(plan, remaining, start_trainer)
        except TrainingHealthError:  # the main run reports unstable settings
            return ScoreParameters()
        chunks = _iter_chunks(remaining, _LOG_WINDOW_SIZE, remaining.length)
        matrix = accumulate_counts(to_count_matrix(None, item_count), chunks, _LOG_WINDOW_SIZE, counts)
        final_counts = _count_final_items(remaining)
    histories = Histories.from_lists([items[:-1] for items in lists])
    return fit_parameters(
        matrix, unit_vectors, counts, final_counts, histories, np.array([items[-1] for items in lists], np.int32)
    )


def _train_validation_vectors(plan: Plan, corpus: EncodedCorpus, start_trainer: TrainerFactory) -> Floats:
    """Return unit vectors (item_count, dim) from a short run on `corpus`, with the CPU engine."""
    epochs = max(1, round(plan.settings.epochs * _VALIDATION_EPOCH_FRACTION))
    overrides = {name: getattr(plan.settings, name) for name in ("dim", "seed", "repeatable")} | {"epochs": epochs}
    short_plan = plan_run(plan.model, WordStatistics(corpus.counts, corpus.has_context), overrides, None)
    state = replace(short_plan.state, requested_threads=plan.state.requested_threads)
    with start_trainer(replace(short_plan, state=state), corpus) as (trainer, _):
        TrainingLoop(trainer, state, StopSignals(), None).run(lambda: None, float("inf"), Reporter(quiet=True))
        weights = trainer.take_snapshot()[0]
    assert weights.output is not None
    return compute_directions(weights.input + weights.output, corpus.counts)
