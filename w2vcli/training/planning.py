"""Compute a run's settings, provenance and initial state. Nothing here reads a file or changes its arguments."""

from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from w2vcli.config.defaults import get_corpus_defaults
from w2vcli.config.fields import Options
from w2vcli.config.settings import Settings, resolve_corpus_settings
from w2vcli.errors import UsageError
from w2vcli.messages import Option
from w2vcli.model.corpus_metadata import EventTime
from w2vcli.model.model import History, Model, TrainedModel
from w2vcli.model.provenance import Provenance, compute_negative_distribution
from w2vcli.model.weights import Weights
from w2vcli.subwords.planning import carry_over_subwords, has_ids
from w2vcli.training.state import RunState
from w2vcli.training.warm_start import WarmStartScaling, compute_warm_start_scaling


class WordStatistics(NamedTuple):
    """All that planning needs from the corpus. Each array is (word_count,)."""

    counts: NDArray[np.int64]
    has_context: NDArray[np.bool_]


@dataclass(frozen=True)
class Plan:
    """A run to execute. Its result is `model` with the trained weights, `history` and `provenance`."""

    model: Model
    settings: Settings
    history: History
    provenance: Provenance
    initial_weights: Weights | None
    """In an update, they may have fewer rows than the vocabulary."""
    state: RunState


def plan_run(model: Model, statistics: WordStatistics, overrides: Options, initial_model: TrainedModel | None) -> Plan:
    """Return the plan to train the vocabulary of `model`, from random weights or as an update of `initial_model`."""
    counts, is_update = statistics.counts, initial_model is not None
    if initial_model and model.kind == "events" and "preset" not in overrides:
        overrides = {"epochs": _get_update_epochs(model, counts, initial_model.provenance), **overrides}
    if overrides.get("spelling") is None and has_ids(model.vocabulary):
        overrides = {**overrides, "spelling": False}
    settings = resolve_corpus_settings(overrides, int(counts.sum()), model.corpus, is_update=is_update, counts=counts)
    if initial_model:
        return _plan_update(model.drop_weights(), statistics, settings, initial_model)
    provenance = _compute_final_provenance(Provenance.create_untrained(len(counts)), statistics, settings)
    state = RunState.create_initial(settings.epochs, WarmStartScaling())
    history = History("trained", settings, latest_time=model.corpus.latest_time if model.corpus else None)
    return Plan(model.drop_weights(), settings, history, provenance, None, state)


def plan_resume(model: TrainedModel, statistics: WordStatistics, settings: Settings, state: RunState) -> Plan:
    """Return the plan to finish the run whose checkpoint has `model` and `state`."""
    provenance = model.provenance
    if model.history.origin == "trained":  # format 1 stores none, and half-trained weights do not determine it
        provenance = _compute_final_provenance(Provenance.create_untrained(len(model.vocabulary)), statistics, settings)
    return Plan(model, settings, model.history, provenance, model.weights, state)


def inherit_settings(overrides: Options, model: TrainedModel) -> dict[str, Any]:
    """Return `overrides` with the defaults of an update: the architecture of `model`, and no decay of its weights."""
    dim = model.weights.dim
    if overrides.get("dim", dim) != dim:
        raise UsageError(t"{Option('update', True)} keeps the model's {dim} dimensions.", t"Drop {Option('dim')}.")
    previous = asdict(model.history.settings) if model.history.settings else {}
    previous.setdefault("spelling", model.subwords is not None)
    names = ["arch", "window", "neg", "noise_exponent", "spelling"]
    if overrides.get("arch", previous.get("arch")) == previous.get("arch"):
        names.append("loss")
    if previous.get("engine") == overrides.get("engine", "keras") == "keras":
        names += ["engine", "preset", "pooling", "fixed_window", "optimizer", "batch_size", "tie", "bias"]
    return {name: previous[name] for name in names if name in previous} | {"dim": dim, "decay": 0, **overrides}


def _plan_update(model: Model, statistics: WordStatistics, settings: Settings, initial_model: TrainedModel) -> Plan:
    # The default vectors stay, or the vectors of words that the update does not train would change.
    history = History(
        "updated",
        settings,
        default_vectors=initial_model.default_vectors,
        latest_time=_get_latest_time(model, initial_model),
    )
    if settings.engine != "keras":
        initial_model = _remove_bias(initial_model)
    if settings.spelling is not False:
        model = carry_over_subwords(initial_model, model, statistics.has_context)
    model = replace(model, transitions=initial_model.transitions)
    provenance = initial_model.provenance.pad_to(len(model.vocabulary))
    # Items absent from the corpus are still sampled as negatives, which would change their output rows.
    is_output_frozen = ~statistics.has_context & (history.default_vectors == "sum")
    warm_start = compute_warm_start_scaling(
        initial_model.weights.input, provenance, int(statistics.counts.sum()), is_output_frozen
    )
    final_provenance = _compute_final_provenance(provenance, statistics, settings)
    state = RunState.create_initial(settings.epochs, warm_start)
    return Plan(model, settings, history, final_provenance, initial_model.weights, state)


def _get_update_epochs(model: Model, counts: NDArray[np.int64], provenance: Provenance) -> int:
    """Return the default epochs of a run on all events so far. One day's events alone would get thousands."""
    total_counts = provenance.pad_to(len(counts)).counts + counts
    return int(get_corpus_defaults(model.corpus, int(total_counts.sum()), total_counts)["epochs"])


def _get_latest_time(model: Model, initial_model: TrainedModel) -> EventTime | None:
    """Return the latest time of the earlier runs and this corpus, or None unless their times are comparable."""
    earlier, new = initial_model.history.latest_time, model.corpus and model.corpus.latest_time
    columns = {each.corpus.layout.order_by for each in (model, initial_model) if each.corpus and each.corpus.layout}
    if not (earlier and new) or earlier.is_number != new.is_number or len(columns) > 1:
        return None
    return max(earlier, new, key=lambda time: time.value)


def _compute_final_provenance(initial: Provenance, statistics: WordStatistics, settings: Settings) -> Provenance:
    # In an update, words of earlier corpora are negatives too, or new words would not be separated from them.
    distribution = compute_negative_distribution(initial.counts + statistics.counts, settings.noise_exponent)
    return initial.record_training(*statistics, distribution * settings.negatives_per_target)


def _remove_bias(model: TrainedModel) -> TrainedModel:
    """Fold the bias, which only the Keras engine uses, into the negative rates. The predictions are unchanged."""
    if (bias := model.weights.bias) is None:
        return model
    provenance = model.provenance._replace(noise=model.provenance.noise[:] * np.exp(bias[:].clip(-30, 30)))
    return replace(model, weights=model.weights._replace(bias=None), provenance=provenance)
