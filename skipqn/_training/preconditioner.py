"""A Kronecker approximation to the inverse of the Fisher matrix."""

from dataclasses import dataclass

from .._arrays.functions import at_least, inverse
from .._arrays.namespace import Array, Place, namespace
from .._arrays.random import Random
from .._model.rbm import RBM
from .summary import Summary

RANK = 48
# What to add to the visible and the hidden covariance when no step is noisy.
EXACT_DAMPING = 0.1, 0.02
# Departures from the plain inverse, each measured to speed up fits. The first two weigh a layer's
# leading directions: those of the hidden layer are where chains lag most.
_VISIBLE_LEAD, _HIDDEN_LEAD = 0.5, 1.6
_VISIBLE_BIAS_GAIN, _HIDDEN_BIAS_GAIN = 2.5, 0.75


def noisy_damping(summary: Summary) -> tuple[float, float]:
    """Return what to add to each layer's covariance. Noise needs more, and sparse data less."""
    return 0.8 * max(summary.mean_variance, 1e-3) ** 0.5, 0.04


@dataclass(frozen=True, eq=False)
class Moments:
    """A running estimate of one layer's mean and covariance.

    The covariance is rootᵀ root, plus the diagonal that brings it up to `variance`.

    Attributes
    ----------
    mean, variance : array of shape (size,)
    root : array of shape (rank, size)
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
        xp = namespace(x)
        mean = weights @ x
        centred = (x - mean) * xp.sqrt(weights)[:, None]
        variance = xp.sum(centred * centred, axis=0) + hidden_variance
        rows = xp.concat([(1 - rate) ** 0.5 * self.root, rate**0.5 * centred])
        root = xp.linalg.qr(rows @ xp.linalg.qr(self.root.T)[0])[0].T @ rows
        return Moments(
            self.mean + rate * (mean - self.mean),
            self.variance + rate * (variance - self.variance),
            root,
        )


class _Inverse:
    """The inverse of E[x̃ x̃ᵀ], where x̃ = [x, 1] and Cov(x) = diag(diagonal) + rootᵀ root.

    With `bias_gain` at 1 it equals Cᵀ Cov(x)⁻¹ C + e eᵀ, for the centring map C = [I, -mean] and
    the last unit vector e. By Woodbury's identity that is diagonal plus low rank.
    """

    def __init__(self, mean: Array, diagonal: Array, root: Array, bias_gain: float = 1.0) -> None:
        place = Place.of(mean)
        xp, precision = place.xp, 1 / diagonal
        scaled = root * precision
        core = inverse(place.eye(root.shape[0]) + scaled @ root.T)
        zero, one = place.full(1, 0.0), place.full(1, 1.0)
        shift = xp.concat([precision * mean, zero])[None, :]
        last = xp.concat([0 * mean, one])[None, :]
        corner = bias_gain + xp.vecdot(precision * mean, mean)
        centred = xp.concat([scaled, -(scaled @ mean)[:, None]], axis=1)
        columns, rows = [shift, last, centred], [-last, corner * last - shift, -core @ centred]
        self._diagonal = xp.concat([precision, zero])
        self._u, self._vt = xp.concat(columns).T, xp.concat(rows)
        self._dense = None
        if self._u.shape[0] <= 2.5 * self._u.shape[1]:  # one product is then cheaper than two
            self._dense = self._u @ self._vt + place.eye(self._u.shape[0]) * self._diagonal

    def left(self, x: Array) -> Array:
        if self._dense is not None:
            return self._dense @ x
        out = self._u @ (self._vt @ x)
        out += self._diagonal[:, None] * x
        return out

    def right(self, x: Array) -> Array:
        if self._dense is not None:
            return x @ self._dense
        out = (x @ self._u) @ self._vt
        out += x * self._diagonal
        return out


class Preconditioner:
    """Multiplies by (Cov(v) + δ_v)⁻¹ ⊗ (Cov(h) + δ_h)⁻¹, in centred coordinates.

    With `damping=None` it only centres, which is what the first-order trainers use.
    """

    def __init__(
        self, model: RBM, visible: Moments, hidden: Moments, damping: tuple[float, float] | None
    ) -> None:
        xp, self._skip = model.place.xp, model.visible.n_unlinked
        resolution = model.visible.resolution(model.visible_bias) + 0 * model.visible_bias
        # An unlinked entry is a square, whose variance given h goes as the resolution squared.
        # With no curvature to check the step, that gain is too risky to take.
        self._unlinked = 0.5 * resolution[: self._skip, None] ** (-2 if damping else 0)
        resolution = resolution[self._skip :]
        if damping is None:
            self._visible = _Inverse(visible.mean, 1 + 0 * visible.mean, 0 * visible.root)
            self._hidden = _Inverse(hidden.mean, 1 + 0 * hidden.mean, 0 * hidden.root)
            return
        residuals = [
            at_least(m.variance - xp.sum(m.root**2, axis=0), 0.0) for m in (visible, hidden)
        ]
        self._visible = _Inverse(
            visible.mean,
            residuals[0] + damping[0] * resolution,
            _VISIBLE_LEAD**0.5 * visible.root,
            _HIDDEN_BIAS_GAIN,
        )
        self._hidden = _Inverse(
            hidden.mean,
            residuals[1] + damping[1],
            _HIDDEN_LEAD**0.5 * hidden.root,
            _VISIBLE_BIAS_GAIN,
        )

    def __call__(self, gradient: Array) -> Array:
        out = self._visible.left(self._hidden.right(gradient[self._skip :, :]))
        out[-1, -1] = 0.0
        if self._skip:
            out = namespace(out).concat([self._unlinked * gradient[: self._skip, :], out])
        return out
