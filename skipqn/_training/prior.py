"""The penalty that is added to the negative log-likelihood."""

from dataclasses import dataclass

from .._arrays.functions import inner
from .._arrays.namespace import Array, namespace
from .._model.rbm import RBM
from .spread import Spread

SCALE = 0.1


def default_alpha(data: Spread) -> float:
    """Return a precision that gives hidden fields the same prior spread on any data.

    A hidden field's prior variance is the data's total variance over alpha. Rows of probabilities
    stand for many draws each, so their sampling error is smaller and needs less of a prior.
    """
    total = data.variance + data.draw_variance
    return max(1e-3, SCALE * total * (data.variance / max(total, 1e-9)) ** 2)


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
