"""The observed cells of nearly empty rows. Work on them never touches the missing ones.

They stay on the host. States are sparse there, and dense on any other device.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._arrays.namespace import Array, Place, to_numpy
from .._arrays.products import paired_products
from .._arrays.random import Random
from .._model.layer import Layer
from .._model.rbm import RBM
from .dataset import Dataset


class _Group(NamedTuple):
    """Cells whose units are all like the one in `layer`. The arrays have a row for each cell."""

    layer: Layer
    rows: np.ndarray
    entries: np.ndarray
    statistics: np.ndarray


@dataclass(frozen=True, eq=False)
class Cells:
    """Some rows of a data set. Their `weights` sum to 1."""

    data: Dataset
    groups: list[_Group]
    weights: Array

    @classmethod
    def of(cls, data: Dataset, positions: Array, weights: Array) -> "Cells":
        cells, groups = data.observed_cells[to_numpy(positions)].tocoo(), []
        kinds = data.visible.kinds
        kind, member = kinds.kind_of_unit[cells.col], kinds.member_of_unit[cells.col]
        for i, (layer, entries) in enumerate(zip(kinds.layers, kinds.entries, strict=True)):
            if len(own := np.flatnonzero(kind == i)):
                statistics = layer.statistic(cells.data[own, None])
                groups.append(_Group(layer, cells.row[own], entries[member[own]], statistics))
        return cls(data, groups, weights)

    def observed(self, random: Random) -> Array:
        """Return the rows' states, which are 0 at the missing units."""
        random = random.spawned(Place())
        return self._states([g.layer.realize(g.statistics, random) for g in self.groups])

    def reconstructed(self, model: RBM, h: Array, random: Random) -> Array:
        """Draw the same cells afresh, given each row's hidden state."""
        h, weights, bias = map(Place().array, (h, model.weights, model.visible_bias))
        random, parts = random.spawned(Place()), []
        for layer, rows, entries, _ in self.groups:
            field, n = bias[entries], layer.n_linked
            field[:, :n] += paired_products(h, rows, weights, entries[:, :n])
            parts.append(layer.draw(field, random))
        return self._states(parts)

    def _states(self, parts: list[np.ndarray]) -> Array:
        triples = [(np.empty(0, np.float32), *[np.empty(0, np.int32)] * 2)]
        for group, part in zip(self.groups, parts, strict=True):
            kept = np.flatnonzero(part != 0)
            triples.append(
                (part.ravel()[kept], group.rows[kept // part.shape[1]], group.entries.ravel()[kept])
            )
        values, *where = map(np.concatenate, zip(*triples, strict=True))
        v = sparse.csr_array((values, where), (self.weights.shape[0], self.data.visible.size))
        return v if self.data.place.xp is np else self.data.place.array(v.toarray())
