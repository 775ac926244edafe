"""Distinct weighted rows, in an order that does not depend on the input's."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._arrays.functions import BLOCK_CELLS, blocks, overwrite
from .._arrays.namespace import Array, Place, namespace, to_numpy
from .._arrays.sparse import dense, map_values
from .._model.layer import Layer

# Training reads values on this grid, so that rounding in the input's units cannot change a fit.
_GRID = 2.0**14
_MAX_CACHED_CELLS, _PART_CELLS = 2**23, 2**23
_MAX_PASS = 10**6
_SCANT_SHARE, _SCANT_CELLS = 0.8, 50

Reader = Callable[[np.ndarray | Array], Array]
"""Maps row numbers to a value for each visible unit, or NaN. The result may be sparse."""


class BatchPart(NamedTuple):
    """Some rows of a batch. The weights of all its parts sum to 1."""

    v: Array
    missing: Array | None
    weights: Array


def _on_grid(x: Array) -> Array:
    y = overwrite("round", x * _GRID)
    y *= 1 / _GRID
    return y


def row_hashes(values: Array) -> np.ndarray:
    """Return an int64 for each row of values on the grid, the same for equal rows."""
    double = Place.of(values.data if sparse.issparse(values) else values).double
    # Sums of grid values times these integers are exact in float64, whatever their order.
    multipliers = np.random.default_rng(0).integers(2**20, size=(values.shape[1], 3))
    keys = to_numpy(map_values(double.array, values) @ double.array(multipliers))
    return (keys * _GRID).clip(-(2.0**62), 2.0**62).astype(np.int64) @ [1, 2**21 + 1, 2**43 + 1]


class _Scan(NamedTuple):
    hashes: np.ndarray
    n_missing: np.ndarray
    is_whole: bool


def _scan(values: Array) -> _Scan:
    cells = values.data if sparse.issparse(values) else values
    xp, n_missing = namespace(cells), np.zeros(values.shape[0])
    if bool(xp.all(cells == xp.round(cells))):
        return _Scan(row_hashes(values), n_missing, True)
    is_whole = not bool(xp.any(xp.abs(cells - xp.round(cells)) > 0.5 / _GRID))
    values = map_values(_on_grid, values)
    if bool(xp.any(xp.isnan(cells))):
        values = dense(values)
        n_missing += to_numpy(xp.count_nonzero(xp.isnan(values), axis=1))
        values = xp.where(xp.isnan(values), Place.of(values).full((), -1 - 1 / _GRID), values)
    return _Scan(row_hashes(values), n_missing, is_whole)


def observations(counts: np.ndarray, log2_possible_rows: Callable[[], float]) -> np.ndarray:
    """Return how many separate observations each distinct row stands for.

    Rows that are drawn separately from very many possible ones often occur just once. If almost
    none does, the counts are from repeated passes, which give many rows the same count, or they are
    survey weights, and each row is one observation.
    """
    is_suspect = len(counts) >= 100 and np.mean(counts == 1) < 0.1
    if is_suspect and log2_possible_rows() > np.log2(len(counts)) + 10:
        values, group, times = np.unique(counts, return_inverse=True, return_counts=True)
        n_passes = values[times.argmax()] if times.max() > 0.3 * len(counts) else np.inf
        # A count that many rows share is the weight of their class.
        counts = np.where(times[group] > 0.05 * len(counts), 1.0, counts / n_passes)
    return np.rint(counts).clip(1, 2.0**40)


def is_scant(missing_share: float, n_columns: int) -> bool:
    """Whether draws of the missing cells would swamp the observed ones."""
    return missing_share > _SCANT_SHARE and missing_share * n_columns > _SCANT_CELLS


def effective_size(counts: np.ndarray, n_observations: np.ndarray) -> float:
    """Return the number of equally weighted observations that would hold as much information."""
    return float(1 / ((counts / counts.sum()) ** 2 / n_observations).sum())


@dataclass(frozen=True, eq=False)
class Dataset:
    """Training rows, read from the user's array one block at a time.

    Attributes
    ----------
    index, counts : ndarray of shape (n_distinct,)
        The number of each distinct row, and its total weight.
    missing_share : float
        Of the cells.
    densest_share : float
        Hardly any row has a larger share of its cells than this.
    is_whole : bool
        Whether all values are whole numbers. If not, binary units read them as probabilities.
    """

    read: Reader
    visible: Layer
    place: Place
    index: np.ndarray
    counts: np.ndarray
    missing_share: float
    densest_share: float
    is_whole: bool

    @classmethod
    def scan(cls, read: Reader, visible: Layer, place: Place, weights: np.ndarray) -> "Dataset":
        """Drop rows that have no weight or no observed cell, and merge equal ones."""
        index = np.flatnonzero(weights)
        parts = blocks(len(index), visible.n_units, least=1024 if visible.size > 4096 else 64)
        scans = [_scan(read(place.move(index[rows]))) for rows in parts]
        hashes = np.concatenate([scan.hashes for scan in scans])
        missing = np.concatenate([scan.n_missing for scan in scans]) / visible.n_units
        kept = missing < 1 if (missing < 1).any() else slice(None)
        index, hashes, missing = index[kept], hashes[kept], missing[kept]
        _, distinct, group = np.unique(hashes, return_index=True, return_inverse=True)
        return cls(
            read,
            visible,
            place,
            index[distinct],
            counts=np.bincount(group, weights[index]),
            missing_share=float(np.average(missing, weights=weights[index])),
            densest_share=1 - float(np.quantile(missing, 0.01)),
            is_whole=all(scan.is_whole for scan in scans),
        )

    @cached_property
    def total(self) -> float:
        return float(self.counts.sum())

    @property
    def pass_length(self) -> int:
        """Rows in one pass. Huge weights do not make a pass endless."""
        return max(len(self.index), round(min(self.total, _MAX_PASS)))

    @cached_property
    def is_grey(self) -> bool:
        """Whether some cells are probabilities."""
        halves = np.full((1, self.visible.size), 0.5)
        return not self.is_whole and bool(self.visible.row_variance(halves).any())

    @property
    def is_scant(self) -> bool:
        return is_scant(self.missing_share, self.visible.n_units)

    @property
    def absent_share(self) -> float:
        """The share of the columns that a row's model lacks: 0, unless the data is scant."""
        return self.missing_share * self.is_scant

    @property
    def is_random(self) -> bool:
        """Whether states are drawn from the rows, and differ each time."""
        return self.missing_share > 0 or self.is_grey

    @cached_property
    def observations(self) -> np.ndarray:
        return observations(self.counts, lambda: self.visible.log2_states)

    @cached_property
    def effective_size(self) -> float:
        return effective_size(self.counts, self.observations)

    def split(
        self, fraction: float, rng: np.random.Generator
    ) -> tuple["Dataset", "Dataset"] | None:
        """Hold out about `fraction` of the observations, unless that leaves none to train on."""
        n = self.observations
        held = np.floor(n * fraction + rng.random(len(n)))
        if not held.any():
            held[rng.integers(len(held))] = 1
        if (held == n).all():
            return None
        held_counts = self.counts * (held / n)
        return self.reweighted(self.counts - held_counts), self.reweighted(held_counts)

    def reweighted(self, counts: np.ndarray) -> "Dataset":
        return replace(self, index=self.index[counts > 0], counts=counts[counts > 0])

    def sample(self, size: int) -> Iterator[BatchPart]:
        """Return at most `size` rows, always the same ones, spread over the weight."""
        return self._split_up(*self.spread_over(size), BLOCK_CELLS)

    def head(self, size: int) -> BatchPart:
        """Return `sample` in one part."""
        return self._part(*self.spread_over(size))

    def spread_over(self, size: int) -> tuple[Array, Array]:
        """Return the positions and weights of `sample`."""
        positions, counts = np.arange(len(self.index)), self.counts
        if len(positions) > size:
            positions, counts = np.unique(self._systematic(size, 0.5), return_counts=True)
        return self.place.move(positions), self.place.array(counts / counts.sum())

    def _systematic(self, size: int, offset: float) -> np.ndarray:
        """Return positions that hold each row in proportion to its weight, to within one."""
        points = (np.arange(size) + offset) * (self.total / size)
        return np.searchsorted(np.cumsum(self.counts)[:-1], points, side="right")

    @cached_property
    def _everything(self) -> tuple[Array, Array]:
        return self.place.arange(0, len(self.index)), self.place.array(self.counts / self.total)

    @cached_property
    def _index(self) -> Array:
        return self.place.move(self.index)

    def _read(self, positions: Array) -> Array:
        values = self.place.array(dense(self.read(self.place.xp.take(self._index, positions))))
        return values if self.is_whole else _on_grid(values)

    def _encoded(self, positions: Array) -> tuple[Array, Array | None]:
        """Return some rows' states, and a mask of their missing units if any row has one."""
        xp, values = self.place.xp, self._read(positions)
        if not self.missing_share:
            return self.visible.statistic(values), None
        missing = xp.isnan(values)
        v = self.visible.statistic(xp.where(missing, xp.zeros_like(values), values))
        return v, self.place.array(missing)

    @cached_property
    def _cached(self) -> tuple[Array, Array | None] | None:
        is_small = len(self.index) * self.visible.size <= _MAX_CACHED_CELLS
        return self._encoded(self._everything[0]) if is_small else None

    def _part(self, positions: Array, weights: Array) -> BatchPart:
        if self._cached is None:
            return BatchPart(*self._encoded(positions), weights)
        xp, (v, missing) = self.place.xp, self._cached
        missing = None if missing is None else xp.take(missing, positions, axis=0)
        return BatchPart(xp.take(v, positions, axis=0), missing, weights)

    def _split_up(
        self, positions: Array, weights: Array, cells: int = _PART_CELLS
    ) -> Iterator[BatchPart]:
        for rows in blocks(positions.shape[0], self.visible.size, cells):
            yield self._part(positions[rows], weights[rows])

    def whole(self) -> Iterator[BatchPart]:
        """Return all rows as one batch."""
        if self._cached is None:
            return self._split_up(*self._everything)
        return iter([BatchPart(*self._cached, self._everything[1])])

    def batch(self, positions: Array) -> Iterator[BatchPart]:
        """Return the distinct rows at these positions, with equal weights."""
        return self._split_up(*self.weighted(positions))

    def weighted(self, positions: Array | None) -> tuple[Array, Array]:
        """Return these positions with equal weights, or for None all positions with their own."""
        if positions is None:
            return self._everything
        return positions, self.place.full(positions.shape[0], 1 / positions.shape[0])

    def values(self) -> Iterator[np.ndarray]:
        """Yield blocks of all rows on the host, with a value or NaN for each unit."""
        for rows in blocks(len(self.index), self.visible.n_units, _PART_CELLS):
            yield to_numpy(self._read(self._everything[0][rows]))

    def shuffled_pass(self, rng: np.random.Generator) -> np.ndarray:
        return rng.permutation(self._systematic(self.pass_length, rng.random()))


class RowQueue:
    """Shuffled passes, one after another, so that no batch comes up short."""

    def __init__(self, data: Dataset, rng: np.random.Generator) -> None:
        self._data, self._rng = data, rng
        self._queue = data.place.arange(0, 0)

    def take(self, size: int) -> Array:
        """Return the next positions."""
        while self._queue.shape[0] < size:
            more = self._data.place.move(self._data.shuffled_pass(self._rng))
            self._queue = namespace(more).concat([self._queue, more])
        positions, self._queue = self._queue[:size], self._queue[size:]
        return positions
