"""Draw how the use of words differs along a sequence of groups, such as years."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from matplotlib.figure import Figure
from wcwidth import wcswidth

from w2vcli.plotting.drawing import create_figure, truncate_label
from w2vcli.plotting.fonts import select_fonts

_MAX_ANNOTATED_GROUPS = 12
_COLOUR = "#1f5fa8"


class GroupPoint(Protocol):
    @property
    def group(self) -> str: ...
    @property
    def records(self) -> int: ...
    @property
    def neighbours(self) -> list[str]: ...
    @property
    def distance(self) -> float | None: ...


def draw_timelines(timelines: dict[str, Sequence[GroupPoint]], font: str | None) -> Figure:
    """Draw a panel for each word: each group's distance from the others, above its record count and neighbours."""
    group_count = len(next(iter(timelines.values())))
    ticks = range(0, group_count, -(-group_count // _MAX_ANNOTATED_GROUPS))
    annotated = [points[tick] for points in timelines.values() for tick in ticks]
    texts = [*timelines, *(text for point in annotated for text in (point.group, *point.neighbours))]
    labels, families = select_fonts(list(map(truncate_label, texts)), font)
    label_of = dict(zip(texts, labels, strict=True))
    column_inches = 0.2 + 0.075 * max(12, *map(wcswidth, labels))
    max_distance = max(point.distance or 0.05 for points in timelines.values() for point in points)
    with create_figure() as figure:
        figure.set_size_inches(max(6.4, 1 + column_inches * len(ticks)), 3.4 * len(timelines))
        figure.set_layout_engine("constrained")
        for axes, (word, points) in zip(figure.subplots(len(timelines), squeeze=False)[:, 0], timelines.items()):  # noqa: B905
            axes.plot([np.nan if point.distance is None else point.distance for point in points], "o-", color=_COLOUR)
            axes.set(xlim=(-0.5, group_count - 0.5), ylim=(0, 1.1 * max_distance), ylabel="distance from\nother groups")
            axes.set_title(label_of[word], loc="left", family=families, parse_math=False, fontsize=14)
            annotations = [
                "\n".join(
                    [label_of[point.group], f"n = {point.records:,}", *map(label_of.__getitem__, point.neighbours)]
                )
                for point in map(points.__getitem__, ticks)
            ]
            axes.set_xticks(ticks, annotations, family=families, parse_math=False)
            axes.spines[["top", "right"]].set_visible(False)
            axes.grid(axis="y", alpha=0.3)
    return figure
