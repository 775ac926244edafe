"""What a table needs from the encoder of each type of column."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import sparse

from ..._arrays.namespace import Array, Place, namespace, to_numpy
from ..._arrays.random import Random
from ..._arrays.sparse import dense
from ..._model.layer import Layer


class EncodedRows(NamedTuple):
    """A block of input, as the model sees it.

    Attributes
    ----------
    v : array or CSR array of shape (n_rows, layer.size)
        Statistics. Those of missing units are finite, and mean nothing.
    missing : array of shape (n_rows, layer.n_units), or None
    log_offset : array of shape (n_rows, layer.n_units), or None
        What a change of units, a value's place in its level, or an unseen value adds to log p.
    ruled_out : array of shape (n_rows, layer.size), or None
        As in `PartialRows`.
    """

    v: Array
    missing: Array | None = None
    log_offset: Array | None = None
    ruled_out: Array | None = None


class Extent(NamedTuple):
    """The least and greatest number in a block, and whether any is NaN."""

    least: float
    most: float
    has_missing: bool

    @classmethod
    def of(cls, X: Array) -> "Extent":
        if sparse.issparse(X):
            X = X.data if X.nnz == math.prod(X.shape) else np.append(X.data, X.dtype.type(0))
        xp = namespace(X)
        if X.dtype == xp.bool:
            return cls(0.0, 1.0, False)
        least, most = float(xp.min(X)), float(xp.max(X))
        if has_missing := math.isnan(least):
            X = xp.where(xp.isnan(X), xp.zeros_like(X), X)
            least, most = float(xp.min(X)), float(xp.max(X))
        return cls(least, most, has_missing)


class Components(NamedTuple):
    """How an encoder's features appear in `components_`.

    Attributes
    ----------
    entry, column : ndarray of shape (n_shown,)
    reference : ndarray of shape (n_shown,)
        The entry whose weights are subtracted, or -1.
    """

    entry: np.ndarray
    column: np.ndarray
    reference: np.ndarray


@dataclass(frozen=True, eq=False)
class Encoder(ABC):
    """A fitted map between some columns' numbers and a layer's statistics. Its fields are saved.

    Attributes
    ----------
    columns : ndarray
        Their positions in the table. Methods take blocks of just these columns.
    """

    columns: np.ndarray

    name: ClassVar[str]

    @property
    @abstractmethod
    def layer(self) -> Layer: ...

    @property
    def unit_of_column(self) -> np.ndarray:
        return np.arange(len(self.columns))

    @abstractmethod
    def values(self, X: Array, place: Place) -> Array:
        """Return each unit's value for training, or NaN."""

    @abstractmethod
    def rows(self, X: Array, place: Place, extent: Extent, *, smooth: bool) -> EncodedRows:
        """Encode numbers that may lie outside what training saw.

        With `smooth`, the statistics keep detail that states lack, and there is no `log_offset`.
        """

    @abstractmethod
    def estimates(self, mean: Array) -> Array:
        """Return the best guess at each column, from float64 means of the statistic."""

    def draws(self, states: Array, random: Random) -> Array:
        """Return numbers that have these float64 states."""
        return self.estimates(states)

    def are_unfamiliar(self, X: np.ndarray) -> np.ndarray:
        """Mark the cells that are like nothing in training."""
        return np.zeros(X.shape, bool)

    def misfits(self, X: Array) -> np.ndarray:
        """Count, for each column, the cells that a newly fitted encoder would read better.

        The count is infinite where even one such cell is reason to fit a new one.
        """
        return np.where(
            self.are_unfamiliar(to_numpy(dense(X)).astype(float)).any(axis=0), np.inf, 0
        )

    def components(self) -> Components:
        entries = np.arange(self.layer.n_features)
        return Components(entries, self.layer.unit_of_feature, np.full(len(entries), -1))

    def representatives(self, i: int) -> np.ndarray:
        """Return a number for each of column i's values or levels."""
        return self.outcomes(i)[0]

    @abstractmethod
    def outcomes(self, i: int) -> tuple[np.ndarray, np.ndarray, np.ndarray | float]:
        """List column i's values or levels.

        Returns their numbers, and `matrix` and `offset` such that their probabilities are
        `mean @ matrix + offset`, where `mean` is over the entries of the column's unit.
        """


def with_mask(values: Array, has_missing: bool) -> tuple[Array, Array | None]:
    """Return the values with 0 for NaN, and a mask of 1.0 where they were NaN."""
    if not has_missing:
        return values, None
    xp = namespace(values)
    missing = namespace(values).isnan(values)
    return xp.where(missing, xp.zeros_like(values), values), Place.of(values).array(missing)
