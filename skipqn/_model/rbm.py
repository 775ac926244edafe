"""The model: one matrix of parameters between two layers."""

from dataclasses import dataclass
from functools import cached_property

from .._arrays.functions import matmul
from .._arrays.namespace import Array, Place, namespace
from .layer import Layer


@dataclass(frozen=True, eq=False)
class RBM:
    """The distribution p(v, h) ∝ exp([v, 1]ᵀ Θ [h, 1]), where v is a statistic.

    Attributes
    ----------
    visible, hidden : Layer
    theta : array of shape (visible.size + 1, n_hidden + 1)
        Weights, with the visible biases as a last column and the hidden biases as a last row.
        The corner and the weights of unlinked entries are zero. It is never changed in place.
    """

    visible: Layer
    hidden: Layer
    theta: Array

    @classmethod
    def from_parts(
        cls, visible: Layer, hidden: Layer, weights: Array, visible_bias: Array, hidden_bias: Array
    ) -> "RBM":
        xp = namespace(weights)
        last_row = xp.concat([hidden_bias, Place.of(weights).full(1, 0.0)])
        top = xp.concat([weights, visible_bias[:, None]], axis=1)
        return cls(visible, hidden, xp.concat([top, last_row[None, :]]))

    @property
    def place(self) -> Place:
        return Place.of(self.theta)

    @property
    def weights(self) -> Array:
        return self.theta[:-1, :-1]

    @property
    def visible_bias(self) -> Array:
        return self.theta[:-1, -1]

    @property
    def hidden_bias(self) -> Array:
        return self.theta[-1, :-1]

    def at(self, place: Place) -> "RBM":
        return RBM(self.visible, self.hidden, place.array(self.theta))

    def moved(self, step: Array) -> "RBM":
        return RBM(self.visible, self.hidden, self.visible.constrain(self.theta + step))

    def hidden_field(self, v: Array) -> Array:
        """Return the field on the hidden layer. `v` may be sparse."""
        skip = self.visible.n_unlinked
        field = matmul(v[:, skip:] if skip else v, self.theta[skip:-1, :-1])
        field += self.hidden_bias
        return field

    def visible_field(self, h: Array) -> Array:
        field = h @ self.weights.T
        field += self._contiguous_visible_bias
        return field

    @cached_property
    def _contiguous_visible_bias(self) -> Array:
        # Broadcasting a column of theta is several times slower than broadcasting a copy.
        return namespace(self.theta).asarray(self.visible_bias, copy=True)

    def hidden_mean(self, v: Array) -> Array:
        return self.hidden.mean(self.hidden_field(v))

    def visible_mean(self, h: Array) -> Array:
        return self.visible.mean(self.visible_field(h))

    def log_visible(self, v: Array, hidden_field: Array | None = None) -> Array:
        """Return log p(v) + log Z, the negative free energy."""
        field = self.hidden_field(v) if hidden_field is None else hidden_field
        total = namespace(field).sum(self.hidden.log_normalizers(field), axis=1)
        return total + v @ self._contiguous_visible_bias

    def log_hidden(self, h: Array, visible_field: Array | None = None) -> Array:
        """Return log p(h) + log Z."""
        field = self.visible_field(h) if visible_field is None else visible_field
        total = namespace(field).sum(self.visible.log_normalizers(field), axis=1)
        return total + h @ self.hidden_bias
