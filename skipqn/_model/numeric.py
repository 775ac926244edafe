"""Units for numbers: ordered levels that meet the other layer through a smooth basis."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
from scipy.linalg import block_diag

from .._arrays.namespace import Array, Constant, Place, namespace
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
        self._blocks = [(Constant(b), n) for b, n in _blocks(bases)]

    def expand(self, rows: Array) -> Array:
        place = Place.of(rows)
        return _block_product([(b.numbers(place), n) for b, n in self._blocks], rows)

    def contract(self, rows: Array) -> Array:
        place = Place.of(rows)
        return _block_product([(b.numbers(place).T, n) for b, n in self._blocks], rows)


def _blocks(bases: Sequence[np.ndarray]) -> Iterator[tuple[np.ndarray, int]]:
    """Yield the blocks on the diagonal of the whole basis, each with the times that it repeats."""
    group: list[np.ndarray] = []
    for _, equals in groupby(bases, lambda basis: (basis.shape, basis.tobytes())):
        run = list(equals)
        is_long = len(run) > 1 and len(run) * len(run[0]) >= _BLOCK_LEVELS
        if group and (is_long or sum(map(len, group)) >= _BLOCK_LEVELS):
            yield block_diag(*group), 1
            group = []
        if is_long:
            yield run[0], len(run)
        else:
            group += run
    if group:
        yield block_diag(*group), 1


def _block_product(blocks: list[tuple[Array, int]], rows: Array) -> Array:
    xp, start, parts = namespace(rows), 0, []
    for block, times in blocks:
        (height, width), own = (
            block.shape,
            rows[start : (start := start + times * block.shape[1]), :],
        )
        if times == 1:
            parts.append(block @ own)
        else:
            product = block @ xp.reshape(own, (times, width, rows.shape[1]))
            parts.append(xp.reshape(product, (times * height, rows.shape[1])))
    return xp.concat(parts) if len(parts) > 1 else parts[0]
