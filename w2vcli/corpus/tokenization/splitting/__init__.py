"""Split text at its separators, in one pass that releases the GIL."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from w2vcli import jit
from w2vcli.io.arrow import split_buffer
from w2vcli.io.lines import count_lines
from w2vcli.jit.hashtable import PADDING_BYTES
from w2vcli.progress import Reporter


def load_split_kernel(reporter: Reporter | None = None) -> Callable[..., None]:
    return jit.load_kernel("w2vcli.corpus.tokenization.splitting.kernel.find_fragments", reporter)


def split_after_separators(text: bytes, is_serialized: bool) -> pa.BinaryArray:
    """Return the fragments of `text`. Each is a lone newline, or ends with its only space.

    Unless `is_serialized`, as the output of `serialize_tokens` is, tabs become spaces and each newline gets a space
    before it.
    """
    text += b" " * (not text.endswith((b" ", b"\n") if is_serialized else (b" ", b"\n", b"\t")))
    byte_count = len(text) + (0 if is_serialized else count_lines(text))
    data, offsets = np.empty(byte_count + PADDING_BYTES, np.uint8), np.empty(byte_count + 1, np.int32)
    fragment_count = np.zeros(1, np.int64)
    addresses = (array.ctypes.data for array in (data, offsets, fragment_count))
    load_split_kernel()(text, *addresses, len(text), is_serialized)
    return split_buffer(data, offsets[: fragment_count[0] + 1]).view(pa.binary())
