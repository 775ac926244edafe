"""Find groups of 0/1 columns that are never on together, though chance would often have them so."""

from collections.abc import Callable, Iterable

import numpy as np
from scipy import sparse
from scipy.special import xlogy

from .._arrays.namespace import Array

# How often chance must have put a group's columns together. Neighbours of which one is always on
# need less evidence than those that may all be off, or than columns picked from anywhere.
_COMPLETE_EVIDENCE, _PARTIAL_EVIDENCE, _SCATTERED_EVIDENCE = 6, 40, 20
# A group that is on in a smaller share of the rows does not hinder single flips.
_MIN_COVER = 0.3
_MAX_SCATTERED_COLUMNS, _MAX_SCATTERED_WORK = 1024, 2**33

Blocks = Callable[[], Iterable[tuple[Array, np.ndarray]]]
"""Yields blocks of bits on the host, which may be sparse or hold NaN, and their rows' counts."""


def find_groups(blocks: Blocks, n_columns: int) -> list[np.ndarray]:
    """Return each group's columns."""
    on = np.zeros(n_columns)
    seen = np.zeros(n_columns)
    clash = np.full(n_columns, -1)
    n_rows = 0
    apart = np.zeros(n_columns)  # the weight of rows in which just one of two neighbours is missing
    for bits, weights in blocks():
        rows = _csr(bits)
        n_rows = n_rows + len(weights)
        missing = sparse.csr_array(
            (np.isnan(rows.data) * 1.0, rows.indices, rows.indptr), rows.shape
        )
        seen += weights.sum() - weights @ missing
        apart[1:] += weights @ abs(missing[:, 1:] - missing[:, :-1]) if missing.data.any() else 0
        row = np.repeat(np.arange(rows.shape[0]), np.diff(rows.indptr))[rows.data > 0.5]
        column = rows.indices[rows.data > 0.5]
        on += np.bincount(column, weights[row], n_columns)
        follows = np.flatnonzero(row[1:] == row[:-1])
        np.maximum.at(clash, column[follows + 1], column[follows].astype(int))
    # The cells of a group go missing together.
    clash = np.where(apart > 0.01 * seen, np.arange(n_columns) - 1, clash)
    groups = _adjacent(np.maximum.accumulate(clash) + 1, on, seen)
    is_free = (on > 0) & (on < seen) & (seen == seen.max())
    for group in groups:
        is_free[group] &= not _is_complete(on[group].sum(), seen[group[0]])
    free = np.flatnonzero(is_free)
    if 2 < len(free) <= _MAX_SCATTERED_COLUMNS and n_rows * len(free) ** 2 <= _MAX_SCATTERED_WORK:
        scattered = [free[group] for group in _scattered(blocks, free, on[free], seen.max())]
        taken = np.isin(np.arange(n_columns), np.concatenate([[], *scattered]))
        groups = [group for group in groups if not taken[group].any()] + scattered
    return sorted(groups, key=lambda group: group[0])


def _csr(bits: Array) -> sparse.csr_array:
    """Several times faster than SciPy's conversion of dense rows."""
    if sparse.issparse(bits):
        return sparse.csr_array(bits)
    cells = np.flatnonzero(bits != 0)
    width = bits.shape[1]
    starts = np.searchsorted(cells, np.arange(len(bits) + 1) * width)
    return sparse.csr_array((bits.ravel()[cells], cells % width, starts), bits.shape)


def _is_complete(cover: np.ndarray, n: float) -> np.ndarray:
    return cover >= (1 - 1e-9) * n


def _adjacent(first: np.ndarray, on: np.ndarray, seen: np.ndarray) -> list[np.ndarray]:
    """Cut the columns into runs with the best likelihood. A run to i may start at first[i]."""
    n = np.maximum(seen, 1e-300)
    p = on / n
    cover, squares, off = (np.r_[0, np.cumsum(x)] for x in (p, p * p, xlogy(1 - p, 1 - p)))
    ends = np.flatnonzero((first < np.arange(len(p))) & (cover[1:] - cover[first] >= _MIN_COVER))
    best = np.zeros(len(p) + 1)
    start = np.full(len(p) + 1, -1)
    for end in (ends + 1).tolist():
        starts = np.arange(first[end - 1], end - 1)
        share = np.minimum(1, cover[end] - cover[starts])
        chance = n[end - 1] * (share**2 - (squares[end] - squares[starts])) / 2
        needed = np.where(_is_complete(share, 1), _COMPLETE_EVIDENCE, _PARTIAL_EVIDENCE)
        gain = xlogy(1 - share, 1 - share) - (off[end] - off[starts])
        # A run that ends in a rare column may have met it by chance, unless that completes it.
        weakest = n[end - 1] * np.minimum(
            p[starts] * (share - p[starts]), p[end - 1] * (share - p[end - 1])
        )
        is_sound = _is_complete(share, 1) | (weakest >= 3)
        gain = np.where((chance >= needed) & (share >= _MIN_COVER) & is_sound, gain, -np.inf)
        gain += np.maximum.accumulate(best[: end - 1])[starts]
        if gain.max() > best[:end].max() + 1e-12:
            choice = len(gain) - 1 - int(np.argmax(gain[::-1]))
            best[end] = gain[choice]
            start[end] = starts[choice]
    groups = []
    end = len(p)
    while (end := int(np.argmax(best[: end + 1]))) > 0:
        groups.append(np.arange(start[end], end))
        end = start[end]
    return groups


def _scattered(blocks: Blocks, columns: np.ndarray, on: np.ndarray, n: float) -> list[np.ndarray]:
    """Find sets of columns of which exactly one is always on, greedily from the most frequent."""
    together = np.zeros((len(columns), len(columns)), np.float32)
    for bits, _ in blocks():
        bits = bits[:, columns]
        bits = ((bits.toarray() if sparse.issparse(bits) else bits) > 0.5).astype(np.float32)
        together += bits.T @ bits
    order = np.argsort(-on, kind="stable")
    is_apart = (together == 0)[order][:, order]
    is_free = np.ones(len(on), bool)
    groups = []
    for seed in range(len(on)):
        group = [seed]
        options = is_apart[seed] & is_free & is_free[seed]
        if not _is_complete(on[order][options].sum() + on[order[seed]], n):
            continue
        while options.any():
            group.append(int(np.argmax(options)))
            options &= is_apart[group[-1]]
        counts = on[order[group]]
        if _is_complete(counts.sum(), n) and (n - counts @ counts / n) / 2 >= _SCATTERED_EVIDENCE:
            groups.append(np.sort(order[group]))
            is_free[group] = False
    return groups
