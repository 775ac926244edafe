"""The model: two layers, and the parameters between them."""

import copy

from .._arrays.functions import at_least
from .._arrays.namespace import Array, Place, namespace
from .._arrays.products import Factor
from .concatenation import concatenate
from .coupling import Coupling
from .layer import Layer

# Between two unbounded layers, Z is finite while the coupling's largest singular value is below 1.
_MAX_COUPLING = 0.9995


class RBM:
    """The distribution p(v, h) ∝ exp(features(v)ᵀ W h + visible biases · v + b · h).

    It is never changed. A direction in the space of parameters can be read as an RBM too, whose
    fields then say how the direction would change a model's fields.

    Attributes
    ----------
    coupling : Coupling
    theta : array of shape (coupling.size,)
    visible, hidden : Layer
        The visible one has its own biases.
    weights : array of shape (visible.n_features, hidden.size)
    feature_bias : array of shape (visible.n_features,)
    own_bias : array of shape (visible.n_own,)
    hidden_bias : array of shape (hidden.size,)
    """

    def __init__(self, coupling: Coupling, theta: Array) -> None:
        self.coupling = coupling
        self.theta = theta
        self.place = Place.of(theta)
        matrix, self.own_bias = coupling.split(theta)
        self.weights = matrix[:-1, :-1]
        self.feature_bias = matrix[:-1, -1]
        self.hidden_bias = matrix[-1, :-1]
        self.visible = coupling.visible.with_own(self.own_bias[None, :])
        self.hidden = coupling.hidden
        self._forward = Factor(self.weights)
        self._backward = Factor(self.weights.T)

    @classmethod
    def from_parts(
        cls, visible: Layer, hidden: Layer, weights: Array, visible_bias: Array, hidden_bias: Array
    ) -> "RBM":
        """Take a row of weights for each visible feature, and a bias for each entry of a mean."""
        coupling = Coupling(visible, hidden)
        return cls(coupling, coupling.assemble(weights, visible_bias, hidden_bias))

    @property
    def visible_bias(self) -> Array:
        """The features' biases, and then the own ones."""
        return self.place.xp.concat([self.feature_bias, self.own_bias])

    def with_theta(self, theta: Array) -> "RBM":
        return RBM(self.coupling, theta)

    def at(self, place: Place) -> "RBM":
        return self if place == self.place else self.with_theta(place.array(self.theta))

    def given(self, visible: Layer, hidden_bias: Array) -> "RBM":
        """Return these weights under another view of the visible layer, and a bias for each row."""
        model = copy.copy(self)
        model.visible = visible
        model.hidden_bias = hidden_bias
        return model

    def on_grid(self, weight_step: float, feature_step: float) -> "RBM":
        """Round the weights and the features, so that their products add up alike in any order."""
        coupling = Coupling(self.coupling.visible.on_grid(feature_step), self.hidden)
        return RBM(coupling, self.place.xp.round(self.theta / weight_step) * weight_step)

    def raised(self, power: int, shift: Array | float = 0.0) -> "RBM":
        """Return the model of p(v) ** power, with `shift` added to its visible biases."""
        xp = self.place.xp
        return RBM.from_parts(
            self.coupling.visible,
            concatenate([self.hidden] * power),
            xp.tile(self.weights, (1, power)),
            power * self.visible_bias + shift,
            xp.tile(self.hidden_bias, (power,)),
        )

    def moved(self, step: Array) -> "RBM":
        """Return the model after a step, drawn back to where it is a proper distribution."""
        theta = self.theta + step
        if self.visible.counts is not None:
            return self.with_theta(theta)
        matrix, own = self.coupling.split(theta)
        model = self.with_theta(self.coupling.join(matrix, self.visible.constrain(own)))
        return model if self.hidden.counts is not None else model._with_bounded_coupling()

    def unbounded_scales(self) -> Array:
        """Return the factor on each weight that gives the coupling between unbounded units."""
        of_visible = self.visible.unbounded_variance(self.place)
        return self.place.xp.sqrt(of_visible[:, None] * self.hidden.unbounded_variance(self.place))

    def _with_bounded_coupling(self) -> "RBM":
        scales = self.unbounded_scales()
        left, values, right = namespace(scales).linalg.svd(
            scales * self.weights, full_matrices=False
        )
        excess = (left * at_least(values - _MAX_COUPLING, 0.0)) @ right
        weights = self.weights - excess / at_least(scales, 1e-3)
        return self.with_theta(self.coupling.assemble(weights, self.visible_bias, self.hidden_bias))

    def hidden_field(self, v: Array) -> Array:
        """Return the field on the hidden layer. `v` holds states or means, and may be sparse."""
        return self._forward.times(v, self.hidden_bias)

    def visible_field(self, h: Array) -> Array:
        return self._backward.times(h, self.feature_bias)

    def hidden_mean(self, v: Array) -> Array:
        return self.hidden.mean(self.hidden_field(v))

    def visible_mean(self, h: Array) -> Array:
        return self.visible.mean(self.visible_field(h))

    def visible_term(self, v: Array) -> Array:
        """Return the visible biases' part of log p(v), for states that may be sparse."""
        layer = self.visible
        term = layer.features(v) @ self.feature_bias
        return term + layer.own_terms(v[:, layer.n_features :]) if layer.n_own else term

    def log_visible(self, v: Array, hidden_field: Array | None = None) -> Array:
        """Return log p(v) + log Z, the negative free energy."""
        field = self.hidden_field(v) if hidden_field is None else hidden_field
        return self.hidden.log_normalizer(field) + self.visible_term(v)

    def log_hidden(self, h: Array, visible_field: Array | None = None) -> Array:
        """Return log p(h) + log Z."""
        field = self.visible_field(h) if visible_field is None else visible_field
        return self.visible.log_normalizer(field) + h @ self.hidden_bias
