"""Decide whether an array goes to a compiled kernel, or to the kernel's plain version."""

from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from .namespace import Array

_SINGLE = (np.dtype(np.float32),)
SINGLE_OR_DOUBLE = np.dtype(np.float32), np.dtype(np.float64)


@cache
def kernels() -> Any:
    """Return the package of kernels, or None if numba's compiler is off.

    numba is slow to import, so it waits until now.
    """
    if import_module("numba").config.DISABLE_JIT:
        return None
    return import_module(".kernels", __package__)


def has_kernel(x: Array, dtypes: tuple[np.dtype, ...] = _SINGLE) -> bool:
    """Whether kernels are on and `x` is a NumPy array of one of these types, in any layout."""
    return type(x) is np.ndarray and x.dtype in dtypes and kernels() is not None
