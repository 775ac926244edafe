"""Columns of 0 and 1 that together are one choice."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import gammaln

from ..._arrays.namespace import Array, Place, to_numpy
from ..._arrays.sparse import dense
from ..._model.categorical import Categorical
from .binary import BinaryEncoder
from .encoder import Components, EncodedRows, Encoder, Extent


@dataclass(frozen=True, eq=False)
class OneHotEncoder(Encoder):
    """Make each group of columns a categorical unit, whose first level is "none".

    A row with several columns on has the level of the first. A small share of that level's
    probability is set aside for such rows, so that all 0/1 rows together still have probability 1.

    Attributes
    ----------
    bits : BinaryEncoder
    sizes : ndarray of shape (n_groups,)
        `columns` holds the groups in turn.
    n_rows : float
    is_decisive : bool
        Whether estimates are the most probable choice, and not probabilities.
    """

    name = "categorical"

    bits: BinaryEncoder
    sizes: np.ndarray
    n_rows: float
    is_decisive: bool

    @cached_property
    def layer(self) -> Categorical:
        return Categorical(self.sizes + 1)

    @cached_property
    def unit_of_column(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.sizes)), self.sizes)

    @cached_property
    def _starts(self) -> np.ndarray:
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def _entries(self) -> np.ndarray:
        return np.arange(len(self.columns)) + self.unit_of_column + 1

    def _per_group(self, x: np.ndarray) -> np.ndarray:
        return np.add.reduceat(
            x, self._starts, axis=1, dtype=x.dtype if x.dtype.kind == "f" else int
        )

    def _codes(self, bits: np.ndarray) -> np.ndarray:
        """Return each group's level, or NaN if none is on and some are missing."""
        later = (self._starts + self.sizes)[self.unit_of_column] - np.arange(len(self.columns))
        first = np.maximum.reduceat((bits > 0.5) * later.astype(np.int32), self._starts, axis=1)
        none = 0 * self._per_group(bits)
        return np.where(first > 0, self.sizes + 1 - first, none)

    def values(self, X: Array, place: Place) -> Array:
        return place.array(self._codes(self.bits.values(to_numpy(dense(X)), Place())))

    def rows(self, X: Array, place: Place, extent: Extent, *, smooth: bool) -> EncodedRows:
        bits, unknown, clipping, _ = self.bits.rows(
            to_numpy(dense(X)), Place().double, extent, smooth=smooth
        )
        codes = self._codes(bits if unknown is None else np.where(unknown > 0, np.nan, bits))
        missing = ruled_out = offset = None
        if unknown is not None:
            missing = np.isnan(codes)
            ruled_out = np.zeros((len(bits), self.layer.size))
            ruled_out[:, self._entries] = (1 - unknown) * missing[:, self.unit_of_column]
            missing = place.array(missing)
            ruled_out = place.array(ruled_out) if ruled_out.any() else None
        if smooth:
            v = np.empty((len(bits), self.layer.size))
            v[:, self._entries] = bits
            v[:, self.layer.segments.bounds[:-1]] = 1 - self._per_group(bits)
        else:
            v = self.layer.statistic(codes)
            offset = self._log_pattern(bits, np.nan_to_num(codes))
            offset = place.array(offset if clipping is None else offset + self._per_group(clipping))
        return EncodedRows(place.array(v), missing, offset, ruled_out)

    def _log_pattern(self, bits: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """Return log p(the group's bits | its level)."""
        n_later = np.where(codes > 0, self.sizes - codes, 0)
        share = 1 / (self.n_rows + 2)
        log_p = np.where(n_later > 0, math.log1p(-share), 0.0)
        n_extra = self._per_group(bits > 0.5) - 1
        n, k = n_later[n_extra > 0], n_extra[n_extra > 0]
        log_ways = gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)
        log_p[n_extra > 0] = np.log(share * (n + 1) / (n * k * (k + 1))) - log_ways
        return log_p

    def misfits(self, X: Array) -> np.ndarray:
        is_broken = self._per_group(self.bits.values(to_numpy(dense(X)), Place()) > 0) > 1
        return (
            self.bits.misfits(X) + np.where(is_broken.any(axis=0), np.inf, 0)[self.unit_of_column]
        )

    def estimates(self, mean: Array) -> Array:
        place = Place.of(mean)
        if self.is_decisive:
            mean = self.layer.statistic(place.array(self.layer.segments.argmax(mean)))
        return self.bits.estimates(place.xp.take(mean, place.move(self._entries), axis=1))

    def components(self) -> Components:
        none = self.layer.segments.bounds[self.unit_of_column]
        return Components(self._entries, np.arange(len(self.columns)), none)

    def outcomes(self, i: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        values, matrix, offset = self.bits.outcomes(i)
        group = self.unit_of_column[i]
        return (
            values,
            np.eye(self.sizes[group] + 1)[:, [i - self._starts[group] + 1]] @ matrix,
            offset,
        )
