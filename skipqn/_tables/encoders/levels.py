"""Cut a column of numbers into levels, with a distribution inside each.

A level is an interval. Inside it, frequent values are atoms with a mass of their own, and the rest
is spread evenly over a few cells. The outer levels also have heavy tails past the training range.
A value that lies on no scale, such as -9999 or a gap, is a mark, and is a level by itself.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import block_diag
from scipy.special import ndtr, ndtri

from .far_values import few_rows, on_scale
from .grid import Grid

_MAX_ATOMS, _MAX_CELLS, _ROWS_PER_CELL, _FEW_VALUES = 512, 256, 60, 32
# The rows' worth of mass that every cell has, so that no value is impossible.
_PSEUDO_COUNT = 0.2
# Levels are evenly spaced in Φ(normal score / this), so they are finer in the tails than quantiles.
_TAIL_FOCUS = 1.3
_BASIS_SCALE, _BASIS_DECAY, _MAX_SCORE = 0.7, 0.7, 8.0


@dataclass(frozen=True, eq=False)
class Levels:
    """The levels of one column. Weights are counts of training rows.

    Attributes
    ----------
    edges : ndarray of shape (n_intervals - 1,)
    means : ndarray of shape (n_intervals,)
    weights : ndarray of shape (n_levels,)
    knots : ndarray of shape (n_cells + 1,)
        The cells' ends. They include the edges.
    cell_weights : ndarray of shape (n_cells,)
    atoms, atom_weights : ndarray of shape (n_atoms,)
    tail_weights, tail_scales : ndarray of shape (2,)
    grid : Grid or None
        A point of it stands for all values within half a step.
    n_functions : int
        Size of the basis of the intervals.
    marks : ndarray of shape (n_marks,)
        They are the last levels, and each adds a function to the basis. NaN is the gap.
    off_grid_cost : float
        What a value loses from its log-probability if it lies between the grid's points.
    """

    edges: np.ndarray
    means: np.ndarray
    weights: np.ndarray
    knots: np.ndarray
    cell_weights: np.ndarray
    atoms: np.ndarray
    atom_weights: np.ndarray
    tail_weights: np.ndarray
    tail_scales: np.ndarray
    grid: Grid | None
    n_functions: int
    marks: np.ndarray = field(default_factory=lambda: np.empty(0))
    off_grid_cost: float = 0.0

    @classmethod
    def learn(cls, x: np.ndarray, w: np.ndarray, max_levels: int, max_functions: int) -> "Levels":
        """Fit to sorted distinct values and their weights."""
        if not len(x):
            x, w = np.zeros(1), np.ones(1)
        is_kept = on_scale(x, w)
        is_code = ~is_kept & (w > few_rows(w))
        is_stray = ~is_kept & ~is_code
        is_high = x > x[is_kept][0]
        tail_weights = 1 + np.array([w[is_stray & ~is_high].sum(), w[is_stray & is_high].sum()])
        levels = cls._of_scale(x[is_kept], w[is_kept], tail_weights, max_levels, max_functions)
        for code, weight in zip(x[is_code], w[is_code], strict=True):
            levels = levels.with_mark(code, weight)
        return levels

    @classmethod
    def _of_scale(
        cls,
        values: np.ndarray,
        w: np.ndarray,
        tail_weights: np.ndarray,
        max_levels: int,
        max_functions: int,
    ) -> "Levels":
        grid = Grid.of_most(values, w)
        is_whole = grid is not None
        x = values
        if grid:  # its numbers are the same in any units, and several values may share one
            x, first, group = np.unique(grid.index(values), True, True)
            values = np.where(grid.lacks(values), grid.nearest(values), values)[first]
            w = np.bincount(group, w)
        units = grid or Grid()
        atom_weights, is_alone = _atoms(x, w, is_whole, max_levels)
        n = w.sum()
        gaps = _wide_gaps(x, np.where(is_alone[1:] != is_alone[:-1], 1, 4))
        # Frequent values and wide gaps get edges first, and quantiles cut up the rest.
        rest = np.where(is_alone, 0, w)
        n_levels = min(max(max_levels - is_alone.sum(), max_levels // 2), 1.5 * rest.sum() ** 0.5)
        is_edge = _breaks(rest, n_levels) | is_alone[1:] | is_alone[:-1]
        below = np.cumsum(w)[:-1]
        is_edge |= gaps & (below >= 3) & (below <= n - 3) & (gaps.sum() <= max_levels // 2)
        is_knot = is_edge | gaps | _breaks(rest, min(_MAX_CELLS, rest.sum() / _ROWS_PER_CELL))
        knots, middles = _knots(x, is_knot, gaps, is_whole)
        level = np.cumsum(np.r_[0, is_edge])
        weights = np.bincount(level, w)
        cells = np.searchsorted(knots[1:-1], x, side="right")
        # A tail falls off at the pace at which the outermost values thin out.
        inner = min(3, len(x) - 1)
        spacing = np.array([x[inner] - x[0], x[-1] - x[-1 - inner]]) / max(1, inner)
        tail_scales = np.maximum(2 * spacing, 0.05 * (x[-1] - x[0]))
        return cls(
            units.point(middles[is_edge]),
            values[0] + np.bincount(level, w * (values - values[0])) / weights,
            weights,
            units.point(knots),
            np.bincount(cells, w - atom_weights, len(knots) - 1),
            values[atom_weights > 0],
            atom_weights[atom_weights > 0],
            tail_weights,
            units.step * (tail_scales if inner else np.full(2, max(1, abs(x[0]) / 100))),
            grid,
            int(max(1, min(len(weights) - 1, max_functions, 3 + n**0.5 / 4))),
            off_grid_cost=float(np.log(n + 1)),  # the odds of one more row
        )

    def with_mark(self, value: float, weight: float) -> "Levels":
        """Add a level for a value that lies on no scale."""
        return replace(self, weights=np.r_[self.weights, weight], marks=np.r_[self.marks, value])

    @property
    def values(self) -> np.ndarray:
        """The number that stands for each level."""
        return np.r_[self.means, self.marks]

    @property
    def far_codes(self) -> np.ndarray:
        """The marks that stand in for an unknown value. A gap or a 0 is a real answer."""
        return self.marks[np.abs(self.marks) > 0]

    @property
    def ends(self) -> np.ndarray:
        """The least and the greatest value that an interval can give."""
        ends = self.knots[[0, -1]]
        return (
            self.grid.nearest(ends + np.array([0.5, -0.5]) * self.grid.step) if self.grid else ends
        )

    @property
    def n_intervals(self) -> int:
        return len(self.edges) + 1

    @cached_property
    def basis(self) -> np.ndarray:
        """Each interval's normal score, and cosines of its rank that shrink with their frequency.

        A mark has 0 in those, and a function that tells it from all other levels.
        """
        mass = self.weights[: self.n_intervals] / self.weights[: self.n_intervals].sum()
        score = ndtri(np.clip(np.cumsum(mass) - mass / 2, 1e-6, 1 - 1e-6))
        score -= mass @ score
        score /= np.sqrt(mass @ score**2) + 0.05
        score = score.clip(-_MAX_SCORE, _MAX_SCORE)  # a level with no mass could have any
        width = (mass + 1 / len(mass)) / 2
        k = np.arange(2, self.n_functions + 1)
        cosines = np.cos(np.pi * (np.cumsum(width) - width / 2)[:, None] * k) / k**_BASIS_DECAY
        return block_diag(_BASIS_SCALE * np.c_[score, cosines], np.eye(len(self.marks)))

    def _with_marks(self, x: np.ndarray, levels: np.ndarray) -> np.ndarray:
        """Overrule the levels of the cells that are marks, or missing."""
        levels = np.where(np.isnan(x), np.nan, levels)
        for level, mark in enumerate(self.marks, self.n_intervals):
            is_mark = np.isnan(x) if np.isnan(mark) else np.abs(x - mark) <= 1e-7 * abs(mark)
            levels[is_mark] = level
        return levels

    def codes(self, x: np.ndarray) -> np.ndarray:
        """Return each value's level, or NaN."""
        return self._with_marks(x, np.searchsorted(self.edges, x, side="right"))

    def positions(self, x: np.ndarray) -> np.ndarray:
        """Return fractional levels, which vary smoothly with the value."""
        return self._with_marks(x, np.interp(x, self.means, np.arange(self.n_intervals)))

    def is_mark(self, x: np.ndarray) -> np.ndarray:
        return self._with_marks(x, np.zeros(len(x))) > 0

    def is_misfit(self, x: np.ndarray) -> np.ndarray:
        """Mark the values that could not be drawn, being out of range or off the grid."""
        is_outside = (x < self.knots[0]) | (x > self.knots[-1])
        return (is_outside | (self.grid.lacks(x) if self.grid else False)) & ~self.is_mark(x)

    def expected(self, p: np.ndarray) -> np.ndarray:
        """Return the mean over the intervals, from each row's probabilities of all levels."""
        p = p[:, : self.n_intervals] + 1e-300
        return (p @ self.means / p.sum(axis=1)).clip(self.means[0], self.means[-1])

    def estimates(self, p: np.ndarray) -> np.ndarray:
        """Return `expected`, or a mark that is no code if that is likelier than not."""
        x = self.expected(p)
        for level, mark in enumerate(self.marks, self.n_intervals):
            if mark not in self.far_codes:
                x[p[:, level] > 0.5] = mark
        return x

    @cached_property
    def _pieces(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The level, weight and ends of each cell, and then of each atom."""
        low, high = np.r_[self.knots[:-1], self.atoms], np.r_[self.knots[1:], self.atoms]
        level = np.digitize(low, self.edges)
        return level, np.r_[self.cell_weights, self.atom_weights], low, high

    @cached_property
    def _densities(self) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's weight for each unit of length, and each level's total weight."""
        widths = np.diff(self.knots)
        padded = self.cell_weights + _PSEUDO_COUNT * (widths > 0)
        totals = np.bincount(self._pieces[0], np.r_[padded, self.atom_weights])
        np.add.at(totals, [0, -1], self.tail_weights)
        return padded / np.where(widths > 0, widths, 1), totals

    def log_within(self, x: np.ndarray) -> np.ndarray:
        """Return log p(x | its level): a mass on a grid and for atoms, else a density."""
        densities, totals = self._densities
        is_on_scale = ~np.isnan(x) & ~self.is_mark(x)
        x = np.where(is_on_scale, x, self.means[0])
        level = np.searchsorted(self.edges, x, side="right")
        cost, step = 0.0 * level, 0.0
        if self.grid:
            cost, step = self.off_grid_cost * self.grid.lacks(x), self.grid.step
            x = self.grid.point(self.grid.index(x))
        weight = densities[np.searchsorted(self.knots[1:-1], x, side="right")] * (step or 1)
        log_weight = np.log(np.maximum(weight, 1e-300))
        for side, distance in enumerate([self.knots[0] - x, x - self.knots[-1]]):
            scale = self.tail_scales[side]
            far = distance > 0
            # A Lomax tail, scale / (scale + distance)², summed over a point's interval.
            ends = [np.log(scale + distance[far] + shift) for shift in (-step / 2, step / 2)]
            log_weight[far] = (
                np.log(self.tail_weights[side] * scale) + np.log(step or 1) - ends[0] - ends[1]
            )
        if len(self.atoms):
            nearest = np.searchsorted(self.atoms[:-1] / 2 + self.atoms[1:] / 2, x)
            hit = np.abs(x - self.atoms[nearest]) <= (step / 2 or self._tolerance[nearest])
            log_weight[hit] = np.log(self.atom_weights[nearest[hit]] + (step > 0) * weight[hit])
        return np.where(is_on_scale, log_weight - np.log(totals[level]) - cost, 0.0)

    @cached_property
    def _tolerance(self) -> np.ndarray:
        """How far float32 may have moved each atom."""
        resolution = 1e-3 * (self.knots[-1] - self.knots[0]) or np.inf
        return np.minimum(1e-7 * np.abs(self.atoms), resolution)

    def draw(self, level: np.ndarray, u: np.ndarray) -> np.ndarray:
        """Draw a value in each level from two uniform numbers in [0, 1).

        The tails and pseudo-counts are left out, so draws keep the column's range and its gaps.
        """
        piece_level, weight, low, high = self._pieces
        order = np.argsort(piece_level, kind="stable")
        order = order[weight[order] > 0]
        ends = np.cumsum(weight[order] / np.bincount(piece_level, weight)[piece_level[order]])
        points = level + 1e-9 + (1 - 2e-9) * u[0]
        piece = order[np.searchsorted(ends[:-1], points, side="right")]
        x = low[piece] + u[1] * (high[piece] - low[piece])
        if self.grid:
            x = np.where(high[piece] > low[piece], self.grid.nearest(x), x)
        is_mark = level >= self.n_intervals
        x[is_mark] = self.marks[level[is_mark].astype(int) - self.n_intervals]
        return x

    def draw_on_scale(self, p: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Draw from the intervals, given each row's probabilities of all levels."""
        log_p = np.log(p[:, : self.n_intervals] + 1e-300)
        level = (log_p + rng.gumbel(size=log_p.shape)).argmax(axis=1)
        return self.draw(level, rng.random((2, len(p))))


def _breaks(w: np.ndarray, n_parts: float) -> np.ndarray:
    """Mark the gaps between values that cut the weight into about this many parts."""
    rank = ((np.cumsum(w) - w / 2) / max(w.sum(), 1e-300)).clip(1e-12, 1 - 1e-12)
    return np.diff(np.floor(ndtr(ndtri(rank) / _TAIL_FOCUS) * max(1, int(n_parts)))) > 0


def _wide_gaps(x: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Mark the gaps that are so many times wider than the five values on either side."""
    if len(x) < 12:
        return np.zeros(len(x) - 1, bool)
    padded = np.pad(x, 5, "edge")
    spans = padded[5:] - padded[:-5]
    return np.diff(x) / factors > np.maximum(spans[: len(x) - 1], spans[6:])


def _atoms(
    x: np.ndarray, w: np.ndarray, is_whole: bool, max_levels: int
) -> tuple[np.ndarray, np.ndarray]:
    """Return each value's weight as an atom, and whether it is frequent enough for a level."""
    if len(x) == 1 or (len(x) <= min(_FEW_VALUES, max_levels) and w.sum() >= 6 * len(x)):
        return w, np.ones(len(x), bool)
    near = np.flatnonzero(w >= 3)
    window = sliding_window_view(np.pad(w, 4, "reflect"), 9)[near]
    usual = np.median(window, axis=1)
    if is_whole:  # numbers that never occur are neighbours too
        low, high = np.maximum(near - 4, 0), np.minimum(near + 4, len(x) - 1)
        usual *= (high - low + 1) / (x[high] - x[low] + 1)
    excess = np.zeros(len(x))
    excess[near] = np.where(w[near] > usual + 3 * usual**0.5 + 2, w[near] - usual, 0)
    excess[np.argsort(-excess, kind="stable")[_MAX_ATOMS:]] = 0
    is_alone = w >= max(8, w.sum() / (2 * max_levels))
    return np.where(is_alone, w, excess), is_alone


def _knots(
    x: np.ndarray, is_knot: np.ndarray, is_wide: np.ndarray, is_whole: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the cells' ends, and a point in each gap. A wide gap is a cell of its own."""
    gaps = np.diff(x)
    middles = np.maximum(x[:-1] + gaps / 2, np.nextafter(x[:-1], np.inf))
    margin = np.minimum(np.r_[np.inf, gaps[:-1]], np.r_[gaps[1:], np.inf])[: len(gaps)] / 2
    inner = np.r_[middles[is_knot], (x[:-1] + margin)[is_wide], (x[1:] - margin)[is_wide]]
    if is_whole:
        inner = np.floor(inner) + 0.5
        middles = np.floor(middles) + 0.5
    return np.r_[x[0] - is_whole / 2, np.unique(inner), x[-1] + is_whole / 2], middles
