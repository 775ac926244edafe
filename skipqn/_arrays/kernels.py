"""Compiled versions of the primitives, for NumPy arrays in C order.

numba compiles each on its first call, and keeps the result on disk. Nothing here knows about RBMs.
"""

from typing import Any

import numba
import numpy as np

from .simd import WORD, bits_of_float, float_from_bits, row_adder, word_of

f32, u32, u64 = np.float32, np.uint32, np.uint64
_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc", "arcp", "nsz"},
}
_add_128, _add_64, _add_16 = (row_adder(width) for width in (128, 64, 16))
# Rows that a segment kernel transposes, so that its loops run across rows.
_TILE = 64


def _kernel(function: Any) -> Any:
    try:
        return numba.njit(function, cache=True, **_OPTIONS)
    except RuntimeError:  # there is no folder to write the cache to
        return numba.njit(function, **_OPTIONS)


@_kernel
def _exp(x: Any) -> Any:
    """Return exp(x) for x <= 0, to float32's precision, in a form that vectorises."""
    x = max(x, f32(-40))  # less would lead to subnormal numbers, which are slow
    n = np.rint(x * f32(1.4426950409))
    r = x - n * f32(0.6931471806)
    tail = f32(1 / 6) + r * (f32(1 / 24) + r * (f32(1 / 120) + r * f32(1 / 720)))
    series = f32(1) + r * (f32(1) + r * (f32(0.5) + r * tail))
    return series * float_from_bits(np.int32((np.int32(n) + 127) << 23))


@_kernel
def _log(x: Any) -> Any:
    """Return log(x) for x >= 1, to float32's precision, in a form that vectorises."""
    n = (np.int32(bits_of_float(x)) - 0x3F3504F3) >> 23  # x / 2**n is within a factor √2 of 1
    m = x * float_from_bits(np.int32((127 - n) << 23))
    z = (m - f32(1)) / (m + f32(1))
    series = f32(2) + z * z * (f32(2 / 3) + z * z * (f32(2 / 5) + z * z * f32(2 / 7)))
    return f32(n) * f32(0.6931471806) + z * series


@_kernel
def _uniform(key: Any, position: Any) -> Any:
    """Hash a key and a position to a number in (0, 1]. The multipliers are Chris Wellons's."""
    x = u32(u32(key) + u32(position) * u32(0x9E3779B9))
    x = u32(u32(x ^ (x >> u32(16))) * u32(0x21F0AAAD))
    x = u32(u32(x ^ (x >> u32(15)) ^ u32(key >> u64(32))) * u32(0x735A2D97))
    x = u32(x ^ (x >> u32(15)))
    return (f32(np.int32(x >> u32(1))) + f32(0.5)) * f32(2.0**-31)


@_kernel
def uniform(keys: Any, out: Any) -> None:
    for i in range(out.shape[0]):
        key = keys[i]
        for j in range(out.shape[1]):
            out[i, j] = _uniform(key, j)


@_kernel
def bit_means(field: Any, out: Any) -> None:
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            odds = _exp(-abs(field[i, j]))
            mean = (f32(1) if field[i, j] > 0 else odds) / (f32(1) + odds)
            out[i, j] = mean + f32(0) * field[i, j]  # a NaN stays one


@_kernel
def draw_bits(field: Any, keys: Any, out: Any) -> None:
    for i in range(out.shape[0]):
        key = keys[i]
        for j in range(out.shape[1]):
            odds = _exp(-abs(field[i, j]))
            is_rarer = _uniform(key, j) * (f32(1) + odds) < odds
            out[i, j] = f32(is_rarer != (field[i, j] > 0))


@_kernel
def flip_bits(reach: Any, field: Any, bits: Any, keys: Any, out: Any) -> None:
    for i in range(out.shape[0]):
        key = keys[i]
        for j in range(out.shape[1]):
            bit = bits[i, j]
            chance = _exp(min(field[i, j] * (f32(1) - f32(2) * bit), f32(0)))
            out[i, j] = f32(1) - bit if reach * _uniform(key, j) < chance else bit


@_kernel
def softplus_sums(x: Any, out: Any) -> None:
    for i in range(x.shape[0]):
        total = 0.0
        for start in range(0, x.shape[1], 112):  # 2**112 fits a float32
            row, linear, product = x[i, start : start + 112], f32(0), f32(1)
            for j in range(len(row)):
                linear += max(row[j], f32(0))
                product *= f32(1) + _exp(-abs(row[j]))
            total += linear + np.log(product)
        out[i] = total


