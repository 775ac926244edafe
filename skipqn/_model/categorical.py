"""Units that take one of several values."""

from collections.abc import Callable, Sequence

import numpy as np

from .._arrays.functions import as_type_of, logsumexp, softmax
from .._arrays.namespace import Array, Place, namespace
from .._arrays.random import Random
from .layer import Layer


class Categorical(Layer):
    """Softmax units, each with its own number of values. The statistic is one-hot."""

    counts: np.ndarray

    def __init__(self, counts: Sequence[int]) -> None:
        self.counts = np.asarray(counts, dtype=np.int64)
        self.n_units, self.size = len(self.counts), int(self.counts.sum())
        self.starts = np.cumsum(self.counts) - self.counts
        # Units with equal counts form one block, of shape (n_rows, count, n_units_in_block).
        members = [np.flatnonzero(self.counts == count) for count in np.unique(self.counts)]
        entries = [self.starts[m] + np.arange(self.counts[m[0]])[:, None] for m in members]
        self._shapes = [block.shape for block in entries]
        to_blocks = np.concatenate([block.ravel() for block in entries])
        self._indices = {
            "to_blocks": to_blocks,
            "from_blocks": np.argsort(to_blocks),
            "units_from_blocks": np.argsort(np.concatenate(members)),
            "unit_of_entry": np.repeat(np.arange(self.n_units), self.counts),
            "code_of_entry": np.arange(self.size) - np.repeat(self.starts, self.counts),
            "count_of_entry": np.repeat(self.counts, self.counts),
        }
        self._on_device: dict[tuple[str, str, str], Array] = {}

    def _index(self, name: str, place: Place) -> Array:
        key = (name, place.xp.__name__, str(place.device))
        if key not in self._on_device:
            self._on_device[key] = place.move(self._indices[name])
        return self._on_device[key]

    def _take(self, x: Array, name: str) -> Array:
        place = Place.of(x)
        return place.xp.take(x, self._index(name, place), axis=1)

    def _split(self, x: Array) -> list[Array]:
        x, start, parts = self._take(x, "to_blocks"), 0, []
        for count, width in self._shapes:
            part = x[:, start : start + count * width]
            parts.append(namespace(x).reshape(part, (x.shape[0], count, width)))
            start += count * width
        return parts

    def _join(self, parts: list[Array], order: str = "from_blocks") -> Array:
        xp = namespace(parts[0])
        return self._take(
            xp.concat([xp.reshape(p, (p.shape[0], -1)) for p in parts], axis=1), order
        )

    def log_normalizers(self, field: Array) -> Array:
        return self._join([logsumexp(p, axis=1) for p in self._split(field)], "units_from_blocks")

    def mean(self, field: Array) -> Array:
        return self._join([softmax(part, axis=1) for part in self._split(field)])

    def field(self, mean: Array) -> Array:
        return namespace(mean).log(mean)

    def covariance(self, mean: Array) -> Callable[[Array], Array]:
        def multiply(z: Array) -> Array:
            sums = [namespace(z).sum(part, axis=1) for part in self._split(mean * z)]
            return mean * (z - self.per_entry(self._join(sums, "units_from_blocks")))

        return multiply

    def draw(self, field: Array, random: Random) -> Array:
        xp, place, parts = namespace(field), Place.of(field), []
        for part in self._split(field):
            n_rows, count, width = part.shape
            p = softmax(part, axis=1)
            if count <= 64:  # a running sum along a short axis is ten times slower than a product
                edges = xp.tril(place.full((count, count), 1.0)) @ p
            else:
                edges = xp.cumulative_sum(p, axis=1)
            passed = edges < random.uniform((n_rows, 1, width)) * edges[:, -1:, :]
            value = xp.count_nonzero(passed, axis=1, keepdims=True)
            parts.append(as_type_of(value == place.arange(0, count)[:, None], field))
        return self._join(parts)

    def statistic(self, values: Array) -> Array:
        """Return the one-hot form of codes. A code that is out of range gives zeros."""
        codes = as_type_of(self._index("code_of_entry", Place.of(values)), values)
        return as_type_of(self.per_entry(values) == codes, values)

    def neutral(self, place: Place) -> Array:
        return 1 / place.array(self._index("count_of_entry", place))[None, :]

    def most_likely(self, mean: Array) -> Array:
        """Return the code of each unit's largest entry."""
        codes = [namespace(mean).argmax(part, axis=1) for part in self._split(mean)]
        return as_type_of(self._join(codes, "units_from_blocks"), mean)

    def per_entry(self, per_unit: Array) -> Array:
        return self._take(per_unit, "unit_of_entry")

    def alternatives(self, unit: int, theta: Array) -> tuple[list[int], Array, float]:
        start, count = int(self.starts[unit]), int(self.counts[unit])
        return list(range(start, start + count)), Place.of(theta).eye(count), 0.0
