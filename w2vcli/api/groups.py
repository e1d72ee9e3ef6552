"""Compare groups of records, and write the picture of that comparison."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from w2vcli.analysis.groups.comparison import GroupDifference
from w2vcli.errors import UsageError
from w2vcli.inference.lookup import Word
from w2vcli.io.output import open_output
from w2vcli.messages import Option
from w2vcli.paths import StrPath

_MAX_PLOTTED_WORDS = 12


def compare_and_plot(
    compare: Callable[[], list[GroupDifference]],
    words: Sequence[Word],
    file: StrPath,
    font: StrPath | None,
    force: bool,
) -> list[GroupDifference]:
    """Return the result of `compare`, and draw it in `file`, which is validated before the corpus is read."""
    if not 0 < len(words) <= _MAX_PLOTTED_WORDS:
        raise UsageError(t"{Option('output')} draws 1 to {_MAX_PLOTTED_WORDS} words, but got {len(words)}.")
    with open_output(Path(file), ("pdf", "png", "svg"), force=force) as output:
        differences = compare()
        from w2vcli.plotting.drawing import write_figure
        from w2vcli.plotting.timelines import draw_timelines

        figure = draw_timelines({row.word: row.groups for row in differences}, os.fspath(font) if font else None)
        write_figure(figure, output.file, output.format)
    return differences
