"""Share rows among as many threads as BLAS may use, and hold BLAS to one thread."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController, threadpool_limits

# Microseconds of work that are worth waking a thread for. An idle core can be slow to wake.
_LEAST_PART = 100
_lock, _holders, _limits = threading.Lock(), [0], list[Any]()
_taken = ContextVar("threads taken from BLAS", default=0)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit is process-wide, so the first to come sets it and the last to leave lifts it."""
    with _lock:
        if not _holders[0]:
            _limits.append(threadpool_limits(1))
        _holders[0] += 1
    try:
        yield
    finally:
        with _lock:
            _holders[0] -= 1
            if not _holders[0]:
                _limits.pop().restore_original_limits()


@cache
def _blas() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _blas_threads() -> int:
    return min((blas.num_threads for blas in _blas()), default=1)


@contextmanager
def taking_blas_threads() -> Iterator[None]:
    """Use BLAS's threads for `share_rows` alone. Between products they spin, and starve others."""
    token = _taken.set(n_threads := _blas_threads())
    try:
        with one_blas_thread() if n_threads > 1 else nullcontext():
            yield
    finally:
        _taken.reset(token)


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Return this process's pool. A forked child has none of its parent's threads."""
    return ThreadPoolExecutor(os.cpu_count(), "skipqn")


def share_rows(job: Callable[[slice], object], n_rows: int, microseconds: float) -> None:
    """Run a job that releases the GIL on parts of the rows. It would take so long on one thread."""
    n_parts = min(n_rows, int(microseconds / _LEAST_PART))
    if n_parts <= 1 or (n_parts := min(n_parts, _taken.get() or _blas_threads())) == 1:
        job(slice(0, n_rows))
        return
    own, *rest = (slice(n_rows * i // n_parts, n_rows * (i + 1) // n_parts) for i in range(n_parts))
    # The context holds NumPy's settings for overflow.
    futures = [_pool(os.getpid()).submit(copy_context().run, job, rows) for rows in rest]
    job(own)
    for future in futures:
        future.result()


def matmul(x: Any, y: Any) -> Any:
    """Return x @ y for two matrices, on the threads that were taken from BLAS."""
    if _taken.get() <= 1 or not isinstance(x, np.ndarray):
        return x @ y
    out, time = np.empty((len(x), y.shape[1]), np.result_type(x, y)), x.size * y.shape[1] / 40_000
    if len(x) >= y.shape[1]:
        share_rows(lambda rows: np.matmul(x[rows], y, out=out[rows]), len(x), time)
    else:
        share_rows(lambda part: np.matmul(x, y[:, part], out=out[:, part]), y.shape[1], time)
    return out


def by_rows(kernel: Callable[..., object], shared: tuple, *arrays: Any, cells: int) -> None:
    """Run kernel(*shared, *arrays) on parts of the arrays' rows. It visits `cells` numbers."""
    if (microseconds := cells / 2000) < 2 * _LEAST_PART:
        kernel(*shared, *arrays)
        return
    share_rows(
        lambda rows: kernel(*shared, *(x[rows] for x in arrays)), len(arrays[0]), microseconds
    )
