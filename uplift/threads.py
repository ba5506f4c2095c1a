"""Parallel work on whole folds, blocks and columns.

Threads inside XGBoost and BLAS spin at a barrier after every small step, which makes a fit many
times slower when anything else wants a core. So jobs get one thread each, and run side by side.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from typing import Any

from joblib import cpu_count


@cache
def cores() -> int:
    return int(cpu_count())


def parallel_map[T](work: Callable[..., T], *columns: Iterable[Any]) -> list[T]:
    """`map`, on all cores."""
    jobs = list(zip(*columns, strict=True))
    if len(jobs) < 2 or cores() < 2:
        return [work(*job) for job in jobs]
    with ThreadPoolExecutor(min(cores(), len(jobs))) as pool:
        return list(pool.map(lambda job: work(*job), jobs))


def pipeline[T, U](items: Iterable[T], work: Callable[[T], U], width: int = 0) -> Generator[U]:
    """`map`, in order, with a thread that reads ahead and `width` that work, in bounded memory."""
    width, source = width or min(cores(), 8), iter(items)
    with ThreadPoolExecutor(width) as workers, ThreadPoolExecutor(1) as reader:

        def advance() -> Future[U] | None:
            return next((workers.submit(work, item) for item in source), None)

        ahead = deque(reader.submit(advance) for _ in range(width + 1))
        while (future := ahead.popleft().result()) is not None:
            ahead.append(reader.submit(advance))
            yield future.result()
