"""How a run is partitioned on the GPU: block and chunk sizes, and the number of concurrent programs."""

import math
from dataclasses import dataclass
from typing import Any

from triton import next_power_of_2

from w2vcli.config.settings import Settings
from w2vcli.engines.gpu.tiles import GROUP_SIZE, GROUPS_PER_TILE, TILE_SIZE
from w2vcli.errors import UsageError
from w2vcli.messages import Option
from w2vcli.training.engine import EngineConfig
from w2vcli.training.sampling import MIN_SEQUENTIAL_STEPS

LIMITS = {"window": 30, "neg": 128}
"""A tile must fit in a multiprocessor's shared memory."""
TILES_PER_BLOCK = 16

_PROGRAMS_PER_MULTIPROCESSOR = 2  # as many as its registers hold
_MIN_STEPS_PER_EPOCH = 32  # like MIN_SEQUENTIAL_STEPS, for one epoch
_MIN_CHUNK_COUNT = 64  # weight decay is applied between chunks
_MIN_CHUNK_TOKENS, _MAX_CHUNK_TOKENS = 2**12, 2**20
_MAX_WORKERS, _TOKENS_PER_WORKER = 4, 2**16
_MAX_BLOCK_ELEMENTS = 8192  # in a block of the longest row list
_MIN_MATMUL_SIZE = 16  # each dimension must also be a power of two
_FUSION_OPTIONS = {"enable_fp_fusion": True}  # Triton warns unless this is explicit


def check_limits(settings: Settings) -> None:
    for name, limit in LIMITS.items():
        if getattr(settings, name) > limit:
            raise UsageError(
                t"The gpu engine supports {Option(name)} up to {limit}, got {getattr(settings, name)}.",
                t"Lower it, or pass {Option('engine', 'cpu')}.",
            )


@dataclass(frozen=True)
class LaunchConfig:
    """`program_count` Triton programs train concurrently, each on one tile at a time."""

    settings: Settings
    program_count: int
    chunk_tokens: int
    worker_count: int

    @classmethod
    def from_config(cls, config: EngineConfig, multiprocessor_count: int) -> LaunchConfig:
        epochs, examples_per_epoch = config.settings.epochs, config.token_count * config.sampling.kept_fraction
        stale_examples = min(
            examples_per_epoch * epochs / MIN_SEQUENTIAL_STEPS, examples_per_epoch / _MIN_STEPS_PER_EPOCH
        )
        stale_examples = min(stale_examples, config.sampling.get_max_stale_examples(config.token_count))
        program_count = min(int(stale_examples / TILE_SIZE.value), _PROGRAMS_PER_MULTIPROCESSOR * multiprocessor_count)
        chunk_tokens = max(
            _MIN_CHUNK_TOKENS,
            min(_MAX_CHUNK_TOKENS, config.token_count, config.token_count * epochs // _MIN_CHUNK_COUNT),
        )
        worker_count = min(config.threads, _MAX_WORKERS, chunk_tokens // _TOKENS_PER_WORKER)
        return cls(config.settings, max(1, program_count), chunk_tokens, max(1, worker_count))

    @property
    def stale_examples(self) -> int:
        return self.program_count * TILE_SIZE.value

    @property
    def padded_span_length(self) -> int:
        return next_power_of_2(GROUP_SIZE.value + 2 * self.settings.window)

    @property
    def padded_negative_count(self) -> int:
        return _pad_for_matmul(self.settings.neg)

    @property
    def tile_shapes(self) -> list[tuple[int, ...]]:
        return [
            (TILE_SIZE.value,),
            (TILE_SIZE.value, 2),
            (GROUPS_PER_TILE.value, self.padded_span_length),
            (self.padded_negative_count,),
        ]

    def count_tile_blocks(self, token_count: int) -> int:
        """Return the number of tile blocks for `token_count` tokens, with the last step padded."""
        return math.ceil((token_count + self.stale_examples) / (TILE_SIZE.value * TILES_PER_BLOCK))

    @property
    def chunk_bytes(self) -> int:
        """Upper bound on the GPU memory that chunks use. The factor of two covers their margins."""
        values_per_token = self.worker_count + 2 + sum(map(math.prod, self.tile_shapes)) // TILE_SIZE.value
        return 2 * 4 * self.chunk_tokens * values_per_token

    @property
    def subsample_options(self) -> dict[str, Any]:
        return {"BLOCK": 1024, "num_warps": 8, **_FUSION_OPTIONS}

    @property
    def make_tiles_options(self) -> dict[str, Any]:
        return {
            **self._layout_options,
            "NEG": self.settings.neg,
            "BLOCK": TILES_PER_BLOCK,
            "num_warps": 4,
            **_FUSION_OPTIONS,
        }

    @property
    def train_tiles_options(self) -> dict[str, Any]:
        settings = self.settings
        block = min(
            _pad_for_matmul(settings.dim),
            128,
            _MAX_BLOCK_ELEMENTS // max(GROUPS_PER_TILE.value * self.padded_span_length, 2 * self.padded_negative_count),
        )
        model_options = {"DIM": settings.dim, "SKIPGRAM": settings.is_skipgram, "SOFTMAX": settings.loss == "softmax"}
        # One stage, because loading ahead would read rows before the last step's updates.
        return {
            **self._layout_options,
            **model_options,
            "BLOCK": block,
            "num_warps": 4,
            "num_stages": 1,
            **_FUSION_OPTIONS,
        }

    @property
    def _layout_options(self) -> dict[str, Any]:
        return {
            "WINDOW": self.settings.window,
            "SPAN": self.padded_span_length,
            "PADDED_NEG": self.padded_negative_count,
        }


def _pad_for_matmul(count: int) -> int:
    return max(_MIN_MATMUL_SIZE, next_power_of_2(count))
