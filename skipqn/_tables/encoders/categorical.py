"""Give the codes of labels to categorical units."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ..._arrays.namespace import Array, Constant, Place, to_numpy
from ..._arrays.random import Random
from ..._arrays.sparse import dense
from ..._model.categorical import Categorical
from ..cells.labels import RARE, UNSEEN
from .encoder import EncodedRows, Encoder, Extent

# In a column with more labels than this, the rare ones share a level.
MANY_LABELS = 32
_MIN_ROWS, _MAX_LEVELS = 5, 255


def are_rare(labels: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Mark the labels that have too few rows, or too many that are more frequent."""
    is_rare = (totals < _MIN_ROWS) | [label == RARE for label in labels.tolist()]
    is_rare[np.argsort(-totals, kind="stable")[_MAX_LEVELS:]] = True
    return is_rare


def pooled(totals: np.ndarray, is_rare: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give rare labels the last level. Return each label's level, and its share of that level.

    Both results end with an entry for unseen labels.
    """
    # New labels have about the weight of those that were seen once.
    weights = np.r_[totals + 0.1, 1 + (totals[is_rare] <= 1).sum()]
    is_rare = np.r_[is_rare, True]
    levels = np.where(is_rare, (~is_rare).sum(), np.cumsum(~is_rare) - 1)
    return levels, np.where(is_rare, weights / weights[is_rare].sum(), 1.0)


def with_stand_in(n_labels: int) -> tuple[np.ndarray, np.ndarray]:
    """As `pooled`, where the rare labels are forgotten, and one more code is drawn for them.

    That code's share is nearly 0, so that it is no row's best guess if there is another.
    """
    return np.r_[np.arange(n_labels + 1), n_labels], np.r_[np.ones(n_labels), 1e-30, 1.0]


def unpooled(n_labels: int) -> tuple[np.ndarray, np.ndarray]:
    return np.r_[np.arange(n_labels), UNSEEN], np.ones(n_labels + 1)


@dataclass(frozen=True, eq=False)
class CategoricalEncoder(Encoder):
    """Map each column's codes to levels.

    An unseen label joins the level of rare labels, if the column has one. If not, it is read as an
    even mixture of the known labels, and has the odds of one more row.

    Attributes
    ----------
    levels, shares : list of ndarray of shape (n_labels + 1,)
        As `pooled` returns them.
    n_rows : float
    unseen_shares : ndarray of shape (n_columns,), or float
        The share of each column's cells in training whose labels were not kept.
    borrowers : list of int
        The columns in which no value can stand for such labels, so that a kept one is drawn.
    """

    name = "categorical"

    levels: list[np.ndarray]
    shares: list[np.ndarray]
    n_rows: float
    unseen_shares: np.ndarray | float = 0.0
    borrowers: list[int] = field(default_factory=list)

    @cached_property
    def layer(self) -> Categorical:
        # A column that was always missing still needs one state.
        return Categorical([max(1, levels.max() + 1) for levels in self.levels])

    @cached_property
    def is_pooled(self) -> np.ndarray:
        return np.array([levels[-1] != UNSEEN for levels in self.levels])

    @cached_property
    def _tables(self) -> tuple[Constant, Constant, Constant]:
        """Every column's levels and log-shares end to end, with UNSEEN first, and their starts."""
        shares = [
            s if p else np.r_[s[:-1], 1 / (self.n_rows + 1)]
            for s, p in zip(self.shares, self.is_pooled, strict=True)
        ]
        tables = [np.concatenate([np.roll(x, 1) for x in xs]) for xs in (self.levels, shares)]
        starts = np.cumsum([1, *map(len, self.levels)])[:-1]
        return Constant(tables[0]), Constant(np.log(tables[1])), Constant(starts)

    def _look_up(self, table: Constant, codes: Array) -> Array:
        place = Place.of(codes)
        xp = place.xp
        missing = place.xp.isnan(codes)
        index = xp.astype(xp.where(missing, xp.zeros_like(codes), codes), xp.int64)
        index = xp.reshape(index + self._tables[2].indices(place), (-1,))
        found = xp.reshape(
            xp.take(table.numbers(place), xp.minimum(index, index * 0 + len(table.host) - 1)),
            codes.shape,
        )
        return xp.where(missing, codes, found)

    def _levels(self, X: Array, place: Place) -> Array:
        codes = place.array(dense(X))
        return self._look_up(self._tables[0], codes) if self.is_pooled.any() else codes

    def values(self, X: Array, place: Place) -> Array:
        levels = self._levels(X, place)
        return place.xp.where(levels < 0, place.full((), math.nan), levels)

    def rows(self, X: Array, place: Place, extent: Extent, *, smooth: bool) -> EncodedRows:
        xp = place.xp
        levels = self._levels(X, place)
        offset = None
        v = self.layer.statistic(levels)
        missing = xp.isnan(levels)
        if extent.least < 0:
            v += self.layer.per_entry(place.array(levels < 0)) * self.layer.neutral(place)
        if not smooth and (extent.least < 0 or self.is_pooled.any()):
            offset = self._look_up(self._tables[1], place.array(dense(X)))
            offset = xp.where(missing, xp.zeros_like(offset), offset)
        return EncodedRows(v, place.array(missing) if extent.has_missing else None, offset)

    def are_unfamiliar(self, X: np.ndarray) -> np.ndarray:
        return X == UNSEEN

    def misfits(self, X: Array) -> np.ndarray:
        counts = self.are_unfamiliar(to_numpy(dense(X))).sum(axis=0)
        excess = np.maximum(0, counts - 2 * self.unseen_shares * X.shape[0])
        return np.where(self.is_pooled, excess, np.where(counts > 0, np.inf, 0))

    def _probabilities(self, i: int, p: np.ndarray) -> np.ndarray:
        """Return the probability of each of column i's labels, from those of its levels."""
        levels = self.levels[i][:-1]
        shares = self.shares[i][:-1]
        return p[:, levels] * (shares / np.bincount(levels, shares)[levels])

    def estimates(self, mean: Array) -> Array:
        place = Place.of(mean)
        if not self.is_pooled.any():
            return place.array(self.layer.segments.argmax(mean))
        best = [
            np.lexsort((-shares[:-1], levels[:-1]))
            for levels, shares in zip(self.levels, self.shares, strict=True)
        ]
        best = [
            order[np.unique(levels[order], True)[1]] if len(order) else np.zeros(1, int)
            for order, levels in zip(best, self.levels, strict=True)
        ]
        odds = np.concatenate(
            [shares[codes] for shares, codes in zip(self.shares, best, strict=True)]
        )
        chosen = to_numpy(self.layer.segments.argmax(mean * place.array(odds)))
        return place.array(np.concatenate(best)[chosen + self.layer.segments.bounds[:-1]])

    def draws(self, states: Array, random: Random) -> Array:
        codes = to_numpy(self.layer.segments.argmax(states)).astype(float)
        for i in np.flatnonzero(self.is_pooled).tolist():
            levels = self.levels[i][:-1]
            is_rare = self.levels[i][:-1] == self.levels[i][-1]
            rare = codes[:, i] == self.levels[i][-1]
            shares = self.shares[i][:-1] * is_rare
            codes[~rare, i] = np.flatnonzero(~is_rare)[codes[~rare, i].astype(int)]
            codes[rare, i] = random.host.choice(len(levels), rare.sum(), p=shares / shares.sum())
            if self.columns[i] in self.borrowers:
                codes[rare, i] = random.host.choice(np.flatnonzero(~is_rare), rare.sum())
        return Place.of(states).array(codes)

    def representatives(self, i: int) -> np.ndarray:
        return np.unique(self.levels[i][:-1], return_index=True)[1]

    def outcomes(self, i: int) -> tuple[np.ndarray, np.ndarray, float]:
        matrix = self._probabilities(i, np.eye(self.layer.segments.lengths[i]))
        return np.arange(matrix.shape[1]), matrix, 0.0
