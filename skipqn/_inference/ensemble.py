"""Weighted states of one layer, with the other layer summed out.

Data rows, Markov chains and enumeration all give such states. They yield the mean of the
statistic T, which has the layout of the parameters, and products with its covariance.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

from .._arrays.functions import inner, logsumexp, total
from .._arrays.namespace import Array, namespace
from .._model.rbm import RBM


class Spread(NamedTuple):
    """The scalar ⟨D, T⟩ for a direction D, given each of some states.

    Attributes
    ----------
    means : array of shape (n_states,)
    variance : scalar
        The weighted sum of its variances.
    product : callable
        Returns the weighted sum of Cov(T | state) D.
    """

    means: Array
    variance: Array
    product: Callable[[], Array]


@dataclass(frozen=True, eq=False)
class WeightedStates:
    """One block of visible states, with the hidden layer summed out.

    Attributes
    ----------
    model : RBM
    v, h : arrays
        The states, and for each the mean of the layer that is summed out.
    field : array
        On the layer that is summed out.
    weights : array of shape (n_states,)
    """

    model: RBM
    v: Array
    h: Array
    field: Array
    weights: Array

    @staticmethod
    def of(
        model: RBM, v: Array, weights: Array | None = None, field: Array | None = None
    ) -> "WeightedStates":
        """Take visible states, by default with equal weights."""
        field = model.hidden_field(v) if field is None else field
        weights = model.place.full(v.shape[0], 1 / v.shape[0]) if weights is None else weights
        return WeightedStates(model, v, model.hidden.mean(field), field, weights)

    def __len__(self) -> int:
        return self.weights.shape[0]

    def head(self, size: int) -> Self:
        """Return the first states, with weights that sum to 1."""
        size = min(size, len(self))
        weights = self.weights[:size] / namespace(self.weights).sum(self.weights[:size])
        v, h, field = (x[:size, :] for x in (self.v, self.h, self.field))
        return replace(self, v=v, h=h, field=field, weights=weights)

    def mean(self) -> Array:
        """Return these states' part of the mean of T."""
        return self._outer(self.weights)

    def weighted_sum(self, factors: Array) -> Array:
        """Return Σ weight * factor * E[T | state]."""
        return self._outer(self.weights * factors)

    def _outer(self, weights: Array) -> Array:
        return self.model.coupling.outer(self.v, self.h, weights)

    @cached_property
    def _covariance(self) -> Callable[[Array], Array]:
        return self.model.hidden.covariance(self.field, self.h)

    def along(self, direction: RBM) -> Spread:
        xp, coupling = self.model.place.xp, self.model.coupling
        z = direction.hidden_field(self.v)
        response = self._covariance(z)

        def product() -> Array:
            products = coupling.products(self.v, response, self.weights)
            zeros = self.model.place.full(coupling.visible.full_size, 0.0)
            return coupling.assemble(products, zeros, self.weights @ response)

        means = xp.vecdot(z, self.h) + direction.visible_term(self.v)
        return Spread(means, self.weights @ xp.vecdot(response, z), product)

    def log_marginal(self, model: RBM) -> Array:
        """Return log p(state) + log Z under `model`."""
        return model.log_visible(self.v, self.field if model is self.model else None)


@dataclass(frozen=True, eq=False)
class HiddenStates(WeightedStates):
    """One block of hidden states, with the visible layer summed out."""

    def _outer(self, weights: Array) -> Array:
        coupling = self.model.coupling
        products = coupling.products(self.v, self.h, weights)
        return coupling.assemble(products, weights @ self.v, weights @ self.h)

    @cached_property
    def _covariance(self) -> Callable[[Array], Array]:
        return self.model.visible.covariance(self.field, self.v)

    def along(self, direction: RBM) -> Spread:
        xp, coupling = self.model.place.xp, self.model.coupling
        z = direction.visible_field(self.h)
        if n_own := coupling.visible.n_own:
            z = xp.concat([z, xp.broadcast_to(direction.own_bias, (len(self), n_own))], axis=1)
        response = self._covariance(z)

        def product() -> Array:
            products = coupling.products(response, self.h, self.weights)
            zeros = self.model.place.full(coupling.hidden.size, 0.0)
            return coupling.assemble(products, self.weights @ response, zeros)

        means = xp.vecdot(z, self.v) + self.h @ direction.hidden_bias
        return Spread(means, self.weights @ xp.vecdot(response, z), product)

    def log_marginal(self, model: RBM) -> Array:
        return model.log_hidden(self.h, self.field if model is self.model else None)


@dataclass(frozen=True, eq=False)
class HiddenDraws(HiddenStates):
    """Hidden states of chains, with the visible layer summed out.

    Attributes
    ----------
    noise : array of shape (n_hidden,)
        The states' mean, less its expectation given the visible states before them. In the hidden
        biases nothing would hold that noise back, so `mean` leaves it out.
    """

    noise: Array

    @staticmethod
    def after(model: RBM, h: Array, hidden_field: Array, visible_field: Array) -> "HiddenDraws":
        """Take states that were drawn at `hidden_field`, and that give `visible_field`."""
        weights = model.place.full(h.shape[0], 1 / h.shape[0])
        noise = weights @ (h - model.hidden.mean(hidden_field))
        v = model.visible.mean(visible_field)
        return HiddenDraws(model, v, h, visible_field, weights, noise)

    def mean(self) -> Array:
        coupling, visible_mean = self.model.coupling, self.weights @ self.v
        products = coupling.products(self.v, self.h, self.weights)
        products -= visible_mean[: coupling.visible.n_features, None] * self.noise
        return coupling.assemble(products, visible_mean, self.weights @ self.h - self.noise)


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Blocks of states that stand for a model's distribution. Their weights sum to 1."""

    blocks: list[WeightedStates]

    @cached_property
    def mean(self) -> Array:
        return total(block.mean() for block in self.blocks)

    def head(self, size: int | None) -> "Ensemble":
        """Return the first states alone. None keeps them all."""
        return self if size is None else Ensemble([self.blocks[0].head(size)])

    def fisher(self, direction: Array) -> tuple[Array, Callable[[], Array]]:
        """Return ⟨D, F D⟩ and a function that computes F D, where F = Cov(T) and D = direction.

        By the law of total variance, F is the covariance of E[T | state] plus the mean of
        Cov(T | state).
        """
        change = self.blocks[0].model.with_theta(direction)
        parts = [(block, block.along(change)) for block in self.blocks]
        centre = total(inner(block.weights, spread.means) for block, spread in parts)
        value = total(
            inner(block.weights, (spread.means - centre) ** 2) + spread.variance
            for block, spread in parts
        )
        return value, lambda: total(
            block.weighted_sum(spread.means - centre) + spread.product() for block, spread in parts
        )

    def log_z_change(self, model: RBM) -> Array:
        """Return log Z of `model` less log Z of the states' own model, by reweighting."""
        xp = model.place.xp
        terms = [
            xp.log(block.weights + 1e-37)
            + block.log_marginal(model)
            - block.log_marginal(block.model)
            for block in self.blocks
        ]
        return logsumexp(xp.concat(terms))
