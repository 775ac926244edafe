"""What one pass over a matrix of numbers shows about its columns, and about its rows."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._arrays.namespace import Array, to_numpy
from .._arrays.sparse import dense, map_values
from .._training.dataset import effective_size, observations
from .cells.source import take_rows, weighted_blocks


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
    columns = block.indices
    width = block.shape[1]
    is_between = (block.data > least[columns]) & (block.data < most[columns])
    has_zeros = np.bincount(columns, minlength=width) < block.shape[0]
    return (np.bincount(columns, is_between, width) > 0) | (has_zeros & (least < 0) & (most > 0))


def _shares(marks: Array, weights: np.ndarray) -> np.ndarray | float:
    """Return the weight of each column's marked cells."""
    if sparse.issparse(marks):
        return weights @ marks
    return np.einsum("i,ij->j", weights, marks) if marks.any() else 0.0


def observation_counts(X: Array, weights: np.ndarray) -> np.ndarray:
    """Return the weights, scaled so that they count separate observations."""
    kept = np.flatnonzero(weights)
    multipliers = np.random.default_rng(0).random(X.shape[1])
    keys = [_hashes(block, multipliers) for block, _ in weighted_blocks(X, weights)]
    _, first, group = np.unique(np.nan_to_num(np.concatenate(keys)), True, True)
    totals = np.bincount(group, weights[kept])

    def log2_possible_rows() -> float:
        rows = np.sort(to_numpy(dense(take_rows(X, kept[first[:256]]))).astype(float), axis=0)
        return float(np.log2(1 + (np.diff(rows, axis=0) > 0).sum(axis=0)).sum())

    size = effective_size(totals, observations(totals, log2_possible_rows))
    return weights if size > 0.999 * totals.sum() else weights / totals.sum() * size


def _hashes(block: Array, multipliers: np.ndarray) -> np.ndarray:
    """Return a number for each row, which rounding leaves the same for equal rows."""
    if sparse.issparse(block):
        return block @ multipliers
    cells = np.nan_to_num(block, nan=-0.7) if block.dtype.kind == "f" else block
    return np.einsum("ij,j->i", cells, multipliers)
