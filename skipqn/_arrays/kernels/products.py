"""Kernels for products with a matrix of bits, which are sums of the other factor's rows.

Bits are packed 64 to a word. A column that is mostly 1 is stored flipped, so that few bits are set.
"""

from typing import Any

import numpy as np
from numpy import float32 as f32
from numpy import uint64 as u64

from .compiler import inlined, kernel
from .words import WORD, row_adder, word_of

_BLOCK_ROWS = 512
_add_128, _add_64, _add_16 = (row_adder(width) for width in (128, 64, 16))


@kernel
def pack(x: Any, stride: int, width: int, words: Any, usual: Any) -> bool:
    """Pack the rows of the flat `x` into bits, or return False if they are not all 0 or 1.

    words[w, i] gets the w-th 64 columns of row i, flipped in the columns that `usual[w]` marks
    as mostly 1.
    """
    n_rows = words.shape[1]
    for i in range(n_rows):
        for w in range(len(usual)):
            at = i * stride + w * WORD
            ones = zeros = np.int64(0)
            wanted = -1 if (w + 1) * WORD <= width else (1 << (width - w * WORD)) - 1
            if at + WORD <= len(x):
                ones, zeros = word_of(x, at)
            else:
                for j in range(len(x) - at):
                    ones |= np.int64(x[at + j] == 1) << j
                    zeros |= np.int64(x[at + j] == 0) << j
            if (ones | zeros) & wanted != wanted:
                return False
            words[w, i] = ones & wanted
    for w in range(len(usual)):
        some = several = many = 0  # columns with a 0 in one, two and three of ten rows
        for k in range(10):
            zeros = ~words[w, k * n_rows // 10]
            many |= several & zeros
            several |= some & zeros
            some |= zeros
        usual[w] = ~many
        for i in range(n_rows):
            words[w, i] ^= ~many
    return True


@kernel
def transpose_bits(words: Any, out: Any) -> None:
    """Pack the transpose of a packed matrix, by swapping ever smaller corners of each square."""
    square = np.empty(WORD, u64)
    for w in range(words.shape[0]):
        for r in range(out.shape[0]):
            for k in range(WORD):
                square[k] = words[w, r * WORD + k] if r * WORD + k < words.shape[1] else 0
            size = 32
            mask = u64(0xFFFFFFFF)
            while size:
                for corner in range(0, WORD, 2 * size):
                    for k in range(corner, corner + size):
                        swapped = ((square[k] >> u64(size)) ^ square[k + size]) & mask
                        square[k] ^= swapped << u64(size)
                        square[k + size] ^= swapped
                size //= 2
                mask ^= mask << u64(size)
            for k in range(min(WORD, out.shape[1] - w * WORD)):
                out[r, w * WORD + k] = square[k]


@kernel
def packed_product(words: Any, usual: Any, table: Any, first: Any, skip: int, out: Any) -> None:
    """Set each row of `out` to `first` plus a packed row, from `skip` on, times `table`.

    The 64 rows of the table that one word selects from stay in the fastest cache, while a block of
    rows gathers in `sums`. The table is padded to a whole last tile.
    """
    sums = np.empty((min(len(out), _BLOCK_ROWS), 128), f32)
    flat_table, flat_sums = table.ravel(), sums.ravel()
    stride = table.shape[1]
    done = 0  # columns
    start = np.zeros(sums.shape[1], f32)
    while done < out.shape[1]:
        left = out.shape[1] - done
        width = 128 if left > 64 else 64 if left > 16 else 16
        for j in range(min(width, left)):
            start[j] = first[done + j]
        for w in range(len(usual)):
            _add(width, start, 0, flat_table, w * WORD * stride + done, stride, usual[w], f32(1))
        for top in range(0, len(out), _BLOCK_ROWS):
            n_rows = min(_BLOCK_ROWS, len(out) - top)
            for i in range(n_rows):
                for j in range(width):
                    sums[i, j] = start[j]
            for w in range(len(usual)):
                corner = w * WORD * stride + done
                flipped = usual[w]
                for i in range(n_rows):
                    at = i * sums.shape[1]
                    word = words[w, u64(skip + top + i)]
                    _add(width, flat_sums, at, flat_table, corner, stride, word & ~flipped, f32(1))
                    _add(width, flat_sums, at, flat_table, corner, stride, word & flipped, f32(-1))
            for i in range(n_rows):
                row = out[top + i, done:]
                for j in range(min(width, left)):
                    row[j] = sums[i, j]
        done += width


@inlined
def _add(
    width: int, total: Any, at: int, table: Any, first: int, stride: int, word: int, sign: Any
) -> None:
    """Call the `row_adder` of this width."""
    if word == 0:
        return
    if width == 128:
        _add_128(total, at, table, first, stride, word, sign)
    elif width == 64:
        _add_64(total, at, table, first, stride, word, sign)
    else:
        _add_16(total, at, table, first, stride, word, sign)


@kernel
def transpose(x: Any, out: Any) -> None:
    """Set out[j, i] to x[i, j], a few rows at a time for the cache's sake."""
    for first in range(0, x.shape[0], 16):
        for j in range(x.shape[1]):
            for i in range(u64(first), u64(min(first + 16, x.shape[0]))):
                out[j, i] = x[i, j]


@kernel
def paired_products(x: Any, y: Any, rows: Any, others: Any, out: Any) -> None:
    for i in range(out.shape[0]):
        for k in range(out.shape[1]):
            row, other = u64(rows[i]), u64(others[i, k])
            total = f32(0)
            for j in range(x.shape[1]):
                total += x[row, j] * y[other, j]
            out[i, k] = total
