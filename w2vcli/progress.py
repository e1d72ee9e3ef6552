"""Report a job's messages and progress: a bar on a terminal, otherwise a log line every few seconds."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from w2vcli.log import LOGGER, log_message
from w2vcli.messages import MessageLike

PLAIN_LINE_SECONDS = 10.0
_BAR_FORMAT = "{desc} {percentage:2.0f}%|{bar}| {remaining}, {rate_noinv_fmt}{postfix}"
"""Short enough for the bar to fit in 80 columns."""

ProgressCallback = Callable[[int, str], None]
"""Takes the number of completed units, and a status text to show beside it."""


def format_bytes(byte_count: float) -> str:
    """Return `byte_count` with a decimal unit, as in `1.5 MB`."""
    for unit, scale in ("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3):
        if byte_count >= scale:
            return f"{byte_count / scale:,.1f} {unit}"
    return f"{byte_count:.0f} bytes"


class Reporter:
    """Logs one job's messages and progress, unless `quiet`."""

    def __init__(self, quiet: bool = False) -> None:
        self.quiet = quiet

    def log_info(self, message: MessageLike) -> None:
        if not self.quiet:
            log_message(logging.INFO, message)

    def log_warning(self, message: MessageLike) -> None:
        if not self.quiet:
            log_message(logging.WARNING, message)

    @contextmanager
    def track_progress(
        self, label: str, unit: str, total: int | None = None, initial: int = 0
    ) -> Iterator[ProgressCallback]:
        """Yield the callback that reports progress from `initial` towards `total`, counted in `unit`."""
        if self.quiet or LOGGER.level > logging.INFO:
            yield lambda completed, status: None
        elif sys.stderr.isatty():
            from tqdm import tqdm  # it ignores a closed terminal

            style: dict[str, Any] = {"bar_format": _BAR_FORMAT, "unit": ""} if total else {"unit": f" {unit}"}
            with tqdm(desc=label, total=total, initial=initial, unit_scale=True, leave=False, **style) as bar:

                def update_bar(completed: int, status: str) -> None:
                    bar.set_postfix_str(status, refresh=False)
                    bar.update(completed - bar.n)

                yield update_bar
        else:
            yield self._create_progress_logger(label, unit, total, initial)

    def _create_progress_logger(self, label: str, unit: str, total: int | None, initial: int) -> ProgressCallback:
        start_time = last_log_time = time.monotonic()

        def log_progress(completed: int, status: str) -> None:
            nonlocal last_log_time
            now = time.monotonic()
            if now - last_log_time < PLAIN_LINE_SECONDS or completed == initial:
                return
            last_log_time, rate = now, (completed - initial) / (now - start_time)
            position = f"{completed:,} {unit}"
            if total:
                position = f"{completed / total:.0%}, {(total - completed) / rate:,.0f} s left"
            self.log_info(f"{label}: {position}, {rate:,.0f} {unit}/s" + (f", {status}" if status else ""))

        return log_progress
