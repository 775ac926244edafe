"""A prior under which columns with few cells borrow from the columns that are like them."""

from dataclasses import dataclass

import numpy as np

from .._arrays.functions import inner, with_ones
from .._arrays.namespace import Array, Place, to_numpy
from .._model.layer import Layer
from .._model.rbm import RBM
from .cells import Cells
from .dataset import Dataset
from .prior import Prior

_MAX_PSEUDO_COUNT, _MIN_FAMILY, _MAX_CELLS = 10.0, 10, 2**21


@dataclass(frozen=True, eq=False)
class Pooling:
    """What units of one kind have in common.

    Their weights have a common mean in place of 0. And each has some pseudo-cells with the kind's
    mean statistic, which are fewer where the units are seen to differ more.

    Attributes
    ----------
    seen : ndarray of shape (n_units,)
        The share of the rows that have each unit.
    means : array of shape (visible.size,)
    counts : array of shape (1, n_units)
        Of the pseudo-cells.
    families : array of shape (n_features + 1, n_families)
        Marks the features that share a mean, scaled so that families @ families.T gives it.
    blur : array of shape (visible.size,)
        The layer's, for the cells that are there.
    """

    seen: np.ndarray
    means: Array
    counts: Array
    families: Array
    blur: Array

    @classmethod
    def of(cls, data: Dataset) -> "Pooling":
        visible, place = data.visible, data.place
        size = max(1024, _MAX_CELLS * len(data.index) // max(1, data.observed_cells.nnz))
        cells = Cells.of(data, *data.spread_over(size))
        weights, n_rows = to_numpy(cells.weights), min(size, data.effective_size)
        seen, counts = np.zeros(visible.n_units), np.ones((1, visible.n_units))
        means = visible.neutral(Place().double)[0].copy()
        for _, rows, entries, statistics in cells.groups:
            _, first, member = np.unique(entries[:, 0], True, True)
            entries = entries[first]
            shares = np.bincount(member, weights[rows])
            seen[units := visible.unit_of_entry[entries[:, 0]]] = shares
            mean, counts[0, units] = _pseudo_cells(statistics, member, n_rows * weights[rows])
            means[entries] += (mean - means[entries]) * len(rows) / (len(rows) + 1)
        blur = visible.blur(Place()) * seen[visible.unit_of_entry]
        counts *= data.total / data.effective_size
        return cls(seen, *map(place.array, (means, counts, _families(visible, seen), blur)))


@dataclass(frozen=True)
class PooledPrior(Prior):
    """A prior whose pseudo-cells have the typical hidden state, `activity`.

    Their curvature is left to the preconditioner's damping.
    """

    pooling: Pooling
    activity: Array

    def _size(self, model: RBM) -> Array:
        return super()._size(model.with_theta(self._centred(model, model.theta)))

    def _pseudo_loss(self, model: RBM) -> Array:
        pooling, visible = self.pooling, model.visible
        field, counts = model.visible_field(self.activity[None, :]), pooling.counts
        loss = inner(counts, visible.log_normalizers(field))
        loss -= inner(visible.per_entry(counts) * pooling.means, field)
        return loss - self.n_rows * inner(pooling.blur, model.visible_bias)

    def gradient(self, model: RBM) -> Array:
        pooling, visible, h = self.pooling, model.visible, self.activity[None, :]
        excess = visible.per_entry(pooling.counts) * (model.visible_mean(h) - pooling.means)
        matrix, rest = model.split(self._pull(model, self.alpha / self.n_rows))
        matrix += with_ones(visible.features(excess / self.n_rows)).T * with_ones(h)
        return self._with_biases(
            model, model.join(matrix, rest), excess - self.n_rows * pooling.blur
        )

    def _pull(self, model: RBM, scale: float) -> Array:
        centred = model.with_theta(self._centred(model, model.theta))
        return self._centred(model, super()._pull(centred, scale))

    def _centred(self, model: RBM, vector: Array) -> Array:
        families, (matrix, rest) = self.pooling.families, model.split(vector)
        return model.join(matrix - families @ (families.T @ matrix), rest)


def _pseudo_cells(x: np.ndarray, unit: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the units' mean statistic, and its variance within units over that between them."""
    sizes = np.bincount(unit, weights)
    means = (
        np.stack([np.bincount(unit, weights * column) for column in x.T], axis=1) / sizes[:, None]
    )
    within = weights @ ((x - means[unit]) ** 2).sum(axis=1) / max(sizes.sum() - len(sizes), 1.0)
    trust = np.minimum(sizes, _MAX_PSEUDO_COUNT)
    centre = np.average(means, axis=0, weights=trust)
    between = np.average(((means - centre) ** 2).sum(axis=1) - within / sizes, weights=trust)
    return centre, np.clip(within / max(between, 1e-30), 1.0, _MAX_PSEUDO_COUNT)


def _families(visible: Layer, seen: np.ndarray) -> np.ndarray:
    """Group the features by their unit's kind, and by their place in the unit."""
    units = visible.unit_of_feature
    keys = (
        visible.kinds.kind_of_unit[units],
        np.arange(len(units)) - np.searchsorted(units, units),
    )
    _, family, sizes = np.unique(keys, axis=1, return_inverse=True, return_counts=True)
    shared = np.flatnonzero(np.bincount(family, seen[units] > 0) >= _MIN_FAMILY)
    return (np.r_[family, -1][:, None] == shared) / np.sqrt(sizes[shared] + 1)
