"""Standardise columns for Gaussian units."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ..._arrays.namespace import Array, Constant, Place, to_numpy
from ..._arrays.sparse import dense
from ..._model.gaussian import Gaussian
from ..cells.column import Column
from ..cells.source import take_columns, weighted_blocks
from .encoder import EncodedRows, Encoder, Extent, with_mask
from .far_values import without_strays


@dataclass(frozen=True, eq=False)
class GaussianEncoder(Encoder):
    """Bring each column to mean 0 and variance 1.

    Attributes
    ----------
    mean, variance : ndarray of shape (n_columns,)
    reach : ndarray of shape (n_columns,)
        Training takes a value as missing if it is more deviations than this from the mean.
    spacing : ndarray of shape (n_columns,)
        The least gap between two values, or 0.
    """

    name = "gaussian"

    mean: np.ndarray
    variance: np.ndarray
    reach: np.ndarray
    spacing: np.ndarray

    @classmethod
    def learn(cls, columns: np.ndarray, X: Array, weights: np.ndarray, counts: np.ndarray) -> Self:
        """Fit to the columns `X`. `counts` are the weights as numbers of observations."""
        count = mean = variance = least = most = np.zeros(X.shape[1])
        spacing = np.full(X.shape[1], np.inf)
        for block, w in weighted_blocks(X, weights / weights.max()):
            x = to_numpy(dense(block)).astype(float)
            seen = ~np.isnan(x)
            gaps = np.diff(np.sort(x, axis=0), axis=0)
            spacing = np.minimum(spacing, gaps.min(axis=0, where=gaps > 0, initial=np.inf))
            # Measuring from a value near the mean keeps large offsets out of the squares.
            origin = np.where(count > 0, mean, np.nan_to_num(np.fmax.reduce(x)))
            least, most = (np.where(count > 0, end, origin) for end in (least, most))
            least, most = np.fmin(least, np.fmin.reduce(x)), np.fmax(most, np.fmax.reduce(x))
            x = np.where(seen, x - origin, 0.0)
            total = count + w @ seen
            shift = w @ x / np.maximum(total, 1e-300)
            with np.errstate(over="ignore", invalid="ignore"):
                variance = (count * variance + w @ x**2) / np.maximum(total, 1e-300) - shift**2
            count = total
            mean = origin + shift
            variance = np.maximum(variance, 0)
        farthest = np.maximum(most - mean, mean - least)
        for i in np.flatnonzero(farthest > min(8, 0.7 * counts.sum() ** 0.5) * np.sqrt(variance)):
            cells = to_numpy(dense(take_columns(X, np.array([i]))))[:, 0].astype(float)
            values, totals = Column.of(cells).tally(counts)
            if len(values[kept := without_strays(values, totals)]) < len(values):
                values, totals = values[kept], totals[kept]
                mean[i] = np.average(values, weights=totals)
                variance[i] = np.average((values - mean[i]) ** 2, weights=totals)
                farthest[i] = np.abs(values - mean[i]).max()
        reach = np.maximum(8, 3 * farthest / np.sqrt(np.where(variance > 0, variance, 1)))
        return cls(columns, mean, variance, reach, np.nan_to_num(spacing, posinf=0))

    @cached_property
    def layer(self) -> Gaussian:
        return Gaussian(len(self.mean), self.spacing / self.scale)

    @cached_property
    def varies(self) -> np.ndarray:
        return np.sqrt(self.variance) > 1e-14 * np.abs(self.mean)

    @cached_property
    def scale(self) -> np.ndarray:
        return np.where(
            self.varies, np.sqrt(self.variance), np.maximum(1e-9 * np.abs(self.mean), 1.0)
        )

    @cached_property
    def _constants(self) -> list[Constant]:
        return [Constant(self.mean), Constant(self.scale), Constant(self.reach)]

    def _standardised(self, X: Array, place: Place) -> Array:
        mean, scale, _ = (constant.numbers(place.double) for constant in self._constants)
        return place.array((place.double.array(dense(X)) - mean) / scale)

    def values(self, X: Array, place: Place) -> Array:
        v = self._standardised(X, place)
        is_stray = place.xp.abs(v) > self._constants[2].numbers(place)
        return place.xp.where(is_stray, place.full((), math.nan), v)

    def rows(self, X: Array, place: Place, extent: Extent, *, smooth: bool) -> EncodedRows:
        v, missing = with_mask(self._standardised(X, place), extent.has_missing)
        offset = None
        if not smooth:
            seen = place.full(v.shape, 1.0) if missing is None else 1 - missing
            offset = -seen * place.xp.log(self._constants[1].numbers(place))
        return EncodedRows(self.layer.statistic(v), missing, offset)

    def misfits(self, X: Array) -> np.ndarray:
        v = np.abs(self._standardised(to_numpy(dense(X)), Place().double))
        return (v > np.where(self.varies, 4, 1e-9)).sum(axis=0)

    def estimates(self, mean: Array) -> Array:
        centre, scale, _ = (constant.numbers(Place.of(mean)) for constant in self._constants)
        return centre + scale * mean[:, : len(self.mean)]

    def outcomes(self, i: int) -> tuple[np.ndarray, np.ndarray, float]:
        raise ValueError("A Gaussian unit has no levels. Use impute, or a numeric unit.")
