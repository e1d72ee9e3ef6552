"""A corpus in GPU memory. Reading and uploading a chunk takes the host longer than the GPU takes to train on it."""

from typing import Any

import torch

from w2vcli.corpus.encoded import END_OF_RECORD, EncodedCorpus


class DeviceCorpus(EncodedCorpus):
    def __init__(self, corpus: EncodedCorpus, device: torch.device, stream: Any, padding: int) -> None:
        """`padding` is the maximum segment length. Reads are enqueued on `stream`, the kernels' CUDA stream."""
        self.path, self.length, self.counts = corpus.path, corpus.length, corpus.counts
        self._runtime, self._stream, self._padding = torch.get_device_module(device), stream, padding
        self._ids = torch.full((corpus.length + 2 * padding,), END_OF_RECORD, dtype=torch.int32, device=device)
        end = padding
        for ids in corpus.iter_chunks():
            self._ids[end : end + len(ids)] = torch.from_numpy(ids)
            end += len(ids)

    def read(self, starts: list[int], width: int) -> Any:
        """Like `EncodedCorpus.read`, but return a device tensor, which only `GpuEngine` accepts as a chunk's ids."""
        offsets = (self._padding + min(start, self.length) for start in starts)
        with self._runtime.stream(self._stream):
            return torch.stack([self._ids[offset : offset + width] for offset in offsets])
