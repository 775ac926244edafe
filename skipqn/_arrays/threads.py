"""Hold BLAS to one thread, from any number of threads at once."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from threadpoolctl import threadpool_limits

_lock, _holders, _limits = threading.Lock(), [0], list[Any]()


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
