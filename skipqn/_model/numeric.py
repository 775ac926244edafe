"""Units for numbers: ordered levels that meet the other layer through a smooth basis."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from .._arrays.bases import Bases, code_sums, code_terms
from .._arrays.functions import at_least
from .._arrays.namespace import Array, Constant, Place, namespace
from .._arrays.random import Random
from .._arrays.segments import Segments
from .._arrays.sparse import map_values
from .layer import Alternatives, Kind, Layer

# The functions of a basis are small by design, so they need less damping than bits do.
_BASIS_RESOLUTION = 0.2


class Numeric(Layer):
    """Units whose levels each have a bias of their own, but share a few weights.

    A unit's features are its level's row of the basis. In a state, a code stands for the level: 1
    plus its position among the levels of all units, or 0 if the unit is absent.

    Parameters
    ----------
    matrices : list of ndarray of shape (n_levels, n_functions)
        Each unit's basis.
    """

    def __init__(self, matrices: Sequence[np.ndarray]) -> None:
        counts, widths = np.array([matrix.shape for matrix in matrices]).T
        units = np.arange(len(matrices))
        super().__init__(np.repeat(units, widths), np.repeat(units, counts), counts)
        self.matrices = matrices
        self.bases = Bases(matrices)
        self.segments = self.bases.segments
        self._first_codes = Constant(self.segments.bounds[:-1] + 1)
        self._feature_units = Constant(self.unit_of_feature)
        self._level_units = Constant(self.unit_of_own)
        self._neutral = Constant(self._with_features(1 / counts[None, self.unit_of_own]))

    def _with_features(self, levels: Array) -> Array:
        return namespace(levels).concat([self.bases.contract(levels), levels], axis=1)

    def on_grid(self, step: float) -> Layer:
        return Numeric([np.round(matrix / step) * step for matrix in self.matrices])

    def statistic(self, values: Array) -> Array:
        codes = values + self._first_codes.numbers(Place.of(values))
        return namespace(values).concat([self.bases.rows(codes), codes], axis=1)

    def interpolated(self, positions: Array) -> Array:
        """Return states whose features lie between two levels, with the code of the nearer."""
        xp = namespace(positions)
        codes = positions + self._first_codes.numbers(Place.of(positions))
        below = xp.floor(codes)
        features = self.bases.rows(below)
        features += self._feature_units.take(codes - below) * (
            self.bases.rows(xp.ceil(codes)) - features
        )
        return xp.concat([features, xp.round(codes)], axis=1)

    def levels(self, entries: Array) -> Array:
        """Return each unit's level, from the codes. It is negative for an absent unit."""
        return entries - self._first_codes.numbers(Place.of(entries))

    def own_statistic(self, entries: Array) -> Array:
        return self.segments.one_hot(self.levels(entries))

    def own_sums(self, entries: Array, weights: Array) -> Array:
        if not sparse.issparse(entries):
            return code_sums(entries, weights, self.n_own)
        return code_sums(
            entries.data[:, None], np.repeat(weights, np.diff(entries.indptr)), self.n_own
        )

    def own_products(self, entries: Array, biases: Array) -> Array:
        if not sparse.issparse(entries):
            return code_terms(entries, biases)
        terms = (
            map_values(lambda codes, row=row: code_terms(codes[:, None], row)[:, 0], entries)  # type: ignore[misc]
            for row in biases[:, None]
        )
        return np.stack([term.sum(axis=1) for term in terms], axis=1)

    def log_normalizers(self, field: Array) -> Array:
        return self.bases.log_sums(field, self.own)

    def mean(self, field: Array) -> Array:
        log_odds = self.bases.expand(field)
        log_odds += self.own
        return self._with_features(self.segments.softmax(log_odds))

    def field(self, mean: Array) -> Array:
        xp = namespace(mean)
        own = xp.log(at_least(mean[:, self.n_features :], 1e-12))
        return xp.concat([xp.zeros_like(self.features(mean)), own], axis=1)

    def covariance(self, field: Array, mean: Array) -> Callable[[Array], Array]:
        p = mean[:, self.n_features :]

        def multiply(z: Array) -> Array:
            weighted = p * (self.bases.expand(self.features(z)) + z[:, self.n_features :])
            weighted -= p * self._level_units.take(self.segments.sums(weighted))
            return self._with_features(weighted)

        return multiply

    def draw(self, field: Array, random: Random) -> Array:
        return self.bases.draw(field, self.own, random)

    def neutral(self, place: Place) -> Array:
        return self._neutral.numbers(place)

    def resolution(self, place: Place) -> Array:
        of_features = place.full(self.n_features, _BASIS_RESOLUTION)
        return place.xp.concat([of_features, place.full(self.n_own, 1.0)])

    def alternatives(self, unit: int, weights: Array, bias: Array) -> Alternatives:
        basis = self.matrices[unit]
        return Alternatives(Place.of(bias).array(np.c_[basis, np.eye(len(basis))]))

    def kinds(self) -> list[Kind]:
        shapes = np.array([matrix.shape for matrix in self.matrices])
        kinds = []
        for shape in np.unique(shapes, axis=0):
            units = np.flatnonzero((shapes == shape).all(axis=1))
            bases = np.array([self.matrices[unit] for unit in units.tolist()], np.float32)
            first_codes = self._first_codes.host[units].astype(np.float32)
            kinds.append(Kind(units, partial(_UnitPerRow, Segments(shape[:1]), bases, first_codes)))
        return kinds


@dataclass(frozen=True, eq=False)
class _UnitPerRow:
    """One numeric unit in each row, on the host. It has the methods that lists of cells need."""

    segments: Segments
    bases: np.ndarray
    first_codes: np.ndarray
    members: np.ndarray
    own: Array = None

    def with_own(self, own: np.ndarray) -> "_UnitPerRow":
        return replace(self, own=own)

    def statistic(self, values: np.ndarray) -> np.ndarray:
        features = self.bases[self.members, values[:, 0].astype(np.intp)]
        return np.hstack([features, values + self.first_codes[self.members, None]])

    def unpacked(self, states: np.ndarray) -> np.ndarray:
        levels = states[:, -1:] - self.first_codes[self.members, None]
        return np.hstack([states[:, :-1], self.segments.one_hot(levels)])

    def realize(self, rows: np.ndarray, random: Random) -> np.ndarray:
        return rows

    def draw(self, field: np.ndarray, random: Random) -> np.ndarray:
        log_odds = np.einsum("nlk,nk->nl", self.bases[self.members], field) + self.own
        levels = self.segments.draw(log_odds, random).argmax(axis=1, keepdims=True)
        return self.statistic(levels.astype(np.float32))
