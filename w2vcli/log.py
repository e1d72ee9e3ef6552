"""Log messages. They go to the `w2vcli` logger, or to standard error in a program that has not configured logging."""

import logging
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from w2vcli.messages import Message, MessageLike

LOGGER = logging.getLogger("w2vcli")

# A Path shortens `scheme://` to `scheme:/`, and a password after either may contain spaces. Help text says PASSWORD.
_CREDENTIALS = re.compile(
    r"(?<=\w\w)(://?)(?!/|USER:PASSWORD@)(?:[^\s:/@]{0,200}:(?!\d+\b)[^@]{0,200}@)?(?:\S{0,1000}@|(?<=@))"
    r"|(?<=\w):(?!/|PASSWORD@)\S{1,200}@"
)
_SECRET_OPTION = re.compile(r"([?&;]\w{0,40}(?:password|secret|token|properties)=)[^\s&]+", re.IGNORECASE)


def escape_control_characters(text: str) -> str:
    """Return `text` with non-printable characters escaped, so that a terminal does not interpret them."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def redact_credentials(message: str) -> str:
    """Return `message` without the credentials of any URI in it, even if they are not percent-encoded."""
    message = _CREDENTIALS.sub(lambda match: f"{match[1] or ':'}***@", message) if "@" in message else message
    return _SECRET_OPTION.sub(r"\1***", message)


class _SanitizedMessage(Message):
    """Sanitized when formatted, so that no handler receives credentials or control characters."""

    def format_for_cli(self) -> str:
        return escape_control_characters(redact_credentials(super().format_for_cli()))

    def __str__(self) -> str:
        return escape_control_characters(redact_credentials(super().__str__()))


def log_message(level: int, message: MessageLike) -> None:
    if LOGGER.hasHandlers():
        LOGGER.log(level, _SanitizedMessage(message), stacklevel=3)
    elif level >= LOGGER.level:  # `logging.lastResort` would drop INFO
        _print_to_stderr(str(_SanitizedMessage(message)))


@contextmanager
def log_for_cli() -> Iterator[None]:
    """Within the block, print each message to standard error only, with options formatted as flags."""
    handler, level, propagate = _CliHandler(), LOGGER.level, LOGGER.propagate
    LOGGER.addHandler(handler)
    LOGGER.setLevel(logging.INFO)
    LOGGER.propagate = False  # TensorFlow and Ray may add root handlers
    try:
        yield
    finally:
        LOGGER.removeHandler(handler)
        LOGGER.setLevel(level)
        LOGGER.propagate = propagate


class _CliHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _print_to_stderr(record.msg.format_for_cli() if isinstance(record.msg, Message) else record.getMessage())


def _print_to_stderr(line: str) -> None:
    with suppress(OSError):  # a closed terminal must not end a run
        print(line, file=sys.stderr, flush=True)
