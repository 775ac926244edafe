"""Distributions of a layer by itself, with no other layer acting on it."""

from dataclasses import dataclass
from functools import cached_property

from .._arrays.namespace import Array, namespace
from .._arrays.products import Factor
from .._arrays.random import Random
from .layer import Layer


@dataclass(frozen=True, eq=False)
class Independent:
    """One distribution of independent units in each row.

    Attributes
    ----------
    layer : Layer
        With its own biases, for each row or for all.
    field : array of shape (n_rows, layer.n_features)
    """

    layer: Layer
    field: Array

    @classmethod
    def with_mean(cls, layer: Layer, mean: Array) -> "Independent":
        biases = layer.field(mean)
        if not layer.n_own:
            return cls(layer, biases)
        return cls(layer.with_own(biases[:, layer.n_features :]), layer.features(biases) + 0.0)

    @cached_property
    def log_normalizer(self) -> Array:
        return self.layer.log_normalizer(self.field)

    @cached_property
    def _factor(self) -> Factor:
        return Factor(self.field.T)

    def take(self, index: Array) -> "Independent":
        xp, layer = namespace(self.field), self.layer
        if layer.n_own and layer.own.shape[0] > 1:
            layer = layer.with_own(xp.take(layer.own, index, axis=0))
        return Independent(layer, xp.take(self.field, index, axis=0))

    def draw(self, random: Random) -> Array:
        return self.layer.draw(self.field, random)

    def log_p(self, v: Array) -> Array:
        """Return the log-probability of each state under the distribution in its row."""
        layer = self.layer
        log_p = namespace(v).vecdot(layer.features(v), self.field) - self.log_normalizer
        return log_p + layer.own_terms(v[:, layer.n_features :]) if layer.n_own else log_p

    def log_p_of_each(self, v: Array, offset: Array | float = 0.0) -> Array:
        """Return each state's log-probability under every distribution, plus its `offset`."""
        layer = self.layer
        log_p = self._factor.times(v, offset - self.log_normalizer)
        if layer.n_own:
            log_p += layer.own_products(v[:, layer.n_features :], layer.own)
        return log_p
