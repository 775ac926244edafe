"""What the rest of the package needs to know about a layer of units."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._arrays.namespace import Array, Constant, Place, namespace
from .._arrays.random import Random


class Alternatives(NamedTuple):
    """The values over which to sum one unit.

    Attributes
    ----------
    states : array of shape (n_values, n_entries)
        Each value's statistic, in the unit's own entries.
    log_measure : float
        Logarithm of the weight of each value in the sum.
    """

    states: Array
    log_measure: float = 0.0


class Kinds(NamedTuple):
    """A layer's units, sorted into kinds that have the same states.

    Attributes
    ----------
    layers : list of Layer
        One unit of each kind.
    entries : list of ndarray of shape (n_members, n_entries)
    kind_of_unit, member_of_unit : ndarray of shape (n_units,)
    """

    layers: list["Layer"]
    entries: list[np.ndarray]
    kind_of_unit: np.ndarray
    member_of_unit: np.ndarray


class Layer(ABC):
    """Independent units from an exponential family.

    A state is stored as its sufficient statistic s, and has the probability
    exp(s · field - A(field)). States, fields and means have the shape (n_rows, size).

    Attributes
    ----------
    unit_of_entry : ndarray of shape (size,)
    n_linked : int
        This many leading entries of the statistic have weights. The others have only a bias.
    n_features : int
        The number of rows of weights. `expand` turns them into a row for each linked entry.
    n_plain : int
        This many leading entries are features as they are. In a hidden layer, all are.
    unit_of_feature : ndarray of shape (n_features,)
    counts : ndarray of shape (n_units,), or None
        Number of values of each unit, if finite.
    """

    def __init__(
        self,
        unit_of_entry: np.ndarray,
        n_linked: int | None = None,
        counts: np.ndarray | None = None,
    ) -> None:
        self.unit_of_entry, self.counts = unit_of_entry, counts
        self.size, self.n_units = len(unit_of_entry), int(unit_of_entry.max()) + 1
        self.n_linked = self.n_features = self.n_plain = self.size if n_linked is None else n_linked
        self.unit_of_feature = unit_of_entry[: self.n_linked]

    @cached_property
    def log2_states(self) -> float:
        return math.inf if self.counts is None else float(np.log2(self.counts).sum())

    @abstractmethod
    def log_normalizers(self, field: Array) -> Array:
        """Return A for each unit, of shape (n_rows, n_units)."""

    @abstractmethod
    def mean(self, field: Array) -> Array:
        """Return the mean of the statistic."""

    @abstractmethod
    def field(self, mean: Array) -> Array:
        """Return a field that has this mean."""

    @abstractmethod
    def covariance(self, field: Array, mean: Array) -> Callable[[Array], Array]:
        """Return the function that multiplies each row by the statistic's covariance."""

    @abstractmethod
    def draw(self, field: Array, random: Random) -> Array:
        """Draw states."""

    @abstractmethod
    def neutral(self, place: Place) -> Array:
        """Return the mean statistic, of shape (1, size), of units that favour no value."""

    def alternatives(self, unit: int, weights: Array, bias: Array) -> Alternatives:
        """List a visible unit's values, given the parameters of its entries."""
        raise NotImplementedError(f"{type(self).__name__} units are for the hidden layer.")

    def statistic(self, values: Array) -> Array:
        """Return the statistic of values of shape (n_rows, n_units)."""
        return values

    def expand(self, rows: Array) -> Array:
        """Turn a row for each feature into a row for each linked entry."""
        return rows

    def contract(self, rows: Array) -> Array:
        """Apply the transpose of `expand`."""
        return rows

    def features(self, states: Array) -> Array:
        """Return what the weights act on, of shape (n_rows, n_features)."""
        return self.contract(states[:, : self.n_linked].T).T

    def log_normalizer(self, field: Array) -> Array:
        """Return the whole layer's A, of shape (n_rows,)."""
        return namespace(field).sum(self.log_normalizers(field), axis=1)

    def log_normalizer_changes(self, field: Array, shifts: Array) -> Array:
        """Return A(field + shift) - A(field), of shape (n_rows, n_shifts)."""
        shifted = [self.log_normalizer(field + shifts[i, :]) for i in range(shifts.shape[0])]
        return namespace(field).stack(shifted, axis=1) - self.log_normalizer(field)[:, None]

    def variance(self, field: Array, mean: Array) -> Array:
        """Return each entry's variance, in a layer whose units have one entry each."""
        return self.covariance(field, mean)(1.0)

    def move(self, field: Array, state: Array, random: Random) -> Array:
        """Take one step of a Markov chain that keeps the distribution at `field`."""
        return self.draw(field, random)

    def realize(self, rows: Array, random: Random) -> Array:
        """Draw states from data rows, which may hold probabilities."""
        return rows

    def row_variance(self, rows: Array) -> Array:
        """Return the variance of each entry of `realize(rows)`."""
        return 0 * rows

    def resolution(self, bias: Array) -> Array:
        """Return the variance, for each entry, below which the data's structure is noise."""
        return namespace(bias).ones_like(bias)

    def blur(self, place: Place) -> Array:
        """Return what training adds to the data's mean statistic, of shape (size,)."""
        return place.full(self.size, 0.0)

    def constrain(self, bias: Array) -> Array:
        """Return the nearest biases that give a proper distribution."""
        return bias

    def unbounded_variance(self, bias: Array) -> Array | None:
        """Return, for each feature, how fast its mean can grow with a large field.

        It is 0 for a bounded one, and None if all are bounded.
        """
        return None

    @cached_property
    def _unit_of_entry(self) -> Constant:
        return Constant(self.unit_of_entry)

    def per_entry(self, per_unit: Array) -> Array:
        """Repeat each unit's column for each entry of its statistic."""
        is_plain = self.size == self.n_units
        return per_unit if is_plain else self._unit_of_entry.take(per_unit)

    def prototypes(self) -> list[tuple["Layer", np.ndarray]]:
        """Return layers of one unit, each with the numbers of the units that are like it."""
        return [(type(self)(1), np.arange(self.n_units))]  # type: ignore[arg-type]

    @cached_property
    def kinds(self) -> Kinds:
        order = np.argsort(self.unit_of_entry, kind="stable")
        first = np.searchsorted(self.unit_of_entry[order], np.arange(self.n_units))
        kinds = Kinds([], [], *np.zeros((2, self.n_units), np.int32))
        for i, (layer, units) in enumerate(self.prototypes()):
            kinds.layers.append(layer)
            kinds.entries.append(order[first[units, None] + np.arange(layer.size)].astype(np.int32))
            kinds.kind_of_unit[units], kinds.member_of_unit[units] = i, np.arange(len(units))
        return kinds

    @cached_property
    def entries_of_unit(self) -> list[Constant]:
        order = np.argsort(self.unit_of_entry, kind="stable")
        bounds = np.cumsum(np.bincount(self.unit_of_entry))[:-1]
        return [Constant(entries) for entries in np.split(order, bounds)]
