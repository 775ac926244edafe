"""An approximation to the inverse of the Fisher matrix."""

from typing import NamedTuple

from ..._arrays.functions import at_least, at_most, inverse, with_ones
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
# The measured block: its directions in each layer, its weight, and its damping.
_TOP, _TOP_GAIN, _TOP_DAMPING, _TOP_DOUBT = 12, 0.2, 0.001, 0.1
_NOISE = 0.8, 0.04


class Damping(NamedTuple):
    """What is added to each layer's covariance, in units of its `resolution`."""

    visible: Array | float
    hidden: float

    @classmethod
    def for_noise(cls, mean_variance: float) -> "Damping":
        """The visible one follows a typical feature's deviation, since sparse data needs less."""
        return cls(_NOISE[0] * min(0.25, max(mean_variance, 1e-3)) ** 0.5, _NOISE[1])


EXACT_DAMPING = Damping(0.1, 0.02)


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
        self.diagonal = xp.concat([precision, zero])
        self.u, self.vt = xp.concat(columns).T, xp.concat(rows)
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
        xp, scale = place.xp, diagonal[:, None] ** 0.5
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

    def __call__(self, gradient: Array) -> Array:
        matrix, own = self.coupling.split(gradient)
        matrix = self.visible.left(self.hidden.right(matrix))
        matrix[-1, -1] = 0.0
        return self.coupling.join(matrix, self.own * own)


class Preconditioner:
    def __init__(
        self, rows: WeightedStates, moments: LayerMoments, damping: Damping, random: Random
    ) -> None:
        model = self._model = rows.model
        xp = model.place.xp
        self._kronecker = Kronecker.whitening(model, moments, damping)
        self._top = self._kronecker.visible.leading(_TOP), self._kronecker.hidden.leading(_TOP)
        self._narrowing = xp.concat([self._kronecker.visible.vt, self._top[0].T])
        self._widening = xp.concat([self._kronecker.visible.u, self._top[0]], axis=1)
        v = model.visible.features(rows.v) @ self._top[0][:-1, :] + self._top[0][-1, :]
        h = with_ones(model.hidden.draw(rows.field, random)) @ self._top[1]
        products = xp.reshape(v[:, :, None] * h[:, None, :], (v.shape[0], -1))
        strength = xp.reshape(
            (rows.weights @ v**2)[:, None] * (rows.weights @ h**2) * _VISIBLE_LEAD * _HIDDEN_LEAD,
            (-1,),
        )
        products = (products - rows.weights @ products) * xp.sqrt(rows.weights)[:, None]
        ridge = (
            _TOP_DAMPING
            + _TOP_DOUBT * (products.shape[1] / products.shape[0]) ** 2
            + (1 - at_most(strength, 1.0)) ** 2
        )
        covariance = products.T @ products + ridge * model.place.eye(products.shape[1])
        self._correction = _TOP_GAIN * inverse(covariance)

    def __call__(self, gradient: Array) -> Array:
        xp, (matrix, own) = namespace(gradient), self._model.coupling.split(gradient)
        visible, hidden = self._kronecker.visible, self._kronecker.hidden
        narrow, rank = matmul(self._narrowing, matrix), visible.vt.shape[0]
        block = narrow[rank:, :] @ self._top[1]
        flat = self._correction @ xp.reshape(block, (-1,))
        corrected = xp.reshape(flat, block.shape) @ self._top[1].T
        matrix = hidden.right(matrix)
        matrix *= visible.diagonal[:, None]
        matrix += matmul(self._widening, xp.concat([hidden.right(narrow[:rank, :]), corrected]))
        matrix[-1, -1] = 0.0
        return self._model.coupling.join(matrix, self._kronecker.own * own)
