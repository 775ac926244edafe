"""A Kronecker approximation to the inverse of the Fisher matrix."""

from dataclasses import dataclass

from .._arrays.functions import at_least, inverse
from .._arrays.namespace import Array, Place, namespace
from .._arrays.random import Random
from .._model.rbm import RBM

RANK = 64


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

    def updated(self, x: Array, weights: Array, rate: float, hidden_variance: Array | float = 0.0) -> "Moments":
        """Mix in a share `rate` of the weighted rows `x`, by one step of subspace iteration."""
        xp = namespace(x)
        mean = weights @ x
        centred = (x - mean) * xp.sqrt(weights)[:, None]
        variance = xp.sum(centred * centred, axis=0) + hidden_variance
        root = self.root
        if root.shape[0]:
            rows = xp.concat([(1 - rate) ** 0.5 * root, rate**0.5 * centred])
            basis = xp.linalg.qr(rows.T @ (rows @ xp.linalg.qr(root.T)[0]))[0]
            root = xp.linalg.qr(rows @ basis)[1] @ basis.T
        return Moments(
            self.mean + rate * (mean - self.mean),
            self.variance + rate * (variance - self.variance),
            root,
        )


class _Inverse:
    """The inverse of E[x̃ x̃ᵀ], where x̃ = [x, 1] and Cov(x) = diag(diagonal) + rootᵀ root.

    It equals Cᵀ Cov(x)⁻¹ C + e eᵀ, with the centring map C = [I, -mean] and e the last unit
    vector. By Woodbury's identity that is diagonal plus low rank.
    """

    def __init__(self, mean: Array, diagonal: Array, root: Array, bias_gain: float = 1.0) -> None:
        place = Place.of(mean)
        xp, precision = place.xp, 1 / diagonal
        scaled = root * precision
        core = inverse(place.eye(root.shape[0]) + scaled @ root.T) if root.shape[0] else None
        zero, one = place.full(1, 0.0), place.full(1, 1.0)
        shift = xp.concat([precision * mean, zero])[None, :]
        last = xp.concat([0 * mean, one])[None, :]
        corner = bias_gain + xp.vecdot(precision * mean, mean)
        columns, rows = [shift, last], [-last, corner * last - shift]
        if core is not None:
            centred = xp.concat([scaled, -(scaled @ mean)[:, None]], axis=1)
            columns.append(centred)
            rows.append(-core @ centred)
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
        # An unlinked entry is a square, whose variance goes as the square of the resolution.
        self._unlinked = 1 / resolution[: self._skip, None] ** 2 * UNLINKED
        resolution = resolution[self._skip :]
        if damping is None:
            diagonals = [1 / resolution, 1 + 0 * hidden.mean]
        else:
            diagonals = [
                at_least(m.variance - xp.sum(m.root * m.root, axis=0), 0.0) + floor
                for m, floor in ((visible, damping[0] * resolution), (hidden, damping[1]))
            ]
        self._visible = _Inverse(visible.mean, diagonals[0], KV**0.5 * visible.root)
        self._hidden = _Inverse(hidden.mean, diagonals[1], hidden.root, BH if damping else 1.0)

    def __call__(self, gradient: Array) -> Array:
        out = self._visible.left(self._hidden.right(gradient[self._skip :, :]))
        out[-1, -1] = 0.0
        if self._skip:
            out = namespace(out).concat([self._unlinked * gradient[: self._skip, :], out])
        return out


UNLINKED = 0.5
KV, BH = 0.5, 2.5
