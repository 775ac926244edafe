"""Distinct weighted rows, in an order that does not depend on the input's."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._arrays.functions import as_type_of, blocks, overwrite
from .._arrays.namespace import Array, Place, namespace, to_numpy
from .._arrays.sparse import dense, map_values
from .._model.layer import Layer
from .summary import Summary

# Training reads values on this grid, so that rounding in the input's units cannot change a fit.
_GRID = 2.0**14
_MAX_CACHED_CELLS = 2**23
_MAX_PASS = 10**6

Reader = Callable[[Array], tuple[Array, Array | None]]
"""Maps row numbers to the rows' statistics, perhaps sparse, and their mask of missing cells."""


class BatchPart(NamedTuple):
    """Rows of a batch. The weights of all its blocks sum to 1."""

    v: Array
    missing: Array | None
    weights: Array


def _on_grid(x: Array) -> Array:
    y = overwrite("round", x * _GRID)
    y *= 1 / _GRID
    return y


@dataclass(frozen=True, eq=False)
class Dataset:
    """Training rows, read from the user's array one block at a time.

    Attributes
    ----------
    index, counts : ndarray of shape (n_distinct,)
        The number of each distinct row, and its total weight.
    summary : Summary
    has_missing : bool
    """

    read: Reader
    units: Layer
    place: Place
    index: np.ndarray
    counts: np.ndarray
    summary: Summary
    has_missing: bool

    @classmethod
    def scan(cls, read: Reader, units: Layer, place: Place, weights: np.ndarray) -> "Dataset":
        """Drop rows that have no weight or no observed cell, and merge equal ones."""
        double, xp = place.double, place.xp
        index = np.flatnonzero(weights)
        # Sums of grid values times these integers are exact in float64, whatever their order.
        multipliers = double.array(np.random.default_rng(0).integers(2**20, size=(units.size, 3)))
        keys, is_empty, sums = [], np.zeros(len(index), bool), double.full((3, units.size), 0.0)
        for rows in blocks(len(index), units.size):
            v, missing = read(place.move(index[rows]))
            v = map_values(lambda x: double.array(_on_grid(x)), v)
            key, w = v @ multipliers, double.array(weights[index[rows]])
            if missing is not None:
                mask = double.array(units.per_entry(missing))
                v = v * (1 - mask)
                key = (v - (1 + 1 / _GRID) * mask) @ multipliers
                is_empty[rows] = to_numpy(xp.all(missing > 0, axis=1))
                sums[2, :] += w @ mask
            sums[0, :] += w @ v
            sums[1, :] += w @ map_values(xp.square, v)
            keys.append(to_numpy(key))
        first, second, absent = to_numpy(sums)
        summary = Summary.of(units, float(weights.sum()) - absent, first, second)
        kept = is_empty if is_empty.all() else ~is_empty
        has_missing = bool(absent.max() > weights[index[~kept]].sum() * (1 + 1e-12))
        mixer = np.array([1, 2**21 + 1, 2**43 + 1])
        hashes = (np.concatenate(keys)[kept] * _GRID).astype(np.int64) @ mixer
        _, distinct, group = np.unique(hashes, return_index=True, return_inverse=True)
        counts = np.bincount(group, weights[index[kept]])
        return cls(read, units, place, index[kept][distinct], counts, summary, has_missing)

    @cached_property
    def total(self) -> float:
        return float(self.counts.sum())

    @property
    def pass_length(self) -> int:
        """Rows in one pass. Huge weights do not make a pass endless."""
        return max(len(self.index), min(round(self.total), _MAX_PASS))

    @property
    def is_random(self) -> bool:
        """Whether states are drawn from the rows, and differ each time."""
        return self.has_missing or self.summary.draw_variance > 1e-6

    def split(self, fraction: float, rng: np.random.Generator) -> tuple["Dataset", "Dataset"]:
        """Hold out about `fraction` of the weight. Copies of a row may fall on both sides."""
        whole = np.floor(self.counts)
        held = rng.binomial(whole.astype(np.int64), fraction).astype(float)
        held += (self.counts - whole) * (rng.random(len(whole)) < fraction)
        if not held.any():
            row = rng.integers(len(held))
            held[row] = min(1.0, self.counts[row])
        if (held == self.counts).all():
            raise ValueError("Early stopping leaves no row to train on. Lower validation_fraction.")
        return self._reweighted(self.counts - held), self._reweighted(held)

    def _reweighted(self, counts: np.ndarray) -> "Dataset":
        return replace(self, index=self.index[counts > 0], counts=counts[counts > 0])

    def head(self, size: int) -> BatchPart:
        """Return at most `size` rows, always the same ones, spread over the weight."""
        positions = np.arange(len(self.index))
        counts = self.counts
        if len(positions) > size:
            positions, counts = np.unique(self._systematic(size, 0.5), return_counts=True)
        weights = self.place.array(counts / counts.sum())
        return self._block(self.place.move(self.index[positions]), weights)

    def _systematic(self, size: int, offset: float) -> np.ndarray:
        """Return positions that hold each row in proportion to its weight, to within one."""
        points = (np.arange(size) + offset) * (self.total / size)
        return np.searchsorted(np.cumsum(self.counts)[:-1], points, side="right")

    def _block(self, index: Array, weights: Array) -> BatchPart:
        v, missing = self.read(index)
        v = as_type_of(dense(v), weights)
        is_binary = self.units.counts is not None and not self.is_random
        missing = as_type_of(missing, weights) if self.has_missing else None
        return BatchPart(v if is_binary else _on_grid(v), missing, weights)

    @cached_property
    def _everything(self) -> tuple[Array, Array]:
        return self.place.move(self.index), self.place.array(self.counts / self.total)

    @cached_property
    def _cache(self) -> BatchPart | None:
        """A small set's rows, read once. Rows of a DataFrame are slow to gather."""
        is_small = len(self.index) * self.units.size <= _MAX_CACHED_CELLS
        return self._block(*self._everything) if is_small else None

    def _split_up(self, index: Array, weights: Array) -> Iterator[BatchPart]:
        for rows in blocks(index.shape[0], self.units.size, 2**22):
            yield self._block(index[rows], weights[rows])

    def whole(self) -> Iterator[BatchPart]:
        """Return all rows as one batch."""
        return self._split_up(*self._everything) if self._cache is None else iter([self._cache])

    def batch(self, positions: Array) -> Iterator[BatchPart]:
        """Return the distinct rows at these positions, with equal weights."""
        xp = self.place.xp
        weights = self.place.full(positions.shape[0], 1 / positions.shape[0])
        if self._cache is None:
            return self._split_up(xp.take(self._everything[0], positions), weights)
        v, missing = (x if x is None else xp.take(x, positions, axis=0) for x in self._cache[:2])
        return iter([BatchPart(v, missing, weights)])

    def shuffled_pass(self, rng: np.random.Generator) -> np.ndarray:
        return rng.permutation(self._systematic(self.pass_length, rng.random()))


class RowStream:
    """Shuffled passes, one after another, so that no batch comes up short."""

    def __init__(self, data: Dataset, rng: np.random.Generator) -> None:
        self._data, self._rng = data, rng
        self._queue = data.place.arange(0, 0)

    def take(self, size: int) -> Iterator[BatchPart]:
        while self._queue.shape[0] < size:
            more = self._data.place.move(self._data.shuffled_pass(self._rng))
            self._queue = namespace(more).concat([self._queue, more])
        positions, self._queue = self._queue[:size], self._queue[size:]
        return self._data.batch(positions)
