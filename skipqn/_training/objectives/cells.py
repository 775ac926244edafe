"""The observed cells of nearly empty rows. Work on them never touches the missing ones.

They stay on the host. States are sparse there, and dense on any other device.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..._arrays.namespace import Array, Place, to_numpy
from ..._arrays.products import paired_products
from ..._arrays.random import Random
from ..._model.rbm import RBM
from ..dataset import Dataset


class _Group(NamedTuple):
    """Cells whose units are of one kind. The arrays have a row for each cell.

    Attributes
    ----------
    layer
        Has one unit, which in each row is that cell's.
    rows, units : ndarray of shape (n_cells,)
    features, own, entries : ndarray
        The unit's positions among the features, among the own biases, and in a state.
    states : ndarray
        The cell's values in its `entries`.
    """

    layer: Any
    rows: np.ndarray
    units: np.ndarray
    features: np.ndarray
    own: np.ndarray
    entries: np.ndarray
    states: np.ndarray


class CellTable:
    """All observed cells of a data set, zeros included."""

    def __init__(self, data: Dataset) -> None:
        visible = data.visible
        self.data = data
        self.kinds = visible.kinds()
        self.kind_of_unit, self._member_of_unit = np.zeros((2, visible.n_units), np.int32)
        self._positions = []
        owners = visible.unit_of_feature, visible.unit_of_own, visible.unit_of_entry
        for i, kind in enumerate(self.kinds):
            self.kind_of_unit[kind.units] = i
            self._member_of_unit[kind.units] = np.arange(len(kind.units))
            self._positions.append([_positions(owner, kind.units) for owner in owners])

        can_vary = True if visible.counts is None else visible.counts > 1
        parts = []
        for values in data.values():
            where = np.nonzero(~np.isnan(values) & can_vary)
            parts.append(sparse.csr_array((values[where], where), values.shape))
        self.values = sparse.vstack(parts, "csr")

    def rows(self, positions: Array, weights: Array) -> "Cells":
        cells, groups = self.values[to_numpy(positions)].tocoo(), []
        kind_of_cell = self.kind_of_unit[cells.col]
        for i, kind in enumerate(self.kinds):
            if not len(chosen := np.flatnonzero(kind_of_cell == i)):
                continue
            units = cells.col[chosen]
            members = self._member_of_unit[units]
            layer = kind.layer_for(members)
            features, own, entries = (x[members] for x in self._positions[i])
            states = layer.statistic(cells.data[chosen, None])
            groups.append(_Group(layer, cells.row[chosen], units, features, own, entries, states))
        return Cells(self.data, groups, weights)


def _positions(unit_of_position: np.ndarray, units: np.ndarray) -> np.ndarray:
    """Return a row for each of `units`, which all have equally many positions."""
    order = np.argsort(unit_of_position, kind="stable")
    first = np.searchsorted(unit_of_position[order], units)
    width = np.count_nonzero(unit_of_position == units[0])
    return order[first[:, None] + np.arange(width)].astype(np.int32)


@dataclass(frozen=True, eq=False)
class Cells:
    """Some rows of a data set. Their `weights` sum to 1."""

    data: Dataset
    groups: list[_Group]
    weights: Array

    def observed(self, random: Random) -> Array:
        """Return the rows' states, which are 0 at the missing units."""
        random = random.spawned(Place())
        return self._states([group.layer.realize(group.states, random) for group in self.groups])

    def reconstructed(self, model: RBM, h: Array, random: Random) -> Array:
        """Draw the same cells afresh, given each row's hidden state."""
        host = Place()
        model, h, random = model.at(host), host.array(h), random.spawned(host)
        parts = []
        for group in self.groups:
            field = paired_products(h, group.rows, model.weights, group.features)
            field += model.feature_bias[group.features]
            parts.append(group.layer.with_own(model.own_bias[group.own]).draw(field, random))
        return self._states(parts)

    def _states(self, parts: list[np.ndarray]) -> Array:
        values = [np.empty(0, np.float32)]
        rows, entries = [np.empty(0, np.int32)], [np.empty(0, np.int32)]
        for group, part in zip(self.groups, parts, strict=True):
            kept = np.flatnonzero(part != 0)
            values.append(part.ravel()[kept])
            rows.append(group.rows[kept // part.shape[1]])
            entries.append(group.entries.ravel()[kept])
        where = np.concatenate(rows), np.concatenate(entries)
        shape = self.weights.shape[0], self.data.visible.size
        v = sparse.csr_array((np.concatenate(values), where), shape)
        return v if self.data.place.xp is np else self.data.place.array(v.toarray())
