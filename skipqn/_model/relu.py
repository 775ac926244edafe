"""Rectified Gaussian units, after Tubiana and Monasson (2017)."""

import math
from collections.abc import Callable

import numpy as np

from .._arrays.functions import at_least, at_most, special
from .._arrays.namespace import Array, Place, namespace
from .._arrays.random import Random
from .layer import Layer

# Further down, float32 cannot hold the normal's tail. The unit is nearly exponential there.
_LOWEST_FIELD = -11.0
# A quiet unit has little variance, but one step can wake it, and then nothing bounds it.
_RESOLUTION = 8.0


class ReLU(Layer):
    """Units h >= 0 with the density exp(h field - h² / 2). The mean is a smooth max(0, field)."""

    def __init__(self, n_units: int) -> None:
        super().__init__(np.arange(n_units))

    def _normalizer(self, field: Array) -> Array:
        """Return exp(A). Past a field of 8 the rectification is negligible, and this stops."""
        return math.sqrt(math.pi / 2) * special("erfcx", at_most(field, 8.0) * -math.sqrt(0.5))

    def log_normalizers(self, field: Array) -> Array:
        beyond = at_least(field, 8.0)
        return namespace(field).log(self._normalizer(field)) + 0.5 * (beyond * beyond - 64.0)

    def mean(self, field: Array) -> Array:
        return at_least(field + 1 / self._normalizer(field), 1e-6)

    def field(self, mean: Array) -> Array:
        mean = at_least(mean, 0.02)
        field = mean - 1 / mean
        for _ in range(4):  # Newton's method
            now = self.mean(field)
            field = field + (mean - now) / self.variance(field, now)
        return field

    def covariance(self, field: Array, mean: Array) -> Callable[[Array], Array]:
        variance = at_least(1 - mean * (mean - field), 1e-4)
        return lambda z: variance * z

    def draw(self, field: Array, random: Random) -> Array:
        xp, u = namespace(field), random.uniform(field.shape) * (1 - 1e-7)
        safe = at_least(field, _LOWEST_FIELD)
        inverted = safe - special("ndtri", u * special("ndtr", safe))
        # In the far tail, h (h / 2 - field) + h / |field| is exponential, to a part in 10^4.
        rate = -at_most(field, _LOWEST_FIELD)
        rate = rate + 1 / rate
        energy = -xp.log(u)
        tail = 2 * energy / (rate + xp.sqrt(rate * rate + 2 * energy))
        return xp.where(field < _LOWEST_FIELD, tail, at_least(inverted, 0.0))

    def neutral(self, place: Place) -> Array:
        return place.full((1, self.size), math.sqrt(2 / math.pi))

    def resolution(self, place: Place) -> Array:
        return place.full(self.size, _RESOLUTION)

    def unbounded_variance(self, place: Place) -> Array:
        return place.full(self.size, 1.0)
