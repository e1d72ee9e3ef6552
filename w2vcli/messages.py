"""Messages that refer to options as data, so that the command line shows `--min-count` and Python `min_count`."""

from collections.abc import Iterator
from string.templatelib import Template, convert
from typing import NamedTuple

_SHORT_FLAGS = {"k": "-k", "model": "-m", "n": "-n", "output": "-o"}


class Option(NamedTuple):
    """A reference to an option by its Python keyword, optionally with a value."""

    name: str
    value: object = None

    def format_flag(self) -> str:
        """Return the option as typed in a shell: `--force`, `--no-header` or `--format edges`."""
        flag = _SHORT_FLAGS.get(self.name) or "--" + ("no-" if self.value is False else "") + self.name.replace(
            "_", "-"
        )
        return flag if self.value is None or isinstance(self.value, bool) else f"{flag} {self.value}"

    def format_keyword(self) -> str:
        """Return the option as typed in Python: `force=True`, `header=False` or `format='edges'`."""
        return f"`{self.name}`" if self.value is None else f"`{self.name}={self.value!r}`"


type MessageLike = str | Template | Message


class Message:
    """Text and `Option` references, built from a template string such as `t"Lower {Option('min_count')}."`.

    An interpolated template, message or error keeps its options, and a list of options is joined with commas. Any
    other value is formatted as in an f-string, so a user's text is never taken for an option.
    """

    def __init__(self, *sources: MessageLike) -> None:
        self.parts = tuple(part for source in sources for part in _flatten(source))

    @property
    def options(self) -> list[str]:
        """The keywords of the referenced options, in order, without duplicates."""
        return list(dict.fromkeys(part.name for part in self.parts if isinstance(part, Option)))

    def format_for_cli(self) -> str:
        return "".join(part if isinstance(part, str) else part.format_flag() for part in self.parts)

    def __str__(self) -> str:
        return "".join(part if isinstance(part, str) else part.format_keyword() for part in self.parts)

    def __repr__(self) -> str:
        return repr(str(self))

    def __bool__(self) -> bool:
        return any(self.parts)


def _flatten(value: object, conversion: str | None = None, format_spec: str = "") -> Iterator[str | Option]:
    if isinstance(value, Option):
        yield value
    elif isinstance(value, Template):
        for part in value:
            yield from [part] if isinstance(part, str) else _flatten(part.value, part.conversion, part.format_spec)
    elif isinstance(message := getattr(value, "message", value), Message):
        yield from message.parts
    elif isinstance(value, list) and value and all(isinstance(item, Option) for item in value):
        for index, option in enumerate(value):
            yield from [", ", option] if index else [option]
    else:
        yield format(convert(value, conversion), format_spec)  # type: ignore[arg-type]
