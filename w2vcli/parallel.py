"""Spread work that releases the GIL over the cores."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar

from w2vcli.resources import count_usable_cores

_thread_limit: ContextVar[int | None] = ContextVar("thread_limit", default=None)


@contextmanager
def limit_threads(max_threads: int | None) -> Iterator[None]:
    """Within the block, cap `count_threads` on the calling thread at `max_threads`, unless it is None."""
    with _thread_limit.set(max_threads):
        yield


def count_threads(max_threads: int | None = None) -> int:
    """Return the number of usable cores, capped by `max_threads` and by `limit_threads`."""
    return min(filter(None, (count_usable_cores(), max_threads, _thread_limit.get())))


def map_in_parallel[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], max_threads: int | None = None
) -> Iterator[Result]:
    """Like `map`, at most one item per thread ahead. `items` is read on the caller's thread, as database cursors need.

    A finished result is yielded before the next item is read, and a thread starts only when all others are busy. So
    memory grows with the number of threads that the caller can keep busy, not with the number of cores.
    """
    thread_count = count_threads(max_threads)
    pool = ThreadPoolExecutor(thread_count)
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            while pending and (len(pending) > thread_count + 1 or pending[0].done()):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def run_in_parallel[Item](function: Callable[[Item], object], items: Iterable[Item]) -> None:
    """Call `function` on each of `items`, for its side effects."""
    deque(map_in_parallel(function, items), maxlen=0)
