"""Units that are 0 or 1."""

from collections.abc import Callable

import numpy as np

from .._arrays.bits import bit_means, draw_bits, flip_bits, softplus_changes, softplus_sums
from .._arrays.functions import at_least, at_most, softplus
from .._arrays.namespace import Array, Constant, Place, namespace
from .._arrays.random import Random
from .layer import Alternatives, Layer

_VALUES = Constant(np.array([[0.0], [1.0]]))


class Binary(Layer):
    """Bernoulli units. The statistic is the value itself."""

    def __init__(self, n_units: int) -> None:
        super().__init__(np.arange(n_units), counts=np.full(n_units, 2))

    def log_normalizers(self, field: Array) -> Array:
        return softplus(field)

    def log_normalizer(self, field: Array) -> Array:
        return softplus_sums(field)

    def log_normalizer_changes(self, field: Array, shifts: Array) -> Array:
        changes = softplus_changes(field, shifts)
        return super().log_normalizer_changes(field, shifts) if changes is None else changes

    def mean(self, field: Array) -> Array:
        return bit_means(field)

    def field(self, mean: Array) -> Array:
        xp, mean = namespace(mean), at_most(at_least(mean, 1e-7), 1 - 1e-7)
        return xp.log(mean) - xp.log1p(-mean)

    def covariance(self, field: Array, mean: Array) -> Callable[[Array], Array]:
        variance = self.row_variance(mean)
        return lambda z: variance * z

    def draw(self, field: Array, random: Random) -> Array:
        return draw_bits(field, random)

    def move(self, field: Array, state: Array, random: Random) -> Array:
        """Flip by Metropolis's rule, which mixes faster than a fresh draw.

        Skipping 2% of the flips keeps a unit with no field from oscillating.
        """
        return flip_bits(field, state, 0.98, random)

    def neutral(self, place: Place) -> Array:
        return place.full((1, self.size), 0.5)

    def alternatives(self, unit: int, weights: Array, bias: Array) -> Alternatives:
        return Alternatives(_VALUES.numbers(Place.of(bias)))

    def realize(self, rows: Array, random: Random) -> Array:
        return random.bernoulli(rows)

    def row_variance(self, rows: Array) -> Array:
        variance = 1.0 - rows
        variance *= rows
        return variance
