"""The model: two layers, and the parameters between them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .._arrays.functions import at_least
from .._arrays.namespace import Array, Place, namespace
from .._arrays.products import Factor
from .concatenation import concatenate
from .layer import Layer

# Between two unbounded layers, Z is finite while the coupling's largest singular value is below 1.
_MAX_COUPLING = 0.9995


@dataclass(frozen=True, eq=False)
class RBM:
    """The distribution p(v, h) ∝ exp(vᵀ W h + a · v + b · h), where v and h are statistics.

    Attributes
    ----------
    visible, hidden : Layer
    theta : array of shape (n_parameters,)
        The matrix [[W, a], [b, 0]] over the visible layer's features, and then a bias for each
        entry that is not plain. Gradients and steps have the same layout. It is never changed.
    """

    visible: Layer
    hidden: Layer
    theta: Array

    @classmethod
    def from_parts(
        cls, visible: Layer, hidden: Layer, weights: Array, visible_bias: Array, hidden_bias: Array
    ) -> "RBM":
        """Take a row of weights for each visible feature, and a bias for each entry."""
        place, n = Place.of(weights), visible.n_plain
        column = place.xp.concat([visible_bias[:n], place.full(visible.n_features - n, 0.0)])
        return cls(visible, hidden, assemble(weights, column, hidden_bias, visible_bias[n:]))

    def split(self, vector: Array) -> tuple[Array, Array]:
        """Return views of the matrix and the further biases in a vector like `theta`."""
        shape = self.visible.n_features + 1, self.hidden.size + 1
        matrix = namespace(vector).reshape(vector[: shape[0] * shape[1]], shape)
        return matrix, vector[shape[0] * shape[1] :]

    def join(self, matrix: Array, unlinked: Array) -> Array:
        """Undo `split`."""
        xp = namespace(matrix)
        flat = xp.reshape(matrix, (-1,))
        return xp.concat([flat, unlinked]) if unlinked.shape[0] else flat

    def gather(self, products: Array, visible: Array, hidden: Array) -> Array:
        """Return a vector like `theta`, from sums of v hᵀ (linked entries only), v, and h."""
        layer = self.visible
        column = layer.contract(visible[: layer.n_linked, None])[:, 0]
        return assemble(layer.contract(products), column, hidden, visible[layer.n_plain :])

    def with_theta(self, theta: Array) -> "RBM":
        return RBM(self.visible, self.hidden, theta)

    def given(self, visible: Layer, hidden_bias: Array) -> "RBM":
        """Return these weights under another view of the visible layer, and a bias for each row."""
        model, shared = (
            replace(self, visible=visible),
            ("weights", "visible_bias", "_forward", "_backward"),
        )
        model.__dict__.update(
            {name: getattr(self, name) for name in shared}, hidden_bias=hidden_bias
        )
        return model

    @property
    def place(self) -> Place:
        return Place.of(self.theta)

    @cached_property
    def coefficients(self) -> Array:
        """A row of weights for each visible feature."""
        return self.split(self.theta)[0][:-1, :-1]

    @cached_property
    def weights(self) -> Array:
        """A row of weights for each linked entry of the visible statistic."""
        return self.visible.expand(self.coefficients)

    @cached_property
    def visible_bias(self) -> Array:
        (matrix, own), n = self.split(self.theta), self.visible.n_plain
        shared = self.visible.expand(matrix[:-1, -1:])[:, 0]
        n_both = self.visible.n_linked - n
        return self.place.xp.concat([shared[:n], shared[n:] + own[:n_both], own[n_both:]])

    @cached_property
    def hidden_bias(self) -> Array:
        return self.split(self.theta)[0][-1, :-1]

    def at(self, place: Place) -> "RBM":
        return self if place == self.place else self.with_theta(place.array(self.theta))

    def on_grid(self, step: float) -> "RBM":
        """Round the weights of the statistic, so that their sums are the same in any order."""
        model, xp = self.with_theta(self.theta), self.place.xp
        names = "weights", "visible_bias", "hidden_bias"
        model.__dict__.update({name: xp.round(getattr(self, name) / step) * step for name in names})
        return model

    def raised(self, power: int) -> "RBM":
        """Return the model whose p(v) is proportional to this one's to a whole power."""
        xp, hidden = self.place.xp, concatenate([self.hidden] * power)
        weights, bias = xp.tile(self.coefficients, (1, power)), xp.tile(self.hidden_bias, (power,))
        return RBM.from_parts(self.visible, hidden, weights, power * self.visible_bias, bias)

    def moved(self, step: Array) -> "RBM":
        """Return the model after a step, drawn back to where it is a proper distribution."""
        model, visible = self.with_theta(self.theta + step), self.visible
        if visible.unbounded_variance(self.visible_bias) is None:
            return model
        bias, weights = visible.constrain(model.visible_bias), model.coefficients
        own, other = (
            visible.unbounded_variance(bias),
            self.hidden.unbounded_variance(model.hidden_bias),
        )
        if own is not None and other is not None:
            weights = _bounded(weights, own**0.5, other**0.5)
        return RBM.from_parts(visible, self.hidden, weights, bias, model.hidden_bias)

    @cached_property
    def _forward(self) -> Factor:
        return Factor(self.weights)

    @cached_property
    def _backward(self) -> Factor:
        return Factor(self.weights.T)

    def hidden_field(self, v: Array) -> Array:
        """Return the field on the hidden layer. `v` may be sparse."""
        return self._forward.times(v, self.hidden_bias)

    def visible_field(self, h: Array) -> Array:
        n = self.visible.n_linked
        field = self._backward.times(h, self.visible_bias[:n])
        if n == self.visible.size:
            return field
        xp = namespace(field)
        rest = xp.broadcast_to(self.visible_bias[n:], (h.shape[0], self.visible.size - n))
        return xp.concat([field, rest], axis=1)

    def hidden_mean(self, v: Array) -> Array:
        return self.hidden.mean(self.hidden_field(v))

    def visible_mean(self, h: Array) -> Array:
        return self.visible.mean(self.visible_field(h))

    def log_visible(self, v: Array, hidden_field: Array | None = None) -> Array:
        """Return log p(v) + log Z, the negative free energy."""
        field = self.hidden_field(v) if hidden_field is None else hidden_field
        return self.hidden.log_normalizer(field) + v @ self.visible_bias

    def log_hidden(self, h: Array, visible_field: Array | None = None) -> Array:
        """Return log p(h) + log Z."""
        field = self.visible_field(h) if visible_field is None else visible_field
        return self.visible.log_normalizer(field) + h @ self.hidden_bias


