"""Map numbers onto [0, 1], where binary units read them as probabilities."""

import math
import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from ..._arrays.functions import at_most
from ..._arrays.namespace import Array, Constant, Place, namespace, to_numpy
from ..._arrays.sparse import dense, map_values
from ..._model.binary import Binary
from .encoder import EncodedRows, Encoder, Extent, with_mask

# Nats lost for each width of the range by which a value lies outside it.
_OUTSIDE_PENALTY = 10.0


@dataclass(frozen=True, eq=False)
class BinaryEncoder(Encoder):
    """Scale each column linearly, and clip it.

    Attributes
    ----------
    low, high : ndarray of shape (n_columns,)
        The values that mean 0 and 1.
    is_whole : bool
        Whether all training values were whole numbers.
    max_excess : float
        The most widths of the range that a clipped value pays for. At 0, clipping is routine.
    """

    name = "binary"

    low: np.ndarray
    high: np.ndarray
    is_whole: bool = False
    max_excess: float = math.inf

    @classmethod
    def unit(cls, columns: np.ndarray) -> Self:
        """Return the encoder for values that are already in [0, 1]."""
        return cls(columns, np.zeros(len(columns)), np.ones(len(columns)))

    def take(self, which: np.ndarray) -> Self:
        return replace(
            self, columns=self.columns[which], low=self.low[which], high=self.high[which]
        )

    @cached_property
    def layer(self) -> Binary:
        return Binary(len(self.low))

    @cached_property
    def _width(self) -> Constant:
        return Constant(np.where(self.high > self.low, self.high - self.low, 1.0))

    @cached_property
    def _ends(self) -> tuple[Constant, Constant]:
        return Constant(self.low), Constant(self.high)

    @cached_property
    def _safe_range(self) -> tuple[float, float]:
        """Values between these need no clipping in any column."""
        return float(self.low.max()), float((self.low + self._width.host).min())

    @cached_property
    def keeps_zeros(self) -> bool:
        return not self.low.any()

    @cached_property
    def _is_stretched(self) -> bool:
        return bool((self._width.host != 1).any())

    def scaled(self, X: Array, place: Place) -> Array:
        if sparse.issparse(X) and self.keeps_zeros and place.xp is np:
            data = (X.data / self._width.host[X.indices]).astype(place.dtype)
            return sparse.csr_array((data, X.indices, X.indptr), shape=X.shape)
        X = place.move(dense(X))
        if not self.keeps_zeros or (self._is_stretched and X.dtype == place.xp.float64):
            X = place.double.array(X) - self._ends[0].numbers(place.double)
            return place.array(X / self._width.numbers(place.double))
        X = place.array(X)
        return X / self._width.numbers(place) if self._is_stretched else X

    def values(self, X: Array, place: Place) -> Array:
        is_safe = (
            X.dtype == bool and self._safe_range == (0, 1) if isinstance(X, np.ndarray) else False
        )
        return self.scaled(X, place) if is_safe else map_values(_clip, self.scaled(X, place))

    def rows(self, X: Array, place: Place, extent: Extent, *, smooth: bool) -> EncodedRows:
        v = self.scaled(X, place)
        (least, most, has_missing) = extent
        v, missing = with_mask(dense(v) if has_missing else v, has_missing)
        if 0 < most <= 1 and self.is_whole and self._safe_range[1] >= 8:
            values = X.data if sparse.issparse(X) else to_numpy(X)
            if values.dtype.kind == "f" and (values > np.floor(values)).any():
                warnings.warn(self.scale_message(extent), UserWarning, stacklevel=2)
        if self._safe_range[0] <= least and most <= self._safe_range[1]:
            return EncodedRows(v, missing)
        if self.is_other_scale(v):
            warnings.warn(self.scale_message(extent), UserWarning, stacklevel=2)
        if smooth or not self.max_excess:
            return EncodedRows(map_values(_clip, v), missing)
        penalty = map_values(
            lambda x: -_OUTSIDE_PENALTY * at_most(abs(x - _clip(x)), self.max_excess), v
        )
        return EncodedRows(map_values(_clip, v), missing, penalty)

    def misfits(self, X: Array) -> np.ndarray:
        v = self.scaled(X if sparse.issparse(X) else to_numpy(X), Place())
        excess = map_values(lambda x: np.abs(x - 0.5) > 0.5001, v).sum(axis=0)
        return np.where((excess > 0) & (self.max_excess > 0), np.inf, 0)

    def is_other_scale(self, scaled: Array) -> bool:
        """Whether most cells that are not 0 lie at least a whole range outside the range."""
        values = scaled.data if sparse.issparse(scaled) else scaled
        xp = namespace(values)
        far = int(xp.count_nonzero(xp.abs(values - 0.5) >= 1.5))
        return self.max_excess > 0 and 2 * far > int(xp.count_nonzero(xp.abs(values) > 0)) + 2

    def scale_message(self, extent: Extent) -> str:
        return (
            f"X runs from {extent.least:g} to {extent.most:g}, but the model's feature_range is "
            f"{self.low.min():g} to {self.high.max():g}. Scale X as the training data was scaled, "
            "or fit with a feature_range that covers both."
        )

    def estimates(self, mean: Array) -> Array:
        if self.keeps_zeros and not self._is_stretched and self.high.all():
            return mean
        low, high = (end.numbers(Place.of(mean)) for end in self._ends)
        return (1 - mean) * low + mean * high

    def outcomes(self, i: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return np.array([self.low[i], self.high[i]]), np.array([[-1.0, 1.0]]), np.array([1.0, 0.0])


@dataclass(frozen=True, eq=False)
class FlagEncoder(BinaryEncoder):
    """Columns of a table that have two values. Any other value is an even mixture of the two.

    Attributes
    ----------
    n_rows : float
        Such a value has the odds of one more row.
    """

    n_rows: float = 0.0

    @cached_property
    def _tolerance(self) -> Constant:
        """How far rounding may have moved a value, in widths of the range."""
        size = np.maximum(np.abs(self.low), np.abs(self.high))
        return Constant(np.minimum(1e-3, 1e-5 * size / self._width.host))

    def _bits(self, X: Array, place: Place) -> tuple[Array, Array]:
        """Return the bits, with 1/2 for other values, and a mask of those."""
        xp = place.xp
        v = self.scaled(dense(X), place)
        is_other = xp.abs(xp.abs(v - 0.5) - 0.5) > self._tolerance.numbers(place)
        return xp.where(is_other, place.full((), 0.5), xp.round(v)), is_other

    def values(self, X: Array, place: Place) -> Array:
        bits, is_other = self._bits(X, place)
        return place.xp.where(is_other, place.full((), math.nan), bits)

    def rows(self, X: Array, place: Place, extent: Extent, *, smooth: bool) -> EncodedRows:
        bits, is_other = self._bits(X, place)
        cost = -math.log(self.n_rows + 1) * place.array(is_other)
        return EncodedRows(*with_mask(bits, extent.has_missing), None if smooth else cost)

    def are_unfamiliar(self, X: np.ndarray) -> np.ndarray:
        return self._bits(X, Place().double)[1]

    misfits = Encoder.misfits

    def estimates(self, mean: Array) -> Array:
        return super().estimates(namespace(mean).round(mean))


def _clip(v: Array) -> Array:
    return namespace(v).clip(v, 0.0, 1.0)


def given_range(feature_range: Any, n_features: int) -> tuple[np.ndarray, np.ndarray]:
    message = (
        "feature_range must be a pair (low, high) of finite numbers, or of arrays with one number "
        f"for each column, with low < high. Got {feature_range!r}."
    )
    try:
        low, high = (np.full(n_features, end, dtype=float) for end in feature_range)
    except (TypeError, ValueError) as error:
        raise ValueError(message) from error
    if not (np.isfinite(high - low) & (low < high)).all():
        raise ValueError(message)
    return low, high
