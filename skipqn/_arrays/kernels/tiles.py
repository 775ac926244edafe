"""Kernels for units with several levels each: softmax, draws and products with their bases.

A unit has too few levels to fill a vector register. So `LANES` rows at a time are transposed into
a tile, and each lane then works on one row.

Segments are given by their `bounds`. Bases are given by `shapes`, which holds each unit's numbers
of levels and functions, and by `entries`, which holds their matrices end to end.
"""

from typing import Any

import numpy as np
from numpy import float32 as f32
from numpy import uint64 as u64  # an unsigned index spares numba's test for a negative one

from .compiler import inlined, kernel
from .elementary import exp, hashed_uniform, log
from .lanes import LANES, difference, is_less, larger, load, spread, store


@inlined
def _read(x: Any, row: int, column: int, width: int, tile: Any) -> None:
    """Transpose `width` columns of `x` into the tile, from this row and column on."""
    n_rows = min(LANES, len(x) - row)
    for k in range(width):
        for r in range(n_rows):
            tile[k, r] = x[u64(row + r), u64(column + k)]


@inlined
def _write(tile: Any, width: int, out: Any, row: int, column: int) -> None:
    """Do the reverse of `_read`."""
    n_rows = min(LANES, len(out) - row)
    for k in range(width):
        for r in range(n_rows):
            out[u64(row + r), u64(column + k)] = tile[k, r]


@inlined
def _fill(bias: Any, first: int, height: int, tile: Any) -> None:
    """Set tile[:height] to the biases from `first` on, in every lane."""
    for k in range(height):
        store(tile, k, spread(bias[u64(first + k)]))


@inlined
def _multiply(entries: Any, at: int, height: int, width: int, inputs: Any, tile: Any) -> None:
    """Add matrix @ inputs to the tile, for the matrix that starts at entries[at]."""
    for k in range(height):
        total = load(tile, k)
        for j in range(width):
            total += entries[u64(at + k * width + j)] * load(inputs, j)
        store(tile, k, total)


@inlined
def _exponentiate(tile: Any, height: int) -> Any:
    """Replace tile[:height] by exp(tile - top). Return `top`, each lane's greatest, and the sum."""
    top = load(tile, 0)
    for k in range(1, height):
        top = larger(top, load(tile, k))
    total = spread(f32(0))
    for k in range(height):
        odds = exp(difference(load(tile, k), top))
        store(tile, k, odds)
        total += odds
    return top, total


@inlined
def _log_sum(top: Any, total: Any, result: Any) -> None:
    """Set result[0] to top + log(total)."""
    store(result, 0, total)
    for r in range(LANES):
        result[0, r] = log(result[0, r])
    store(result, 0, top + load(result, 0))


@inlined
def _choose(tile: Any, height: int, keys: Any, row: int, unit: int, result: Any) -> None:
    """Set result[0] to a level that is drawn from the softmax of tile[:height]."""
    for r in range(min(LANES, len(keys) - row)):
        result[0, r] = hashed_uniform(keys[u64(row + r)], unit)
    point = _exponentiate(tile, height)[1] * load(result, 0)
    # The edges repeat the additions that made the total, so a level with no odds is never drawn.
    edge = level = spread(f32(0))
    for k in range(height - 1):
        edge += load(tile, k)
        level += is_less(edge, point)
    store(result, 0, level)


@kernel
def segment_softmax(bounds: Any, longest: int, x: Any, p: Any, log_sums: Any) -> None:
    """Fill `p` and `log_sums`, or the one of them that has rows."""
    tile = np.zeros((longest, LANES), f32)
    result = np.zeros((1, LANES), f32)
    for row in range(0, len(x), LANES):
        for unit in range(len(bounds) - 1):
            height = bounds[unit + 1] - bounds[unit]
            _read(x, row, bounds[unit], height, tile)
            top, total = _exponentiate(tile, height)
            if len(log_sums):
                _log_sum(top, total, result)
                _write(result, 1, log_sums, row, unit)
            if len(p):
                inverse = 1 / total
                for k in range(height):
                    store(tile, k, inverse * load(tile, k))
                _write(tile, height, p, row, bounds[unit])


@kernel
def segment_draws(bounds: Any, longest: int, x: Any, keys: Any, positions: Any) -> None:
    tile = np.zeros((longest, LANES), f32)
    result = np.zeros((1, LANES), f32)
    for row in range(0, len(x), LANES):
        for unit in range(len(bounds) - 1):
            height = bounds[unit + 1] - bounds[unit]
            _read(x, row, bounds[unit], height, tile)
            _choose(tile, height, keys, row, unit, result)
            _write(result, 1, positions, row, unit)


@inlined
def _tiles_for(shapes: Any, dtype: Any) -> Any:
    """Return tiles for the levels and for the functions of any one unit."""
    height = width = 0
    for unit in range(len(shapes)):
        height = max(height, shapes[unit, 0])
        width = max(width, shapes[unit, 1])
    return np.zeros((height, LANES), dtype), np.zeros((width, LANES), dtype)


@kernel
def basis_draws(shapes: Any, entries: Any, bias: Any, field: Any, keys: Any, out: Any) -> None:
    tile, inputs = _tiles_for(shapes, f32)
    result = np.zeros((1, LANES), f32)
    for row in range(0, len(field), LANES):
        n_rows = min(LANES, len(field) - row)
        at = first_level = first_function = 0
        for unit in range(len(shapes)):
            height, width = shapes[unit, 0], shapes[unit, 1]
            _read(field, row, first_function, width, inputs)
            _fill(bias, first_level, height, tile)
            _multiply(entries, at, height, width, inputs, tile)
            _choose(tile, height, keys, row, unit, result)
            for j in range(width):
                for r in range(n_rows):
                    entry = entries[u64(at + int(result[0, r]) * width + j)]
                    out[u64(row + r), u64(first_function + j)] = entry
            store(result, 0, load(result, 0) + (first_level + 1))
            _write(result, 1, out, row, field.shape[1] + unit)
            at += height * width
            first_level += height
            first_function += width


@kernel
def basis_log_sums(shapes: Any, entries: Any, bias: Any, field: Any, out: Any) -> None:
    tile, inputs = _tiles_for(shapes, f32)
    result = np.zeros((1, LANES), f32)
    for row in range(0, len(field), LANES):
        at = first_level = first_function = 0
        for unit in range(len(shapes)):
            height, width = shapes[unit, 0], shapes[unit, 1]
            _read(field, row, first_function, width, inputs)
            _fill(bias, first_level, height, tile)
            _multiply(entries, at, height, width, inputs, tile)
            top, total = _exponentiate(tile, height)
            _log_sum(top, total, result)
            _write(result, 1, out, row, unit)
            at += height * width
            first_level += height
            first_function += width


@kernel
def block_product(shapes: Any, entries: Any, x: Any, out: Any) -> None:
    """Set `out` to x @ matrix.T, for the matrix that has these blocks on its diagonal."""
    tile, inputs = _tiles_for(shapes, x.dtype)
    for row in range(0, len(x), LANES):
        at = first_output = first_input = 0
        for block in range(len(shapes)):
            height, width = shapes[block, 0], shapes[block, 1]
            _read(x, row, first_input, width, inputs)
            for k in range(height):
                store(tile, k, spread(x.dtype.type(0)))
            _multiply(entries, at, height, width, inputs, tile)
            _write(tile, height, out, row, first_output)
            at += height * width
            first_output += height
            first_input += width
