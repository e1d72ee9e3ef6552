"""Turn a chunk of ids into batches, in NumPy.

A batch holds runs of consecutive words from distant regions of the chunk. Adjacent examples share context,
so a run looks each row up once, not once per window. With `r` for the window's radius:

    words    (runs, length + 2r)       the run, with `r` words of context at each end
    centres  (runs, length)            its middle: the centre word of each example
    window   (runs, length, 2r + 1)    1 for each offset from -r to r that is in the example's window, else 0
    noise    (groups, length, neg)     the runs fall into equal groups, which share negatives position by position

Positions without an example have an empty window.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from w2vcli.config.settings import Settings
from w2vcli.corpus.encoded import END_OF_RECORD
from w2vcli.training.chunks import Chunk
from w2vcli.training.sampling import Sampling

BatchArrays = dict[str, NDArray[Any]]

_TILE_SIZE = 32
_MAX_RUN_LENGTH = 32
_DEFAULT_BATCH_SIZE, _MIN_BATCH_SIZE, _MIN_STEPS_PER_EPOCH = 2048, 128, 100
_CLASSIC_RECORDS_PER_BATCH, _CLASSIC_MAX_BATCH_SIZE, _CLASSIC_SKIPGRAM_BATCH_SIZE = 20, 4096, 512
_MAX_VALUES_PER_STEP = 2**26
"""Caps the default batch size when the dimension, window or number of negatives is large."""
_MAX_STEPS_PER_CHUNK, _MAX_VALUES_PER_CHUNK, _MIN_CHUNK_COUNT = 40, 2**26, 60


@dataclass(frozen=True)
class Layout:
    """The shape of every batch in a training run.

    Attributes:
        groups: Number of groups of runs.
        tile: Runs per group. Their examples at one position share a draw of negatives.
        length: Examples per run.
        radius: Maximum number of context words on each side.
        neg: Negatives per example.
    """

    groups: int
    tile: int
    length: int
    radius: int
    neg: int

    @property
    def run_count(self) -> int:
        return self.groups * self.tile

    @property
    def example_count(self) -> int:
        return self.run_count * self.length

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {
            "words": (self.run_count, self.length + 2 * self.radius),
            "centres": (self.run_count, self.length),
            "window": (self.run_count, self.length, 2 * self.radius + 1),
            "noise": (self.groups, self.length, self.neg),
        }


class Batcher:
    """Chooses the batch `layout` and `chunk_tokens` for a corpus, and converts chunks to batches."""

    def __init__(self, sampling: Sampling, token_count: int, record_count: int, worker_count: int = 1) -> None:
        self.sampling, self.settings = sampling, sampling.settings
        settings, kept_tokens = self.settings, token_count * sampling.kept_fraction
        values_per_example = count_values_per_example(settings)
        max_batch_size = _MAX_VALUES_PER_STEP // values_per_example
        if settings.optimizer == "sgd":
            max_batch_size = min(max_batch_size, sampling.get_max_stale_examples(token_count) // worker_count)
        batch_size = settings.batch_size or max(
            1, min(_compute_default_batch_size(settings, kept_tokens, record_count), max_batch_size)
        )
        self.layout = compute_layout(settings, min(batch_size, token_count))
        step_count = min(
            _MAX_STEPS_PER_CHUNK, max(1, _MAX_VALUES_PER_CHUNK // (values_per_example * self.layout.example_count))
        )
        # Weight decay is applied between chunks, so a short run needs small chunks.
        step_count = min(
            step_count, max(4, math.ceil(kept_tokens * settings.epochs / self.layout.example_count / _MIN_CHUNK_COUNT))
        )
        self.chunk_tokens = min(2**22, max(256, int(step_count * self.layout.example_count / sampling.kept_fraction)))

    def make_batches(self, chunk: Chunk) -> BatchArrays:
        """Return all batches of `chunk`, stacked along a new first axis."""
        layout, rng = self.layout, np.random.default_rng(chunk.seed)
        words, before, after = self._sample_windows(chunk, rng)
        examples_per_run = np.bincount(np.flatnonzero(before + after) // layout.length)
        starts = layout.length * np.flatnonzero(examples_per_run)
        if self.settings.is_classic:
            rng.shuffle(starts)
        # Empty runs, which start past the last word, pad the last batch. A batch's runs span the chunk.
        step_count = math.ceil(len(starts) / layout.run_count)
        padded_starts = np.append(starts, np.full(step_count * layout.run_count - len(starts), len(words)))
        starts_by_step = padded_starts.reshape(layout.run_count, step_count).T

        def gather_runs(values: NDArray[Any], margin: int = 0) -> NDArray[Any]:
            padded = np.pad(values, (margin, margin + layout.length))
            return np.lib.stride_tricks.sliding_window_view(padded, layout.length + 2 * margin)[starts_by_step]

        return {
            "words": gather_runs(words, layout.radius),
            "centres": gather_runs(words),
            "window": _make_window_masks(gather_runs(before), gather_runs(after), layout.radius),
            "noise": self._sample_negatives((step_count, *layout.shapes["noise"]), rng),
        }

    def _sample_windows(self, chunk: Chunk, rng: np.random.Generator) -> tuple[NDArray[np.int32], ...]:
        """Return the subsampled ids of `chunk`, flattened, and the number of context words before and after each."""
        ids, settings = chunk.ids, self.settings
        is_end = ids == END_OF_RECORD
        is_centre = ~is_end & (_draw_uint32(rng, ids.shape) <= self.sampling.keep_thresholds[ids])
        # Classic subsampling drops centre words only.
        positions = np.flatnonzero(~is_end if settings.is_classic else is_centre)
        is_centre[:, : chunk.margin] = is_centre[:, ids.shape[1] - chunk.margin :] = False
        is_end[:, 0] = True  # each segment starts a new record
        record_ids = np.cumsum(is_end, dtype=np.int32)[positions]
        lengths = np.bincount(record_ids)
        before = np.arange(len(positions)) - (np.cumsum(lengths) - lengths)[record_ids]
        after = lengths[record_ids] - 1 - before
        min_window_size = settings.window if settings.fixed_window else 1
        window_sizes = rng.integers(min_window_size, settings.window + 1, len(positions)) * is_centre.ravel()[positions]
        return ids.ravel()[positions], *(
            np.minimum(available, window_sizes).astype(np.int32) for available in (before, after)
        )

    def _sample_negatives(self, shape: tuple[int, ...], rng: np.random.Generator) -> NDArray[np.int32]:
        alias_table = self.sampling.alias_table
        rows = rng.integers(len(alias_table), size=shape, dtype=np.int32)
        return np.where(_draw_uint32(rng, shape) <= alias_table[rows, 0], rows, alias_table[rows, 1].view(np.int32))


def _compute_default_batch_size(settings: Settings, kept_tokens: float, record_count: int) -> int:
    if not settings.is_classic:
        return int(min(_DEFAULT_BATCH_SIZE, max(_MIN_BATCH_SIZE, kept_tokens / _MIN_STEPS_PER_EPOCH)))
    if settings.is_skipgram:
        return _CLASSIC_SKIPGRAM_BATCH_SIZE
    return min(_CLASSIC_MAX_BATCH_SIZE, math.ceil(_CLASSIC_RECORDS_PER_BATCH * kept_tokens / record_count))


def compute_layout(settings: Settings, batch_size: int) -> Layout:
    """Return the largest layout with at most `batch_size` examples. Classic examples share no run or negatives."""
    if settings.is_classic:
        return Layout(batch_size, 1, 1, settings.window, settings.neg)
    tile = min(_TILE_SIZE, batch_size)
    groups = math.ceil(batch_size // tile / _MAX_RUN_LENGTH)
    return Layout(groups, tile, batch_size // tile // groups, settings.window, settings.neg)


def count_values_per_example(settings: Settings) -> int:
    """Return the number of values in one example's rows and masks, a proxy for its time and memory."""
    window_width = 2 * settings.window + 1
    rows = window_width + settings.neg if settings.is_classic else 2 + (window_width + settings.neg) / _TILE_SIZE
    return int(rows * settings.dim * (3 if settings.optimizer == "adam" else 1)) + window_width * settings.neg


def _make_window_masks(before: NDArray[np.int32], after: NDArray[np.int32], radius: int) -> NDArray[np.float32]:
    prefix_masks = np.tri(radius + 1, 2 * radius + 1, -1, np.float32)
    right_masks = np.roll(prefix_masks, radius + 1, axis=1)
    return right_masks[:, ::-1].take(before, axis=0) + right_masks.take(after, axis=0)


def _draw_uint32(rng: np.random.Generator, shape: tuple[int, ...]) -> NDArray[np.uint32]:
    return rng.integers(2**32, size=shape, dtype=np.uint32)
