"""Save a run that exists only in memory, in a fallback directory if its own fails."""

import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from w2vcli.errors import W2VError
from w2vcli.messages import Option
from w2vcli.paths import get_cache_path
from w2vcli.progress import Reporter
from w2vcli.storage.writer import ModelWriter, open_writer

_RETRY_SECONDS = 1.0


def save_with_fallback(
    save: Callable[[ModelWriter], None],
    writer: ModelWriter,
    timeout_seconds: float,
    is_cancelled: Callable[[], bool],
    reporter: Reporter,
) -> None:
    """Call `save(writer)`. If that fails, save in a fallback directory, and raise a W2VError that names it.

    While every directory fails, retry for `timeout_seconds`, or until `is_cancelled` reports a new signal.
    """
    deadline, has_warned = time.monotonic() + timeout_seconds, False
    is_cancelled()  # consumes an earlier signal, which requested this save
    while True:
        try:
            return save(writer)
        except W2VError as error:
            cause = t"{error}"
        except OSError as error:
            cause = t"Could not save to {writer.model_directory}: {error}."
        if fallback_directory := _save_to_fallback_directory(save):
            raise W2VError(
                t"{cause} The run was saved in {fallback_directory} instead.",
                t"Move that directory, or pass it as {Option('model')}.",
            )
        if time.monotonic() >= deadline or is_cancelled():
            raise W2VError(t"{cause} The fallback directories failed too: training since the last checkpoint is lost.")
        if not has_warned:
            reporter.log_warning(t"{cause} Free disk space: w2v retries for {timeout_seconds:,.0f} s, or until Ctrl-C.")
        has_warned = True
        time.sleep(_RETRY_SECONDS)


def _save_to_fallback_directory(save: Callable[[ModelWriter], None]) -> Path | None:
    """Save in a new directory in the cache, or else the temporary directory. Return it, or None if both fail."""
    for get_parent in get_cache_path, tempfile.gettempdir:
        with suppress(W2VError, OSError):
            Path(get_parent()).mkdir(0o700, parents=True, exist_ok=True)
            directory = Path(tempfile.mkdtemp(prefix="w2v-rescued-", dir=get_parent()))  # private to its user
            try:
                with open_writer(directory) as writer:
                    save(writer)
                return directory
            finally:
                with suppress(OSError):
                    directory.rmdir()  # only if it is empty
    return None
