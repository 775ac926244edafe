"""A column that a label determines, as a town does its region."""

from dataclasses import dataclass

import numpy as np

from .axes import Axes, look_up

# A lookup may get this share of held-out rows wrong, and this share of those that the most common
# value does, which must be at least so many.
_DIRTY_SHARE, _SHARE_OF_BASELINE, _LEAST_EVIDENCE = 0.04, 0.1, 20
# Candidates are screened on so many pairs of rows that share a label, of which so many may differ.
_PAIRS, _DIFFERING_SHARE = 64, 0.2
# A label whose rows agree less than this determines nothing.
_PURITY = 2 / 3


@dataclass(frozen=True, eq=False)
class Lookup:
    """child = values[parent]. The fields are saved.

    Attributes
    ----------
    child, parent : int
    values : ndarray of shape (n_labels,)
        NaN for a label that leaves the child open.
    error : float
        The share of rows that disagree. It is above 0.
    """

    child: int
    parent: int
    values: np.ndarray
    error: float

    is_tight = True

    @property
    def parents(self) -> list[int]:
        return [self.parent]

    def prediction(self, table: np.ndarray) -> np.ndarray:
        return look_up(self.values, table[:, self.parent])

    def conflicts(self, axes: Axes, child: np.ndarray) -> np.ndarray:
        """Mark, for each of the child's cells, the labels that cannot go with it."""
        return np.abs(child[:, None] - self.values) > axes[self.child].tolerance(child[:, None])

    def is_broken(self, axes: Axes, table: np.ndarray) -> np.ndarray:
        child = table[:, self.child]
        return np.abs(child - self.prediction(table)) > axes[self.child].tolerance(child)

    def surprise(self, axes: Axes, table: np.ndarray) -> np.ndarray:
        return -np.log(self.error) * self.is_broken(axes, table)

    def describe(self, titles: list[str]) -> str:
        return f"{titles[self.child]} = f({titles[self.parent]})"


def find_lookups(axes: Axes, table: np.ndarray, most: int) -> list[Lookup]:
    """Try the finest labels as parents first. No child is a parent, so there are no chains."""
    lookups: list[Lookup] = []
    is_free = np.ones(table.shape[1], bool)
    # The screen needs few rows, and a table of many labels has many parents to try.
    head = np.ascontiguousarray(table[: 16 * _PAIRS])
    varies = np.fmin.reduce(table) < np.fmax.reduce(table)
    for parent in sorted(axes.labels, key=lambda column: -len(axes.labels[column].numbers)):
        if not is_free[parent]:
            continue
        is_free[parent] = False
        for child in np.flatnonzero(is_free & varies & _follow(head, parent)).tolist():
            if len(lookups) == most:
                return lookups
            if lookup := _tested(table, child, parent, len(axes.labels[parent].numbers)):
                lookups.append(lookup)
                is_free[child] = False
        is_free[parent] = all(lookup.parent != parent for lookup in lookups)
    return lookups


def _follow(table: np.ndarray, parent: int) -> np.ndarray:
    """Mark the columns that seldom differ between rows that share the parent's label."""
    order = np.argsort(table[:, parent], kind="stable")
    pairs = np.flatnonzero(np.diff(table[order, parent]) == 0)
    pairs = pairs[:: max(1, len(pairs) // _PAIRS)]
    differences = np.abs(table[order[pairs]] - table[order[pairs + 1]])
    n_differing = (differences > 0).sum(axis=0)
    n_seen = (differences >= 0).sum(axis=0)
    # Any two rows differ about as often as neighbours do, since the rows are shuffled.
    usual = (np.abs(table[pairs] - table[pairs + 1]) > 0).sum(axis=0)
    return (n_differing < _DIFFERING_SHARE * n_seen) & (2 * n_differing <= usual)


def _tested(table: np.ndarray, child: int, parent: int, n_labels: int) -> Lookup | None:
    """Return the lookup if it predicts each row from the other rows of its label."""
    rows = table[:, [parent, child]]
    rows = rows[~np.isnan(rows).any(axis=1)]
    labels = rows[:, 0].astype(np.intp)
    kinds, codes = np.unique(rows[:, 1], return_inverse=True)
    pairs, counts = np.unique(labels * len(kinds) + codes, return_counts=True)
    pairs = pairs[np.argsort(counts, kind="stable")]
    values = np.full(n_labels, np.nan)
    values[pairs // len(kinds)] = kinds[pairs % len(kinds)]  # the most frequent is written last
    totals = np.bincount(labels, minlength=n_labels)
    agreeing = np.bincount(labels, values[labels] == rows[:, 1], n_labels)

    is_tested = totals[labels] > 1
    n_tested = is_tested.sum()
    n_wrong = n_tested - agreeing[agreeing > 1].sum()
    n_baseline = n_tested - np.bincount(codes[is_tested]).max(initial=0)
    if n_baseline < _LEAST_EVIDENCE or n_tested < len(rows) / 2:
        return None
    if n_wrong > min(_DIRTY_SHARE * n_tested, _SHARE_OF_BASELINE * n_baseline):
        return None
    values[agreeing < _PURITY * totals] = np.nan
    return Lookup(child, parent, values, float((n_wrong + 1) / (n_tested + 2)))
