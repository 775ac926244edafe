"""One pass over a matrix of numbers, and what it shows about their range."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._arrays.functions import blocks
from .._arrays.namespace import Array, to_numpy
from .source import take_rows

_ROUNDING = 1e-5
IMAGE_COLUMNS, _SPARSE_COLUMNS, _SPARSE_DENSITY = 32, 200, 0.1


def weighted_blocks(X: Array, weights: np.ndarray) -> Iterator[tuple[Array, np.ndarray]]:
    """Yield the rows that have weight, on the host, with their weights."""
    width = X.nnz // X.shape[0] if sparse.issparse(X) else X.shape[1]
    for rows in blocks(X.shape[0], width, 2**20):
        block, kept = X[rows, :], np.flatnonzero(weights[rows])
        if len(kept):
            block = block if len(kept) == block.shape[0] else take_rows(block, kept)
            yield block if sparse.issparse(block) else to_numpy(block), weights[rows][kept]


def _extremes(block: Array, axis: int) -> np.ndarray:
    """Return the least and greatest value along an axis, or NaN where there is none."""
    if sparse.issparse(block):
        block = block.astype(float)
        return np.array([block.nanmin(axis=axis).toarray(), block.nanmax(axis=axis).toarray()])
    if block.dtype == bool:
        return np.array([block.all(axis=axis), block.any(axis=axis)], float)
    return np.array([np.fmin.reduce(block, axis), np.fmax.reduce(block, axis)], float)


@dataclass(frozen=True, eq=False)
class Profile:
    """What some columns of numbers have in common.

    Attributes
    ----------
    least, most : ndarray of shape (n_columns,)
        NaN for a column with no value.
    low, high : float
        The range of all cells, less a very few rows that lie far outside it.
    is_whole, is_two_valued : bool
        Of the cells within that range.
    is_nearly_two_valued : bool
        Whether all but a very few of those cells are at its ends.
    density : float
        The share of cells that are not 0.
    has_strays : bool
        Whether any cell lies outside that range.
    """

    least: np.ndarray
    most: np.ndarray
    low: float
    high: float
    is_whole: bool
    is_two_valued: bool
    is_nearly_two_valued: bool
    density: float
    has_strays: bool

    @classmethod
    def of(cls, X: Array, weights: np.ndarray, *, forgives: bool) -> "Profile":
        """With `forgives`, a very few rows far outside the range of the others are set aside."""
        ends, by_row = np.full((2, X.shape[1]), np.nan), []
        for block, _ in weighted_blocks(X, weights):
            least, most = _extremes(block, 0)
            ends = np.array([np.fmin(ends[0], least), np.fmax(ends[1], most)])
            if forgives and block.dtype != bool:
                by_row.append(_extremes(block, 1))
        low, high = whole_range = _range(ends)
        few = max(1.0, 0.001 * weights.sum()) + 1e-9 if forgives and weights.sum() >= 20 else 0.0
        if by_row and few and math.isfinite(high - low):
            low, high = _usual_range(np.concatenate(by_row, axis=1), weights[weights > 0], few)
        n_inner, n_fractions, nonzero, n_cells = 0, 0, 0.0, 0.0
        for block, w in weighted_blocks(X, weights):
            cells = block.data if sparse.issparse(block) else block
            if sparse.issparse(block) and low < 0 < high:
                n_inner += math.prod(block.shape) - block.nnz
            if cells.dtype != bool:
                is_inner = (cells > low) & (cells < high)
                n_inner += int(np.count_nonzero(is_inner))
                if n_fractions <= few and cells.dtype.kind == "f" and n_inner:
                    n_fractions += int(np.count_nonzero(is_inner & (cells > np.floor(cells))))
            counts = (
                (block != 0).sum(axis=1)
                if sparse.issparse(block)
                else np.count_nonzero(block, axis=1)
            )
            nonzero, n_cells = nonzero + w @ counts, n_cells + w.sum() * X.shape[1]
        return cls(
            ends[0],
            ends[1],
            low,
            high,
            is_whole=bool(n_fractions <= few and low.is_integer() and high.is_integer()),
            is_two_valued=not n_inner,
            is_nearly_two_valued=bool(n_inner <= few),
            density=nonzero / n_cells,
            has_strays=(low, high) != whole_range,
        )

    @property
    def is_unit_range(self) -> bool:
        return self.low >= -_ROUNDING and self.high <= 1 + _ROUNDING

    @property
    def is_bytes(self) -> bool:
        return self.is_whole and self.low >= 0 and self.high <= 255

    @property
    def is_image(self) -> bool:
        """Whether many columns of whole numbers share one range within 0..255.

        With only a few values they are more likely ratings, unless many cells are background.
        """
        varies, width = self.most > self.least, self.high - self.low
        if not self.is_bytes or len(varies) < IMAGE_COLUMNS or not varies.any():
            return False
        is_shared = np.mean((self.most - self.least)[varies] >= 0.7 * width) >= 0.5
        return bool(is_shared and (width > 10 or (width >= 4 and self.density < 2 / 3)))

    @property
    def is_wide_and_sparse(self) -> bool:
        return (
            len(self.least) >= _SPARSE_COLUMNS and self.density <= _SPARSE_DENSITY and self.low == 0
        )

    def binary_range(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the values that mean 0 and 1 in each column."""
        low, high = self.low, self.high
        if self.is_unit_range:
            low, high = 0.0, 1.0
        elif low == high:
            low, high = min(low, 0.0), max(high, 0.0)
        elif not (self.is_two_valued or self.is_bytes):
            least, most = np.nan_to_num(self.least, nan=0.0), np.nan_to_num(self.most, nan=1.0)
            least, most = least.clip(low, high), most.clip(low, high)
            return least, np.where(most - least > 1e-12 * np.abs(most), most, least)
        return np.full(len(self.least), low), np.full(len(self.least), high)


def _range(ends: np.ndarray) -> tuple[float, float]:
    """Return the least of `ends[0]` and the greatest of `ends[1]`, or zeros if all are NaN."""
    low, high = float(np.fmin.reduce(ends[0])), float(np.fmax.reduce(ends[1]))
    return (0.0, 0.0) if math.isnan(low) else (low, high)


def _usual_range(by_row: np.ndarray, weights: np.ndarray, few: float) -> tuple[float, float]:
    """Return the range of the rows' extremes, without a `few` that are out of place.

    Those widen it by half or more, leave [0, 1], or pass an end at which many rows stop.
    """
    inner = []
    for sign, ends in (1, by_row[0]), (-1, by_row[1]):
        order = np.argsort(sign * ends)
        rank = np.searchsorted(np.cumsum(weights[order])[:-1], few, "right")
        inner.append(ends[order[rank]])
    if not (margin := (inner[1] - inner[0]) / 2) > 0:
        return _range(by_row)
    is_wall = weights @ np.equal(by_row.T, inner) >= 10 * few
    bounds = inner + np.where(is_wall, _ROUNDING, 1.0) * [-margin, margin]
    if inner[0] >= 0 and inner[1] <= 1:
        bounds = bounds.clip(-_ROUNDING, 1 + _ROUNDING)
    low, high = by_row[0][by_row[0] >= bounds[0]], by_row[1][by_row[1] <= bounds[1]]
    return float(low.min()), float(high.max())
