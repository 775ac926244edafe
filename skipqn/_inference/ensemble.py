"""Weighted states of one layer, with the other layer summed out.

Data rows, Markov chains and enumeration all give such states. They yield the mean of the
statistic T = [v, 1] [h, 1]ᵀ, and products with its covariance.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import add

from .._arrays.functions import inner, logsumexp, matmul, with_ones
from .._arrays.namespace import Array, namespace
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
    other : array of shape (n_states, size of the other layer)
        The other layer's mean, for each state.
    weights : array of shape (n_states,)
    hidden_given : bool
        Whether the given layer is the hidden one.
    """

    model: RBM
    given: Array
    other: Array
    weights: Array
    hidden_given: bool = False

    @property
    def v(self) -> Array:
        return self.other if self.hidden_given else self.given

    @property
    def h(self) -> Array:
        return self.given if self.hidden_given else self.other

    @cached_property
    def _h1(self) -> Array:
        return with_ones(self.h)

    @cached_property
    def _covariance(self) -> Callable[[Array], Array]:
        units = self.model.visible if self.hidden_given else self.model.hidden
        return units.covariance(self.other)

    def _outer(self, v: Array, h1: Array, *, ones: float = 1.0) -> Array:
        """Return Σ [v, ones] h1ᵀ, with zeros where Θ has no parameter."""
        xp = namespace(v)
        out = xp.concat([matmul(v.T, h1), ones * xp.sum(h1, axis=0, keepdims=True)])
        out[-1, -1] = 0.0
        out[: self.model.visible.n_unlinked, :-1] = 0.0
        return out

    def weighted_sum(self, factors: Array | float = 1.0) -> Array:
        """Return Σ weight * factor * E[T | state]."""
        return self._outer(self.v, self._h1 * (self.weights * factors)[:, None])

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
        xp = namespace(direction)
        if self.hidden_given:
            z = self._h1 @ direction[:-1, :].T
            means = xp.vecdot(z, self.v) + self._h1 @ direction[-1, :]
        else:
            z = self.v @ direction[:-1, :]
            z += direction[-1, :]
            means, z = xp.vecdot(z, self._h1), z[:, :-1]
        response = self._covariance(z)
        weights = self.weights[:, None]

        def product() -> Array:
            if self.hidden_given:
                return self._outer(response, self._h1 * weights, ones=0.0)
            return self._outer(self.v, xp.concat([response * weights, 0 * weights], axis=1))

        return means, inner(xp.vecdot(response, z), self.weights), product

    def log_marginal(self, model: RBM) -> Array:
        """Return log p(state) + log Z under `model`."""
        return (model.log_hidden if self.hidden_given else model.log_visible)(self.given)


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Blocks of states that stand for a model's distribution. Their weights sum to 1."""

    blocks: list[WeightedStates]

    @cached_property
    def mean(self) -> Array:
        return total(block.weighted_sum() for block in self.blocks)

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

    def thinned(self, size: int) -> "Ensemble":
        """Return the first `size` states of an ensemble of equal weights."""
        block = self.blocks[0]
        if block.given.shape[0] <= size:
            return self
        weights = block.model.place.full(size, 1 / size)
        return Ensemble(
            [
                replace(
                    block, given=block.given[:size, :], other=block.other[:size, :], weights=weights
                )
            ]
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
