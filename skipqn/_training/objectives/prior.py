"""The penalty that is added to the negative log-likelihood."""

from collections.abc import Callable
from dataclasses import dataclass

from ..._arrays.functions import inner, overwrite
from ..._arrays.namespace import Array
from ..._model.rbm import RBM
from ..summary import Summary

# |w| is taken as the square root of w² + _ROUNDING².
_ROUNDING = 0.15
_MAX_L1_RATIO, _MAX_PULL = 0.9, 0.015


def first_alpha(summary: Summary) -> float:
    """Guess the weights' precision. A hidden field's prior variance is the data's over alpha."""
    return 0.3 + 0.13 * summary.variance * summary.own_share**0.5


def default_l1_ratio(summary: Summary, alpha_per_row: float, smaller_layer: int) -> float:
    """Return the share of the prior that is an L1 penalty.

    Only in a large model can each unit keep to a few columns. And the penalty's pull must stay far
    below a column's variance, or it erases weak features before they have grown. Nearly empty rows
    pool their weights instead.
    """
    if summary.own_share < 1:
        return 0.0
    largeness = min(1.0, max(0.0, (smaller_layer - 20) / 40))
    most = _MAX_L1_RATIO * (1 - summary.grey_share) ** 2  # grey rows overfit less
    return largeness * min(most, _MAX_PULL * summary.mean_variance / (alpha_per_row + 1e-30))


@dataclass(frozen=True)
class Prior:
    """α Σ [(1 - r) w² / 2 + r |w|] - log p(neutral row | h = 0), per row of data.

    Here r is `l1_ratio`, and |w| is rounded off near 0, so the penalty is smooth and convex. The
    last term is a pseudo-row. It keeps the bias of a constant column finite. The layer's `blur`
    adds a term that is linear in the biases.
    """

    alpha: float
    l1_ratio: float
    n_rows: float

    def value(self, model: RBM) -> Array:
        return (self.alpha * self._size(model) + self._pseudo_loss(model)) / self.n_rows

    def gradient(self, model: RBM) -> Array:
        excess = model.visible.mean(model.feature_bias[None, :]) - self._pseudo_row(model)
        pull = self._pull(model, self.alpha / self.n_rows)
        return self._with_biases(model, pull, excess[0, :] / self.n_rows)

    def unit_gradient(self, model: RBM) -> Array:
        """Return the gradient of the weights' penalty, for α = 1 and one row."""
        return self._with_biases(model, self._pull(model, 1.0), 0 * model.visible_bias)

    def curvature(self, model: RBM, direction: Array) -> tuple[Array, Callable[[], Array]]:
        """Return the weights' `Curvature`, with each weight's taken at 0, where it is largest."""
        precision = (1 - self.l1_ratio + self.l1_ratio / _ROUNDING) * self.alpha / self.n_rows
        xp, change = model.place.xp, model.coupling.split(direction)[0][:-1, :-1]
        value = precision * xp.sum(xp.vecdot(change, change))
        return value, lambda: self._with_biases(
            model, precision * direction, 0 * model.visible_bias
        )

    def pseudo_curvature(self, model: RBM, direction: Array) -> tuple[Array, Callable[[], Array]]:
        """Return the pseudo-row's `Curvature`, which only an undamped step can notice."""
        field, change = model.feature_bias[None, :], model.with_theta(direction).visible_bias
        covariance = model.visible.covariance(field, model.visible.mean(field))
        response = covariance(change[None, :])[0, :] / self.n_rows
        return inner(response, change), lambda: self._with_biases(model, 0 * direction, response)

    def _size(self, model: RBM) -> Array:
        w = model.weights
        size = 0.5 * (1 - self.l1_ratio) * inner(w, w)
        if self.l1_ratio:
            size = size + self.l1_ratio * model.place.xp.sum(_rounded_abs(w) - _ROUNDING)
        return size

    def _pull(self, model: RBM, scale: float) -> Array:
        """Return `scale` times the gradient of `_size`. Its entries for the biases mean nothing."""
        if not self.l1_ratio:
            return scale * model.theta
        pull = (scale * self.l1_ratio) / _rounded_abs(model.theta)
        pull += scale * (1 - self.l1_ratio)
        pull *= model.theta
        return pull

    def _pseudo_row(self, model: RBM) -> Array:
        return model.visible.neutral(model.place) + self.n_rows * model.visible.blur(model.place)

    def _pseudo_loss(self, model: RBM) -> Array:
        log_normalizer = model.visible.log_normalizer(model.feature_bias[None, :])[0]
        return log_normalizer - inner(self._pseudo_row(model), model.visible_bias)

    @staticmethod
    def _with_biases(model: RBM, temporary: Array, visible_bias: Array) -> Array:
        """Overwrite the biases in a vector like Θ: the hidden ones with 0."""
        matrix, n = model.coupling.split(temporary)[0], model.visible.n_features
        matrix[-1, :] = 0.0
        matrix[:-1, -1] = visible_bias[:n]
        return model.coupling.join(matrix, visible_bias[n:] if model.visible.n_own else None)


def _rounded_abs(x: Array) -> Array:
    square = x * x
    square += _ROUNDING**2
    return overwrite("sqrt", square)
