"""Give numbers to numeric units, by their levels."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._arrays.namespace import Array, Constant, Place, to_numpy
from .._arrays.random import Random
from .._arrays.sparse import dense
from .._model.numeric import Numeric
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

    def strangers(self, X: np.ndarray) -> np.ndarray:
        low, high = self._range
        return np.abs(X - (low + high) / 2) > np.where(high > low, 1.5 * (high - low), np.inf)

    def misfits(self, X: Array) -> np.ndarray:
        X, (low, high) = to_numpy(dense(X)), self._range
        is_whole = np.array([levels.is_whole for levels in self.levels])
        return ((low > X) | (high < X) | (is_whole & (np.floor(X) < X))).sum(axis=0)

    @cached_property
    def _range(self) -> np.ndarray:
        return np.array([levels.knots[[0, -1]] for levels in self.levels]).T

    @cached_property
    def _means(self) -> Constant:
        return Constant(np.concatenate([levels.means for levels in self.levels]))

    def estimates(self, mean: Array) -> Array:
        place, segments = Place.of(mean), self.layer.segments
        mean = mean[:, self.layer.n_features :]
        values = to_numpy(segments.sums(mean * self._means.numbers(place)) / segments.sums(mean))
        bounds = segments.bounds
        return place.array(
            values.clip(self._means.host[bounds[:-1]], self._means.host[bounds[1:] - 1])
        )

    def draws(self, states: Array, random: Random) -> Array:
        codes = self.layer.levels(states[:, self.layer.n_features :])
        draw = lambda levels, level: levels.draw(level, random.host.random((2, len(level))))  # noqa: E731
        return Place.of(states).array(self._each(draw, codes))

    def outcomes(self, i: int) -> tuple[np.ndarray, np.ndarray, float]:
        return self.levels[i].means, np.eye(len(self.levels[i].means)), 0.0