@_kernel
def log_mixture_products(odds: Any, factors: Any, cuts: Any, out: Any) -> None:
    """Set out[i, k] to Σ_j log((1 + odds[i, j] factors[k, j]) / (1 + odds[i, j])).

    No product overflows between two `cuts`.
    """
    on, off = np.empty(odds.shape[1]), np.empty(odds.shape[1])
    for i in range(odds.shape[0]):
        for j in range(len(on)):
            off[j] = 1 / (1 + odds[i, j])
            on[j] = odds[i, j] * off[j]
        for k in range(factors.shape[0]):
            total = 0.0
            for c in range(len(cuts) - 1):
                product = 1.0
                for j in range(u64(cuts[c]), u64(cuts[c + 1])):
                    product *= off[j] + on[j] * factors[k, j]
                total += np.log(product)
            out[i, k] = total


@_kernel
def _load(x: Any, row: int, n: int, bounds: Any, first: int, tile: Any) -> int:
    """Transpose n rows of the segments from `first` on that fit the tile. Return where they end."""
    low, last = bounds[first], first
    while last + 1 < len(bounds) and bounds[last + 1] - low <= tile.shape[0]:
        last += 1
    for r in range(n):
        for k in range(bounds[last] - low):
            tile[k, r] = x[u64(row + r), u64(low + k)]
    return last


@numba.njit(inline="always")
def _exponentiate(tile: Any, low: Any, high: Any, top: Any, total: Any) -> None:
    """Replace tile[low:high] by exp(tile - top), where `top` is each column's greatest."""
    for r in range(_TILE):
        top[r], total[r] = tile[low, r], 0
    for k in range(low, high):
        for r in range(_TILE):
            top[r] = max(top[r], tile[k, r])
    for k in range(low, high):
        for r in range(_TILE):
            tile[k, r] = _exp(tile[k, r] - top[r])
            total[r] += tile[k, r]


@_kernel
def segment_softmax(bounds: Any, longest: int, x: Any, p: Any, log_sums: Any) -> None:
    """Fill `p` and `log_sums`, or the one of them that has rows."""
    tile = np.zeros((max(longest, _TILE), _TILE), f32)
    top, total = np.empty(_TILE, f32), np.empty(_TILE, f32)
    for row in range(0, x.shape[0], _TILE):
        first, n = 0, min(_TILE, x.shape[0] - row)
        while first < len(bounds) - 1:
            last, start = _load(x, row, n, bounds, first, tile), bounds[first]
            for s in range(first, last):
                low, high = u64(bounds[s] - start), u64(bounds[s + 1] - start)
                _exponentiate(tile, low, high, top, total)
                if log_sums.shape[0]:
                    for r in range(_TILE):
                        top[r] += _log(total[r])
                    for r in range(n):
                        log_sums[u64(row + r), u64(s)] = top[r]
                for k in range(low, high if p.shape[0] else low):
                    for r in range(_TILE):
                        tile[k, r] /= total[r]
            for r in range(n if p.shape[0] else 0):
                for k in range(bounds[last] - start):
                    p[u64(row + r), u64(start + k)] = tile[k, r]
            first = last


@_kernel
def segment_draws(bounds: Any, longest: int, x: Any, keys: Any, out: Any) -> None:
    """Put a 1 in each segment of the zeros `out`, with the softmax of `x` as its odds."""
    tile, own_keys = np.zeros((max(longest, _TILE), _TILE), f32), np.zeros(_TILE, u64)
    passed, left = np.empty(_TILE, f32), np.empty(_TILE, f32)
    for row in range(0, x.shape[0], _TILE):
        first, n = 0, min(_TILE, x.shape[0] - row)
        for r in range(n):
            own_keys[r] = keys[row + r]
        while first < len(bounds) - 1:
            last, start = _load(x, row, n, bounds, first, tile), bounds[first]
            for s in range(first, last):
                low, high = u64(bounds[s] - start), u64(bounds[s + 1] - start)
                _exponentiate(tile, low, high, passed, left)
                for r in range(_TILE):
                    passed[r], left[r] = 0, left[r] * f32(1 - 1e-6) * _uniform(own_keys[r], s)
                for k in range(low, high - u64(1)):
                    for r in range(_TILE):
                        left[r] -= tile[k, r]
                        passed[r] += f32(left[r] > 0)
                for r in range(n):
                    out[u64(row + r), u64(bounds[s] + int(passed[r]))] = 1
            first = last


