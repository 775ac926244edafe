"""What the rest of the package needs to know about a layer of units."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np

from .._arrays.namespace import Array, Place, namespace
from .._arrays.random import Random


class Layer(ABC):
    """A layer of independent units from one exponential family.

    A state is stored as its sufficient statistic s, and has the probability
    exp(s · field - A(field)). States, fields and means have the shape (n_rows, size).

    Attributes
    ----------
    n_units : int
    size : int
        Length of the statistic.
    n_unlinked : int
        This many leading entries of the statistic have a bias but no weights.
    counts : ndarray of shape (n_units,), or None
        Number of values of each unit, if finite.
    """

    n_units: int
    size: int
    n_unlinked = 0
    counts: np.ndarray | None = None

    @cached_property
    def n_states(self) -> float:
        return math.inf if self.counts is None else math.prod(self.counts.tolist())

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
    def covariance(self, mean: Array) -> Callable[[Array], Array]:
        """Return the function that multiplies each row by the statistic's covariance."""

    @abstractmethod
    def draw(self, field: Array, random: Random) -> Array:
        """Draw states."""

    @abstractmethod
    def neutral(self, place: Place) -> Array:
        """Return the statistic, of shape (1, size), of a row that favours no value."""

    @abstractmethod
    def per_entry(self, per_unit: Array) -> Array:
        """Repeat each unit's value for each entry of its statistic."""

    @abstractmethod
    def alternatives(self, unit: int, theta: Array) -> tuple[list[int], Array, Array | float]:
        """List the values over which to sum one unit.

        Returns
        -------
        entries : list of int
            The unit's entries in the statistic.
        values : array of shape (n_values, len(entries))
        log_measure : scalar
            Logarithm of the weight of each value in the sum.
        """

    def statistic(self, values: Array) -> Array:
        """Return the statistic of values of shape (n_rows, n_units)."""
        return values

    def log_normalizer_table(self, first: Array, second: Array) -> Array:
        """Return the layer's A for each sum of a row of `first` and a row of `second`."""
        xp = namespace(first)
        fields = (first[i, :] + second for i in range(first.shape[0]))
        return xp.stack([xp.sum(self.log_normalizers(field), axis=1) for field in fields])

    def move(self, field: Array, state: Array, random: Random) -> Array:
        """Take one step of a Markov chain that keeps the distribution at `field`."""
        return self.draw(field, random)

    def realize(self, rows: Array, random: Random) -> Array:
        """Draw states from data rows, which may hold probabilities."""
        return rows

    def row_variance(self, rows: Array) -> Array:
        """Return the variance of each entry of `realize(rows)`."""
        return 0 * rows

    def resolution(self, bias: Array) -> Array | float:
        """Return the variance, for each entry, below which the data's structure is noise."""
        return 1.0

    def constrain(self, theta: Array) -> Array:
        """Return the nearest parameters that give a proper distribution."""
        return theta
