"""A layer that is made of other layers."""

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Self

import numpy as np

from .._arrays.functions import total
from .._arrays.namespace import Array, Place, namespace
from .._arrays.random import Random
from .layer import Alternatives, Kind, Layer


def concatenate(parts: Sequence[Layer]) -> Layer:
    return parts[0] if len(parts) == 1 else Concatenation(parts)


def _spans(lengths: Iterable[int]) -> list[slice]:
    return [slice(start, stop) for start, stop in pairwise(accumulate(lengths, initial=0))]


def _columns(x: Array, span: slice) -> Array:
    """Copy some columns, since compiled kernels need adjacent rows."""
    return namespace(x).asarray(x[:, span], copy=True)


class Concatenation(Layer):
    """The units of several layers. All parts' features come first, and then all their own."""

    def __init__(self, parts: Sequence[Layer]) -> None:
        self.parts = parts
        self._units = _spans(part.n_units for part in parts)
        self._features = _spans(part.n_features for part in parts)
        self._own_biases = _spans(part.n_own for part in parts)
        self._own_entries = _spans(part.size - part.n_features for part in parts)
        self._owners = [i for i, part in enumerate(parts) if part.n_own]
        numbered = list(zip(parts, self._units, strict=True))
        counts = [part.counts for part in parts if part.counts is not None]
        super().__init__(
            np.concatenate([part.unit_of_feature + units.start for part, units in numbered]),
            np.concatenate([part.unit_of_own + units.start for part, units in numbered]),
            np.concatenate(counts) if len(counts) == len(parts) else None,
        )

    def with_own(self, own: Array) -> Self:
        layer = super().with_own(own)
        if self.n_own:
            pairs = zip(self.parts, self._own_biases, strict=True)
            layer.parts = [part.with_own(own[:, s]) if part.n_own else part for part, s in pairs]
        return layer

    def on_grid(self, step: float) -> Layer:
        return Concatenation([part.on_grid(step) for part in self.parts])

    def split(self, x: Array) -> list[Array]:
        """Return each part's entries of states or of means."""
        xp = namespace(x)
        spans = self._own_entries if x.shape[1] == self.size else self._own_biases
        own = x[:, self.n_features :] if self.n_own else x[:, :0]
        return [
            xp.concat([x[:, features], own[:, span]], axis=1)
            if part.n_own
            else _columns(x, features)
            for part, features, span in zip(self.parts, self._features, spans, strict=True)
        ]

    def join(self, pieces: Sequence[Array]) -> Array:
        """Undo `split`."""
        features = [x[..., : part.n_features] for x, part in zip(pieces, self.parts, strict=True)]
        own = [pieces[i][..., self.parts[i].n_features :] for i in self._owners]
        return namespace(pieces[0]).concat(features + own, axis=-1)

    def _fields(self, field: Array) -> list[tuple[Layer, Array]]:
        pairs = zip(self.parts, self._features, strict=True)
        return [(part, _columns(field, span)) for part, span in pairs]

    def _pieces(self, x: Array) -> Iterable[tuple[Layer, Array]]:
        return zip(self.parts, self.split(x), strict=True)

    def _owned(self, entries: Array) -> list[tuple[Layer, Array]]:
        return [(self.parts[i], entries[:, self._own_entries[i]]) for i in self._owners]

    def log_normalizers(self, field: Array) -> Array:
        pieces = [part.log_normalizers(x) for part, x in self._fields(field)]
        return namespace(field).concat(pieces, axis=1)

    def log_normalizer(self, field: Array) -> Array:
        return total(part.log_normalizer(x) for part, x in self._fields(field))

    def log_normalizer_changes(self, field: Array, shifts: Array) -> Array:
        pairs = zip(self._fields(field), self._features, strict=True)
        return total(part.log_normalizer_changes(x, shifts[:, span]) for (part, x), span in pairs)

    def mean(self, field: Array) -> Array:
        return self.join([part.mean(x) for part, x in self._fields(field)])

    def field(self, mean: Array) -> Array:
        return self.join([part.field(x) for part, x in self._pieces(mean)])

    def covariance(self, field: Array, mean: Array) -> Callable[[Array], Array]:
        pairs = zip(self._fields(field), self.split(mean), strict=True)
        products = [part.covariance(x, own_mean) for (part, x), own_mean in pairs]
        return lambda z: self.join([f(x) for f, x in zip(products, self.split(z), strict=True)])

    def variance(self, field: Array, mean: Array) -> Array:
        pairs = zip(self._fields(field), self.split(mean), strict=True)
        return self.join([part.variance(x, own_mean) for (part, x), own_mean in pairs])

    def draw(self, field: Array, random: Random) -> Array:
        return self.join([part.draw(x, random) for part, x in self._fields(field)])

    def move(self, field: Array, state: Array, random: Random) -> Array:
        pairs = zip(self._fields(field), self._features, strict=True)
        return self.join([part.move(x, _columns(state, s), random) for (part, x), s in pairs])

    def alternatives(self, unit: int, weights: Array, bias: Array) -> Alternatives:
        i = next(i for i, units in enumerate(self._units) if unit < units.stop)
        return self.parts[i].alternatives(unit - self._units[i].start, weights, bias)

    def statistic(self, values: Array) -> Array:
        pairs = zip(self.parts, self._units, strict=True)
        return self.join([part.statistic(values[:, units]) for part, units in pairs])

    def own_statistic(self, entries: Array) -> Array:
        pieces = [part.own_statistic(x) for part, x in self._owned(entries)]
        return namespace(entries).concat(pieces, axis=1)

    def own_sums(self, entries: Array, weights: Array) -> Array:
        pieces = [part.own_sums(x, weights) for part, x in self._owned(entries)]
        return namespace(weights).concat(pieces)

    def own_products(self, entries: Array, biases: Array) -> Array:
        pairs = zip(self._owned(entries), self._owners, strict=True)
        return total(part.own_products(x, biases[:, self._own_biases[i]]) for (part, x), i in pairs)

    def kinds(self) -> list[Kind]:
        return [
            kind._replace(units=kind.units + units.start)
            for part, units in zip(self.parts, self._units, strict=True)
            for kind in part.kinds()
        ]

    def neutral(self, place: Place) -> Array:
        return self.join([part.neutral(place) for part in self.parts])

    def realize(self, rows: Array, random: Random) -> Array:
        return self.join([part.realize(x, random) for part, x in self._pieces(rows)])

    def row_variance(self, rows: Array) -> Array:
        return self.join([part.row_variance(x) for part, x in self._pieces(rows)])

    def resolution(self, place: Place) -> Array:
        return self.join([part.resolution(place) for part in self.parts])

    def blur(self, place: Place) -> Array:
        return self.join([part.blur(place) for part in self.parts])

    def constrain(self, own: Array) -> Array:
        pieces = [self.parts[i].constrain(own[self._own_biases[i]]) for i in self._owners]
        return namespace(own).concat(pieces) if pieces else own

    def unbounded_variance(self, place: Place) -> Array:
        return place.xp.concat([part.unbounded_variance(place) for part in self.parts])
