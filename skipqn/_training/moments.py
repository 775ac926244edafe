"""Running estimates of the layers' means and covariances."""

from dataclasses import dataclass
from typing import NamedTuple

from .._arrays.functions import at_least
from .._arrays.namespace import Array, namespace
from .._arrays.products import Factor, weighted_product
from .._arrays.random import Random
from .._inference.ensemble import WeightedStates

RANK = 48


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
    def blank(cls, size: int, rank: int, random: Random) -> "Moments":
        zeros = random.place.full(size, 0.0)
        return cls(zeros, zeros, 1e-4 * random.normal((min(rank, size), size)))

    def updated(
        self, x: Array, weights: Array, rate: float, hidden_variance: Array | float = 0.0
    ) -> "Moments":
        """Mix in a share `rate` of the weighted rows `x`, by one step of subspace iteration."""
        xp, rank, mean = namespace(x), self.root.shape[0], weights @ x
        variance = at_least(weights @ (x * x) - mean * mean, 0.0) + hidden_variance
        # The root and the centred rows, stacked, are a root of the new covariance. Centring waits
        # until after each product, since bits are quicker to multiply.
        old, scales = (1 - rate) ** 0.5 * self.root, xp.sqrt(rate * weights)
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
    """Moments of the visible features, the hidden layer, and any entries that are not plain."""

    parts: list[Moments]

    @classmethod
    def after(
        cls, old: "LayerMoments | None", rows: WeightedStates, random: Random
    ) -> "LayerMoments":
        """Return the moments with these rows mixed in."""
        model, n = rows.model, rows.model.visible.n_plain
        blocks = [model.visible.features(rows.v), rows.h] + [rows.v[:, n:]] * (
            n < model.visible.size
        )
        noise = [0.0, rows.weights @ model.hidden.variance(rows.field, rows.h), 0.0]
        ranks = RANK, RANK, RANK // 4
        parts = (
            old.parts
            if old
            else [Moments.blank(x.shape[1], r, random) for x, r in zip(blocks, ranks, strict=False)]
        )
        rate = 0.3 if old else 1.0
        return cls(
            [
                m.updated(x, rows.weights, rate, e)
                for m, x, e in zip(parts, blocks, noise, strict=False)
            ]
        )
