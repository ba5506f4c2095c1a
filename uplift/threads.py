"""Parallel work on whole folds, blocks and columns.

Threads inside XGBoost and BLAS spin at a barrier after every small step, which makes a fit many
times slower when anything else wants a core. So jobs get one thread each, and run side by side.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, TypeVar

from joblib import cpu_count

T = TypeVar("T")


@cache
def cores() -> int:
    return int(cpu_count())


def each(work: Callable[..., T], *columns: Iterable[Any]) -> list[T]:
    """`map`, on all cores."""
    jobs = list(zip(*columns, strict=True))
    if len(jobs) < 2 or cores() < 2:
        return [work(*job) for job in jobs]
    with ThreadPoolExecutor(min(cores(), len(jobs))) as pool:
        return list(pool.map(lambda job: work(*job), jobs))
