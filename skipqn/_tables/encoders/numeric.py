"""Give numbers to numeric units, by their levels."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..._arrays.namespace import Array, Place, to_numpy
from ..._arrays.random import Random
from ..._arrays.sparse import dense
from ..._model.numeric import Numeric
from .encoder import EncodedRows, Encoder, Extent, with_mask
from .levels import Levels

# The most levels and basis functions for a column, and for a table, which wide ones must share.
_LEVELS, _FUNCTIONS, _TABLE_LEVELS, _TABLE_FUNCTIONS = 64, 48, 4096, 1024


def learn_levels(values: np.ndarray, weights: np.ndarray, n_columns: int) -> Levels:
    max_levels = min(_LEVELS, max(16, _TABLE_LEVELS // n_columns))
    max_functions = min(_FUNCTIONS, max(2, _TABLE_FUNCTIONS // n_columns))
    if np.abs(values).max(initial=0) > 1e300:
        raise ValueError("Input X has values too large to subtract. Rescale them.")
    return Levels.learn(values.astype(float), weights, max_levels, max_functions)


@dataclass(frozen=True, eq=False)
class NumericEncoder(Encoder):
    """Columns of numbers, each with its `Levels`."""

    name = "numeric"

    levels: list[Levels]

    @cached_property
    def layer(self) -> Numeric:
        return Numeric([levels.basis for levels in self.levels])

    def _each(self, method: Callable[[Levels, np.ndarray], np.ndarray], X: Array) -> np.ndarray:
        columns = np.ascontiguousarray(to_numpy(dense(X)).T, float)
        return np.stack(list(map(method, self.levels, columns)), axis=1)

    def values(self, X: Array, place: Place) -> Array:
        return place.array(self._each(Levels.codes, X))

    def rows(self, X: Array, place: Place, extent: Extent, *, smooth: bool) -> EncodedRows:
        positions = place.array(self._each(Levels.positions if smooth else Levels.codes, X))
        positions, missing = with_mask(positions, extent.has_missing)
        if not smooth:
            offset = place.array(self._each(Levels.log_within, X))
            return EncodedRows(self.layer.statistic(positions), missing, offset)
        return EncodedRows(self.layer.interpolated(positions), missing)

    def are_unfamiliar(self, X: np.ndarray) -> np.ndarray:
        low, high = self._range
        is_far = np.abs(X - (low + high) / 2) > np.where(high > low, 1.5 * (high - low), np.inf)
        return is_far & ~self._each(Levels.is_mark, X) if is_far.any() else is_far

    def misfits(self, X: Array) -> np.ndarray:
        return self._each(Levels.is_misfit, X).sum(axis=0)

    @cached_property
    def _range(self) -> np.ndarray:
        return np.array([levels.knots[[0, -1]] for levels in self.levels]).T

    def estimates(self, mean: Array) -> Array:
        levels = to_numpy(mean[:, self.layer.n_features :])
        parts = np.split(levels, self.layer.segments.bounds[1:-1], axis=1)
        return Place.of(mean).array(np.stack(list(map(Levels.estimates, self.levels, parts)), 1))

    def draws(self, states: Array, random: Random) -> Array:
        codes = self.layer.levels(states[:, self.layer.n_features :])
        draw = lambda levels, level: levels.draw(level, random.host.random((2, len(level))))  # noqa: E731
        return Place.of(states).array(self._each(draw, codes))

    def outcomes(self, i: int) -> tuple[np.ndarray, np.ndarray, float]:
        return self.levels[i].values, np.eye(len(self.levels[i].weights)), 0.0
