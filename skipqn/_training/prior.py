"""The penalty that is added to the negative log-likelihood."""

from dataclasses import dataclass

from .._arrays.functions import inner, overwrite
from .._arrays.namespace import Array, namespace
from .._arrays.random import Random
from .._model.rbm import RBM
from .dataset import Dataset
from .preconditioner import Moments
from .summary import Summary

_PROBE_ROWS, _PROBE_RANK = 1024, 16
# For data too small to measure it on, as a stream's chunks may be.
TYPICAL_NOISE_SHARE = 0.7
# |w| is taken as the square root of w² + _ROUNDING².
_ROUNDING = 0.15
_MAX_L1_RATIO, _MAX_PULL = 0.9, 0.015


def default_alpha(summary: Summary, noise_share: float) -> float:
    """Return a precision for the weights.

    A hidden field's prior variance is the data's total variance over alpha, so alpha follows that
    variance. Data that is sparse or strongly structured supports larger weights, and gets a weaker
    prior. Many rows would let weights grow until chains mix badly, and get a stronger one. The
    constants are fitted to the validation rows of 17 public data sets.
    """
    density = min(1.0, 4 * summary.mean_variance)
    plenty = min(1.7, max(0.85, (float(summary.count.max()) / 2500) ** 0.35))
    # Rows of probabilities stand for many draws each, so they need less of a floor.
    floor = 0.4 * (1 - summary.draw_share) ** 2
    return max(1e-3, floor + 0.4 * summary.variance * noise_share**2 * density**0.2 * plenty)


def default_l1_ratio(summary: Summary, alpha_per_row: float, smaller_layer: int) -> float:
    """Return the share of the prior that is an L1 penalty.

    Only in a large model can each unit keep to a few columns. And the penalty's pull must stay far
    below a column's variance, or it erases weak features before they have grown.
    """
    largeness = min(1.0, max(0.0, (smaller_layer - 20) / 40))
    most = _MAX_L1_RATIO * (1 - summary.draw_share) ** 2  # grey rows overfit less
    return largeness * min(most, _MAX_PULL * summary.mean_variance / (alpha_per_row + 1e-30))


def noise_share(data: Dataset, random: Random) -> float:
    """Return the share of held-out variance that the leading principal components leave."""
    v, _, weights = data.head(_PROBE_ROWS)
    xp, v = data.place.xp, v[:, data.units.n_unlinked :]
    if v.shape[0] < 16:
        return TYPICAL_NOISE_SHARE
    moments = Moments.blank(v.shape[1], max(1, min(_PROBE_RANK, v.shape[1] // 6)), random)
    for _ in range(2):
        moments = moments.updated(v[::2, :], weights[::2] / xp.sum(weights[::2]), 1.0)
    held_out = (v[1::2, :] - moments.mean) * xp.sqrt(weights[1::2, None])
    explained = held_out @ xp.linalg.qr(moments.root.T)[0]
    return max(0.2, 1 - float(inner(explained, explained) / (inner(held_out, held_out) + 1e-30)))


@dataclass(frozen=True)
class Prior:
    """α Σ [(1 - r) w² / 2 + r |w|] - log p(neutral row | h = 0), per row of data.

    Here r is `l1_ratio`, and |w| is rounded off near 0, so the penalty is smooth and convex. The
    last term is a pseudo-count. It keeps the bias of a constant column finite.
    """

    alpha: float
    l1_ratio: float
    n_rows: float

    def value(self, model: RBM) -> Array:
        xp, units, w = model.place.xp, model.visible, model.weights
        bias = model.visible_bias[None, :]
        neutral = xp.sum(units.log_normalizers(bias)) - inner(units.neutral(model.place), bias)
        size = 0.5 * (1 - self.l1_ratio) * inner(w, w)
        if self.l1_ratio:
            size = size + self.l1_ratio * xp.sum(_rounded_abs(w) - _ROUNDING)
        return (self.alpha * size + neutral) / self.n_rows

    def gradient(self, model: RBM) -> Array:
        units, theta = model.visible, model.theta
        excess = units.mean(model.visible_bias[None, :]) - units.neutral(model.place)
        precision = 1 - self.l1_ratio
        if self.l1_ratio:
            precision = self.l1_ratio / _rounded_abs(theta) + precision
        return self._assemble(theta, precision, excess)

    def hessian_product(self, model: RBM, direction: Array) -> Array:
        """Give every weight the curvature at 0. That is the largest, and costs nothing to find."""
        covariance = model.visible.covariance(model.visible.mean(model.visible_bias[None, :]))
        precision = 1 - self.l1_ratio + self.l1_ratio / _ROUNDING
        return self._assemble(direction, precision, covariance(direction[None, :-1, -1]))

    def _assemble(self, weights: Array, precision: Array | float, visible_bias: Array) -> Array:
        out = weights * (precision * (self.alpha / self.n_rows))
        out[-1, :] = 0.0
        out[:-1, -1] = namespace(out).reshape(visible_bias, (-1,)) / self.n_rows
        return out


def _rounded_abs(x: Array) -> Array:
    square = x * x
    square += _ROUNDING**2
    return overwrite("sqrt", square)
