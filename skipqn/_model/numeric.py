"""Units for numbers: ordered levels that meet the other layer through a smooth basis."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import block_diag

from .._arrays.namespace import Array, Constant, Place
from .categorical import Categorical

# Units share one block of the basis until it has this many levels.
_BLOCK_LEVELS = 60


class Numeric(Categorical):
    """Categorical units whose levels each have a bias of their own, but share a few weights.

    Parameters
    ----------
    bases : list of ndarray of shape (n_levels, n_functions)
        A level's weights are its row of the basis times its unit's weights.
    """

    def __init__(self, bases: Sequence[np.ndarray]) -> None:
        super().__init__([len(basis) for basis in bases])
        self.bases = bases
        self.unit_of_feature = np.repeat(np.arange(len(bases)), [basis.shape[1] for basis in bases])
        self.n_features, self.n_plain = len(self.unit_of_feature), 0
        self._blocks: list[tuple[slice, slice, Constant]] = []
        group: list[np.ndarray] = []
        level, feature = 0, 0
        for i, basis in enumerate(bases):
            group.append(basis)
            if sum(map(len, group)) >= _BLOCK_LEVELS or i == len(bases) - 1:
                block, group = block_diag(*group), []
                ends = level + block.shape[0], feature + block.shape[1]
                self._blocks.append(
                    (slice(level, ends[0]), slice(feature, ends[1]), Constant(block))
                )
                level, feature = ends

    def expand(self, rows: Array) -> Array:
        place = Place.of(rows)
        return place.xp.concat([b.numbers(place) @ rows[own, :] for _, own, b in self._blocks])

    def contract(self, rows: Array) -> Array:
        place = Place.of(rows)
        return place.xp.concat([b.numbers(place).T @ rows[own, :] for own, _, b in self._blocks])
