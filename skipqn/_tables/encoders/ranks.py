"""A numeric column's values in order, for quantiles and for draws from a range."""

from dataclasses import dataclass

import numpy as np

from .levels import Levels


@dataclass(frozen=True, eq=False)
class Ranks:
    """The distribution that `Levels.draw` follows, as a piecewise linear curve.

    A value's *rank* is its level, plus the share of that level that lies below the value. An atom
    covers an interval of ranks. Marks have none.

    Attributes
    ----------
    levels : Levels
    values, ranks : ndarray of shape (n_points,)
        The curve's corners. Neither ever falls.
    """

    levels: Levels
    values: np.ndarray
    ranks: np.ndarray

    @classmethod
    def of(cls, levels: Levels) -> "Ranks":
        points = np.union1d(levels.knots, levels.atoms)
        spread = np.interp(points, levels.knots, np.r_[0, np.cumsum(levels.cell_weights)])
        atoms = np.bincount(np.searchsorted(points, levels.atoms), levels.atom_weights, len(points))
        # Each point comes twice: before its atom, if it has one, and after.
        weights = np.c_[atoms, np.r_[np.diff(spread), 0]].ravel()[:-1]
        values = np.repeat(points, 2)
        level = np.digitize(values[:-1], levels.edges)
        shares = weights / np.maximum(np.bincount(level, weights)[level], 1e-300)
        return cls(levels, values, np.r_[0, np.cumsum(shares)])

    def of_range(self, low: float, high: float) -> tuple[float, float]:
        """Return the ranks between which values lie in this range, with its ends included."""
        if grid := self.levels.grid:  # a point of the grid stands for all within half a step
            first = np.ceil((low - grid.origin) / grid.step - 1e-6)
            last = np.floor((high - grid.origin) / grid.step + 1e-6)
            low, high = grid.point(np.array([first - 0.5, last + 0.5]))
        return self._rank(np.nextafter(low, -np.inf)), self._rank(np.nextafter(high, np.inf))

    def _rank(self, value: float) -> float:
        return float(np.interp(value, self.values, self.ranks))

    def value(self, ranks: np.ndarray) -> np.ndarray:
        x = np.interp(ranks, self.ranks, self.values)
        return (self.levels.grid.nearest(x) if self.levels.grid else x).clip(*self.levels.ends)

    def quantiles(self, p: np.ndarray, q: np.ndarray) -> np.ndarray:
        """Return each row's quantiles, from its probabilities of all levels.

        They are of the real values, so gaps and codes such as -9999 are left out.
        """
        levels = self.levels
        is_zero = levels.marks == 0
        zeros = p[:, levels.n_intervals :] @ is_zero
        # A 0 that is a mark lies beyond one end of the intervals.
        is_first = levels.means[0] > 0
        p = np.c_[zeros * is_first, p[:, : levels.n_intervals] + 1e-12, zeros * ~is_first]
        p /= p.sum(axis=1, keepdims=True)
        ends = np.cumsum(p, axis=1)
        q = q.clip(1e-9, 1 - 1e-9)
        slot = (ends[:, None, :-1] < q[:, None]).sum(axis=2)
        above = (np.take_along_axis(ends, slot, 1) - q) / np.take_along_axis(p, slot, 1)
        x = self.value(slot - above.clip(1e-9, 1 - 1e-9))
        return np.where((slot == 0) | (slot > levels.n_intervals), 0.0, x)
