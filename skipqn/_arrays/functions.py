"""Elementwise functions and reductions, written to make few passes over memory."""

from collections.abc import Iterable, Iterator
from functools import reduce
from importlib import import_module
from operator import add

import array_api_compat
import numpy as np
import scipy.special

from .namespace import NUMPY_TYPES, Array, Place, namespace, to_numpy

# Work on this many numbers at a time, so that temporaries stay in the processor's cache.
BLOCK_CELLS = 2**18


def overwrite(function: str, x: Array) -> Array:
    """Apply the named function to the temporary `x`, reusing its memory where possible."""
    if isinstance(x, np.ndarray):
        return getattr(np, function)(x, out=x)
    return getattr(namespace(x), function)(x)


def sigmoid(x: Array) -> Array:
    """Return 1 / (1 + exp(-x)), several times faster than SciPy's `expit`."""
    with np.errstate(over="ignore"):
        y = overwrite("exp", -x)
    y += 1.0
    return overwrite("reciprocal", y)


def softplus(x: Array) -> Array:
    """Return log(1 + exp(x)), as max(x, 0) + log(1 + exp(-|x|))."""
    y = overwrite("log1p", overwrite("exp", -abs(x)))
    y += at_least(x, 0.0)
    return y


def _relative_odds(x: Array, top: Array) -> Array:
    """Return exp(x - top), which is 1 at the top even if that is infinite."""
    with np.errstate(invalid="ignore"):
        return overwrite("exp", namespace(x).where(x == top, 0.0, x - top))


def logsumexp(x: Array, axis: int = -1) -> Array:
    xp = namespace(x)
    top = xp.max(x, axis=axis, keepdims=True)
    return xp.log(xp.sum(_relative_odds(x, top), axis=axis)) + xp.squeeze(top, axis=axis)


def softmax(x: Array, axis: int = -1) -> Array:
    xp = namespace(x)
    y = _relative_odds(x, xp.max(x, axis=axis, keepdims=True))
    y /= xp.sum(y, axis=axis, keepdims=True)
    return y


def total(arrays: Iterable[Array]) -> Array:
    """Add arrays up, without the pass over memory that `sum` spends on its zero."""
    return reduce(add, arrays)


def inner(x: Array, y: Array) -> Array:
    """Return the sum of x * y, as a scalar that stays on the device."""
    if isinstance(x, NUMPY_TYPES):
        return np.vdot(x, y)
    xp = namespace(x)
    return xp.vecdot(xp.reshape(x, (-1,)), xp.reshape(y, (-1,)))


def inverse(matrix: Array) -> Array:
    if array_api_compat.is_torch_array(matrix):  # `inv` would wait for the device, to check it
        return namespace(matrix).linalg.inv_ex(matrix)[0]
    return namespace(matrix).linalg.inv(matrix)


def at_most(x: Array, bound: float) -> Array:
    if isinstance(x, NUMPY_TYPES):
        return np.minimum(x, bound, dtype=x.dtype)
    return namespace(x).minimum(x, Place.of(x).full((), bound))


def at_least(x: Array, bound: float) -> Array:
    if isinstance(x, NUMPY_TYPES):
        return np.maximum(x, bound, dtype=x.dtype)
    return namespace(x).maximum(x, Place.of(x).full((), bound))


def as_type_of(x: Array, other: Array) -> Array:
    if isinstance(x, NUMPY_TYPES):
        return x.astype(other.dtype, copy=False)
    return namespace(x).astype(x, other.dtype, copy=False)


def with_ones(x: Array) -> Array:
    """Append a column of ones."""
    place = Place.of(x)
    return place.xp.concat([x, place.full((x.shape[0], 1), 1.0)], axis=1)


def cycle(rows: Array, size: int) -> Array:
    """Repeat or cut `rows` to `size` rows."""
    return namespace(rows).tile(rows, (-(-size // rows.shape[0]), 1))[:size, :]


def repeat_rows(x: Array, times: int) -> Array:
    """Repeat each row, so that its copies are adjacent."""
    place = Place.of(x)
    return place.xp.take(x, place.arange(0, x.shape[0] * times) // times, axis=0)


def where_rows(chosen: Array, rows: Array, others: Array) -> Array:
    """Return `others`, in which the rows at the True entries of `chosen` are replaced by `rows`."""
    place = Place.of(others)
    xp = place.xp
    rank = xp.cumulative_sum(xp.astype(chosen, xp.int64)) + (others.shape[0] - 1)
    source = xp.where(chosen, rank, place.arange(0, others.shape[0]))
    return xp.take(xp.concat([others, rows]), source, axis=0)


def special(name: str, x: Array) -> Array:
    """Apply the function of `scipy.special` that has this name."""
    if array_api_compat.is_torch_array(x):
        return getattr(namespace(x).special, name)(x)
    if array_api_compat.is_cupy_array(x):
        return getattr(import_module("cupyx.scipy.special"), name)(x)
    return Place.of(x).array(getattr(scipy.special, name)(to_numpy(x)))


def blocks(n_rows: int, width: int, cells: int = BLOCK_CELLS, least: int = 64) -> Iterator[slice]:
    """Split rows of this width into slices of about `cells` numbers."""
    size = max(least, cells // max(width, 1))  # very few rows slow matrix products down
    for start in range(0, n_rows, size):
        yield slice(start, min(start + size, n_rows))
