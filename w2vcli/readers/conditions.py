"""Parse the expressions of the `where` option."""

import re
from typing import NamedTuple

from w2vcli.errors import UsageError
from w2vcli.messages import Option

_EXPRESSION = re.compile(r"""\s*("[^"]+"|'[^']+'|[^=!<>]+?)\s*(==?|!=|<=|>=|<|>)\s*(?![\s=<>])(.*?)\s*""", re.DOTALL)
_QUOTED = re.compile(r""""([^"]*)"|'([^']*)'""")
_COMPOUND = re.compile(r"(?i)(?:\s(?:and|or)\s|&&|\|\||\s[&|]\s)\s*[\w.]+\s*[=!<>]")


class Condition(NamedTuple):
    """A comparison of `column` with `value`. A value that `is_quoted` is text, even if it looks like a number."""

    expression: str
    column: str
    operator: str
    value: str
    is_quoted: bool

    @property
    def is_ordering(self) -> bool:
        return self.operator not in ("=", "!=")


def parse_condition(expression: str) -> Condition:
    """Parse an expression such as `year>=2020`. Raises UsageError if it is not exactly one comparison."""
    option = Option("where")
    if not (match := _EXPRESSION.fullmatch(expression)) or not match[1].strip():
        raise UsageError(
            t"{option} must be a column, one of = != < <= > >=, and a value, not {expression!r}.",
            "Write it as in 'year>=2020', with the quotes in a shell.",
        )
    column, operator, value = match.groups()
    is_quoted = bool(_QUOTED.fullmatch(value))
    if not is_quoted and _COMPOUND.search(value):
        raise UsageError(
            t"{option} takes one comparison, not {expression!r}.",
            t"Repeat {option} for conditions that must all hold, or quote the value.",
        )
    column = column[1:-1] if _QUOTED.fullmatch(column) else column
    condition = Condition(
        expression, column, operator.replace("==", "="), value[1:-1] if is_quoted else value, is_quoted
    )
    if condition.is_ordering and not condition.value:
        raise UsageError(t"{option} {expression!r} has no value to compare with.", "Add one after the operator.")
    return condition
