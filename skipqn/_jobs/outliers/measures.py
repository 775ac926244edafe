"""What one RBM says about each cell, and how that adds up to a row's oddness."""

from typing import Any

import numpy as np

from ..._arrays.namespace import Array, Place, to_numpy
from ..._arrays.sparse import dense

# The weight of the logarithms of distances. Logarithms keep one far cell from deciding all.
_TAIL_NATS = 4
# A value is remote beyond this many mean deviations from its column's median.
_REMOTE = 3
_BULK = 0.8


def as_cells(numbers: Array) -> np.ndarray:
    return to_numpy(dense(numbers)).astype(float)


def measure(rbm: Any, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each cell's -log p given the rest of its row, and its error, or NaN if it is missing.

    The error is a number less its expected value, and 0 for other cells.
    """
    encoding = rbm._encoding
    units = encoding.unit_of_column
    # The columns of a one-hot group share its surprise.
    shares = np.bincount(units)[units]
    surprise = np.where(np.isnan(cells), np.nan, 0.0)
    error = surprise.copy()
    for rows, log_p, conditionals in rbm._cell_conditionals(cells, Place.of(rbm.components_)):
        surprise[rows] -= to_numpy(log_p)[:, units] / shares
        for column, levels in encoding.levels.items():
            p = np.exp(to_numpy(conditionals[units[column]]))
            error[rows, column] = cells[rows, column] - levels.expected(p)
    if relations := rbm._fitted.relations:  # they are tighter than hidden units can hold
        surprise += relations.surprises(cells)
    return surprise, error


def without_marks(rbm: Any, cells: np.ndarray, error: np.ndarray) -> np.ndarray:
    """Return the errors with 0 for codes such as -9999, which lie on no scale."""
    error = error.copy()
    for column, levels in rbm._encoding.levels.items():
        error[levels.is_mark(cells[:, column]) & ~np.isnan(error[:, column]), column] = 0
    return error


def error_scales(error: np.ndarray, weights: np.ndarray, rbm: Any) -> np.ndarray:
    """Return each column's root mean squared error, or infinity if it has none."""
    spans = np.zeros(error.shape[1])
    for column, levels in rbm._encoding.levels.items():
        spans[column] = np.ptp(levels.means)
    # The bound keeps a stray value in training from hiding all others.
    shares = error.clip(-spans, spans) / np.where(spans > 0, spans, 1)
    scales = spans * np.sqrt(column_means(shares**2, weights))
    return np.where(scales > 0, scales, np.inf)


def error_cost(error: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """Return nats that grow as the square of a small error, and as the logarithm of a large one."""
    return 2 * _TAIL_NATS * np.log(np.hypot(1, error / (2 * scales)))


def column_spreads(rbm: Any, cells: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return each column's median and mean deviation from it. Labels have an infinite one."""
    medians = _column_quantiles(cells, weights, 0.5)
    distances = np.abs(cells - medians)
    # Far rows must not widen the scale that they are judged by, unless all others are equal.
    bounds = _column_quantiles(distances, weights, _BULK)
    deviations = column_means(distances.clip(max=np.where(bounds > 0, bounds, np.inf)), weights)
    has_scale = (deviations > 0) & (rbm._encoding.types != "categorical")
    return np.array([medians, np.where(has_scale, deviations, np.inf)])


def _column_quantiles(cells: np.ndarray, weights: np.ndarray, share: float) -> np.ndarray:
    order = np.argsort(cells, axis=0)
    ordered = np.take_along_axis(cells, order, axis=0)
    below = np.cumsum(weights[order] * ~np.isnan(ordered), axis=0)
    positions = (below >= share * below[-1]).argmax(axis=0)
    return np.nan_to_num(ordered[positions, np.arange(cells.shape[1])])


def remoteness(cells: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """Return the least excess that each cell has, for its distance from its column's median.

    The cells of a small, far group predict each other well, so nothing else would show them.
    """
    medians, deviations = spreads
    with np.errstate(divide="ignore"):
        return _TAIL_NATS * np.log(np.abs(cells - medians) / (_REMOTE * deviations))


def row_oddness(excess: np.ndarray) -> np.ndarray:
    """The mean shows many cells that are a little odd, and cubes a single wrong one."""
    return row_means(excess) + np.cbrt(row_means(np.maximum(excess, 0) ** 3))


def column_means(cells: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return weights @ np.nan_to_num(cells) / np.maximum(weights @ ~np.isnan(cells), 1e-300)


def row_means(cells: np.ndarray) -> np.ndarray:
    return np.nansum(cells, axis=1) / np.maximum((~np.isnan(cells)).sum(axis=1), 1)
