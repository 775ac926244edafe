"""A network of rectified units, with a shortcut from its inputs to its outputs."""

from collections.abc import Callable
from typing import NamedTuple

from scipy import sparse

from .._arrays.functions import as_type_of, at_least, softmax
from .._arrays.namespace import Array, namespace
from .._arrays.random import Random
from .._arrays.sparse import map_values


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

    def activations(self, inputs: Array, dropout: "Dropout | None" = None) -> list[Array]:
        """Return the scaled inputs, and then each hidden layer's values."""
        scales = namespace(self.log_scales).exp(self.log_scales)
        if sparse.issparse(inputs):
            layers = [map_values(lambda data: data * scales[inputs.indices], inputs)]
        else:
            layers = [inputs * scales]
        if dropout:
            layers[0] = dropout.of_inputs(layers[0])
        for weights, bias in zip(self.weights[:-1], self.biases, strict=False):
            field = layers[-1] @ weights
            field += bias
            units = at_least(field, 0.0)
            layers.append(dropout.of_units(units) if dropout else units)
        return layers

    def outputs(self, layers: list[Array]) -> Array:
        return layers[-1] @ self.weights[-1] + layers[0] @ self.shortcut + self.biases[-1]

    def gradient(self, layers: list[Array], slopes: Array, dropout: "Dropout") -> "Network":
        """Propagate back `slopes`, the derivatives of a loss with respect to the outputs."""
        xp = namespace(slopes)
        shortcut = layers[0].T @ slopes
        weights: list[Array] = []
        biases: list[Array] = []
        for depth in reversed(range(len(layers))):
            weights.insert(0, layers[depth].T @ slopes)
            biases.insert(0, xp.sum(slopes, axis=0))
            if depth:
                above = self.weights[depth].T / (1 - dropout.unit_share)
                # BLAS is slow on a product over one column.
                slopes = slopes * above if slopes.shape[1] == 1 else slopes @ above
                slopes *= as_type_of(layers[depth] > 0, slopes)
        # To scale an input is to scale its rows of the weights.
        log_scales = xp.vecdot(weights[0], self.weights[0]) + xp.vecdot(shortcut, self.shortcut)
        return Network(weights, biases, shortcut, log_scales)


class Dropout(NamedTuple):
    """Set these shares of the inputs and units to zero, and enlarge the rest to keep the mean."""

    input_share: float
    unit_share: float
    random: Random

    def _thinned(self, x: Array, share: float) -> Array:
        if not share or not x.shape[0]:
            return x
        noise = self.random.uniform(x.shape if x.ndim == 2 else (1, x.shape[0]))
        x *= as_type_of(namespace(x).reshape(noise, x.shape) > share, x)
        x *= 1 / (1 - share)
        return x

    def of_inputs(self, x: Array) -> Array:
        return map_values(lambda values: self._thinned(values, self.input_share), x)

    def of_units(self, x: Array) -> Array:
        return self._thinned(x, self.unit_share)


def expected(outputs: Array, are_classes: bool) -> Array:
    """Return the targets' mean. Its excess over them is the slope of the negative likelihood."""
    return softmax(outputs) if are_classes else outputs
