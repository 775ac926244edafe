"""Units that are 0 or 1."""

from collections.abc import Callable

import numpy as np

from .._arrays.functions import as_type_of, blocks, overwrite, sigmoid, softplus
from .._arrays.namespace import Array, Place, namespace, to_numpy
from .._arrays.random import Random
from .layer import Layer

_GROUP = 4
_SUBSETS = (np.arange(2**_GROUP)[:, None] >> np.arange(_GROUP)) & 1
_MAX_EXPONENT = 700.0  # of a float64


class Binary(Layer):
    """Bernoulli units. The statistic is the value itself."""

    def __init__(self, n_units: int) -> None:
        self.n_units = self.size = n_units
        self.counts = np.full(n_units, 2)

    def log_normalizers(self, field: Array) -> Array:
        return softplus(field)

    def mean(self, field: Array) -> Array:
        return sigmoid(field)

    def field(self, mean: Array) -> Array:
        xp = namespace(mean)
        return xp.log(mean) - xp.log1p(-mean)

    def covariance(self, mean: Array) -> Callable[[Array], Array]:
        variance = self.row_variance(mean)
        return lambda z: variance * z

    def draw(self, field: Array, random: Random) -> Array:
        threshold = overwrite("tanh", 0.5 * field)
        threshold += 1.0
        return as_type_of(random.uniform(field.shape, 2.0) <= threshold, field)

    def move(self, field: Array, state: Array, random: Random) -> Array:
        """Propose to flip each unit, and accept by Metropolis's rule.

        This mixes faster than a fresh draw. Refusing 2% of flips keeps a unit with no field
        from oscillating.
        """
        log_u = overwrite("log", random.uniform(field.shape, 1.02))
        gain = -2.0 * state
        gain += 1.0
        gain *= field
        flip = log_u < gain
        flip &= log_u < 0.0
        flip ^= state > 0.5
        return as_type_of(flip, field)

    def neutral(self, place: Place) -> Array:
        return place.full((1, self.size), 0.5)

    def per_entry(self, per_unit: Array) -> Array:
        return per_unit

    def alternatives(self, unit: int, theta: Array) -> tuple[list[int], Array, float]:
        return [unit], Place.of(theta).array([[0.0], [1.0]]), 0.0

    def log_normalizer_table(self, first: Array, second: Array) -> Array:
        """Fill the table by matrix products, with almost no exp or log for each entry.

        Over a group of units, Π (1 + exp(x_i + y_i)) = Σ exp(x_S) exp(y_S), where S runs over the
        group's subsets and x_S is the sum of x over S.
        """
        place = Place.of(first)
        xp = place.xp
        if second.shape[0] * first.shape[0] < 2**12 or place.dtype != xp.float64:
            return super().log_normalizer_table(first, second)
        tops = xp.max(first, axis=0), xp.max(second, axis=0)
        ceilings = to_numpy(softplus(tops[0] + tops[1]))
        ceilings = np.add.reduceat(ceilings, np.arange(0, self.size, _GROUP))
        if ceilings.max() > _MAX_EXPONENT:
            return super().log_normalizer_table(first, second)

        def subset_terms(x: Array) -> Array:  # (n_groups, n_subsets, n_rows)
            off = place.full((-self.size % _GROUP, x.shape[0]), -10 * _MAX_EXPONENT)
            groups = xp.reshape(xp.concat([x.T, off]), (-1, _GROUP, x.shape[0]))
            return overwrite("exp", place.array(_SUBSETS) @ groups)

        balance = 0.5 * (tops[0] - tops[1])  # so that neither factor overflows alone
        right, parts = subset_terms(second + balance), []
        for rows in blocks(first.shape[0], second.shape[0], 2**15):
            left = subset_terms(first[rows, :] - balance)
            total, product, room = 0.0, left[0, ...].T @ right[0, ...], _MAX_EXPONENT - ceilings[0]
            for group in range(1, len(ceilings)):
                factor = left[group, ...].T @ right[group, ...]
                room -= ceilings[group]
                if room < 0:
                    total += xp.log(product)
                    product, room = factor, _MAX_EXPONENT - ceilings[group]
                else:
                    product *= factor
            parts.append(total + xp.log(product))
        return xp.concat(parts)

    def realize(self, rows: Array, random: Random) -> Array:
        return random.bernoulli(rows)

    def row_variance(self, rows: Array) -> Array:
        variance = 1.0 - rows
        variance *= rows
        return variance
