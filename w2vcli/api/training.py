"""The public `train` function."""

from dataclasses import replace
from functools import partial
from typing import Any

from w2vcli.api.bootstrap_training import check_bootstrap_plan, create_bootstrap_step
from w2vcli.api.item_training import add_attributes_and_alignment, add_attributes_without_corpus
from w2vcli.api.labeled_training import (
    create_classifier_step,
    prepare_labeled_run,
    track_pending_records,
    train_on_pretrained,
)
from w2vcli.config.fields import Options, select_options, set_signature_from
from w2vcli.config.options import CorpusOptions, RunOptions, TrainArguments, TrainingOptions
from w2vcli.distributed.launch import start_trainer
from w2vcli.distributed.validation import validate_run
from w2vcli.errors import UsageError
from w2vcli.jit import compile_in_background
from w2vcli.messages import Option
from w2vcli.model.model import History, TrainedModel
from w2vcli.parallel import limit_threads
from w2vcli.paths import StrPath, get_model_path
from w2vcli.progress import Reporter
from w2vcli.storage.overwrite import log_discarded_classifier
from w2vcli.storage.writer import ModelWriter, open_writer
from w2vcli.training.inputs import TrainingRequest, prepare_resume, prepare_run
from w2vcli.training.post_training import POST_TRAINING_STEPS, has_only_post_training_left, run_post_training_steps
from w2vcli.training.run import TrainingRun

_EXCLUSIVE_OPTIONS = ("update", "resume"), ("keep_vocab", "resume"), ("force", "resume"), ("update", "keep_vocab")


@set_signature_from(TrainArguments)
def train(corpus: Any = None, model: StrPath | None = None, *, quiet: bool = False, **options: Any) -> History:
    """Train word vectors, and with `labels` a classifier, and save them in a model directory.

    The keywords are the flags of `w2v train`, with `_` for `-`, and `callback`. `callback` is called on the calling
    thread with an `EpochMetrics` for each epoch, in order, while training pauses. If it raises, a checkpoint is saved
    and the exception propagates; `resume=True` continues with the next epoch.

    Args:
        corpus: Any corpus that `build_vocab` takes. None trains on the corpus that the model was built from.
        model: The model directory. The default is `$W2V_MODEL`, or else `w2v-model`.

    Returns:
        The model's `History`, with the resolved `settings` and the `loss` of each epoch.

    Raises:
        UsageError: If an option is invalid, or conflicts with another.
        W2VError: If the corpus cannot be read, training diverges, or stored work would be lost without `force`.
        KeyboardInterrupt: After a stop signal, once a checkpoint is saved.
    """
    run_options, reporter = RunOptions(**select_options(RunOptions, options)), Reporter(quiet)
    for first, second in _EXCLUSIVE_OPTIONS:
        if options.get(first) and options.get(second):
            raise UsageError(t"{Option(first, True)} cannot be combined with {Option(second, True)}.")
    request = TrainingRequest(
        corpus,
        get_model_path(model),
        select_options(TrainingOptions, options),
        select_options(CorpusOptions, options),
        run_options,
        partial(validate_run, run_options),
    )
    if run_options.update and "bootstrap" in options:
        raise UsageError(
            t"{Option('bootstrap')} cannot be combined with {Option('update', True)}: it resamples all records.",
            t"Train on the old and new corpora together, with {Option('force', True)}.",
        )
    if "labels" in options and corpus is None and not run_options.resume:
        raise UsageError(t"{Option('labels')} needs the corpus: the cached one has no labels.", "Name it again.")
    with (
        open_writer(request.model_directory) as writer,
        track_pending_records(writer.model_directory) as records_ids,
        compile_in_background(_list_kernels(corpus, options), reporter),
        limit_threads(None if run_options.ray else run_options.threads),
    ):
        if "pretrained" in options:
            return train_on_pretrained(corpus, options, writer, reporter)
        if "labels" in options and run_options.resume and not records_ids:
            raise UsageError(
                t"{writer.model_directory} holds no unfinished run with {Option('labels')}.",
                t"Omit it, or omit {Option('resume', True)}.",
            )
        steps = *POST_TRAINING_STEPS, create_classifier_step(options), create_bootstrap_step(request, writer)
        may_skip_training = run_options.resume and (
            options.get("spelling") is not False or "bootstrap" in options or records_ids
        )
        if run_options.update and corpus is None and "attributes" in options:
            add_attributes_without_corpus(options, writer, reporter)
        elif not (may_skip_training and has_only_post_training_left(request.model_directory, steps)):
            trained_model = _train_weights(request, options, writer, reporter, records_ids)
            if not any(step.is_pending(trained_model) for step in steps):
                return trained_model.history
            del trained_model  # it may hold the engine's memory
        return run_post_training_steps(writer, reporter, steps)


def _list_kernels(corpus: Any, options: Options) -> list[str]:
    """Return the names of the kernels that a run will probably load, the slowest to compile first."""
    trains_vectors = "pretrained" not in options
    is_needed = {
        "w2vcli.engines.cpu.kernel.train_chunk": trains_vectors and options.get("engine", "cpu") == "cpu",
        "w2vcli.jit.hashtable.kernel.index_keys": corpus is not None,
        "w2vcli.corpus.tokenization.splitting.kernel.find_fragments": corpus is not None,
        "w2vcli.subwords.kernel.sweep_words": trains_vectors and options.get("spelling") is not False,
    }
    return [name for name in is_needed if is_needed[name]]


def _train_weights(
    request: TrainingRequest, options: Options, writer: ModelWriter, reporter: Reporter, records_ids: set[str]
) -> TrainedModel:
    """Train, and return the saved model."""
    if request.run_options.resume:
        plan, corpus = prepare_resume(request, reporter)
    elif "labels" in options:
        plan, corpus = prepare_labeled_run(request, options["labels"], records_ids, reporter)
    else:
        plan, corpus = prepare_run(request, reporter)
        if request.run_options.force:
            log_discarded_classifier(request.model_directory, reporter)
    check_bootstrap_plan(plan, request, reporter)
    plan = add_attributes_and_alignment(plan, request, options, reporter)
    state = replace(
        plan.state,
        requested_threads=options.get("threads", plan.state.requested_threads),
        checkpoint_every=options.get("checkpoint_every", plan.state.checkpoint_every),
    )
    plan = replace(plan, state=state)
    if not request.run_options.resume and (plan.model.kind != "text" or plan.model.transitions):
        from w2vcli.training.transitions import add_transitions

        plan = add_transitions(plan, corpus, partial(start_trainer, run_options=RunOptions(), reporter=reporter))
    trainer_context = start_trainer(plan, corpus, request.run_options, reporter)
    return TrainingRun(plan, corpus, writer, reporter).execute(trainer_context, options.get("callback"))
