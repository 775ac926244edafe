"""The penalty that is added to the negative log-likelihood."""

from dataclasses import dataclass

from .._arrays.functions import inner
from .._arrays.namespace import Array, namespace
from .._arrays.random import Random
from .._model.rbm import RBM
from .dataset import Dataset
from .preconditioner import Moments
from .spread import Spread

_PROBE_ROWS, _PROBE_RANK = 1024, 16
# For data too small to measure it on, as a stream's chunks may be.
TYPICAL_NOISE_SHARE = 0.7


def default_alpha(spread: Spread, noise_share: float) -> float:
    """Return a precision for the weights.

    A hidden field's prior variance is the data's total variance over alpha, so alpha follows that
    variance. Data that is sparse or strongly structured supports larger weights, and gets a weaker
    prior. Many rows would let weights grow until chains mix badly, and get a stronger one. The
    constants are fitted to the validation rows of 17 public data sets.
    """
    density = min(1.0, 4 * spread.per_entry)
    plenty = min(1.7, max(0.85, (float(spread.count.max()) / 2500) ** 0.35))
    # Rows of probabilities stand for many draws each, so they need less of a floor.
    floor = 0.4 * (spread.variance / (spread.total + 1e-9)) ** 2
    return max(1e-3, floor + 0.4 * spread.variance * noise_share**2 * density**0.2 * plenty)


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
    """(α / 2) ‖W‖² - log p(neutral row | h = 0), per row of data.

    The second term is a pseudo-count. It keeps the bias of a constant column finite.
    """

    alpha: float
    n_rows: float

    def value(self, model: RBM) -> Array:
        bias, units = model.visible_bias[None, :], model.visible
        neutral = model.place.xp.sum(units.log_normalizers(bias))
        neutral -= inner(units.neutral(model.place), bias)
        return (0.5 * self.alpha * inner(model.weights, model.weights) + neutral) / self.n_rows

    def gradient(self, model: RBM) -> Array:
        units = model.visible
        excess = units.mean(model.visible_bias[None, :]) - units.neutral(model.place)
        return self._assemble(model.theta, excess)

    def hessian_product(self, model: RBM, direction: Array) -> Array:
        covariance = model.visible.covariance(model.visible.mean(model.visible_bias[None, :]))
        return self._assemble(direction, covariance(direction[None, :-1, -1]))

    def _assemble(self, weights: Array, visible_bias: Array) -> Array:
        out = weights * (self.alpha / self.n_rows)
        out[-1, :] = 0.0
        out[:-1, -1] = namespace(out).reshape(visible_bias, (-1,)) / self.n_rows
        return out
