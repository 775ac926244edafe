"""Standardise columns for Gaussian units."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._arrays.namespace import Array, Place, to_numpy
from .._arrays.sparse import dense
from .._model.binary import Binary
from .._model.gaussian import Gaussian
from .._model.rbm import RBM
from .encoder import EncodedRows, Encoder, extremes, weighted_blocks


@dataclass(frozen=True, eq=False)
class GaussianEncoder(Encoder):
    """Bring each column to mean 0 and variance 1. Fitted attributes are in the input's units.

    Attributes
    ----------
    count, mean, variance : ndarray of shape (n_features,)
        Of each column's observed cells.
    """

    name = "gaussian"

    count: np.ndarray
    mean: np.ndarray
    variance: np.ndarray

    @classmethod
    def learn(
        cls, X: Array, weights: np.ndarray, previous: Self | None, feature_range: Any
    ) -> Self:
        count = mean = variance = np.zeros(X.shape[1])
        if previous is not None:
            count, mean, variance = previous.count, previous.mean, previous.variance
        for block, w in weighted_blocks(X, weights):
            x = to_numpy(dense(block)).astype(float)
            seen = ~np.isnan(x)
            # Measuring from a value near the mean keeps large offsets out of the squares.
            origin = np.where(count > 0, mean, np.nan_to_num(np.fmax.reduce(x)))
            x = np.where(seen, x - origin, 0.0)
            total = count + w @ seen
            shift = w @ x / np.maximum(total, 1e-300)
            variance = (count * variance + w @ x**2) / np.maximum(total, 1e-300) - shift**2
            count, mean, variance = total, origin + shift, np.maximum(variance, 0)
        if not np.isfinite(variance).all():
            raise ValueError("Input X has values too large to square. Rescale its columns.")
        return cls(count, mean, variance)

    @cached_property
    def units(self) -> Gaussian:
        return Gaussian(len(self.mean))

    @cached_property
    def varies(self) -> np.ndarray:
        return np.sqrt(self.variance) > 1e-14 * np.abs(self.mean)

    @cached_property
    def scale(self) -> np.ndarray:
        return np.where(
            self.varies, np.sqrt(self.variance), np.maximum(1e-9 * np.abs(self.mean), 1.0)
        )

    def _mean_and_scale(self, place: Place) -> tuple[Array, Array]:
        return self.constant("mean", place.double), self.constant("scale", place.double)

    def statistics(self, X: Array, place: Place, has_missing: bool) -> tuple[Array, Array | None]:
        xp, (mean, scale) = place.xp, self._mean_and_scale(place)
        v, missing = place.array((place.double.array(dense(X)) - mean) / scale), None
        if has_missing:
            v, missing = xp.where(xp.isnan(v), xp.zeros_like(v), v), place.array(xp.isnan(v))
        return self.units.statistic(v), missing

    def rows(self, X: Array, place: Place) -> EncodedRows:
        v, missing = self.statistics(X, place, extremes(X)[2])
        if missing is None:
            return EncodedRows(v, None, -float(np.log(self.scale).sum()))
        return EncodedRows(v, missing, (missing - 1) @ place.xp.log(self.constant("scale", place)))

    def decode(self, v: Array) -> Array:
        place = Place.of(v)
        mean, scale = self._mean_and_scale(place)
        return place.array(mean + scale * place.double.array(v[:, len(self.mean) :]))

    def attributes(self, model: RBM) -> dict[str, Any]:
        place, n = model.place, len(self.mean)
        (mean, scale), model = self._mean_and_scale(place), model.at(place.double)
        # A constant column's weights are noise, which another scale would turn into features.
        factor = self.constant("varies", place.double) / scale
        precision, weights = (
            model.visible_bias[:n] / scale**2,
            model.weights[n:, :] * factor[:, None],
        )
        # The intercepts cancel these terms' large offsets, so they stay in float64 and start from
        # the rounded values.
        precision, weights = place.array(precision), place.array(weights)
        double = place.double.array
        return {
            "components_": weights.T,
            "intercept_visible_": model.visible_bias[n:] * factor + double(precision) * mean,
            "intercept_hidden_": model.hidden_bias - mean @ double(weights),
            "precision_": precision,
        }

    def model(self, estimator: Any, place: Place) -> RBM:
        xp, double, (mean, scale) = place.xp, place.double, self._mean_and_scale(place)
        weights, hidden_bias = self.hidden_layer(estimator, double)
        precision = double.array(estimator.precision_)
        shift = (double.array(estimator.intercept_visible_) - precision * mean) * scale
        weights = xp.concat([xp.zeros_like(weights), weights])
        bias = xp.concat([precision * scale**2, shift])
        return RBM.from_parts(self.units, Binary(weights.shape[1]), weights, bias, hidden_bias).at(
            place
        )

    def hidden_layer(self, estimator: Any, place: Place) -> tuple[Array, Array]:
        mean, scale = self._mean_and_scale(place)
        weights, bias = super().hidden_layer(estimator, place.double)
        return place.array(weights * scale[:, None]), place.array(bias + mean @ weights)
