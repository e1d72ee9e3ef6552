"""Validate a run's settings against its replicas and its engine."""

from importlib.util import find_spec

from w2vcli.config.options import RunOptions
from w2vcli.config.settings import Settings
from w2vcli.engines import get_engine_class
from w2vcli.errors import UsageError, W2VError
from w2vcli.messages import Option
from w2vcli.training.state import RunState


def validate_run(run_options: RunOptions, settings: Settings, state: RunState | None = None) -> None:
    """Raise if `run_options` cannot train with `settings`. `state` is that of the run to resume, if any."""
    ray, workers = Option("ray"), Option("workers")
    if state and run_options.ray and not state.replica_count:
        raise UsageError(t"The unfinished run started without {ray}, and cannot resume with it.", t"Drop {ray}.")
    if state and run_options.workers and run_options.workers < state.replica_count:
        raise UsageError(f"The unfinished run has {state.replica_count} workers.", t"Drop {workers}.")
    if not run_options.ray:
        if state and state.replica_count and settings.engine != "cpu":
            raise UsageError("The unfinished run started on Ray.", t"Pass {ray} again.")
        get_engine_class(settings)  # validates the settings on this machine; Ray workers do so on theirs
        return
    if not find_spec("ray"):
        raise W2VError(
            t"{ray} needs Ray.", "Install the extra `ray`: `pip install '.[ray]'` in w2v's source directory."
        )
    if settings.optimizer != "sgd" or settings.bias or settings.tie:
        raise UsageError(
            t"Ray workers merge two plain matrices, so they cannot train with Adam, {Option('bias', True)} or "
            t"{Option('tie', True)}."
        )
    if settings.repeatable and (run_options.threads or 1) > 1:
        raise UsageError(
            "A Ray worker's threads are not repeatable.", t"Drop {Option('threads')}, and increase {workers}."
        )
