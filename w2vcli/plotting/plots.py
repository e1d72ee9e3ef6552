"""Select the words of a plot, and validate the request before Matplotlib is imported."""

import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from w2vcli.errors import UsageError, W2VError
from w2vcli.inference.keyed_vectors import KeyedVectors
from w2vcli.inference.lookup import Terms, Word
from w2vcli.io.label_files import read_labels
from w2vcli.io.output import open_output
from w2vcli.io.tables import TableOptions
from w2vcli.messages import Option
from w2vcli.model.model import TrainedModel
from w2vcli.model.vector_math import l2_normalize
from w2vcli.paths import StrPath
from w2vcli.plotting.projection import project_pca, project_tsne
from w2vcli.search.ranking import top_k_indices

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Labels = StrPath | Mapping[Any, Any]

_DEFAULT_NEIGHBOUR_COUNT, _DEFAULT_WORD_COUNT = 10, 150
_MAX_ANNOTATED_POINTS, _MAX_POINTS = 500, 10_000


def save_plot(draw: Callable[[], Figure], file: StrPath | None, force: bool) -> Figure:
    """Return the figure from `draw`, and write it to `file` if there is one. `file` is validated before drawing."""
    if file is None:
        return draw()
    if not isinstance(file, str | os.PathLike):
        raise UsageError("A plot's first argument is its file.", "Without one, write plot(words=...).")
    with open_output(Path(file), ("pdf", "png", "svg"), force=force) as output:
        figure = draw()
        from w2vcli.plotting.drawing import write_figure

        write_figure(figure, output.file, output.format)
    return figure


def plot_words(
    keyed_vectors: KeyedVectors,
    words: Sequence[Word],
    n: int | None,
    projection: str,
    word_labels: Mapping[str, str],
    font: StrPath | None,
) -> Figure:
    """Plot `words`, each with `n` neighbours, or else the `n` most frequent words (of `word_labels`, if any)."""
    query_words = list(dict.fromkeys(_find_vocabulary_word(word, keyed_vectors) or str(word) for word in words))
    if query_words:
        n = _DEFAULT_NEIGHBOUR_COUNT if n is None else n
        _validate_word_count(min(len(keyed_vectors.flat_index), len(query_words) * (n + 1)), _MAX_ANNOTATED_POINTS)
        groups = _assign_groups(keyed_vectors, query_words, n)
    else:
        groups = dict.fromkeys(_select_frequent_words(keyed_vectors, list(word_labels), n), 0)
    plotted_words = list(groups)
    points = (project_tsne if projection == "tsne" else project_pca)(
        l2_normalize(keyed_vectors.get_vectors(plotted_words)[0])
    )
    from w2vcli.plotting.drawing import MAX_GROUP_COUNT, Scatter, draw_words

    label_counts = Counter(word_labels[word] for word in plotted_words if word in word_labels)
    legend = sorted(label for label, _ in label_counts.most_common(MAX_GROUP_COUNT))
    if word_labels:
        groups = {
            word: legend.index(word_labels[word]) if word_labels.get(word) in legend else -1 for word in plotted_words
        }
    annotations = plotted_words if len(plotted_words) <= _MAX_ANNOTATED_POINTS else []
    scatter = Scatter(points, list(groups.values()), annotations, len(query_words), legend)
    return draw_words(scatter, os.fspath(font) if font else None)


def plot_loss(model: TrainedModel) -> Figure:
    if not model.history.loss:
        raise W2VError("These vectors were not trained by `w2v train`, so they have no loss curve.")
    from w2vcli.plotting.drawing import draw_loss

    return draw_loss(model.history.loss)


def _assign_groups(keyed_vectors: KeyedVectors, query_words: list[str], n: int) -> dict[str, int]:
    """Map each of `query_words`, and its `n` neighbours, to the index of the nearest query word."""
    groups = {word: group for group, word in enumerate(query_words)}
    neighbour_lists = keyed_vectors.find_similar([Terms([word], []) for word in query_words], n) if n else []
    for _, group, word in sorted(
        (-score, group, word) for group, matches in enumerate(neighbour_lists) for word, score in matches
    ):
        groups.setdefault(word, group)
    return groups


def _select_frequent_words(keyed_vectors: KeyedVectors, labelled_words: list[str], n: int | None) -> list[str]:
    """Return the `n` most frequent words, of `labelled_words` if any. Those need no annotation, so more are allowed."""
    rows = (
        np.sort(list(map(keyed_vectors.lookup.get_row, labelled_words)))
        if labelled_words
        else np.arange(len(keyed_vectors.flat_index))
    )
    n = min(len(rows), n or (_MAX_POINTS if labelled_words else _DEFAULT_WORD_COUNT))
    _validate_word_count(n, _MAX_POINTS if labelled_words else _MAX_ANNOTATED_POINTS)
    return list(map(keyed_vectors.model.vocabulary.get_word, rows[top_k_indices(keyed_vectors.counts[rows], n)]))


def resolve_word_labels(keyed_vectors: KeyedVectors, labels: Labels, options: TableOptions) -> dict[str, str]:
    """Return the first label of each vocabulary word in `labels`: a mapping, or a file that is read with `options`."""
    if not isinstance(labels, Mapping):
        labels = {word: row_labels[0] for word, row_labels in reversed(read_labels(Path(labels), options))}
    word_labels = {
        vocabulary_word: str(label)
        for word, label in labels.items()
        if (vocabulary_word := _find_vocabulary_word(word, keyed_vectors))
    }
    if not word_labels:
        raise W2VError("No labelled word is in the vocabulary.", "Each row must be a word followed by its label.")
    return word_labels


def _find_vocabulary_word(word: Word, keyed_vectors: KeyedVectors) -> str | None:
    row = keyed_vectors.lookup.find(str(word))
    return None if row is None else keyed_vectors.model.vocabulary.get_word(row)


def _validate_word_count(word_count: int, max_count: int) -> None:
    if word_count > max_count:
        raise UsageError(
            f"A plot shows up to {max_count:,} words, not {word_count:,}.",
            t"Lower {Option('n')}, or use `w2v export --format projector`.",
        )
