"""Draw word scatter plots and the loss curve."""

import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import textalloc
from matplotlib import colormaps, colors, style
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator
from wcwidth import wcswidth

from w2vcli.io.plot_signatures import PLOT_CREATOR
from w2vcli.log import escape_control_characters
from w2vcli.plotting.fonts import select_fonts
from w2vcli.plotting.projection import Points

_COLOURS = ["#1f5fa8", "#c2491d", "#20794d", "#8445a6", "#946b00", "#b8326e", "#0f7c8a", "#333333"]
_COLOURS += [colors.to_hex(colormaps["tab20b"](shade)) for shade in (2, 6, 10, 14, 18, 0, 4, 8, 12, 16)]
_UNGROUPED_COLOUR = "#999999"
MAX_GROUP_COUNT = len(_COLOURS)
_POINTS_PER_INCH, _PNG_DPI = 72, 144
_MAX_LABEL_LENGTH = 24
_LABEL_FONT_SIZE, _QUERY_FONT_SIZE = 10, 13
_CELL_WIDTH, _CELL_HEIGHT = 6, 13
"""The size of a Latin letter, in points. A Chinese character takes two cells."""
_PAGE_TO_LABEL_AREA_RATIO = 9
_MIN_PAGE_SIZE = np.array([576.0, 384.0])
_STYLE: Any = ["default", {"svg.hashsalt": "w2v"}]
"""Matplotlib's defaults, as a user's own style might send the labels through TeX."""

_METADATA = {
    "pdf": {"Creator": PLOT_CREATOR, "CreationDate": None},
    "png": {"Software": PLOT_CREATOR},
    "svg": {"Creator": PLOT_CREATOR, "Date": None},
}


class NotebookFigure(Figure):
    def _repr_png_(self) -> bytes:
        """Return the PNG that a notebook displays, without pyplot."""
        self.savefig(png := io.BytesIO(), format="png")
        return png.getvalue()


class Scatter(NamedTuple):
    points: Points
    groups: Sequence[int]
    """The colour index of each point, or -1 for grey."""
    labels: Sequence[str]
    """The annotations of the first points."""
    query_count: int
    """The number of leading `labels` to highlight."""
    legend: Sequence[str]
    """The name of each colour index. Empty for no legend."""


def draw_words(scatter: Scatter, font: str | None) -> Figure:
    texts, families = select_fonts(list(map(truncate_label, [*scatter.labels, *scatter.legend])), font)
    labels, legend = texts[: len(scatter.labels)], texts[len(scatter.labels) :]
    colours = [_COLOURS[group % MAX_GROUP_COUNT] if group >= 0 else _UNGROUPED_COLOUR for group in scatter.groups]
    with create_figure() as figure:
        axes, positions = _create_axes(figure, scatter.points, labels, legend)
        axes.scatter(positions[:, 0], positions[:, 1], s=12 if len(positions) < 1000 else 6, c=colours, linewidths=0)
        if labels:
            _draw_labels(axes, positions, labels, colours, scatter.query_count, families)
        if legend:
            handles = [Line2D([], [], color=colour, marker="o", linestyle="") for colour in _COLOURS[: len(legend)]]
            legend_box = figure.legend(handles, legend, loc="center right", frameon=False, prop={"family": families})
            for text in legend_box.get_texts():
                text.set_parse_math(False)
    return figure


def truncate_label(label: str) -> str:
    return escape_control_characters(label if len(label) <= _MAX_LABEL_LENGTH else label[: _MAX_LABEL_LENGTH - 1] + "…")


def _create_axes(figure: Figure, points: Points, labels: list[str], legend: list[str]) -> tuple[Axes, Points]:
    """Resize `figure` to fit `labels` and `legend`. Return its axes, measured in points, and `points` on them."""
    area = sum(wcswidth(label) + 1 for label in labels) * _CELL_WIDTH * _CELL_HEIGHT
    page = _MIN_PAGE_SIZE * max(1, np.sqrt(_PAGE_TO_LABEL_AREA_RATIO * area / _MIN_PAGE_SIZE.prod()))
    width = page[0] + max((50 + wcswidth(label) * _CELL_WIDTH for label in legend), default=0)
    figure.set_size_inches(width / _POINTS_PER_INCH, page[1] / _POINTS_PER_INCH)
    axes = figure.add_axes((0, 0, page[0] / width, 1), xlim=(0, page[0]), ylim=(0, page[1]))
    axes.set_axis_off()
    centred = points - (points.min(axis=0) + points.max(axis=0)) / 2
    return axes, page / 2 + centred / np.maximum(np.ptp(points, axis=0), 1e-6) * (page - [120, 70])


def _draw_labels(
    axes: Axes, positions: Points, labels: list[str], colours: list[str], query_count: int, font_families: list[str]
) -> None:
    point_fraction = 1 / axes.get_xlim()[1]  # textalloc measures distances in page widths
    x, y = positions[: len(labels)].T
    allocation: Any = textalloc.allocate(
        axes,
        x,
        y,
        labels,
        x_scatter=x,
        y_scatter=y,
        textsize=[_QUERY_FONT_SIZE] * query_count + [_LABEL_FONT_SIZE] * (len(labels) - query_count),
        textcolor=colours[: len(labels)],
        family=font_families,
        parse_math=False,
        linecolor="#aaaaaa",
        linewidth=0.5,
        margin=3 * point_fraction,
        min_distance=4 * point_fraction,
        max_distance=0.5,  # when many words share one position
        nbr_candidates=2000,
    )
    texts = allocation[2]
    for text, colour in zip(texts[:query_count], colours, strict=False):
        text.set(color="white", bbox={"boxstyle": "round,pad=0.15", "color": colour})
    for text in texts[query_count:]:  # hides the lines that pass behind
        text.set_bbox({"boxstyle": "square,pad=0", "facecolor": "white", "linewidth": 0})


def draw_loss(loss: Sequence[float]) -> Figure:
    with create_figure() as figure:
        figure.set_layout_engine("constrained")
        axes = figure.add_subplot(xlabel="epoch", ylabel="mean loss")
        axes.plot(range(1, len(loss) + 1), loss, color=_COLOURS[0], marker="o" if len(loss) <= 60 else "", markersize=4)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.3)
    return figure


def write_figure(figure: Figure, file: BinaryIO, format: str) -> None:
    """Write `figure` as pdf, png or svg, with embedded glyphs and without a timestamp."""
    with style.context(_STYLE):
        figure.savefig(file, format=format, metadata=_METADATA[format])


@contextmanager
def create_figure() -> Iterator[Figure]:
    with style.context(_STYLE):
        figure = NotebookFigure(figsize=(6.4, 4), dpi=_PNG_DPI)
        FigureCanvasAgg(figure)
        yield figure
