"""Matrix products in which one factor is 0/1. They are sums of the other factor's rows."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .namespace import Array, is_compiled, kernels
from .threads import matmul, share_rows

# For less work than this, BLAS is done before the bits are packed.
_MIN_WORK, _MIN_WIDTH = 2**18, 8
_WORD, _LINE, _TILE, _BLOCK_ROWS = 64, 16, 128, 512


class _Packed(NamedTuple):
    """Rows of bits, as `kernels.pack` leaves them."""

    words: np.ndarray
    usual: np.ndarray

    def times(self, table: np.ndarray, first: np.ndarray) -> np.ndarray:
        n_rows = self.words.shape[1]
        out = np.empty((n_rows, len(first)), np.float32)

        def multiply(rows: slice) -> None:
            sums = _aligned(min(rows.stop - rows.start, _BLOCK_ROWS), _TILE)
            kernels().packed_product(*self, table, first, sums, rows.start, out[rows])

        share_rows(multiply, n_rows, self.words.size * len(first) / 6000)
        return out


def _packed(x: Array, width: int, other_width: int) -> _Packed | None:
    """Pack the first `width` columns of `x`, if they are bits and it pays."""
    is_small = other_width < _MIN_WIDTH or x.shape[0] * width * other_width < _MIN_WORK
    if is_small or x.shape[0] < 8 or not is_compiled(x):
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
    (n_rows, width), last = matrix.shape, matrix.shape[1] % _TILE
    padded = width - last + next(size for size in (0, 16, 64, _TILE) if size >= last)
    table = _aligned(n_rows, (padded // _LINE | 1) * _LINE)  # an odd stride uses the whole cache
    table[:, width:padded] = 0
    if factors is not None:
        np.multiply(matrix, factors[:, None], out=table[:, :width])
    elif matrix.strides[0] == matrix.itemsize and min(matrix.shape) > 1:
        # The matrix is a transpose. Widen the original's rows to their stride, for C order.
        original = np.lib.stride_tricks.as_strided(matrix.T, (width, matrix.strides[1] // 4))
        kernels().transpose(original, n_rows, table)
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
        if (
            is_compiled(x)
            and self.matrix.dtype == x.dtype
            and (rows := _packed(x, size, width)) is not None
        ):
            if offset is not None and offset.ndim == 1:
                return rows.times(self._table, np.array(offset, np.float32))
            out = rows.times(self._table, np.zeros(width, np.float32))
        else:
            x = x if x.shape[1] == size else x[:, :size]
            out = x @ self._contiguous if sparse.issparse(x) else _dense_product(x, self.matrix)
        if offset is not None:
            out += offset
        return out


def weighted_product(x: Array, weights: Array, y: Array, width: int) -> Array:
    """Return x[:, :width].T @ diag(weights) @ y. Either factor may be the one of bits."""
    if (rows := _packed(x, width, y.shape[1])) is not None:
        return _sums_over(rows, width, weights, y)
    if is_compiled(x) and (rows := _packed(y, y.shape[1], width)) is not None:
        out = np.empty((width, y.shape[1]), np.float32)
        kernels().transpose(_sums_over(rows, y.shape[1], weights, x[:, :width]), width, out)
        return out
    return _dense_product(x[:, :width].T, y * weights[:, None])


def _sums_over(rows: _Packed, width: int, weights: np.ndarray, y: np.ndarray) -> np.ndarray:
    """For each column of bits, add up the weighted rows of `y` in which it is 1."""
    n_words = -(-len(y) // _WORD)
    columns = _Packed(np.empty((n_words, width), np.int64), np.zeros(n_words, np.int64))
    kernels().transpose_bits(rows.words, columns.words)
    out = columns.times(_table(y, weights), np.zeros(y.shape[1], np.float32))
    if rows.usual.any():
        flipped = np.flatnonzero(np.unpackbits(rows.usual.view(np.uint8), bitorder="little"))
        out[flipped] = weights @ y - out[flipped]
    return out


def paired_products(
    x: np.ndarray, rows: np.ndarray, y: np.ndarray, others: np.ndarray
) -> np.ndarray:
    """Return (x @ y.T)[rows[:, None], others] in float32, and compute no other entry."""
    x, y, others = map(np.ascontiguousarray, (x, y, others))
    out = np.empty(others.shape, np.float32)
    share_rows(
        lambda part: kernels().paired_products(x, y, rows[part], others[part], out[part]),
        len(out),
        out.size * x.shape[1] / 10_000,
    )
    return out
