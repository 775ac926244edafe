"""Real-valued units: with a learned precision for the visible layer, or a fixed one."""

import math
from collections.abc import Callable

import numpy as np

from .._arrays.functions import at_least, at_most
from .._arrays.namespace import Array, Constant, Place, namespace
from .._arrays.random import Random
from .layer import Alternatives, Layer

# For columns of variance 1. The cap bounds the likelihood of constant columns.
MIN_PRECISION, MAX_PRECISION = 0.1, 1000.0
_MAX_ROUNDING = 0.03


class Gaussian(Layer):
    """Normal units. The feature is v. The own statistic is -v² / 2, whose bias is the precision.

    Parameters
    ----------
    n_units : int
    spacing : float or ndarray of shape (n_units,)
        Of the grid that each unit's values lie on. Training adds the variance of rounding to
        it. Else the likelihood has no maximum: it rises as spikes form on the grid.
    """

    def __init__(self, n_units: int, spacing: np.ndarray | float = 0.0) -> None:
        super().__init__(np.arange(n_units), np.arange(n_units))
        rounding = np.full(n_units, np.minimum(np.square(spacing) / 12, _MAX_ROUNDING))
        self._blur = Constant(np.r_[0 * rounding, -0.5 * rounding])

    def statistic(self, values: Array) -> Array:
        return namespace(values).concat([values, -0.5 * values * values], axis=1)

    def _halves(self, x: Array) -> tuple[Array, Array]:
        return x[:, : self.n_units], x[:, self.n_units :]

    def log_normalizers(self, field: Array) -> Array:
        return 0.5 * (field * field / self.own + namespace(field).log(2 * math.pi / self.own))

    def mean(self, field: Array) -> Array:
        centre = field / self.own
        return namespace(field).concat([centre, -0.5 * (centre * centre + 1 / self.own)], axis=1)

    def field(self, mean: Array) -> Array:
        centre, square = self._halves(mean)
        precision = 1 / at_least(-2 * square - centre * centre, 1 / MAX_PRECISION)
        return namespace(mean).concat([centre * precision, precision], axis=1)

    def covariance(self, field: Array, mean: Array) -> Callable[[Array], Array]:
        centre = self.features(mean)
        variance = 1 / self.own

        def multiply(z: Array) -> Array:
            # With v = centre + e, the statistic moves by (e, -centre e - e² / 2).
            on_value, on_square = self._halves(z)
            linear = variance * (on_value - centre * on_square)
            square = 0.5 * variance * variance * on_square - centre * linear
            return namespace(z).concat([linear, square], axis=1)

        return multiply

    def draw(self, field: Array, random: Random) -> Array:
        noise = random.normal(field.shape) * namespace(field).sqrt(self.own)
        return self.statistic((field + noise) / self.own)

    def neutral(self, place: Place) -> Array:
        shape = (1, self.n_units)
        return place.xp.concat([place.full(shape, 0.0), place.full(shape, -0.5)], axis=1)

    def alternatives(self, unit: int, weights: Array, bias: Array) -> Alternatives:
        # Given the other units, this one is a mixture of normals of one width. The trapezoid rule
        # with that width as its spacing integrates such a mixture to one part in 10^8. The grid
        # covers what binary hidden units can reach, and eight deviations of the standardised data.
        place = Place.of(bias)
        variance = 1 / float(bias[1])
        middle = float(bias[0] + 0.5 * place.xp.sum(weights)) * variance
        half = max(0.5 * float(place.xp.sum(place.xp.abs(weights))) * variance, abs(middle) + 8)
        reach = math.ceil(half / variance**0.5) + 7
        grid = middle + variance**0.5 * place.array(place.arange(-reach, reach + 1))
        return Alternatives(self.statistic(grid[:, None]), 0.5 * math.log(variance))

    def resolution(self, place: Place) -> Array:
        variance = 1 / self.own[0, :]
        return place.xp.concat([variance, variance * variance])

    def blur(self, place: Place) -> Array:
        return self._blur.numbers(place)

    def constrain(self, own: Array) -> Array:
        return at_most(at_least(own, MIN_PRECISION), MAX_PRECISION)

    def unbounded_variance(self, place: Place) -> Array:
        return 1 / self.own[0, :]


class UnitGaussian(Layer):
    """Normal units of variance 1. In a hidden layer the weights absorb any other scale."""

    def __init__(self, n_units: int) -> None:
        super().__init__(np.arange(n_units))

    def log_normalizers(self, field: Array) -> Array:
        return 0.5 * field * field + 0.5 * math.log(2 * math.pi)

    def mean(self, field: Array) -> Array:
        return field + 0.0

    def field(self, mean: Array) -> Array:
        return mean + 0.0

    def covariance(self, field: Array, mean: Array) -> Callable[[Array], Array]:
        return lambda z: z + namespace(mean).zeros_like(mean)

    def draw(self, field: Array, random: Random) -> Array:
        return field + random.normal(field.shape)

    def neutral(self, place: Place) -> Array:
        return place.full((1, self.size), 0.0)

    def unbounded_variance(self, place: Place) -> Array:
        return place.full(self.size, 1.0)
