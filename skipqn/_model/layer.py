"""What the rest of the package needs to know about a layer of units."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from .._arrays.namespace import Array, Constant, Place, namespace
from .._arrays.random import Random

_NO_UNITS = np.empty(0, np.int64)


class Alternatives(NamedTuple):
    """The values over which to sum one unit.

    Attributes
    ----------
    statistics : array of shape (n_values, n_unit_features + n_unit_own)
        Each value's unpacked statistic, in the unit's own entries.
    log_measure : float
        Logarithm of the weight of each value in the sum.
    """

    statistics: Array
    log_measure: float = 0.0


class Kind(NamedTuple):
    """Units that have the same number of features and of own biases.

    Attributes
    ----------
    units : ndarray of shape (n_members,)
    layer_for : callable
        Takes positions in `units`, and returns a layer of one unit that is, in each row, the
        member at that position.
    """

    units: np.ndarray
    layer_for: Callable[[np.ndarray], Any]


class Layer(ABC):
    """Independent units from an exponential family.

    A state has the probability exp(features · field + own statistic · own biases - A). The other
    layer acts only on the *features*, through the field. Some units also have an *own* statistic,
    whose biases shape their distribution: -v²/2 for a Gaussian, and a number's level, one-hot.

    There are three widths of row:

    - a field has `n_features` entries;
    - a mean has `full_size`: the features, and then the own statistic;
    - a state has `size`: the features, and then just one entry for each unit that has an own
      statistic. `unpacked` widens it to a mean.

    Attributes
    ----------
    unit_of_feature, unit_of_entry, unit_of_mean : ndarray
        The unit of each entry of a field, a state and a mean.
    counts : ndarray of shape (n_units,), or None
        Number of values of each unit, if finite.
    own : array of shape (1 or n_rows, n_own), or None
        The own biases, once `with_own` has set them. Methods that take a field need them.
    """

    own: Array = None

    def __init__(
        self,
        unit_of_feature: np.ndarray,
        unit_of_own: np.ndarray = _NO_UNITS,
        counts: np.ndarray | None = None,
    ) -> None:
        self.unit_of_feature = unit_of_feature
        self.unit_of_own = unit_of_own
        self.unit_of_entry = np.r_[unit_of_feature, np.unique(unit_of_own)]
        self.unit_of_mean = np.r_[unit_of_feature, unit_of_own]
        self.counts = counts
        self.n_units = int(unit_of_feature.max()) + 1
        self.n_features = len(unit_of_feature)
        self.n_own = len(unit_of_own)
        self.size = len(self.unit_of_entry)
        self.full_size = len(self.unit_of_mean)
        self.log2_states = math.inf if counts is None else float(np.log2(counts).sum())
        self._entry_units = Constant(self.unit_of_entry)
        self._mean_units = Constant(self.unit_of_mean)

    def with_own(self, own: Array) -> Self:
        """Return this layer with these own biases."""
        if not self.n_own:
            return self
        layer = copy.copy(self)
        layer.own = own
        return layer

    def on_grid(self, step: float) -> "Layer":
        """Return a layer like this one, whose features are multiples of `step` if they can be."""
        return self

    # The distribution at a field

    @abstractmethod
    def log_normalizers(self, field: Array) -> Array:
        """Return A for each unit, of shape (n_rows, n_units)."""

    @abstractmethod
    def mean(self, field: Array) -> Array:
        """Return the mean of the statistic."""

    @abstractmethod
    def field(self, mean: Array) -> Array:
        """Return a field that has this mean, followed by the own biases that go with it."""

    @abstractmethod
    def covariance(self, field: Array, mean: Array) -> Callable[[Array], Array]:
        """Return the function that multiplies each row by the statistic's covariance."""

    @abstractmethod
    def draw(self, field: Array, random: Random) -> Array:
        """Draw states."""

    def move(self, field: Array, state: Array, random: Random) -> Array:
        """Take one step of a Markov chain that keeps the distribution at `field`."""
        return self.draw(field, random)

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

    def alternatives(self, unit: int, weights: Array, bias: Array) -> Alternatives:
        """List a visible unit's values, given its weights, and its biases with the own last."""
        raise NotImplementedError(f"{type(self).__name__} units are for the hidden layer.")

    # States

    def statistic(self, values: Array) -> Array:
        """Return the states that have these values, of shape (n_rows, n_units)."""
        return values

    def features(self, states: Array) -> Array:
        """Return what the weights act on, from states or means."""
        return states[:, : self.n_features] if self.n_own else states

    def unpacked(self, states: Array) -> Array:
        """Return states in the layout of a mean."""
        if not self.n_own:
            return states
        own = self.own_statistic(states[:, self.n_features :])
        return namespace(states).concat([self.features(states), own], axis=1)

    def sums(self, states: Array, weights: Array) -> Array:
        """Return weights @ unpacked(states). The states may be sparse."""
        sums = weights @ states
        if not self.n_own:
            return sums
        own = self.own_sums(states[:, self.n_features :], weights)
        return namespace(sums).concat([sums[: self.n_features], own])

    def own_statistic(self, entries: Array) -> Array:
        """Return the own statistic, from the entries of states that follow the features."""
        return entries

    def own_sums(self, entries: Array, weights: Array) -> Array:
        """Return weights @ own statistic. `entries` may be sparse."""
        return weights @ entries

    def own_products(self, entries: Array, biases: Array) -> Array:
        """Return own statistic @ biases.T. `entries` may be sparse."""
        return entries @ biases.T

    def own_terms(self, entries: Array) -> Array:
        """Return own statistic · own biases, for each row."""
        if self.own.shape[0] == 1:
            return self.own_products(entries, self.own)[:, 0]
        return namespace(entries).vecdot(self.own_statistic(entries), self.own)

    def per_entry(self, per_unit: Array) -> Array:
        """Repeat each unit's column for each of its entries in a state."""
        return per_unit if self.size == self.n_units else self._entry_units.take(per_unit)

    def per_mean(self, per_unit: Array) -> Array:
        """Repeat each unit's column for each of its entries in a mean."""
        return per_unit if self.size == self.n_units else self._mean_units.take(per_unit)

    @cached_property
    def entries_of_unit(self) -> list[Constant]:
        """Each unit's positions in a mean. Those of its features come first."""
        order = np.argsort(self.unit_of_mean, kind="stable")
        bounds = np.cumsum(np.bincount(self.unit_of_mean))[:-1]
        return [Constant(entries) for entries in np.split(order, bounds)]

    def kinds(self) -> list[Kind]:
        """Sort the units into kinds."""
        one = type(self)(1)  # type: ignore[arg-type]
        return [Kind(np.arange(self.n_units), lambda members: one)]

    # What training needs

    @abstractmethod
    def neutral(self, place: Place) -> Array:
        """Return the mean, of shape (1, full_size), of units that favour no value."""

    def realize(self, rows: Array, random: Random) -> Array:
        """Draw states from data rows, which may hold probabilities."""
        return rows

    def row_variance(self, rows: Array) -> Array:
        """Return the variance of each entry of `realize(rows)`."""
        return 0 * rows

    def resolution(self, place: Place) -> Array:
        """Return the variance, for each entry of a mean, below which structure is noise."""
        return place.full(self.full_size, 1.0)

    def blur(self, place: Place) -> Array:
        """Return what training adds to the data's mean, of shape (full_size,)."""
        return place.full(self.full_size, 0.0)

    def constrain(self, own: Array) -> Array:
        """Return the nearest own biases that give a proper distribution."""
        return own

    def unbounded_variance(self, place: Place) -> Array:
        """Return how fast each feature's mean can grow with a large field: 0 if it is bounded."""
        return place.full(self.n_features, 0.0)
