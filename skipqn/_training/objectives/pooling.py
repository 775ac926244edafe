"""A prior under which columns with few cells borrow from the columns that are like them."""

from dataclasses import dataclass

import numpy as np

from ..._arrays.functions import inner, with_ones
from ..._arrays.namespace import Array, Place, to_numpy
from ..._model.independent import Independent
from ..._model.layer import Layer
from ..._model.rbm import RBM
from .cells import CellTable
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
    means : array of shape (1, visible.full_size)
    counts : array of shape (1, n_units)
        Of the pseudo-cells.
    families : array of shape (n_features + 1, n_families)
        Marks the features that share a mean, scaled so that families @ families.T gives it.
    blur : array of shape (visible.full_size,)
        The layer's `blur`, times the share of the rows that have each unit.
    """

    seen: np.ndarray
    means: Array
    counts: Array
    families: Array
    blur: Array

    @classmethod
    def of(cls, table: CellTable) -> "Pooling":
        data, visible, host = table.data, table.data.visible, Place().double
        size = max(1024, _MAX_CELLS * len(data.index) // max(1, table.values.nnz))
        cells = table.rows(*data.spread_over(size))
        weights = to_numpy(cells.weights)
        n_rows = min(size, data.effective_size)
        seen, counts = np.zeros(visible.n_units), np.ones((1, visible.n_units))
        means = visible.neutral(host).copy()
        for group in cells.groups:
            units, first, member = np.unique(group.units, return_index=True, return_inverse=True)
            seen[units] = np.bincount(member, weights[group.rows])
            statistics = group.layer.unpacked(group.states)
            mean, counts[0, units] = _pseudo_cells(statistics, member, n_rows * weights[group.rows])
            entries = np.c_[group.features[first], visible.n_features + group.own[first]]
            means[0, entries] += (mean - means[0, entries]) * len(member) / (len(member) + 1)
        # Numbers of one kind may differ in their bases, so their features follow from their levels.
        pooled = Independent.with_mean(visible, means)
        means = pooled.layer.mean(pooled.field)
        blur = visible.blur(host) * seen[visible.unit_of_mean]
        counts *= data.total / data.effective_size
        families = _families(visible, table.kind_of_unit, seen)
        return cls(seen, *map(data.place.array, (means, counts, families, blur)))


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
        field = model.visible_field(self.activity[None, :])
        biases = model.place.xp.concat([field[0, :], model.own_bias])
        loss = inner(pooling.counts, visible.log_normalizers(field))
        loss -= inner(visible.per_mean(pooling.counts) * pooling.means, biases)
        return loss - self.n_rows * inner(pooling.blur, model.visible_bias)

    def gradient(self, model: RBM) -> Array:
        pooling, visible, h = self.pooling, model.visible, self.activity[None, :]
        excess = model.visible_mean(h) - pooling.means
        excess *= visible.per_mean(pooling.counts) / self.n_rows
        matrix, own = model.coupling.split(self._pull(model, self.alpha / self.n_rows))
        matrix += with_ones(visible.features(excess)).T * with_ones(h)
        return self._with_biases(
            model, model.coupling.join(matrix, own), excess[0, :] - pooling.blur
        )

    def _pull(self, model: RBM, scale: float) -> Array:
        centred = model.with_theta(self._centred(model, model.theta))
        return self._centred(model, super()._pull(centred, scale))

    def _centred(self, model: RBM, vector: Array) -> Array:
        families = self.pooling.families
        matrix, own = model.coupling.split(vector)
        return model.coupling.join(matrix - families @ (families.T @ matrix), own)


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


def _families(visible: Layer, kind_of_unit: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Group the features by their unit's kind, and by their place in the unit."""
    units = visible.unit_of_feature
    place_in_unit = np.arange(len(units)) - np.searchsorted(units, units)
    keys = kind_of_unit[units], place_in_unit
    _, family, sizes = np.unique(keys, axis=1, return_inverse=True, return_counts=True)
    shared = np.flatnonzero(np.bincount(family, seen[units] > 0) >= _MIN_FAMILY)
    return (np.r_[family, -1][:, None] == shared) / np.sqrt(sizes[shared] + 1)
