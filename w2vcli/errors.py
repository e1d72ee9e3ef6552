"""The exceptions that the public API raises."""

from w2vcli.messages import Message, MessageLike


class W2VError(Exception):
    """A job failed for a reason that the user can fix.

    `str(error)` names options by their Python keywords. The command line prints the same error with flags.

    Attributes:
        cause: What went wrong.
        hint: How to fix it. Empty if the cause already says so.
        option: The keyword of the first option that the error refers to, or None.
    """

    def __init__(self, cause: MessageLike, hint: MessageLike = "") -> None:
        self.cause, self.hint = Message(cause), Message(hint)
        super().__init__(self.cause, *[self.hint] * bool(self.hint))

    @property
    def message(self) -> Message:
        return Message(self.cause, " ", self.hint) if self.hint else self.cause

    @property
    def option(self) -> str | None:
        return next(iter(self.message.options), None)

    def __str__(self) -> str:
        return str(self.message)


class UsageError(W2VError, ValueError):
    """An option has an invalid value, or conflicts with another option."""


class MissingPackageError(W2VError, ModuleNotFoundError):
    """A feature needs a package that is not installed. `name` is its top-level module."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped training after a checkpoint was written."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.signal_number = signal_number
