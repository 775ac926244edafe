"""Running estimates of the layers' means and covariances."""

from dataclasses import dataclass
from typing import NamedTuple

from ..._arrays.functions import at_least
from ..._arrays.namespace import Array, namespace
from ..._arrays.products import Factor, weighted_product
from ..._arrays.random import Random
from ..._inference.ensemble import WeightedStates

_RANK = 48
# The share of the moments that each update replaces.
_RATE = 0.3


@dataclass(frozen=True, eq=False)
class Moments:
    """One layer's mean and covariance.

    The covariance is rootᵀ root, plus the diagonal that brings it up to `variance`.

    Attributes
    ----------
    mean, variance : array of shape (size,)
    root : array of shape (rank, size)
        The leading directions come first.
    """

    mean: Array
    variance: Array
    root: Array

    @classmethod
    def blank(cls, size: int, random: Random) -> "Moments":
        zeros = random.place.full(size, 0.0)
        return cls(zeros, zeros, 1e-4 * random.normal((min(_RANK, size), size)))

    def updated(
        self, x: Array, weights: Array, rate: float, hidden_variance: Array | float = 0.0
    ) -> "Moments":
        """Mix in a share `rate` of the weighted rows `x`, by one step of subspace iteration."""
        xp, rank = namespace(x), self.root.shape[0]
        mean = weights @ x
        variance = at_least(weights @ (x * x) - mean * mean, 0.0) + hidden_variance
        # The root and the centred rows, stacked, are a root of the new covariance. Centring waits
        # until after each product, since bits are quicker to multiply.
        old = (1 - rate) ** 0.5 * self.root
        scales = xp.sqrt(rate * weights)
        axes = (self.root / (xp.linalg.vector_norm(self.root, axis=1)[:, None] + 1e-20)).T
        along = Factor(axes).times(x, -(mean @ axes)) * scales[:, None]
        basis = xp.linalg.qr(xp.concat([old @ axes, along]))[0]
        root = basis[:rank, :].T @ old + weighted_product(x, scales, basis[rank:, :], x.shape[1]).T
        root -= (scales @ basis[rank:, :])[:, None] * mean
        return Moments(
            self.mean + rate * (mean - self.mean),
            self.variance + rate * (variance - self.variance),
            root,
        )


class LayerMoments(NamedTuple):
    """Moments of the visible features and of the hidden layer, and the own statistic's variance."""

    visible: Moments
    hidden: Moments
    own_variance: Array

    @classmethod
    def after(
        cls, old: "LayerMoments | None", states: WeightedStates, random: Random
    ) -> "LayerMoments":
        """Return the moments with these states mixed in."""
        visible, hidden, weights = states.model.visible, states.model.hidden, states.weights
        rate = _RATE
        if old is None:
            rate = 1.0
            blank = Moments.blank(visible.n_features, random), Moments.blank(hidden.size, random)
            old = cls(*blank, random.place.full(visible.n_own, 0.0))
        own_variance = old.own_variance
        if visible.n_own:
            own = visible.own_statistic(states.v[:, visible.n_features :])
            variance = at_least(weights @ (own * own) - (weights @ own) ** 2, 0.0)
            own_variance = own_variance + rate * (variance - own_variance)
        noise = weights @ hidden.variance(states.field, states.h)
        return cls(
            old.visible.updated(visible.features(states.v), weights, rate),
            old.hidden.updated(states.h, weights, rate, noise),
            own_variance,
        )
