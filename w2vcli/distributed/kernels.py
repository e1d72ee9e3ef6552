"""The compiled loops of `merging`, which explains the merge rule. A stride is in floats between rows."""

from typing import Annotated, Any, NamedTuple

from numpy import float32, int8, int32, rint

from w2vcli.jit.build import compile_vectorized
from w2vcli.jit.pointers import Floats, Ints, Longs
from w2vcli.jit.simd import offset_pointer, prefetch_line

_PREFETCH_ROWS = 4


class ChangesView(NamedTuple):
    """`merging.Changes`, as compiled code sees it."""

    length: int
    rows: Ints
    scales: Floats
    quantized: Annotated[Any, "int8"]


ChangesList = Annotated[Any, ChangesView]


@compile_vectorized
def dot(x: Floats, y: Floats, dim: int) -> Any:
    total = float32(0)
    for d in range(dim):
        total += x[d] * y[d]
    return total


@compile_vectorized
def prefetch_row(row: Floats, dim: int) -> None:
    for d in range(0, dim, 16):
        prefetch_line(row, d)


@compile_vectorized
def quantize_change(out: ChangesView, i: int, row: int, change: Floats, dim: int) -> None:
    """Store `change` as entry `i` of `out`, quantized to int8."""
    max_abs = float32(1e-30)
    for d in range(dim):
        max_abs = max(max_abs, abs(change[d]))
    out.rows[i], out.scales[i] = row, max_abs / float32(127)
    quantized, inverse = offset_pointer(out.quantized, i * dim), float32(127) / max_abs
    for d in range(dim):
        quantized[d] = int8(int32(rint(change[d] * inverse)))


@compile_vectorized
def add_change(changes: ChangesView, i: int, total: Floats, dim: int) -> None:
    quantized, scale = offset_pointer(changes.quantized, i * dim), changes.scales[i]
    for d in range(dim):
        total[d] += scale * float32(quantized[d])


@compile_vectorized
def compute_squared_norms(changes: ChangesView, i: int, direction: Floats, dim: int) -> tuple[float, float]:
    """Return the squared norm of change `i`, and its squared projection on `direction`."""
    quantized, squared_norm, projection = offset_pointer(changes.quantized, i * dim), float32(0), float32(0)
    for d in range(dim):
        squared_norm += float32(quantized[d]) * float32(quantized[d])
        projection += float32(quantized[d]) * direction[d]
    return squared_norm * changes.scales[i] ** 2, (projection * changes.scales[i]) ** 2


def pack_changes(
    out: ChangesList,
    count: Longs,
    dim: int,
    change: Floats,
    before: Floats,
    before_stride: int,
    after: Floats,
    after_stride: int,
    rows: Longs,
    after_rows: Longs,
) -> None:
    """Write `after[after_rows[i]] - before[rows[i]]` to `out`, unless it is zero. `change` is scratch space."""
    for i in range(out[0].length):
        prefetch_index = min(i + _PREFETCH_ROWS, out[0].length - 1)
        prefetch_row(offset_pointer(before, rows[prefetch_index] * before_stride), dim)
        prefetch_row(offset_pointer(after, after_rows[prefetch_index] * after_stride), dim)
        old, new = offset_pointer(before, rows[i] * before_stride), offset_pointer(after, after_rows[i] * after_stride)
        for d in range(dim):
            change[d] = new[d] - old[d]
        if dot(change, change, dim):
            quantize_change(out[0], count[0], rows[i], change, dim)
            count[0] += 1


def merge_changes(
    out: ChangesList,
    count: Longs,
    dim: int,
    total: Floats,
    change_lists: ChangesList,
    replica_count: int,
    cursors: Longs,
    rows: Longs,
    direction: Floats,
) -> None:
    """Write the merged change of each of `rows`, the sorted union of the rows in `change_lists`, to `out`.

    `cursors` holds the read position in each list. `total` is scratch space.
    """
    for i in range(out[0].length):
        for d in range(dim):
            total[d] = 0
        squared_norm_sum = squared_projection_sum = 0.0
        for replica in range(replica_count):
            changes, cursor = change_lists[replica], cursors[replica]
            if cursor < changes.length and changes.rows[cursor] == rows[i]:
                add_change(changes, cursor, total, dim)
                squared_norm, squared_projection = compute_squared_norms(changes, cursor, direction, dim)
                squared_norm_sum = squared_norm_sum + squared_norm
                squared_projection_sum = squared_projection_sum + squared_projection
                cursors[replica] = cursor + 1
        projection = dot(total, direction, dim)
        projection_scale = min(1.0, squared_projection_sum / (projection * projection + 1e-30))
        # From 1 for independent changes, to the number of replicas for equal ones.
        agreement = max(
            1.0,
            (dot(total, total, dim) - projection * projection) / max(squared_norm_sum - squared_projection_sum, 1e-30),
        )
        # The scale that preserves their summed squared norms, and up to twice that while agreement is low.
        scale = min(1.0, (1 + max(0.0, 1 - agreement / replica_count)) / agreement)
        for d in range(dim):
            total[d] = float32(scale) * total[d] + float32((projection_scale - scale) * projection) * direction[d]
        quantize_change(out[0], i, rows[i], total, dim)
    count[0] = out[0].length


def apply_changes(change_lists: ChangesList, dim: int, matrix: Floats, stride: int) -> None:
    changes = change_lists[0]
    for i in range(changes.length):
        prefetch_row(offset_pointer(matrix, changes.rows[min(i + _PREFETCH_ROWS, changes.length - 1)] * stride), dim)
        add_change(changes, i, offset_pointer(matrix, changes.rows[i] * stride), dim)
