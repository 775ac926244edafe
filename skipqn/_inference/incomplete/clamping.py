"""Rows with missing cells, and the model given their observed cells."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from ..._arrays.functions import repeat_rows
from ..._arrays.namespace import Array, Place, namespace
from ..._arrays.random import Random
from ..._model.layer import Layer
from ..._model.rbm import RBM

# A field this low stands for a probability of 0.
_NEVER = -1e4


@dataclass(frozen=True, eq=False)
class PartialRows:
    """What is known of some rows.

    Attributes
    ----------
    v : array of shape (n_rows, visible.size)
        States. Those of missing units are finite, and are ignored.
    missing : array of shape (n_rows, visible.n_units)
        1.0 where a unit is missing, else 0.0.
    ruled_out : array of shape (n_rows, visible.n_features), or None
        1.0 at each value that a missing categorical unit is known not to have.
    """

    v: Array
    missing: Array
    ruled_out: Array | None = None

    def __len__(self) -> int:
        return self.v.shape[0]

    def map(self, function: Callable[[Array], Array]) -> "PartialRows":
        ruled_out = None if self.ruled_out is None else function(self.ruled_out)
        return PartialRows(function(self.v), function(self.missing), ruled_out)

    def take(self, index: Array) -> "PartialRows":
        return self.map(lambda x: namespace(x).take(x, index, axis=0))

    def repeat(self, times: int) -> "PartialRows":
        return self.map(lambda x: repeat_rows(x, times))

    def observed(self, visible: Layer) -> Array:
        """Return the states, with zeros for the missing units."""
        return self.v * visible.per_entry(1 - self.missing)

    def filled(self, visible: Layer, states: Array) -> Array:
        """Return the states, with the missing units taken from `states`."""
        return namespace(states).where(visible.per_entry(self.missing) > 0, states, self.v)

    def filled_means(self, visible: Layer, means: Array) -> Array:
        """Return the rows as means, with the missing units taken from `means`."""
        is_missing = visible.per_mean(self.missing) > 0
        return namespace(means).where(is_missing, means, visible.unpacked(self.v))


def clamped(model: RBM, rows: PartialRows, hidden_field: Array) -> RBM:
    """Return the model of the rows' missing units. Chain i of any sampler belongs to row i.

    Its visible states are 0 at the observed units, whose effect is in `hidden_field`.
    """
    return model.given(Masked(model.visible, rows.missing, rows.ruled_out), hidden_field)


class Masked(Layer):
    """A layer in which each row has only some of the units. States are 0 at the others."""

    def __init__(self, whole: Layer, present: Array, ruled_out: Array | None = None) -> None:
        vars(self).update(vars(whole))  # it has the same sizes, and the same own biases
        self._whole = whole
        self._present = present
        self._mask = whole.per_entry(present)
        self._ban = None if ruled_out is None else _NEVER * ruled_out

    def with_own(self, own: Array) -> Self:
        layer = copy.copy(self)
        layer.own = own
        layer._whole = self._whole.with_own(own)
        return layer

    def _allowed(self, field: Array) -> Array:
        return field if self._ban is None else field + self._ban

    def _masked(self, states: Array) -> Array:
        states *= self._mask
        return states

    def log_normalizers(self, field: Array) -> Array:
        return self._whole.log_normalizers(self._allowed(field)) * self._present

    def mean(self, field: Array) -> Array:
        mean = self._whole.mean(self._allowed(field))
        mean *= self.per_mean(self._present) if self.n_own else self._mask
        return mean

    def field(self, mean: Array) -> Array:
        return self._whole.field(mean)

    def covariance(self, field: Array, mean: Array) -> Callable[[Array], Array]:
        multiply = self._whole.covariance(field, mean)
        return lambda z: multiply(z) * self.per_mean(self._present)

    def draw(self, field: Array, random: Random) -> Array:
        return self._masked(self._whole.draw(self._allowed(field), random))

    def move(self, field: Array, state: Array, random: Random) -> Array:
        return self._masked(self._whole.move(self._allowed(field), state, random))

    def own_terms(self, entries: Array) -> Array:
        return self._whole.own_terms(entries)

    def neutral(self, place: Place) -> Array:
        return self._whole.neutral(place)
