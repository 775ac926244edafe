"""An approximation to the inverse of the Fisher matrix."""

from typing import NamedTuple

from ..._arrays.functions import at_least, at_most, inverse
from ..._arrays.namespace import Array, Place, namespace
from ..._arrays.random import Random
from ..._arrays.threads import matmul
from ..._inference.ensemble import WeightedStates
from ..._model.coupling import Coupling
from ..._model.rbm import RBM
from .moments import LayerMoments, Moments

# Departures from the plain inverse, each measured to speed up fits. The first two weigh a layer's
# leading directions: those of the hidden layer are where chains lag most.
_VISIBLE_LEAD, _HIDDEN_LEAD = 0.5, 1.6
_VISIBLE_BIAS_GAIN, _HIDDEN_BIAS_GAIN = 2.5, 0.75
_OWN_DAMPING, _OWN_GAIN = 0.01, 0.5
_N_LEADING, _CORRECTION_GAIN = 12, 0.2


class Damping(NamedTuple):
    """What is added to each layer's covariance, in units of its `resolution`."""

    visible: Array | float
    hidden: float

    @classmethod
    def for_noise(cls, mean_variance: float) -> "Damping":
        """The visible one follows a typical feature's deviation, since sparse data needs less."""
        return cls(0.8 * min(0.25, max(mean_variance, 1e-3)) ** 0.5, 0.04)


EXACT_DAMPING = Damping(0.1, 0.02)


class _Inverse:
    """The inverse of E[x̃ x̃ᵀ], where x̃ = [x, 1] and Cov(x) = diag(diagonal) + rootᵀ root.

    With `bias_gain` at 1 it equals Cᵀ Cov(x)⁻¹ C + e eᵀ, for the centring map C = [I, -mean] and
    the last unit vector e. By Woodbury's identity that is diagonal plus low rank.
    """

    def __init__(self, mean: Array, diagonal: Array, root: Array, bias_gain: float = 1.0) -> None:
        place = Place.of(mean)
        xp = place.xp
        precision = 1 / diagonal
        scaled = root * precision
        core = inverse(place.eye(root.shape[0]) + scaled @ root.T)
        zero, one = place.full(1, 0.0), place.full(1, 1.0)
        shift = xp.concat([precision * mean, zero])[None, :]
        last = xp.concat([0 * mean, one])[None, :]
        corner = bias_gain + xp.vecdot(precision * mean, mean)
        centred = xp.concat([scaled, -(scaled @ mean)[:, None]], axis=1)
        # The inverse is diag(self.diagonal) + self.u @ self.vt.
        self.diagonal = xp.concat([precision, zero])
        self.u = xp.concat([shift, last, centred]).T
        self.vt = xp.concat([-last, corner * last - shift, -core @ centred])
        self._parts = mean, diagonal, root, core, bias_gain
        self._dense = None
        if self.u.shape[0] <= 3.5 * self.u.shape[1]:  # one product is then cheaper than two
            self._dense = self.u @ self.vt + place.eye(self.u.shape[0]) * self.diagonal

    @classmethod
    def of(cls, moments: Moments, damping: Array | float, lead: float, gain: float) -> "_Inverse":
        residual = at_least(
            moments.variance - namespace(moments.root).sum(moments.root**2, axis=0), 0.0
        )
        return cls(moments.mean, residual + damping, lead**0.5 * moments.root, gain)

    def leading(self, rank: int) -> Array:
        """Return columns that map x̃ to its whitened leading components, and to a constant."""
        mean, diagonal, root, core, gain = self._parts
        place = Place.of(mean)
        xp = place.xp
        scale = diagonal[:, None] ** 0.5
        directions = (core[: min(rank, root.shape[0]), :] @ (root / diagonal)).T
        whitened = xp.linalg.qr(xp.concat([scale * directions, root @ directions]))[0]
        directions = whitened[: mean.shape[0], :] / scale
        columns = xp.concat([directions, -(mean @ directions)[None, :]])
        constant = xp.concat([0 * mean, place.full(1, gain**0.5)])
        return xp.concat([columns, constant[:, None]], axis=1)

    def left(self, x: Array) -> Array:
        if self._dense is not None:
            return matmul(self._dense, x)
        out = matmul(self.u, matmul(self.vt, x))
        out += self.diagonal[:, None] * x
        return out

    def right(self, x: Array) -> Array:
        if self._dense is not None:
            return matmul(x, self._dense)
        out = matmul(matmul(x, self.u), self.vt)
        out += x * self.diagonal
        return out


