"""Run searches on as many threads as the user allows BLAS."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any


def map_on_blas_threads[Item, Result](function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Map `function` over `items` on BLAS's thread count, with BLAS itself single-threaded.

    This parallelises NumPy's other operations as well as the matrix products.
    """
    if len(items) < 2:
        return list(map(function, items))
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(count_blas_threads())
    with _get_blas_controller().limit(limits=1):
        try:
            return list(pool.map(function, items))
        finally:
            pool.shutdown(cancel_futures=True)


def count_blas_threads() -> int:
    return max((int(library["num_threads"]) for library in _get_blas_controller().info()), default=1)


@cache
def _get_blas_controller() -> Any:
    """Cached, because finding the loaded libraries takes milliseconds. Thread counts are still read on each use."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
