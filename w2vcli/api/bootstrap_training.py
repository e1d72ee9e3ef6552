"""The parts of `train` that `bootstrap` adds."""

from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from w2vcli.corpus.cache import CacheEntry
from w2vcli.corpus.loader import read_corpus
from w2vcli.distributed.launch import start_trainer
from w2vcli.errors import UsageError, W2VError
from w2vcli.messages import Option
from w2vcli.model.model import TrainedModel
from w2vcli.progress import Reporter, format_bytes
from w2vcli.resources import get_usable_memory
from w2vcli.storage.directory import CorruptModelError, find_manifest
from w2vcli.storage.writer import ModelWriter
from w2vcli.training.inputs import TrainingRequest
from w2vcli.training.planning import Plan
from w2vcli.training.post_training import PostTrainingStep


def check_bootstrap_plan(plan: Plan, request: TrainingRequest, reporter: Reporter) -> None:
    """Raise, before training, if the bootstrap models of `plan` cannot be trained. Warn if it discards stored ones."""
    option, model_count = Option("bootstrap"), plan.settings.bootstrap
    if not model_count:
        with suppress(CorruptModelError):
            manifest = find_manifest(request.model_directory)
            if manifest and manifest.training and manifest.training.settings and manifest.training.settings.bootstrap:
                reporter.log_warning(
                    t"This run discards the bootstrap models, as their intervals describe the old weights. "
                    t"Training on the whole corpus with {option} makes new ones."
                )
        return
    if plan.model.kind == "graph":
        raise UsageError(
            t"{option} resamples records, and a graph's records are random walks, not observations.", t"Omit {option}."
        )
    required_bytes = model_count * len(plan.model.vocabulary) * plan.settings.dim
    if required_bytes > (usable_bytes := get_usable_memory()) / 2:
        raise W2VError(
            f"{model_count} bootstrap models need {format_bytes(required_bytes)} of memory, and half of the free "
            f"memory is {format_bytes(usable_bytes / 2)}.",
            t"Lower {option} or {Option('dim')}, or keep fewer words with {Option('max_vocab')}.",
        )


def create_bootstrap_step(request: TrainingRequest, writer: ModelWriter) -> PostTrainingStep:
    apply = partial(_train_pending_models, request, writer)
    return PostTrainingStep("bootstrap training", lambda model: model.needs_bootstrap_training, apply)


def _train_pending_models(
    request: TrainingRequest, writer: ModelWriter, model: TrainedModel, reporter: Reporter
) -> TrainedModel:
    from w2vcli.training.bootstrap import BootstrapRun

    assert model.history.settings is not None
    if request.overrides.get("bootstrap") not in (None, model_count := model.history.settings.bootstrap):
        raise W2VError(t"the unfinished run has {Option('bootstrap', model_count)}.")
    corpus = CacheEntry.from_model(model).load(len(model.vocabulary))
    if corpus is None and request.corpus is not None and request.run_options.resume:
        corpus = read_corpus(request.corpus, request.corpus_options, request.model_directory, reporter, base=model)[1]
    if corpus is None or not np.array_equal(corpus.counts, model.provenance.counts[:]):
        raise W2VError("the corpus that trained the vectors is not in the cache. Name it when you resume.")
    run_options = request.run_options
    if run_options.threads is None and model.history.settings.repeatable and not run_options.ray:
        run_options = replace(run_options, threads=model.history.threads)  # the result depends on it
    start = partial(start_trainer, run_options=run_options, reporter=reporter)
    return BootstrapRun(model, corpus, run_options, start, reporter).execute(writer)
