"""Divide a map's points into the groups of a legend."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_MAX_CATEGORIES = 100
_MAX_NUMERIC_CATEGORIES, _BIN_COUNT = 20, 7
_NO_VALUE, _OTHER_VALUES = "(none)", "(other)"


class Legend(NamedTuple):
    """One way to colour a map.

    Attributes:
        title: What the groups are.
        names: The name of each group.
        groups: Each point's index into `names`.
        colour_count: The number of leading groups that get a colour. The others are grey.
        is_ordered: Whether the groups are ascending ranges of a number.
    """

    title: str
    names: list[str]
    groups: list[int]
    colour_count: int
    is_ordered: bool = False


def create_legend(title: str, values: Sequence[str]) -> Legend:
    """Return the legend for each point's value, or "" for none. Many distinct numbers are divided at quantiles."""
    counts = Counter(filter(None, values))
    ranges = _assign_ranges(counts) if len(counts) > _MAX_NUMERIC_CATEGORIES else None
    if ranges:
        names, group_indices = ranges
    else:
        names = [name for name, _ in counts.most_common(_MAX_CATEGORIES)]
        group_indices = {name: index for index, name in enumerate(names)}
    colour_count = len(names)
    if len(group_indices) < len(counts):
        names.append(_OTHER_VALUES)
    if not all(values):
        group_indices[""] = len(names)
        names.append(_NO_VALUE)
    groups = [group_indices.get(value, colour_count) for value in values]
    return Legend(title, names, groups, colour_count, bool(ranges))


def _assign_ranges(counts: Counter[str]) -> tuple[list[str], dict[str, int]] | None:
    """Return the names of ranges with similar counts, and each value's range, or None unless all are numbers."""
    try:
        values = sorted(counts, key=float)
    except ValueError:
        return None
    if not np.isfinite(list(map(float, values))).all():
        return None
    value_counts = np.array([counts[value] for value in values])
    quantiles = _BIN_COUNT * (value_counts.cumsum() - value_counts) // value_counts.sum()
    _, starts, bins = np.unique(quantiles, return_index=True, return_inverse=True)
    bounds = zip(starts, [*starts[1:] - 1, len(values) - 1], strict=True)
    names = [values[first] if first == last else f"{values[first]} to {values[last]}" for first, last in bounds]
    return names, dict(zip(values, bins.tolist(), strict=True))
