"""Split a run into chunks. A chunk depends only on its index and the seed, which makes resuming exact."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from w2vcli.config.settings import Settings
from w2vcli.corpus.encoded import EncodedCorpus

_MAX_SEGMENT_TOKENS = 32_768
_MIN_SEGMENTS_PER_CHUNK = 16
_MAX_DECAY_PER_STEP = 0.25


@dataclass(frozen=True)
class Chunk:
    """The input of one `Engine.train` call. Each row of `ids` is a segment: consecutive word ids of the corpus.

    The `margin` ids at each end of a row belong to other segments, and serve only as context. The rest are centre
    words here, and in no other chunk of the epoch. The learning rate falls from `rate` to `final_rate`.
    """

    ids: NDArray[np.int32]
    margin: int
    seed: int
    rate: float
    final_rate: float


class Schedule:
    """The chunks of all epochs, in order, each of at most about `chunk_tokens` tokens.

    A resumed run passes its own `chunk_count`, so that its chunks are those of the uninterrupted run.
    Segments and chunks go round-robin to `partition_count` partitions, so that each replica reads only its own.
    """

    def __init__(
        self,
        corpus: EncodedCorpus,
        settings: Settings,
        chunk_tokens: int,
        chunk_count: int | None = None,
        partition_count: int = 1,
    ) -> None:
        self.corpus, self.settings, self._partition_count = corpus, settings, partition_count
        self.chunks_per_epoch = (
            chunk_count // settings.epochs
            if chunk_count
            else partition_count * math.ceil(corpus.length / chunk_tokens / partition_count)
        )
        self.chunk_count = self.chunks_per_epoch * settings.epochs
        tokens_per_chunk = math.ceil(corpus.length / self.chunks_per_epoch)
        self._segments_per_chunk = max(_MIN_SEGMENTS_PER_CHUNK, math.ceil(tokens_per_chunk / _MAX_SEGMENT_TOKENS))
        self._segment_stride = math.ceil(tokens_per_chunk / self._segments_per_chunk)
        self._margin = 8 * settings.window  # subsampling removes words from the margin too
        self.segment_length = self._segment_stride + 2 * self._margin

    def read_chunk(self, chunk_index: int) -> Chunk:
        epoch, index_in_epoch = divmod(chunk_index, self.chunks_per_epoch)
        index_in_partition, partition = divmod(index_in_epoch, self._partition_count)
        partition_starts = self.get_segment_starts(partition)
        starts = [partition_starts[segment] for segment in self._get_segment_indices(epoch, index_in_partition)]
        seed = np.random.SeedSequence([self.settings.seed, epoch, index_in_epoch, 1]).generate_state(1, np.uint64)[0]
        rates = self.get_learning_rate(chunk_index), self.get_learning_rate(chunk_index + 1)
        return Chunk(self.corpus.read(starts, self.segment_length), self._margin, int(seed >> np.uint64(1)), *rates)

    def get_segment_starts(self, partition: int) -> range:
        """Return the corpus offset of each segment of `partition`, margin included."""
        end = self.chunks_per_epoch * self._segments_per_chunk * self._segment_stride
        return range(-self._margin, end - self._margin, self._segment_stride)[partition :: self._partition_count]

    def get_decay_schedule(self) -> dict[int, float]:
        """Return the weight decay factor to apply to the input matrix before a chunk, by chunk index.

        Its steps are densest early in the run, where the learning rate is highest.
        """
        step_count, factors = math.ceil(self.settings.decay / _MAX_DECAY_PER_STEP), dict[int, float]()
        for step in range(step_count):
            chunk_index = max(1, int(self.chunk_count * (1 - math.sqrt(1 - (step + 0.5) / step_count))))
            factors[chunk_index] = factors.get(chunk_index, 1.0) * math.exp(-self.settings.decay / step_count)
        return factors

    def get_learning_rate(self, chunk_index: int) -> float:
        """Return the rate at the start of a chunk. It is constant for Adam, and otherwise falls linearly to 0."""
        return self.settings.lr * (1.0 if self.settings.optimizer == "adam" else 1 - chunk_index / self.chunk_count)

    def _get_segment_indices(self, epoch: int, index_in_partition: int) -> list[int]:
        segment_count, first_position = len(self.get_segment_starts(0)), index_in_partition * self._segments_per_chunk
        offset, stride = _draw_permutation(self.settings.seed, epoch, segment_count)
        positions = range(first_position, first_position + self._segments_per_chunk)
        return [(offset + stride * position) % segment_count for position in positions]


@lru_cache
def _draw_permutation(seed: int, epoch: int, segment_count: int) -> tuple[int, int]:
    """Return an epoch's offset and stride. The stride is coprime to `segment_count`, so it visits each segment once."""
    random = np.random.default_rng([seed, epoch])
    offset, stride = int(random.integers(segment_count)), int(segment_count * random.uniform(0.61, 0.63))
    while math.gcd(stride, segment_count) != 1:
        stride += 1
    return offset, stride
