"""Matrix products in which one factor is 0/1. They are sums of the other factor's rows."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .compiled import has_kernel, kernels
from .namespace import Array
from .threads import matmul, share_rows

# With fewer multiplications, or a shorter side, BLAS is done before the packed product is set up.
_MIN_WORK, _MIN_SIDE = 3_000_000, 8
# To transpose a result takes as long as packing saves on about so many rows.
_TRANSPOSE_ROWS = 128
_WORD = 64  # bits
_LINE = 16  # floats in a cache line
_BLOCK_COLUMNS = 128  # that the kernel adds up at a time


class _Packed(NamedTuple):
    """Rows of bits, as `kernels.pack` leaves them."""

    words: np.ndarray
    usual: np.ndarray

    def times(self, table: np.ndarray, first: np.ndarray) -> np.ndarray:
        n_rows = self.words.shape[1]
        out = np.empty((n_rows, len(first)), np.float32)

        def multiply(rows: slice) -> None:
            kernels().packed_product(*self, table, first, rows.start, out[rows])

        share_rows(multiply, n_rows, self.words.size * len(first) / 6000)
        return out


def _packed(x: Array, width: int, other_width: int) -> _Packed | None:
    """Pack the first `width` columns of `x`, if they are bits and it pays."""
    n_rows = x.shape[0]
    if n_rows * width * other_width < _MIN_WORK or min(n_rows, other_width) < _MIN_SIDE:
        return None
    if not (has_kernel(x) and x.flags.c_contiguous):
        return None
    n_words = -(-width // _WORD)
    packed = _Packed(np.empty((n_words, len(x)), np.int64), np.empty(n_words, np.int64))
    return packed if kernels().pack(x.ravel(), x.shape[1], width, *packed) else None


def _aligned(n_rows: int, stride: int) -> np.ndarray:
    """Return an empty matrix whose rows start on cache lines."""
    memory = np.empty(n_rows * stride + _LINE, np.float32)
    start = -memory.__array_interface__["data"][0] // 4 % _LINE
    return memory[start : start + n_rows * stride].reshape(n_rows, stride)


def _table(matrix: np.ndarray, factors: np.ndarray | None = None) -> np.ndarray:
    """Copy a matrix into the layout that `packed_product` reads. `factors` scale its rows."""
    n_rows, width = matrix.shape
    last = width % _BLOCK_COLUMNS
    padded = width - last + next(size for size in (0, 16, 64, _BLOCK_COLUMNS) if size >= last)
    table = _aligned(n_rows, (padded // _LINE | 1) * _LINE)  # an odd stride uses the whole cache
    table[:, width:padded] = 0
    if factors is not None:
        np.multiply(matrix, factors[:, None], out=table[:, :width])
    elif abs(matrix.strides[0]) < abs(matrix.strides[1]):
        kernels().transpose(matrix.T, table)
    else:
        table[:, :width] = matrix
    return table


def _dense_product(x: Array, y: Array) -> Array:
    if isinstance(x, np.ndarray) and y.shape[1] <= 16 and x.shape[1] > 64:
        return np.ascontiguousarray(matmul(y.T, x.T).T)  # BLAS is twice as fast this way round
    return matmul(x, y)


class Factor:
    """A matrix that many blocks of rows are multiplied by."""

    def __init__(self, matrix: Array) -> None:
        self.matrix = matrix

    @cached_property
    def _table(self) -> np.ndarray:
        return _table(self.matrix)

    @cached_property
    def _contiguous(self) -> np.ndarray:
        return np.ascontiguousarray(self.matrix)

    def times(self, x: Array, offset: Array | None = None) -> Array:
        """Return x @ matrix + offset. `x` may be sparse, and have further columns to ignore."""
        size, width = self.matrix.shape
        rows = _packed(x, size, width) if self.matrix.dtype == x.dtype else None
        if rows is not None:
            if offset is not None and offset.ndim == 1:
                return rows.times(self._table, np.array(offset, np.float32))
            out = rows.times(self._table, np.zeros(width, np.float32))
        else:
            x = x if x.shape[1] == size else x[:, :size]
            is_dense = type(x) is np.ndarray or not sparse.issparse(x)
            out = _dense_product(x, self.matrix) if is_dense else x @ self._contiguous
        if offset is not None:
            out += offset
        return out


def weighted_product(x: Array, weights: Array, y: Array, width: int) -> Array:
    """Return x[:, :width].T @ diag(weights) @ y. Either factor may be the one of bits."""
    if (rows := _packed(x, width, y.shape[1])) is not None:
        return _sums_over(rows, width, weights, y)
    x = x if x.shape[1] == width else x[:, :width]
    may_swap = has_kernel(x) and x.shape[0] >= _TRANSPOSE_ROWS
    if may_swap and (rows := _packed(y, y.shape[1], width)) is not None:
        out = np.empty((width, y.shape[1]), np.float32)
        kernels().transpose(_sums_over(rows, y.shape[1], weights, x), out)
        return out
    if type(x) is np.ndarray and width < y.shape[1]:  # weigh the smaller factor
        return _dense_product(x.T * weights, y)
    return _dense_product(x.T, y * weights[:, None])


def _sums_over(rows: _Packed, width: int, weights: np.ndarray, y: np.ndarray) -> np.ndarray:
    """For each column of bits, add up the weighted rows of `y` in which it is 1."""
    n_words = -(-len(y) // _WORD)
    columns = _Packed(np.empty((n_words, width), np.int64), np.zeros(n_words, np.int64))
    kernels().transpose_bits(rows.words, columns.words)
    out = columns.times(_table(y, weights), np.zeros(y.shape[1], np.float32))
    if rows.usual.any():  # those columns were packed flipped, and so summed the other rows
        flipped = np.flatnonzero(np.unpackbits(rows.usual.view(np.uint8), bitorder="little"))
        out[flipped] = weights @ y - out[flipped]
    return out


def paired_products(
    x: np.ndarray, rows: np.ndarray, y: np.ndarray, others: np.ndarray
) -> np.ndarray:
    """Return (x @ y.T)[rows[:, None], others] in float32, and compute no other entry."""
    out = np.empty(others.shape, np.float32)
    if not has_kernel(x):
        chosen = x[rows]
        for k in range(others.shape[1]):
            out[:, k] = np.vecdot(chosen, y[others[:, k]])
        return out
    x, y, others = map(np.ascontiguousarray, (x, y, others))
    share_rows(
        lambda part: kernels().paired_products(x, y, rows[part], others[part], out[part]),
        len(out),
        out.size * x.shape[1] / 10_000,
    )
    return out
