"""Map numbers onto [0, 1], where binary units read them as probabilities."""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from .._arrays.functions import as_type_of, at_least, at_most
from .._arrays.namespace import Array, Place, namespace, to_numpy
from .._arrays.sparse import dense
from .._model.binary import Binary
from .encoder import EncodedRows, Encoder, extremes, weighted_blocks

_ROUNDING = 1e-5
# Nats lost for each width of the range by which a value lies outside it.
_OUTSIDE_PENALTY = 10.0
# A stream's range may change freely until it has seen this many rows.
_SETTLED = 100


@dataclass(frozen=True, eq=False)
class BinaryEncoder(Encoder):
    """Scale each column linearly, and clip it.

    Attributes
    ----------
    low, high : ndarray of shape (n_features,)
        The values that mean 0 and 1.
    least, most : ndarray of shape (n_features,)
        The extremes seen in training.
    is_whole, is_two_valued : bool
        What all training values have in common.
    n_rows : float
    """

    name = "binary"

    low: np.ndarray
    high: np.ndarray
    least: np.ndarray
    most: np.ndarray
    is_whole: bool
    is_two_valued: bool
    n_rows: float

    @classmethod
    def unit(cls, n_features: int) -> Self:
        """Return the encoder for values that are already in [0, 1]."""
        zeros, ones = np.zeros(n_features), np.ones(n_features)
        return cls(zeros, ones, zeros, ones, False, False, 0.0)

    @classmethod
    def learn(
        cls, X: Array, weights: np.ndarray, previous: Self | None, feature_range: Any
    ) -> Self:
        n = X.shape[1]
        least, most = np.full(n, np.inf), np.full(n, -np.inf)
        is_whole, is_two_valued, n_rows = True, True, float(weights.sum())
        if previous is not None:
            least, most, n_rows = previous.least, previous.most, n_rows + previous.n_rows
            is_whole, is_two_valued = previous.is_whole, previous.is_two_valued
        for block, _ in weighted_blocks(X, weights):
            ends = {least.min(), most.max()} - {np.inf, -np.inf}
            block_least, block_most = _column_extremes(block)
            least, most = np.fmin(least, block_least), np.fmax(most, block_most)
            is_two_valued = is_two_valued and ends <= {least.min(), most.max()}
            if is_whole or is_two_valued:
                values = block.data if sparse.issparse(block) else to_numpy(block)
                is_whole &= values.dtype.kind != "f" or not (values > np.floor(values)).any()
                is_two_valued &= not ((values > least.min()) & (values < most.max())).any()
                is_two_valued &= not (
                    sparse.issparse(block) and _has_inner_zeros(block, least, most)
                )

        if feature_range is not None:
            low, high = _check_range(feature_range, n)
        else:
            low, high = _choose_range(least, most, is_whole, is_two_valued)
        encoder = cls(low, high, least, most, bool(is_whole), bool(is_two_valued), n_rows)
        if feature_range is not None:
            encoder.rows(next(weighted_blocks(X, weights))[0], Place())  # warns of another scale
        elif previous is not None and previous.n_rows >= _SETTLED:
            block = dense(next(weighted_blocks(X, weights))[0])
            if previous._is_other_scale(previous._scaled(block, Place().double)):
                raise ValueError(previous._scale_message(*extremes(block)[:2]))
        return encoder

    @cached_property
    def units(self) -> Binary:
        return Binary(len(self.low))

    @cached_property
    def width(self) -> np.ndarray:
        return np.where(self.high > self.low, self.high - self.low, 1.0)

    @cached_property
    def _safe_range(self) -> tuple[float, float]:
        """Values between these need no clipping in any column."""
        return float(self.low.max()), float((self.low + self.width).min())

    @cached_property
    def _is_shifted(self) -> bool:
        return bool(self.low.any())

    @property
    def keeps_zeros(self) -> bool:
        return not self._is_shifted

    @cached_property
    def _is_stretched(self) -> bool:
        return bool((self.width != 1).any())

    @cached_property
    def _holds_training(self) -> bool:
        return bool((self.least >= self.low).all() and (self.most <= self.low + self.width).all())

    def _scaled(self, X: Array, place: Place) -> Array:
        if sparse.issparse(X) and not self._is_shifted and place.xp is np:
            data = (X.data / self.width[X.indices]).astype(place.dtype)
            return sparse.csr_array((data, X.indices, X.indptr), shape=X.shape)
        X = place.move(dense(X))
        if self._is_shifted or (self._is_stretched and X.dtype == place.xp.float64):
            X = place.double.array(X) - self.constant("low", place.double)
            return place.array(X / self.constant("width", place.double))
        X = place.array(X)
        return X / self.constant("width", place) if self._is_stretched else X

    def _filled(self, v: Array, has_missing: bool) -> tuple[Array, Array | None]:
        if not has_missing:
            return v, None
        v = dense(v)
        xp = namespace(v)
        missing = xp.isnan(v)
        # The row's own mean is a better first guess than 1/2, and depends on no other row.
        v, missing = xp.where(missing, xp.zeros_like(v), v), as_type_of(missing, v)
        guess = (xp.sum(_clip(v), axis=1) + 0.5) / (xp.sum(1 - missing, axis=1) + 1)
        return v + missing * guess[:, None], missing

    def statistics(self, X: Array, place: Place, has_missing: bool) -> tuple[Array, Array | None]:
        v, missing = self._filled(self._scaled(X, place), has_missing)
        return v if self._holds_training else _clip(v), missing

    def rows(self, X: Array, place: Place) -> EncodedRows:
        least, most, has_missing = extremes(X)
        scaled = self._scaled(X, place)
        v, missing = self._filled(scaled, has_missing)
        if 0 < most <= 1 and self.is_whole and self._safe_range[1] >= 8:
            values = X.data if sparse.issparse(X) else to_numpy(X)
            if values.dtype.kind == "f" and (values > np.floor(values)).any():
                warnings.warn(self._scale_message(least, most), UserWarning, stacklevel=2)
        if self._safe_range[0] <= least and most <= self._safe_range[1]:
            return EncodedRows(v, missing, 0.0)
        if self._is_other_scale(scaled):
            warnings.warn(self._scale_message(least, most), UserWarning, stacklevel=2)
        clipped = _clip(v)
        return EncodedRows(
            clipped, missing, -_OUTSIDE_PENALTY * (abs(v - clipped) @ place.full(v.shape[1], 1.0))
        )

    def _is_other_scale(self, scaled: Array) -> bool:
        """Whether most cells that are not 0 lie at least a whole range outside the range."""
        values = scaled.data if sparse.issparse(scaled) else scaled
        xp = namespace(values)
        far = int(xp.count_nonzero(xp.abs(values - 0.5) >= 1.5))
        return 2 * far > int(xp.count_nonzero(xp.abs(values) > 0)) + 2

    def _scale_message(self, least: float, most: float) -> str:
        return (
            f"X runs from {least:g} to {most:g}, but the model's feature_range is "
            f"{self.low.min():g} to {self.high.max():g}. Scale X as the training data was scaled, "
            "or fit with a feature_range that covers both."
        )

    def decode(self, v: Array) -> Array:
        place = Place.of(v)
        low, high = self.constant("low", place), self.constant("high", place)
        return (1 - v) * low + v * high if self._is_shifted or self._is_stretched else v

    def descriptions(self) -> dict[str, Any]:
        return {"feature_range_": (self.low, self.high)}


