"""Share rows among as many threads as BLAS may use, and hold BLAS itself to one thread."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

# Microseconds of work that are worth waking a thread for. An idle core can be slow to wake.
_LEAST_PART = 100
# What one thread does in a microsecond.
_CELLS_PER_MICROSECOND, _PRODUCTS_PER_MICROSECOND = 2000, 40_000
_taken = ContextVar("threads taken from BLAS", default=0)


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


@cache
def _pooled_blas() -> ThreadpoolController:
    """Return the libraries whose one pool of threads serves the whole process, as NumPy's does."""
    return _blas().select(internal_api="openblas").select(threading_layer="pthreads")


@cache
def _other_blas() -> ThreadpoolController:
    pooled = _pooled_blas().lib_controllers
    others = [library.filepath for library in _blas().lib_controllers if library not in pooled]
    return _blas().select(filepath=others)


def _counts(libraries: ThreadpoolController) -> list[int]:
    return [library.num_threads for library in libraries.lib_controllers]


def _blas_threads() -> int:
    return min(_counts(_blas()), default=1)


class _SharedLimit:
    """A limit of one thread on the pooled libraries. The first to come sets it, the last lifts it.

    threadpoolctl ignores all threads but a limit's owner, so each gives up its ownership at once.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._n_holders = 0
        self._threads_before = 1
        self._limit: Any = None

    def __enter__(self) -> int:
        """Return the number of threads that BLAS had before the first holder came."""
        with self._lock:
            if not self._n_holders:
                self._threads_before = _blas_threads()
                counts = _counts(_pooled_blas())
                limit = _pooled_blas().limit(limits=1)
                # If nothing changed, the counts may be another owner's, and not ours to restore.
                self._limit = limit if _counts(_pooled_blas()) != counts else None
                self._give_up_ownership()
            self._n_holders += 1
            return self._threads_before

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._n_holders -= 1
            if not self._n_holders and self._limit is not None:
                self._limit.restore_original_limits()
                self._give_up_ownership()

    def _give_up_ownership(self) -> None:
        with _pooled_blas().limit(limits=None):  # a thread is the owner until it leaves a `with`
            pass


_shared_limit = _SharedLimit()


@contextmanager
def _holding_blas(most_threads: float) -> Iterator[None]:
    """Hold BLAS to one thread, and let `share_rows` use up to so many of those that it had."""
    with _shared_limit as n_threads, ExitStack() as own_limit:
        # Any other BLAS may count threads for each caller, so each sets and lifts its own limit.
        if max(_counts(_other_blas()), default=1) > 1:
            own_limit.enter_context(_other_blas().limit(limits=1))
        # If another thread owns a limit, BLAS still has its threads, and none were taken.
        n_taken = n_threads if _blas_threads() == 1 else 1
        token = _taken.set(int(min(n_taken, most_threads)))
        try:
            yield
        finally:
            _taken.reset(token)


def taking_blas_threads() -> AbstractContextManager[None]:
    """Use BLAS's threads for `share_rows` alone. Between products they spin, and starve others."""
    return _holding_blas(_taken.get() or np.inf)


@contextmanager
def one_thread() -> Iterator[None]:
    """Hold BLAS, OpenMP and `share_rows` to one thread."""
    with _holding_blas(1), ThreadpoolController().select(user_api="openmp").limit(limits=1):
        yield


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Return this process's pool. A forked child has none of its parent's threads."""
    return ThreadPoolExecutor(os.cpu_count(), "skipqn")


def share_rows(job: Callable[[slice], object], n_rows: int, microseconds: float) -> None:
    """Run a job that releases the GIL on parts of the rows. It would take so long on one thread."""
    if microseconds < 2 * _LEAST_PART or n_rows < 2:
        job(slice(0, n_rows))
        return
    n_parts = min(n_rows, int(microseconds / _LEAST_PART), _taken.get() or _blas_threads())
    own, *rest = (slice(n_rows * i // n_parts, n_rows * (i + 1) // n_parts) for i in range(n_parts))
    futures = []
    for rows in rest:
        try:
            # The context holds NumPy's settings for overflow.
            futures.append(_pool(os.getpid()).submit(copy_context().run, job, rows))
        except RuntimeError as error:
            # Python closes all pools when the main thread ends, though other threads may go on.
            if "shutdown" not in str(error):
                raise
            job(rows)
    job(own)
    for future in futures:
        future.result()


def by_rows(kernel: Callable[..., object], shared: tuple, *arrays: Any, cells: int) -> None:
    """Run kernel(*shared, *arrays) on parts of the arrays' rows. It visits `cells` numbers."""
    microseconds = cells / _CELLS_PER_MICROSECOND
    if microseconds < 2 * _LEAST_PART:
        kernel(*shared, *arrays)
        return
    share_rows(
        lambda rows: kernel(*shared, *(x[rows] for x in arrays)), len(arrays[0]), microseconds
    )


def matmul(x: Any, y: Any) -> Any:
    """Return x @ y for two matrices, on the threads that were taken from BLAS."""
    if _taken.get() <= 1 or not isinstance(x, np.ndarray):
        return x @ y
    out = np.empty((len(x), y.shape[1]), np.result_type(x, y))
    time = x.size * y.shape[1] / _PRODUCTS_PER_MICROSECOND
    if len(x) >= y.shape[1]:
        share_rows(lambda rows: np.matmul(x[rows], y, out=out[rows]), len(x), time)
    else:
        share_rows(lambda part: np.matmul(x, y[:, part], out=out[:, part]), y.shape[1], time)
    return out