class Kronecker:
    """Multiplies a gradient's matrix by a factor on each side, and its own biases by a diagonal."""

    def __init__(self, coupling: Coupling, visible: _Inverse, hidden: _Inverse, own: Array) -> None:
        self.coupling = coupling
        self.visible = visible
        self.hidden = hidden
        self.own = own

    @classmethod
    def centring(cls, coupling: Coupling, moments: LayerMoments) -> "Kronecker":
        """Take the gradient in centred coordinates, as the first-order solvers do."""
        visible, hidden = (
            _Inverse(m.mean, 1 + 0 * m.mean, 0 * m.root[:1, :])
            for m in (moments.visible, moments.hidden)
        )
        return cls(coupling, visible, hidden, _OWN_GAIN)

    @classmethod
    def whitening(cls, model: RBM, moments: LayerMoments, damping: Damping) -> "Kronecker":
        """Multiply by (Cov(v) + δ_v)⁻¹ ⊗ (Cov(h) + δ_h)⁻¹, in centred coordinates."""
        resolution, n = model.visible.resolution(model.place), model.visible.n_features
        of_visible = damping.visible * resolution[:n]
        of_hidden = damping.hidden * model.hidden.resolution(model.place)
        of_own = _OWN_DAMPING * resolution[n:] if model.visible.n_own else 1.0
        return cls(
            model.coupling,
            _Inverse.of(moments.visible, of_visible, _VISIBLE_LEAD, _HIDDEN_BIAS_GAIN),
            _Inverse.of(moments.hidden, of_hidden, _HIDDEN_LEAD, _VISIBLE_BIAS_GAIN),
            _OWN_GAIN / (moments.own_variance + of_own),
        )

    def on_matrix(self, matrix: Array) -> Array:
        return self.visible.left(self.hidden.right(matrix))

    def __call__(self, gradient: Array) -> Array:
        matrix, own = self.coupling.split(gradient)
        matrix = self.on_matrix(matrix)
        matrix[-1, -1] = 0.0
        return self.coupling.join(matrix, self.own * own)


class Corrected:
    """A Kronecker preconditioner, plus a correction for the layers' leading directions.

    Where a hidden unit follows a leading visible direction, as it does a cluster, the two have a
    nearly constant product, and the Kronecker step is far too short. So the covariance of the
    leading products is measured on some `states`, and a share of its inverse is added.
    """

    def __init__(self, kronecker: Kronecker, states: WeightedStates, random: Random) -> None:
        model, weights, xp = states.model, states.weights, states.model.place.xp
        self._kronecker = kronecker
        self._visible = kronecker.visible.leading(_N_LEADING)
        self._hidden = kronecker.hidden.leading(_N_LEADING)
        v = model.visible.features(states.v) @ self._visible[:-1, :] + self._visible[-1, :]
        h = model.hidden.draw(states.field, random) @ self._hidden[:-1, :] + self._hidden[-1, :]
        products = xp.reshape(v[:, :, None] * h[:, None, :], (len(states), -1))
        products = (products - weights @ products) * xp.sqrt(weights)[:, None]

        # A direction that is weak in either layer keeps its damping, and few states need more.
        n_products = products.shape[1]
        strength = _VISIBLE_LEAD * _HIDDEN_LEAD * (weights @ v**2)[:, None] * (weights @ h**2)
        ridge = (1 - at_most(xp.reshape(strength, (-1,)), 1.0)) ** 2
        ridge += 0.001 + 0.1 * (n_products / len(states)) ** 2
        covariance = products.T @ products + ridge * model.place.eye(n_products)
        self._correction = _CORRECTION_GAIN * inverse(covariance)

    def __call__(self, gradient: Array) -> Array:
        xp, coupling = namespace(gradient), self._kronecker.coupling
        matrix, own = coupling.split(gradient)
        block = matmul(self._visible.T, matrix) @ self._hidden
        block = xp.reshape(self._correction @ xp.reshape(block, (-1,)), block.shape)
        matrix = self._kronecker.on_matrix(matrix)
        matrix += matmul(self._visible, block @ self._hidden.T)
        matrix[-1, -1] = 0.0
        return coupling.join(matrix, self._kronecker.own * own)
