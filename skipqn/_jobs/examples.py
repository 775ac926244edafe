"""Rows with targets, in a form that depends on neither their order nor how weights are given."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from .._arrays.functions import blocks
from .._arrays.namespace import Array
from .._arrays.sparse import dense, map_values
from .links import Link

# Equal rows are chance, and not copies, if at most 2 to this power are possible for each one seen.
_LOG2_ROOM = 10
# Elsewhere, only a row with so many times its class's usual weight is taken to be common.
_COMMON = 5
_MAX_REPEATS = 20_000
_SAMPLE_ROWS = 256


def _scrambled(cells: np.ndarray) -> np.ndarray:
    """Spread each number's bits over a whole word. Zero stays zero."""
    bits = (cells.astype(float) + 0.0).view(np.uint64)
    bits = (bits ^ (bits >> 32)) * np.uint64(0x9E3779B97F4A7C15)
    return bits ^ (bits >> 32)


def distinct_rows(parts: list[Array], weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Merge the rows that are equal in all parts. Return their positions and total weights.

    The order is that of their hashes, and rows with no weight are left out.
    """
    rng = np.random.default_rng(0)
    hashes = np.zeros(len(weights), np.uint64)
    for part in parts:
        multipliers = rng.bit_generator.random_raw(part.shape[1]) | np.uint64(1)
        width = part.nnz // part.shape[0] if sparse.issparse(part) else part.shape[1]
        for rows in blocks(len(weights), width):
            hashes[rows] += map_values(_scrambled, part[rows]) @ multipliers
    used = np.flatnonzero(weights)
    _, first, group = np.unique(hashes[used], return_index=True, return_inverse=True)
    return used[first], np.bincount(group, weights[used])


def observations(numbers: Array, counts: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """Return how many separate observations each distinct row stands for.

    The observations of a row may lie in different folds. That is right if new rows will repeat it,
    but if it only has a weight, the held-out rows would no longer show overfitting.
    """
    rows = numbers[:_SAMPLE_ROWS]
    cells = dense(rows[:, np.unique(rows.indices)] if sparse.issparse(rows) else rows)
    n_values = 1 + (np.diff(np.sort(cells.astype(float), axis=0), axis=0) > 0).sum(axis=0)
    is_continuous = (n_values > _SAMPLE_ROWS / 2).any()
    unit = np.ones(len(counts))
    if is_continuous or np.log2(n_values).sum() > np.log2(len(counts)) + _LOG2_ROOM:
        for label in np.unique(classes):
            unit[classes == label] = _COMMON * np.median(counts[classes == label])
    unit = np.maximum(unit, counts.sum() / _MAX_REPEATS)
    # A class with a single row needs one observation to learn from, and one to hold out.
    least = np.where(np.bincount(classes)[classes] == 1, 2, 1)
    return np.maximum(counts // unit, least).astype(int)


@dataclass(frozen=True, eq=False)
class Examples:
    """What a predictor learns from.

    Attributes
    ----------
    inputs : array or CSR array of shape (n_rows, n_inputs)
    targets : ndarray of shape (n_rows, n_outputs)
        Classes one-hot, or standardised numbers.
    offsets : ndarray of shape (n_rows, n_outputs)
        What is added to a network's outputs.
    weights : ndarray of shape (n_rows,)
        Their mean is 1.
    link : Link
    unlabelled : array or CSR array of shape (n_unlabelled, n_inputs)
        Rows whose classes a network is to guess.
    """

    inputs: Array
    targets: np.ndarray
    offsets: np.ndarray
    weights: np.ndarray
    link: Link
    unlabelled: Array

    @property
    def n_unlabelled(self) -> int:
        return self.unlabelled.shape[0]

    @cached_property
    def mean_targets(self) -> np.ndarray:
        return np.average(self.targets, axis=0, weights=self.weights)
