"""What one pass over a matrix of numbers shows about each column."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._arrays.namespace import Array
from .._arrays.sparse import map_values
from .cells.source import weighted_blocks


class Profile(NamedTuple):
    """Each field has an entry for each column.

    Attributes
    ----------
    least, most : ndarray
        NaN for a column with no value.
    has_third : ndarray
        Whether any value lies between those two.
    density, missing_share : ndarray
        The shares of the weight in cells that are not 0, and in those that are NaN.
    """

    least: np.ndarray
    most: np.ndarray
    has_third: np.ndarray
    density: np.ndarray
    missing_share: np.ndarray

    @classmethod
    def of(cls, X: Array, weights: np.ndarray) -> "Profile":
        ends = np.full((2, X.shape[1]), np.nan)
        has_third = np.zeros(X.shape[1], bool)
        density, missing_share = np.zeros((2, X.shape[1]))
        for block, shares in weighted_blocks(X, weights / weights.sum()):
            own = _ends(block)
            has_third |= _has_between(block, *own)
            both = np.concatenate([ends, own])
            ends = _ends(both)
            has_third |= _has_between(both, *ends)
            density += _shares(block != 0, shares)
            if block.dtype.kind == "f":
                missing_share += _shares(map_values(np.isnan, block), shares)
        return cls(ends[0], ends[1], has_third, density, missing_share)

    def take(self, columns: np.ndarray) -> "Profile":
        return Profile(*(field[columns] for field in self))


def _ends(block: Array) -> np.ndarray:
    if sparse.issparse(block):
        block = block.astype(float)
        return np.array([block.nanmin(axis=0).toarray(), block.nanmax(axis=0).toarray()])
    return np.array([np.fmin.reduce(block), np.fmax.reduce(block)])


def _has_between(block: Array, least: np.ndarray, most: np.ndarray) -> np.ndarray:
    if not sparse.issparse(block):
        return ((block > least) & (block < most)).any(axis=0)
    columns, width = block.indices, block.shape[1]
    is_between = (block.data > least[columns]) & (block.data < most[columns])
    has_zeros = np.bincount(columns, minlength=width) < block.shape[0]
    return (np.bincount(columns, is_between, width) > 0) | (has_zeros & (least < 0) & (most > 0))


def _shares(marks: Array, weights: np.ndarray) -> np.ndarray | float:
    """Return the weight of each column's marked cells."""
    if sparse.issparse(marks):
        return weights @ marks
    return np.einsum("i,ij->j", weights, marks) if marks.any() else 0.0
