"""Real-valued units with a learned precision."""

import math
from collections.abc import Callable

from .._arrays.functions import at_least, at_most
from .._arrays.namespace import Array, Place, namespace
from .._arrays.random import Random
from .layer import Layer

# For columns of variance 1. The cap bounds the likelihood of constant columns.
MIN_PRECISION, MAX_PRECISION = 0.1, 1000.0


class Gaussian(Layer):
    """Normal units. The statistic is (-v² / 2, v), and the field is (1, mean) / variance."""

    def __init__(self, n_units: int) -> None:
        self.n_units = self.n_unlinked = n_units
        self.size = 2 * n_units

    def statistic(self, values: Array) -> Array:
        return namespace(values).concat([-0.5 * values * values, values], axis=1)

    def _halves(self, x: Array) -> tuple[Array, Array]:
        return x[:, : self.n_units], x[:, self.n_units :]

    def _moments(self, mean: Array) -> tuple[Array, Array]:
        square, centre = self._halves(mean)
        return centre, at_least(-2 * square - centre * centre, 1 / MAX_PRECISION)

    def log_normalizers(self, field: Array) -> Array:
        precision, shift = self._halves(field)
        return 0.5 * (shift * shift / precision + namespace(field).log(2 * math.pi / precision))

    def mean(self, field: Array) -> Array:
        precision, shift = self._halves(field)
        centre = shift / precision
        return namespace(field).concat([-0.5 * (centre * centre + 1 / precision), centre], axis=1)

    def field(self, mean: Array) -> Array:
        centre, variance = self._moments(mean)
        return namespace(mean).concat([1 / variance, centre / variance], axis=1)

    def covariance(self, mean: Array) -> Callable[[Array], Array]:
        centre, variance = self._moments(mean)

        def multiply(z: Array) -> Array:
            # With v = centre + e, the statistic moves by (-centre e - e² / 2, e).
            on_square, on_value = self._halves(z)
            linear = variance * (on_value - centre * on_square)
            square = 0.5 * variance * variance * on_square - centre * linear
            return namespace(z).concat([square, linear], axis=1)

        return multiply

    def draw(self, field: Array, random: Random) -> Array:
        precision, shift = self._halves(field)
        noise = random.normal(shift.shape) * namespace(field).sqrt(precision)
        return self.statistic((shift + noise) / precision)

    def neutral(self, place: Place) -> Array:
        shape = (1, self.n_units)
        return place.xp.concat([place.full(shape, -0.5), place.full(shape, 0.0)], axis=1)

    def per_entry(self, per_unit: Array) -> Array:
        return namespace(per_unit).concat([per_unit, per_unit], axis=1)

    def alternatives(self, unit: int, theta: Array) -> tuple[list[int], Array, float]:
        # Given the other units, this one is a mixture of normals of one width. The trapezoid rule
        # with that width as its spacing integrates such a mixture to one part in 10^8.
        place, row = Place.of(theta), theta[self.n_units + unit, :]
        variance = 1 / float(theta[unit, -1])
        middle = float(row[-1] + 0.5 * place.xp.sum(row[:-1])) * variance
        reach = math.ceil(0.5 * float(place.xp.sum(place.xp.abs(row[:-1]))) * variance**0.5) + 7
        grid = middle + variance**0.5 * place.array(place.arange(-reach, reach + 1))
        return [unit, self.n_units + unit], self.statistic(grid[:, None]), 0.5 * math.log(variance)

    def resolution(self, bias: Array) -> Array:
        variance = 1 / bias[: self.n_units]
        return namespace(bias).concat([variance, variance])

    def constrain(self, theta: Array) -> Array:
        theta = namespace(theta).asarray(theta, copy=True)
        precision = theta[: self.n_units, -1]
        theta[: self.n_units, -1] = at_most(at_least(precision, MIN_PRECISION), MAX_PRECISION)
        return theta
