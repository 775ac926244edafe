"""Give many columns that are mostly 0, such as counts of words, to binary units."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import log_expit

from ..._arrays.namespace import Array, Place, to_numpy
from ..._arrays.random import Random
from ..._arrays.sparse import dense, map_values
from ..._model.binary import Binary
from ..cells.source import weighted_blocks
from .encoder import Components, EncodedRows, Encoder, Extent, with_mask
from .grid import Grid

_MIN_SPREAD = 0.1


@dataclass(frozen=True, eq=False)
class Amounts:
    """The sizes of the cells that are not 0. In each column, their logarithms are logistic.

    Attributes
    ----------
    centres : ndarray of shape (n_columns,)
    spread : float
        The distributions' locations, and their scale.
    means, smallest, largest : ndarray of shape (n_columns,)
        A column that was always 0 has those of all columns.
    grid : Grid or None
    """

    centres: np.ndarray
    spread: float
    means: np.ndarray
    smallest: np.ndarray
    largest: np.ndarray
    grid: Grid | None

    @classmethod
    def learn(
        cls, sizes: np.ndarray, columns: np.ndarray, weights: np.ndarray, n_columns: int
    ) -> Self:
        totals = np.bincount(columns, weights, n_columns)
        is_used = totals > 0

        def column_means(x: np.ndarray) -> np.ndarray:
            sums = np.bincount(columns, weights * x, n_columns)
            return np.where(is_used, sums / np.where(is_used, totals, 1), sums.sum() / totals.sum())

        centres = column_means(np.log(sizes))
        squares = weights @ (np.log(sizes) - centres[columns]) ** 2
        variance = squares / max(1, totals.sum() - is_used.sum())
        spread = max(_MIN_SPREAD, math.sqrt(3 * variance) / math.pi)
        smallest = np.where(is_used, np.inf, sizes.min())
        np.minimum.at(smallest, columns, sizes)
        largest = np.where(is_used, 0, sizes.max())
        np.maximum.at(largest, columns, sizes)
        grid = Grid.of(np.unique(np.r_[0, sizes]))
        return cls(centres, spread, column_means(sizes), smallest, largest, grid)

    def log_p(self, sizes: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """Return a size's log-probability on a grid, and else its log-density."""

        def standard(x: np.ndarray) -> np.ndarray:
            return (np.log(x) - self.centres[columns]) / self.spread

        if self.grid is None:
            z = standard(sizes)
            return log_expit(z) + log_expit(-z) - np.log(self.spread) - np.log(sizes)
        index = np.maximum(self.grid.index(sizes), 1)
        high = standard(self.grid.point(index + 0.5))
        width = np.where(index > 1, np.log1p(1 / (index - 0.5)) / self.spread, np.inf)
        # For the logistic function, F(b) - F(a) = F(b) F(-a) (1 - exp(a - b)).
        return log_expit(high) + log_expit(width - high) + np.log(-np.expm1(-width))

    def draw(self, columns: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        sizes = np.exp(rng.logistic(self.centres[columns], self.spread))
        sizes = sizes.clip(self.smallest[columns], self.largest[columns])
        return self.grid.nearest(sizes) if self.grid else sizes


@dataclass(frozen=True, eq=False)
class SparseEncoder(Encoder):
    """A unit says whether a cell is above 0. If any is negative, a second says whether it is below.

    Attributes
    ----------
    is_signed : bool
    amounts : Amounts
        They do not depend on the rest of the row.
    n_rows : float
        A sign that training never saw has the odds of one more row.
    """

    name = "binary"

    is_signed: bool
    amounts: Amounts
    n_rows: float

    @classmethod
    def learn(cls, columns: np.ndarray, X: Array, counts: np.ndarray) -> Self:
        """Fit to the columns `X`."""
        cells = sparse.vstack([_csr(block) for block, _ in weighted_blocks(X, counts)]).tocoo()
        sizes = np.abs(cells.data.astype(float))
        kept = sizes > 0
        weights = counts[counts > 0][cells.row[kept]]
        amounts = Amounts.learn(sizes[kept], cells.col[kept], weights, len(columns))
        return cls(columns, bool((cells.data < 0).any()), amounts, float(counts.sum()))

    @property
    def _width(self) -> int:
        """The units for each column."""
        return 1 + self.is_signed

    @cached_property
    def layer(self) -> Binary:
        return Binary(self._width * len(self.columns))

    @property
    def unit_of_column(self) -> np.ndarray:
        return self._width * np.arange(len(self.columns))

    def _on_units(
        self, cells: sparse.csr_array, data: np.ndarray, second: np.ndarray | int
    ) -> Array:
        """Put a number for each stored cell at its column's first or second unit."""
        units = self._width * cells.indices + second
        return sparse.csr_array((data, units, cells.indptr), (cells.shape[0], self.layer.n_units))

    def values(self, X: Array, place: Place) -> Array:
        cells = _csr(X)
        x = np.sign(cells.data.astype(float))
        is_on = np.abs(x) if self.is_signed else np.maximum(x, 0)
        v = self._on_units(cells, is_on, (x < 0) & self.is_signed)
        if self.is_signed and np.isnan(x).any():  # a gap hides both units
            v = v + self._on_units(cells, 0 * x, 1)
        return _like(X, v, place)

    def rows(self, X: Array, place: Place, extent: Extent, *, smooth: bool) -> EncodedRows:
        v = self.values(X, place)
        v, missing = with_mask(dense(v) if extent.has_missing else v, extent.has_missing)
        if smooth:
            return EncodedRows(v, missing)
        cells = _csr(X)
        x = np.nan_to_num(cells.data.astype(float))
        log_p = np.zeros(len(x))
        log_p[x != 0] = self.amounts.log_p(np.abs(x[x != 0]), cells.indices[x != 0])
        log_p -= np.log(self.n_rows + 1) * (x < 0) * (not self.is_signed)
        return EncodedRows(v, missing, _like(X, self._on_units(cells, log_p, 0), place))

    def misfits(self, X: Array) -> np.ndarray:
        is_negative = map_values(lambda x: x < 0, _csr(X)).sum(axis=0) > 0
        return np.where(is_negative & (not self.is_signed), np.inf, 0)

    def _signs(self, v: Array) -> np.ndarray:
        v = to_numpy(v)
        return v[:, ::2] - v[:, 1::2] if self.is_signed else v

    def estimates(self, mean: Array) -> Array:
        return Place.of(mean).array(self._signs(mean) * self.amounts.means)

    def draws(self, states: Array, random: Random) -> Array:
        x = self._signs(states).astype(float)
        rows, columns = np.nonzero(x)
        x[rows, columns] *= self.amounts.draw(columns, random.host)
        return Place.of(states).array(x)

    def components(self) -> Components:
        entries = np.arange(self.layer.n_features)
        return Components(entries, entries // self._width, np.full(len(entries), -1))

    def representatives(self, i: int) -> np.ndarray:
        return self.amounts.means[i] * np.array([0, 1, -1][: 1 + self._width])

    def outcomes(self, i: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if self.is_signed:
            raise ValueError("Its signs are separate units. Use impute, or a numeric unit.")
        return self.representatives(i), np.array([[-1.0, 1.0]]), np.array([1.0, 0.0])


def _csr(X: Array) -> sparse.csr_array:
    return X if sparse.issparse(X) else sparse.csr_array(to_numpy(X))


def _like(X: Array, result: sparse.csr_array, place: Place) -> Array:
    """Keep a result sparse if the input was, and if `place` can hold it."""
    if sparse.issparse(X) and place.xp is np:
        return result.astype(place.dtype)
    return place.array(result.toarray())