def assemble(weights: Array, column: Array, row: Array, rest: Array) -> Array:
    """Return a vector like `theta`, with one pass over the weights."""
    place, (n, m) = Place.of(weights), weights.shape
    if place.xp is not np:  # a reshaped array need not be a view
        xp, top = place.xp, place.xp.concat([weights, column[:, None]], axis=1)
        return xp.concat([xp.reshape(top, (-1,)), row, 0 * row[:1], rest])
    vector = np.empty((n + 1) * (m + 1) + len(rest), weights.dtype)
    matrix, vector[(n + 1) * (m + 1) :] = vector[: (n + 1) * (m + 1)].reshape(n + 1, m + 1), rest
    matrix[:n, :m], matrix[:n, m], matrix[n, :m], matrix[n, m] = weights, column, row, 0
    return vector


def _bounded(weights: Array, visible_scale: Array, hidden_scale: Array) -> Array:
    """Clip the singular values of the coupling between unbounded units."""
    xp = namespace(weights)
    coupling = visible_scale[:, None] * weights * hidden_scale
    left, values, right = xp.linalg.svd(coupling, full_matrices=False)
    excess = (left * at_least(values - _MAX_COUPLING, 0.0)) @ right
    return weights - excess / at_least(visible_scale[:, None] * hidden_scale, 1e-3)
