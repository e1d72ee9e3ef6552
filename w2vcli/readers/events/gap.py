"""Parse the `gap` option, and check it against the kind of values in the time column."""

import math
import re
from contextlib import suppress
from typing import NamedTuple

from w2vcli.errors import UsageError
from w2vcli.messages import Option

_GAP = Option("gap")
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}


class Gap(NamedTuple):
    """`length` is in seconds if `has_unit`, and otherwise in the column's own units."""

    length: float
    has_unit: bool

    def check_unit(self, column_name: str | None, is_numeric: bool) -> None:
        """Raise UsageError unless the gap has a unit exactly when the column holds timestamps."""
        if self.has_unit and is_numeric:
            raise UsageError(
                f"The column {column_name!r} holds plain numbers.",
                t"Give {_GAP} in its own units: {self.length:.15g} if they are seconds, or {self.length * 1000:.15g} "
                t"if they are milliseconds.",
            )
        if not self.has_unit and not is_numeric:
            raise UsageError(
                f"The column {column_name!r} holds timestamps.", t"Give {_GAP} a unit, as in 90s, 30m, 2h or 1d."
            )


def parse_gap(value: str | float) -> Gap:
    number, unit = re.findall(r"(?s)^(.*?)([a-z]*)$", str(value).strip())[0]
    with suppress(ValueError, KeyError):
        if 0 <= (length := float(number) * (_SECONDS[unit] if unit else 1)) < math.inf:
            return Gap(length, bool(unit))
    raise UsageError(t"{_GAP} must be a duration, such as 90s, 30m, 2h or 1d, or a plain number, not {value!r}.")