def _clip(v: Array) -> Array:
    if sparse.issparse(v):
        return sparse.csr_array((_clip(v.data), v.indices, v.indptr), shape=v.shape)
    return at_most(at_least(v, 0.0), 1.0)


def _column_extremes(block: Array) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's least and greatest value, or NaN if it has none."""
    if not sparse.issparse(block):
        block = to_numpy(block)
        return np.fmin.reduce(block).astype(float), np.fmax.reduce(block).astype(float)
    n_rows, n_columns = block.shape
    least = np.where(np.bincount(block.indices, minlength=n_columns) < n_rows, 0.0, np.nan)
    most = least.copy()
    np.fmin.at(least, block.indices, block.data.astype(float))
    np.fmax.at(most, block.indices, block.data.astype(float))
    return least, most


def _has_inner_zeros(block: Array, least: np.ndarray, most: np.ndarray) -> bool:
    return bool(least.min() < 0 < most.max() and block.nnz < block.shape[0] * block.shape[1])


def _choose_range(
    least: np.ndarray, most: np.ndarray, is_whole: bool, is_two_valued: bool
) -> tuple[np.ndarray, np.ndarray]:
    low, high = least.min(), most.max()
    if low >= -_ROUNDING and high <= 1 + _ROUNDING:
        low, high = 0.0, 1.0
    elif low == high:
        low, high = min(low, 0.0), max(high, 0.0)
    elif not (is_two_valued or (is_whole and low >= 0 and high <= 255)):
        low, high = np.where(least <= most, least, 0.0), np.where(least <= most, most, 1.0)
        return low, np.where(high - low > 1e-12 * np.abs(high), high, low)
    return np.full(len(least), low), np.full(len(least), high)


def _check_range(feature_range: Any, n_features: int) -> tuple[np.ndarray, np.ndarray]:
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
