"""Keep the weights in GPU memory, with the corpus if it fits, and launch the kernels on each chunk."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from w2vcli.config.settings import Settings
from w2vcli.corpus.encoded import END_OF_RECORD, EncodedCorpus
from w2vcli.engines.gpu.corpus import DeviceCorpus
from w2vcli.engines.gpu.device import GpuDevice, check_device, get_device
from w2vcli.engines.gpu.kernel import train_tiles
from w2vcli.engines.gpu.launch import TILES_PER_BLOCK, LaunchConfig, check_limits
from w2vcli.engines.gpu.tiles import make_tiles, subsample_tokens
from w2vcli.errors import W2VError
from w2vcli.messages import Option
from w2vcli.model.weights import Floats, Weights
from w2vcli.progress import Reporter, format_bytes
from w2vcli.training.chunks import Chunk
from w2vcli.training.engine import EngineConfig, RowIndex, State, TrainingMetrics


class Tiles(NamedTuple):
    """A chunk's examples, one row per tile, from `length[0]` subsampled tokens. Unused entries hold END_OF_RECORD."""

    centres: torch.Tensor
    extents: torch.Tensor
    """For each centre, the number of context words before it and after it."""
    spans: torch.Tensor
    """For each group, the words starting `window` positions before its first centre."""
    negatives: torch.Tensor
    length: torch.Tensor