@_kernel
def pack(x: Any, stride: int, width: int, words: Any, usual: Any) -> bool:
    """Pack the rows of the flat `x` into bits, or return False if they are not all 0 or 1.

    words[w, i] gets the w-th 64 columns of row i, flipped in the columns that `usual[w]` marks
    as mostly 1.
    """
    n_rows = words.shape[1]
    for i in range(n_rows):
        for w in range(len(usual)):
            at, ones, zeros = i * stride + w * WORD, np.int64(0), np.int64(0)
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
        some, several, many = 0, 0, 0  # columns with a 0 in one, two and three of ten rows
        for k in range(10):
            zeros = ~words[w, k * n_rows // 10]
            some, several, many = some | zeros, several | (some & zeros), many | (several & zeros)
        usual[w] = ~many
        for i in range(n_rows):
            words[w, i] ^= ~many
    return True


@_kernel
def transpose_bits(words: Any, out: Any) -> None:
    """Pack the transpose of a packed matrix, by swapping ever smaller corners of each square."""
    square = np.empty(WORD, u64)
    for w in range(words.shape[0]):
        for r in range(out.shape[0]):
            for k in range(WORD):
                square[k] = words[w, r * WORD + k] if r * WORD + k < words.shape[1] else 0
            size, mask = 32, u64(0xFFFFFFFF)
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


@_kernel
def packed_product(
    words: Any, usual: Any, table: Any, first: Any, sums: Any, skip: int, out: Any
) -> None:
    """Set each row of `out` to `first` plus a packed row, from `skip` on, times `table`.

    The 64 rows of the table that one word selects from stay in the fastest cache, while a block of
    rows gathers in `sums`. The table is padded to a whole last tile.
    """
    flat_table, flat_sums, stride, done = table.ravel(), sums.ravel(), table.shape[1], 0
    start = np.zeros(sums.shape[1], f32)
    while done < out.shape[1]:
        left = out.shape[1] - done
        width = 128 if left > 64 else 64 if left > 16 else 16
        for j in range(min(width, left)):
            start[j] = first[done + j]
        for w in range(len(usual)):
            _add(width, start, 0, flat_table, w * WORD * stride + done, stride, usual[w], f32(1))
        for top in range(0, out.shape[0], sums.shape[0]):
            n_rows = min(sums.shape[0], out.shape[0] - top)
            for i in range(n_rows):
                for j in range(width):
                    sums[i, j] = start[j]
            for w in range(len(usual)):
                corner, flipped = w * WORD * stride + done, usual[w]
                for i in range(n_rows):
                    at, word = i * sums.shape[1], words[w, u64(skip + top + i)]
                    _add(width, flat_sums, at, flat_table, corner, stride, word & ~flipped, f32(1))
                    _add(width, flat_sums, at, flat_table, corner, stride, word & flipped, f32(-1))
            for i in range(n_rows):
                row = out[top + i, done:]
                for j in range(min(width, left)):
                    row[j] = sums[i, j]
        done += width


@numba.njit(inline="always")
def _add(
    width: int, total: Any, at: int, table: Any, first: int, stride: int, word: int, sign: Any
) -> None:
    if word == 0:
        return
    if width == 128:
        _add_128(total, at, table, first, stride, word, sign)
    elif width == 64:
        _add_64(total, at, table, first, stride, word, sign)
    else:
        _add_16(total, at, table, first, stride, word, sign)


@_kernel
def transpose(x: Any, width: int, out: Any) -> None:
    """Set out[j, i] to x[i, j] for j below `width`, a few rows at a time for the cache's sake."""
    for first in range(0, x.shape[0], 16):
        for j in range(width):
            for i in range(u64(first), u64(min(first + 16, x.shape[0]))):
                out[j, i] = x[i, j]


@_kernel
def paired_products(x: Any, y: Any, rows: Any, others: Any, out: Any) -> None:
    for i in range(out.shape[0]):
        for k in range(out.shape[1]):
            row, other, total = u64(rows[i]), u64(others[i, k]), f32(0)
            for j in range(x.shape[1]):
                total += x[row, j] * y[other, j]
            out[i, k] = total


@numba.njit(inline="always")
def _load_columns(x: Any, row: Any, n: Any, first: Any, width: Any, tile: Any) -> None:
    for k in range(width):
        for r in range(n):
            tile[k, r] = x[u64(row + r), u64(first + k)]


@numba.njit(inline="always")
def _add_combination(entries: Any, at: Any, width: Any, inputs: Any, n: Any, total: Any) -> None:
    """Add entries[at : at + width] @ inputs to `total`, four rows in each pass over it."""
    for k in range(0, width - 3, 4):
        a, b, c, d = entries[at + k], entries[at + k + 1], entries[at + k + 2], entries[at + k + 3]
        for r in range(n):
            pair = a * inputs[k, r] + b * inputs[k + 1, r]
            total[r] += pair + c * inputs[k + 2, r] + d * inputs[k + 3, r]
    for k in range(width - width % 4, width):
        a = entries[at + k]
        for r in range(n):
            total[r] += a * inputs[k, r]


@_kernel
def block_product(shapes: Any, entries: Any, x: Any, out: Any) -> None:
    inputs, total = np.empty((shapes[:, 1].max(), _TILE), x.dtype), np.empty(_TILE, x.dtype)
    for row in range(0, x.shape[0], _TILE):
        n = min(_TILE, x.shape[0] - row)
        at = first_input = first_output = 0
        for height, width in shapes:
            _load_columns(x, row, n, first_input, width, inputs)
            for k in range(height):
                total[:] = 0
                _add_combination(entries, at + k * width, width, inputs, n, total)
                for r in range(n):
                    out[u64(row + r), u64(first_output + k)] = total[r]
            at += height * width
            first_input += width
            first_output += height


@_kernel
def basis_rows(shapes: Any, entries: Any, codes: Any, out: Any) -> None:
    for i in range(codes.shape[0]):
        at = first_level = first_function = 0
        for u in range(len(shapes)):
            height, width = shapes[u, 0], shapes[u, 1]
            level = int(codes[i, u]) - 1 - first_level
            for k in range(width):
                value = entries[u64(at + level * width + k)] if 0 <= level < height else 0
                out[i, u64(first_function + k)] = value
            at += height * width
            first_level += height
            first_function += width


@_kernel
def basis_draws(shapes: Any, entries: Any, bias: Any, field: Any, keys: Any, out: Any) -> None:
    inputs = np.zeros((shapes[:, 1].max(), _TILE), f32)
    tile = np.zeros((shapes[:, 0].max(), _TILE), f32)
    passed, left, own_keys = np.empty(_TILE, f32), np.empty(_TILE, f32), np.zeros(_TILE, u64)
    for row in range(0, field.shape[0], _TILE):
        n = min(_TILE, field.shape[0] - row)
        for r in range(n):
            own_keys[r] = keys[row + r]
        at = first_level = first_function = 0
        for u in range(len(shapes)):
            height, width = shapes[u, 0], shapes[u, 1]
            _load_columns(field, row, n, first_function, width, inputs)
            for k in range(height):
                tile[k] = bias[first_level + k]
                _add_combination(entries, at + k * width, width, inputs, _TILE, tile[k])
            _exponentiate(tile, 0, height, passed, left)
            for r in range(_TILE):
                passed[r], left[r] = 0, left[r] * f32(1 - 1e-6) * _uniform(own_keys[r], u)
            for k in range(height - 1):
                for r in range(_TILE):
                    left[r] -= tile[k, r]
                    passed[r] += f32(left[r] > 0)
            for r in range(n):
                level = int(passed[r])
                out[u64(row + r), u64(field.shape[1] + u)] = 1 + first_level + level
                for k in range(width):
                    out[u64(row + r), u64(first_function + k)] = entries[
                        u64(at + level * width + k)
                    ]
            at += height * width
            first_level += height
            first_function += width


@_kernel
def basis_log_sums(shapes: Any, entries: Any, bias: Any, field: Any, out: Any) -> None:
    inputs = np.zeros((shapes[:, 1].max(), _TILE), f32)
    tile = np.zeros((shapes[:, 0].max(), _TILE), f32)
    top, total = np.empty(_TILE, f32), np.empty(_TILE, f32)
    for row in range(0, field.shape[0], _TILE):
        n = min(_TILE, field.shape[0] - row)
        at = first_level = first_function = 0
        for u in range(len(shapes)):
            height, width = shapes[u, 0], shapes[u, 1]
            _load_columns(field, row, n, first_function, width, inputs)
            for k in range(height):
                tile[k] = bias[first_level + k]
                _add_combination(entries, at + k * width, width, inputs, _TILE, tile[k])
            _exponentiate(tile, 0, height, top, total)
            for r in range(_TILE):
                top[r] += _log(total[r])
            for r in range(n):
                out[u64(row + r), u] = top[r]
            at += height * width
            first_level += height
            first_function += width


@_kernel
def code_sums(codes: Any, weights: Any, out: Any) -> None:
    for i in range(codes.shape[0]):
        for u in range(codes.shape[1]):
            if 1 <= codes[i, u] <= len(out):
                out[u64(int(codes[i, u]) - 1)] += weights[i]


@_kernel
def code_terms(table: Any, codes: Any, out: Any) -> None:
    for k in range(table.shape[0]):
        for i in range(codes.shape[0]):
            total = 0.0
            for u in range(codes.shape[1]):
                if 1 <= codes[i, u] <= table.shape[1]:
                    total += table[k, u64(int(codes[i, u]) - 1)]
            out[i, k] = total
