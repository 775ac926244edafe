"""The layout of the parameters Θ, which gradients and steps share."""

from dataclasses import dataclass

import numpy as np

from .._arrays.namespace import Array, Place, namespace
from .._arrays.products import weighted_product
from .layer import Layer


@dataclass(frozen=True, eq=False)
class Coupling:
    """Two layers, and how one flat vector holds the parameters between them.

    The vector starts with the matrix [[W, a], [b, 0]], which has a row for each visible feature and
    a column for each hidden unit. The visible layer's own biases follow. So no product with the
    weights ever sees the levels of a number, only its few basis functions.
    """

    visible: Layer
    hidden: Layer

    @property
    def size(self) -> int:
        return (self.visible.n_features + 1) * (self.hidden.size + 1) + self.visible.n_own

    def split(self, vector: Array) -> tuple[Array, Array]:
        """Return views of the matrix and of the own biases."""
        shape = self.visible.n_features + 1, self.hidden.size + 1
        end = shape[0] * shape[1]
        own = vector[end:] if self.visible.n_own else vector[:0]
        return namespace(vector).reshape(vector[:end], shape), own

    def join(self, matrix: Array, own: Array) -> Array:
        """Undo `split`."""
        xp = namespace(matrix)
        flat = xp.reshape(matrix, (-1,))
        return xp.concat([flat, own]) if self.visible.n_own else flat

    def assemble(self, weights: Array, visible: Array, hidden: Array) -> Array:
        """Return a vector, from entries for the weights and for each entry of the layers' means."""
        n = self.visible.n_features
        if not isinstance(weights, np.ndarray):  # a reshaped array need not be a view
            place = Place.of(weights)
            top = place.xp.concat([weights, visible[:n, None]], axis=1)
            parts = [place.xp.reshape(top, (-1,)), hidden, place.full(1, 0.0)]
            return place.xp.concat([*parts, visible[n:]] if self.visible.n_own else parts)
        vector = np.empty(self.size, weights.dtype)
        matrix, own = self.split(vector)
        matrix[:n, :-1] = weights
        matrix[:n, -1] = visible[:n]
        matrix[n, :-1] = hidden
        matrix[n, -1] = 0
        own[:] = visible[n:]
        return vector

    def products(self, v: Array, h: Array, weights: Array) -> Array:
        """Return the weighted sum of features(v) hᵀ."""
        return weighted_product(v, weights, h, self.visible.n_features)

    def outer(self, v: Array, h: Array, weights: Array) -> Array:
        """Return the weighted sum of the statistic T(v, h), whose inner product with Θ is log p."""
        return self.assemble(
            self.products(v, h, weights), self.visible.sums(v, weights), weights @ h
        )