class GpuEngine:
    """Workers upload chunks concurrently. All kernels run on one CUDA stream, which bounds the stale examples."""

    host_copies: ClassVar[float] = 1.0

    def __init__(self, config: EngineConfig, reporter: Reporter | None = None) -> None:
        with _wrap_gpu_errors():
            gpu = get_device()
            self.settings, self.word_count, self.device = config.settings, config.word_count, gpu.device
            self.launch = LaunchConfig.from_config(config, gpu.multiprocessor_count)
            self.worker_count, self.chunk_tokens = self.launch.worker_count, self.launch.chunk_tokens
            self._check_device_memory(gpu)
            self._upload_weights(config)
        self._runtime = torch.get_device_module(self.device)
        self._kernel_stream, self._launch_lock = self._runtime.current_stream(), threading.Lock()
        self._copy_streams = [self._runtime.Stream() for _ in range(self.worker_count)]
        self.train(Chunk(np.full((1, 1), END_OF_RECORD, np.int32), 0, 0, 0.0, 0.0), 0)  # compiles the kernels

    @staticmethod
    def check(settings: Settings) -> None:
        check_limits(settings)
        check_device()

    def stage_corpus(self, corpus: EncodedCorpus) -> EncodedCorpus:
        padding = self.chunk_tokens + 2**16  # exceeds any segment, margins included
        with _wrap_gpu_errors():
            if 4 * (corpus.length + 2 * padding) > (get_device().free_bytes - self.launch.chunk_bytes) / 2:
                return corpus
            return DeviceCorpus(corpus, self.device, self._kernel_stream, padding)

    def train(self, chunk: Chunk, worker: int) -> TrainingMetrics:
        copy_stream = self._copy_streams[worker]
        with _wrap_gpu_errors(), self._runtime.stream(copy_stream):
            ids, totals = self._upload(chunk.ids), self._upload(np.zeros(2))
            with self._launch_lock, self._runtime.stream(self._kernel_stream):
                self.update_rows(self.sample_tiles(ids, chunk.margin, chunk.seed), chunk.rate, chunk.final_rate, totals)
                copy_stream.wait_stream(self._kernel_stream)
            loss, target_count = totals.tolist()
        return TrainingMetrics(loss, int(target_count))

    def apply_weight_decay(self, factor: float) -> None:
        with self._launch_lock, self._runtime.stream(self._kernel_stream):
            self._inputs *= factor

    def get_rows(self, rows: RowIndex) -> list[Floats]:
        return [matrix[rows].cpu().numpy() for matrix in (self._inputs, self._outputs)]

    def set_rows(self, rows: RowIndex, values: Sequence[Floats]) -> None:
        self._inputs[rows], self._outputs[rows] = map(self._upload, values)

    def take_snapshot(self) -> tuple[Weights, State]:
        inputs, outputs = self.get_rows(slice(None))
        return Weights(inputs, outputs, np.zeros(self.word_count, np.float32)), {}

    def sample_tiles(self, ids: torch.Tensor, margin: int, seed: int) -> Tiles:
        """Subsample the segments `ids` (segment_count, width), and draw the window sizes and negatives."""
        (segment_count, width), launch = ids.shape, self.launch
        max_tokens = segment_count * (width + 1)
        block_count = launch.count_tile_blocks(max_tokens)
        tokens, is_centre = self._allocate(max_tokens), self._allocate(max_tokens, dtype=torch.int8)
        length = torch.zeros(1, dtype=torch.int32, device=self.device)
        subsample_tokens[(segment_count,)](
            ids, self._keep_thresholds, tokens, is_centre, length, seed, width, margin, **launch.subsample_options
        )
        centres, extents, spans, negatives = (
            self._allocate(block_count * TILES_PER_BLOCK, *shape) for shape in launch.tile_shapes
        )
        tiles = Tiles(centres, extents, spans, negatives, length)
        make_tiles[(block_count,)](
            tokens,
            is_centre,
            self._alias_table,
            *tiles,
            seed,
            self.word_count,
            launch.program_count,
            **launch.make_tiles_options,
        )
        return tiles

    def update_rows(self, tiles: Tiles, rate: float, final_rate: float, totals: torch.Tensor) -> None:
        """Train on `tiles` as the learning rate falls to `final_rate`. Add the loss and target count to `totals`."""
        weights = self._inputs, self._outputs, *self._row_rates
        train_tiles[(self.launch.program_count,)](
            *weights, *tiles, totals, rate, final_rate, self.settings.negative_weight, **self.launch.train_tiles_options
        )

    def _check_device_memory(self, gpu: GpuDevice) -> None:
        required_bytes = (
            4 * self.word_count * (2 * self.settings.dim + 5) + self.launch.chunk_bytes
        )  # 5 for sampling and rates
        if required_bytes > gpu.free_bytes:
            raise W2VError(
                f"Training {self.word_count:,} words of {self.settings.dim} dimensions needs "
                f"{format_bytes(required_bytes)} on the GPU, and the {gpu.name} has "
                f"{format_bytes(gpu.free_bytes)} free.",
                t"Lower {Option('dim')} or {Option('max_vocab')}, raise {Option('min_count')}, "
                t"or pass {Option('engine', 'cpu')}.",
            )

    def _upload_weights(self, config: EngineConfig) -> None:
        inputs, outputs = np.zeros((2, config.word_count, config.settings.dim), np.float32)
        config.initialize_weights(Weights(inputs, outputs))
        self._inputs, self._outputs = self._upload(inputs), self._upload(outputs)
        self._keep_thresholds = self._upload(config.sampling.keep_thresholds)
        self._alias_table = self._upload(config.sampling.alias_table)
        self._row_rates = [
            self._upload(rates) for rates in config.sampling.compute_row_rates(self.launch.stale_examples)
        ]

    def _upload(self, array: NDArray[Any]) -> torch.Tensor:
        return torch.as_tensor(array).to(self.device)

    def _allocate(self, *shape: int, dtype: torch.dtype = torch.int32) -> torch.Tensor:
        return torch.empty(shape, dtype=dtype, device=self.device)


@contextmanager
def _wrap_gpu_errors() -> Iterator[None]:
    """Convert CUDA errors to W2VError. Other programs can take the GPU's memory at any time."""
    try:
        yield
    except (torch.OutOfMemoryError, torch.AcceleratorError) as error:
        cause = str(error).partition("\n")[0].partition(". ")[0]
        raise W2VError(f"The GPU failed ({cause}).", "Check `nvidia-smi` for other programs that use it.") from error
