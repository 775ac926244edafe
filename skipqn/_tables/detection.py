"""Tell bits, images and sparse counts, which share one range, from the numbers of a table."""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._arrays.namespace import Array
from .binary import BinaryEncoder
from .profile import IMAGE_COLUMNS, Profile, weighted_blocks
from .source import take_columns


class Detection(NamedTuple):
    """What some columns of numbers are.

    Attributes
    ----------
    kinds : ndarray of shape (n_columns,)
        "bits" for the columns that `bits` reads, and else "flag" or "numeric".
    bits : BinaryEncoder
        Of all the columns.
    is_shared : bool
        Whether the columns are of one kind, as pixels are, and not a table's.
    may_be_one_hot : bool
    is_constant : ndarray of shape (n_columns,)
    """

    kinds: np.ndarray
    bits: BinaryEncoder
    is_shared: bool
    may_be_one_hot: bool
    is_constant: np.ndarray


def detect(X: Array, columns: np.ndarray, counts: np.ndarray) -> Detection:
    """Type these columns of `X`, whose rows stand for so many observations."""
    is_alone, X = len(columns) == X.shape[1], take_columns(X, columns)
    profile, kinds = Profile.of(X, counts, forgives=True), np.full(len(columns), "bits", object)
    is_constant = profile.least == profile.most
    is_bits = profile.is_unit_range or (profile.is_two_valued and profile.low < profile.high)
    is_grey = not profile.is_two_valued and len(columns) >= IMAGE_COLUMNS
    if profile.is_image or (is_bits and (is_alone or is_grey)):
        is_stray = (profile.least < profile.low) | (profile.most > profile.high)
        max_excess = 1.0 if profile.has_strays else math.inf
        if profile.is_two_valued and is_stray.mean() <= 0.5:
            kinds[is_stray], max_excess = "numeric", math.inf
        bits = BinaryEncoder(columns, *profile.binary_range(), profile.is_whole, max_excess)
        return Detection(kinds, bits, True, profile.is_nearly_two_valued, is_constant)
    if not is_bits and _is_sparse_counts(X, counts, profile):
        cells = np.concatenate([_positive(block) for block, _ in weighted_blocks(X, counts)])
        high = np.full(len(columns), float(np.median(cells)))
        bits = BinaryEncoder(columns, 0 * high, high, max_excess=0.0)
        return Detection(kinds, bits, True, False, is_constant)
    kinds = _one_by_one(X, counts, profile)
    return Detection(kinds, BinaryEncoder.unit(columns), False, True, is_constant)


def _is_sparse_counts(X: Array, counts: np.ndarray, profile: Profile) -> bool:
    """Whether the columns are like counts of words, and not one-hot ones beside a few numbers."""
    if not profile.is_wide_and_sparse or np.mean(profile.most <= 1) < 0.9:
        return profile.is_wide_and_sparse
    numbers = take_columns(X, np.flatnonzero(profile.most > 1))
    return Profile.of(numbers, counts, forgives=False).density < 0.3


def _one_by_one(X: Array, counts: np.ndarray, profile: Profile) -> np.ndarray:
    least, most, has_third = profile.least, profile.most, np.zeros(X.shape[1], bool)
    for block, _ in weighted_blocks(X, counts):
        if sparse.issparse(block):
            inside = (block.data > least[block.indices]) & (block.data < most[block.indices])
            has_third[block.indices[inside]] = True
            has_zeros = np.bincount(block.indices, minlength=X.shape[1]) < block.shape[0]
            has_third |= (least < 0) & (most > 0) & has_zeros
        else:
            has_third |= ((block > least) & (block < most)).any(axis=0)
    kinds = np.where(~has_third & (least < most), "flag", "numeric").astype(object)
    kinds[~has_third & np.isin(least, (0, 1)) & np.isin(most, (0, 1))] = "bits"
    return kinds


def _positive(block: Array) -> np.ndarray:
    cells = block.data if sparse.issparse(block) else block
    return cells[cells > 0]
