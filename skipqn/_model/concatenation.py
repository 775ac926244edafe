"""A layer that is made of other layers."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from .._arrays.namespace import Array, Place, namespace
from .._arrays.random import Random
from .layer import Alternatives, Layer


def concatenate(parts: Sequence[Layer]) -> Layer:
    return parts[0] if len(parts) == 1 else Concatenation(parts)


class Concatenation(Layer):
    """The units of several layers, side by side.

    The statistic holds the parts' linked entries, and then their unlinked ones in reverse order.
    Only the last part may have a basis.
    """

    def __init__(self, parts: Sequence[Layer]) -> None:
        self.parts, self._first_unit = parts, np.cumsum([0, *(part.n_units for part in parts)])
        linked = np.cumsum([0, *(part.n_linked for part in parts)]).tolist()
        unlinked = np.cumsum([0, *(part.size - part.n_linked for part in parts)]).tolist()
        size = linked[-1] + unlinked[-1]
        self._spans = [
            (linked[i], linked[i + 1], size - unlinked[i + 1], size - unlinked[i])
            for i in range(len(parts))
        ]
        units = self.join([part.unit_of_entry + first for part, first in self._numbered()])
        counts = [part.counts for part in parts if part.counts is not None]
        is_finite = len(counts) == len(parts)
        super().__init__(units, linked[-1], np.concatenate(counts) if is_finite else None)
        self.unit_of_feature = np.concatenate([p.unit_of_feature + i for p, i in self._numbered()])
        self.n_features, self.n_plain = len(self.unit_of_feature), linked[-2] + parts[-1].n_plain

    def _numbered(self) -> Iterator[tuple[Layer, int]]:
        return zip(self.parts, self._first_unit.tolist(), strict=False)

    def split(self, x: Array) -> list[Array]:
        """Return each part's entries of states, fields or biases."""
        xp = namespace(x)
        return [xp.concat([x[..., a:b], x[..., c:d]], axis=-1) for a, b, c, d in self._spans]

    def join(self, pieces: Sequence[Array]) -> Array:
        """Undo `split`."""
        pairs = list(zip(pieces, self.parts, strict=True))
        linked = [x[..., : part.n_linked] for x, part in pairs]
        unlinked = [x[..., part.n_linked :] for x, part in pairs[::-1] if part.size > part.n_linked]
        return namespace(pieces[0]).concat(linked + unlinked, axis=-1)

    def _each(self, method: str, arrays: Sequence[Array], *others: Any) -> list[Any]:
        """Call a method of each part, with its entries of `arrays`."""
        pieces = zip(self.parts, *map(self.split, arrays), strict=True)
        return [getattr(part, method)(*own, *others) for part, *own in pieces]

    def statistic(self, values: Array) -> Array:
        return self.join([p.statistic(values[:, i : i + p.n_units]) for p, i in self._numbered()])

    def _on_last_rows(self, function: Callable[[Array], Array], rows: Array) -> Array:
        if self.n_plain == self.n_linked:
            return rows
        return namespace(rows).concat([rows[: self.n_plain, :], function(rows[self.n_plain :, :])])

    def expand(self, rows: Array) -> Array:
        return self._on_last_rows(self.parts[-1].expand, rows)

    def contract(self, rows: Array) -> Array:
        return self._on_last_rows(self.parts[-1].contract, rows)

    def log_normalizers(self, field: Array) -> Array:
        return namespace(field).concat(self._each("log_normalizers", [field]), axis=1)

    def log_normalizer(self, field: Array) -> Array:
        return sum(self._each("log_normalizer", [field]))

    def log_normalizer_changes(self, field: Array, shifts: Array) -> Array:
        return sum(self._each("log_normalizer_changes", [field, shifts]))

    def mean(self, field: Array) -> Array:
        return self.join(self._each("mean", [field]))

    def field(self, mean: Array) -> Array:
        return self.join(self._each("field", [mean]))

    def covariance(self, field: Array, mean: Array) -> Callable[[Array], Array]:
        products = self._each("covariance", [field, mean])
        return lambda z: self.join([f(x) for f, x in zip(products, self.split(z), strict=True)])

    def variance(self, field: Array, mean: Array) -> Array:
        return self.join(self._each("variance", [field, mean]))

    def draw(self, field: Array, random: Random) -> Array:
        return self.join(self._each("draw", [field], random))

    def move(self, field: Array, state: Array, random: Random) -> Array:
        return self.join(self._each("move", [field, state], random))

    def realize(self, rows: Array, random: Random) -> Array:
        return self.join(self._each("realize", [rows], random))

    def row_variance(self, rows: Array) -> Array:
        return self.join(self._each("row_variance", [rows]))

    def resolution(self, bias: Array) -> Array:
        return self.join(self._each("resolution", [bias]))

    def blur(self, place: Place) -> Array:
        return self.join([part.blur(place) for part in self.parts])

    def constrain(self, bias: Array) -> Array:
        return self.join(self._each("constrain", [bias]))

    def neutral(self, place: Place) -> Array:
        return self.join([part.neutral(place) for part in self.parts])

    def unbounded_variance(self, bias: Array) -> Array | None:
        variances, place = self._each("unbounded_variance", [bias]), Place.of(bias)
        if all(variance is None for variance in variances):
            return None
        pairs = zip(variances, self.parts, strict=True)
        return place.xp.concat(
            [place.full(p.n_features, 0.0) if x is None else x for x, p in pairs]
        )

    def prototypes(self) -> list[tuple[Layer, np.ndarray]]:
        return [
            (one, units + i) for part, i in self._numbered() for one, units in part.prototypes()
        ]

    def alternatives(self, unit: int, weights: Array, bias: Array) -> Alternatives:
        i = int(np.searchsorted(self._first_unit, unit, side="right")) - 1
        return self.parts[i].alternatives(unit - int(self._first_unit[i]), weights, bias)
