"""Weighted states of one layer, with the other layer summed out.

Data rows, Markov chains and enumeration all give such states. They yield the mean of the
statistic T, which has the layout of the parameters, and products with its covariance.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, reduce
from operator import add

from .._arrays.functions import inner, logsumexp
from .._arrays.namespace import Array, namespace
from .._arrays.products import weighted_product
from .._model.rbm import RBM


def total(arrays: Iterable[Array]) -> Array:
    """Add arrays up, without the pass over memory that `sum` spends on its zero."""
    return reduce(add, arrays)


@dataclass(frozen=True, eq=False)
class WeightedStates:
    """One block of states.

    Attributes
    ----------
    model : RBM
    given : array of shape (n_states, size of the given layer)
    field, other : arrays of shape (n_states, size of the other layer)
        The other layer's field and mean, for each state.
    weights : array of shape (n_states,)
    hidden_given : bool
        Whether the given layer is the hidden one.
    """

    model: RBM
    given: Array
    field: Array
    other: Array
    weights: Array
    hidden_given: bool = False

    @classmethod
    def of(
        cls, model: RBM, v: Array, weights: Array | None = None, field: Array | None = None
    ) -> "WeightedStates":
        """Take visible states, by default with equal weights."""
        field = model.hidden_field(v) if field is None else field
        weights = model.place.full(v.shape[0], 1 / v.shape[0]) if weights is None else weights
        return cls(model, v, field, model.hidden.mean(field), weights)

    @property
    def v(self) -> Array:
        return self.other if self.hidden_given else self.given

    @property
    def h(self) -> Array:
        return self.given if self.hidden_given else self.other

    def head(self, size: int) -> "WeightedStates":
        """Return the first states, with weights that sum to 1."""
        size = min(size, self.given.shape[0])
        weights, rows = self.weights[:size], (self.given, self.field, self.other)
        weights = weights / namespace(weights).sum(weights)
        return WeightedStates(self.model, *(x[:size, :] for x in rows), weights, self.hidden_given)  # type: ignore[call-arg]

    def take(self, index: Array) -> "WeightedStates":
        xp, parts = namespace(index), (self.given, self.field, self.other, self.weights)
        given, field, other, weights = (xp.take(x, index, axis=0) for x in parts)
        return WeightedStates(self.model, given, field, other, weights, self.hidden_given)

    @cached_property
    def _covariance(self) -> Callable[[Array], Array]:
        layer = self.model.visible if self.hidden_given else self.model.hidden
        return layer.covariance(self.field, self.other)

    def _sum(
        self, v: Array, h: Array, weights: Array, *, of_v: float = 1.0, of_h: float = 1.0
    ) -> Array:
        """Return the weighted sums of v hᵀ, v and h, in the layout of the parameters."""
        products = weighted_product(v, weights, h, self.model.visible.n_linked)
        return self.model.gather(products, (of_v * weights) @ v, (of_h * weights) @ h)

    def weighted_sum(self, factors: Array | float = 1.0) -> Array:
        """Return Σ weight * factor * E[T | state]."""
        return self._sum(self.v, self.h, self.weights * factors)

    def mean(self) -> Array:
        """Return these states' part of the mean of T."""
        return self.weighted_sum()

    def along(self, direction: Array) -> tuple[Array, Array, Callable[[], Array]]:
        """Describe the scalar ⟨direction, T⟩, given each state.

        Returns
        -------
        means : array of shape (n_states,)
        variance : scalar
            The weighted sum of its variances.
        product : callable
            Returns the weighted sum of Cov(T | state) direction.
        """
        xp, change = namespace(direction), self.model.with_theta(direction)
        if self.hidden_given:
            z, offset = change.visible_field(self.h), self.h @ change.hidden_bias
        else:
            z, offset = change.hidden_field(self.v), self.v @ change.visible_bias
        means, response = xp.vecdot(z, self.other) + offset, self._covariance(z)

        def product() -> Array:
            if self.hidden_given:
                return self._sum(response, self.h, self.weights, of_h=0.0)
            return self._sum(self.v, response, self.weights, of_v=0.0)

        return means, inner(xp.vecdot(response, z), self.weights), product

    def log_marginal(self, model: RBM) -> Array:
        """Return log p(state) + log Z under `model`."""
        field = self.field if model is self.model else None
        return (model.log_hidden if self.hidden_given else model.log_visible)(self.given, field)


@dataclass(frozen=True, eq=False)
class HiddenDraws(WeightedStates):
    """Hidden states of chains, with the visible layer summed out.

    Attributes
    ----------
    excess : array of shape (n_states, n_hidden)
        The states, less their means given the visible states before them. That is pure noise, and
        in the hidden biases nothing would hold it back, so the mean leaves it out.
    """

    excess: Array = None

    @classmethod
    def after(
        cls, model: RBM, h: Array, hidden_field: Array, visible_field: Array
    ) -> "HiddenDraws":
        """Take states that were drawn at `hidden_field`, and that give `visible_field`."""
        weights, mean = (
            model.place.full(h.shape[0], 1 / h.shape[0]),
            model.visible.mean(visible_field),
        )
        return cls(
            model, h, visible_field, mean, weights, True, h - model.hidden.mean(hidden_field)
        )

    def mean(self) -> Array:
        weights, n = self.weights, self.model.visible.n_linked
        products, v = weighted_product(self.v, weights, self.h, n), weights @ self.v
        products -= v[:n, None] * (noise := weights @ self.excess)
        return self.model.gather(products, v, weights @ self.h - noise)


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Blocks of states that stand for a model's distribution. Their weights sum to 1."""

    blocks: list[WeightedStates]

    @cached_property
    def mean(self) -> Array:
        return total(block.mean() for block in self.blocks)

    def fisher(self, direction: Array) -> tuple[Array, Callable[[], Array]]:
        """Return ⟨D, F D⟩ and a function that computes F D, where F = Cov(T) and D = direction.

        By the law of total variance, F is the covariance of E[T | state] plus the mean of
        Cov(T | state).
        """
        parts = [(block, *block.along(direction)) for block in self.blocks]
        centre = total(inner(block.weights, means) for block, means, _, _ in parts)
        value = total(
            inner(block.weights, (means - centre) ** 2) + variance
            for block, means, variance, _ in parts
        )
        return value, lambda: total(
            block.weighted_sum(means - centre) + product() for block, means, _, product in parts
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
