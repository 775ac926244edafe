"""Units that take one of several values."""

from collections.abc import Callable, Sequence

import numpy as np

from .._arrays.functions import at_least
from .._arrays.namespace import Array, Constant, Place, namespace
from .._arrays.random import Random
from .._arrays.segments import Segments
from .layer import Alternatives, Kind, Layer


class Categorical(Layer):
    """Softmax units, each with its own number of values. The statistic is one-hot."""

    def __init__(self, counts: Sequence[int] | np.ndarray) -> None:
        counts = np.asarray(counts, dtype=np.int64)
        super().__init__(np.repeat(np.arange(len(counts)), counts), counts=counts)
        self.segments = Segments(counts)
        self._neutral = Constant(1 / counts[None, self.unit_of_entry])

    def statistic(self, values: Array) -> Array:
        return self.segments.one_hot(values)

    def log_normalizers(self, field: Array) -> Array:
        return self.segments.logsumexp(field)

    def mean(self, field: Array) -> Array:
        return self.segments.softmax(field)

    def field(self, mean: Array) -> Array:
        return namespace(mean).log(at_least(mean, 1e-12))

    def covariance(self, field: Array, mean: Array) -> Callable[[Array], Array]:
        return lambda z: mean * (z - self.per_entry(self.segments.sums(mean * z)))

    def draw(self, field: Array, random: Random) -> Array:
        return self.segments.draw(field, random)

    def neutral(self, place: Place) -> Array:
        return self._neutral.numbers(place)

    def kinds(self) -> list[Kind]:
        def kind(count: int) -> Kind:
            one = Categorical([count])
            return Kind(np.flatnonzero(self.segments.lengths == count), lambda members: one)

        return [kind(count) for count in np.unique(self.segments.lengths)]

    def alternatives(self, unit: int, weights: Array, bias: Array) -> Alternatives:
        return Alternatives(Place.of(bias).eye(bias.shape[0]))
