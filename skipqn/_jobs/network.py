"""A network of rectified units, with a shortcut from its inputs to its outputs."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._arrays.descent import thin
from .._arrays.functions import at_least
from .._arrays.namespace import Array, namespace
from .._arrays.random import Random
from .._arrays.sparse import map_values


class Dropout(NamedTuple):
    """The shares of the inputs, and of the units, that training sets to zero in each row."""

    input_share: float
    unit_share: float
    random: Random


class Network(NamedTuple):
    """Its parameters. Gradients and Adam's moments have the same form.

    Attributes
    ----------
    weights, biases : list of arrays
        For each hidden layer, and then for the outputs.
    shortcut : array of shape (n_inputs, n_outputs)
    log_scales : array of shape (n_inputs,)
        Each input is first multiplied by the exponential of its entry. One number can then make
        all units heed an input, or ignore it.
    """

    weights: list[Array]
    biases: list[Array]
    shortcut: Array
    log_scales: Array

    @property
    def arrays(self) -> list[Array]:
        return [*self.weights, *self.biases, self.shortcut, self.log_scales]

    def map(self, function: Callable[[Array], Array]) -> "Network":
        return Network(
            list(map(function, self.weights)),
            list(map(function, self.biases)),
            function(self.shortcut),
            function(self.log_scales),
        )

    def activations(self, inputs: Array, dropout: Dropout | None = None) -> list[Array]:
        """Return the scaled inputs, which may be sparse, and then each hidden layer's values."""
        scales = namespace(self.log_scales).exp(self.log_scales)
        if sparse.issparse(inputs):
            layers = [map_values(lambda data: data * scales[inputs.indices], inputs)]
        else:
            layers = [inputs * scales]
        if dropout and dropout.input_share:
            cells = layers[0].data if sparse.issparse(inputs) else layers[0]
            thin(cells, dropout.input_share, dropout.random)
        for weights, bias in zip(self.weights[:-1], self.biases, strict=False):
            field = layers[-1] @ weights
            field += bias
            layers.append(at_least(field, 0.0))
            if dropout:
                thin(layers[-1], dropout.unit_share, dropout.random)
        return layers

    def outputs(self, layers: list[Array]) -> Array:
        return layers[-1] @ self.weights[-1] + layers[0] @ self.shortcut + self.biases[-1]

    def gradient(self, layers: list[Array], slopes: Array, dropout: Dropout) -> "Network":
        """Propagate back `slopes`, the derivatives of a loss with respect to the outputs."""
        xp = namespace(slopes)
        shortcut = layers[0].T @ slopes
        weights: list[Array] = []
        biases: list[Array] = []
        for depth in reversed(range(len(layers))):
            weights.insert(0, layers[depth].T @ slopes)
            biases.insert(0, xp.sum(slopes, axis=0))
            if depth:
                slopes = slopes / (1 - dropout.unit_share)
                above = self.weights[depth].T
                # BLAS is slow on a product over one column.
                slopes = slopes * above if slopes.shape[1] == 1 else slopes @ above
                slopes *= xp.astype(layers[depth] > 0, slopes.dtype)
        # To scale an input is to scale its rows of the weights.
        log_scales = xp.vecdot(weights[0], self.weights[0]) + xp.vecdot(shortcut, self.shortcut)
        return Network(weights, biases, shortcut, log_scales)

    def with_outputs(self, factor: np.ndarray | float, shift: np.ndarray) -> "Network":
        """Return the network whose outputs are this one's times `factor`, plus `shift`."""
        return self._replace(
            weights=[*self.weights[:-1], factor * self.weights[-1]],
            biases=[*self.biases[:-1], factor * self.biases[-1] + shift],
            shortcut=factor * self.shortcut,
        )

    def plus_linear(self, linear: "Network") -> "Network":
        """Return the network whose outputs are the sum of both. `linear` has only a shortcut."""
        scales = np.exp(linear.log_scales - self.log_scales)
        shortcut = self.shortcut + scales[:, None] * linear.shortcut
        return self._replace(shortcut=shortcut).with_outputs(1.0, linear.biases[-1])
