"""Find the values of a column that lie on no scale with the others."""

from itertools import product

import numpy as np

# Strays lie so many ranges away. It is just over 5, so that rounding decides no tie.
_STRAY_GAP = 5.001
# The most codes, such as -9999 and -8888, at each end of a column.
_MAX_CODES = 3
# So many distinct values are a scale of their own, even if a code has more rows than all of them.
_MANY_VALUES = 10


def few_rows(weights: np.ndarray) -> float:
    """Return the weight up to which far values are strays, which a model does not learn."""
    return max(1.0, 0.002 * weights.sum()) + 1e-9


def without_strays(values: np.ndarray, weights: np.ndarray) -> slice:
    """Leave out a very few rows whose sorted values lie far beyond all others."""
    below = np.cumsum(weights)
    ends = np.searchsorted(below, [few_rows(weights), below[-1] - few_rows(weights)], "right")
    first, last = ends.clip(0, len(values) - 1)
    if below[-1] < 10 or first >= last:
        return slice(0, len(values))
    wide = np.flatnonzero(np.diff(values) / _STRAY_GAP > values[last] - values[first]) + 1
    return slice(wide[wide <= first].max(initial=0), wide[wide > last].min(initial=len(values)))


def without_codes(values: np.ndarray, weights: np.ndarray) -> slice:
    """Leave out a few of the sorted values that are repeated, and lie far beyond all others."""
    n = len(values)
    found = []
    for start, stop in product(range(_MAX_CODES + 1), range(n - _MAX_CODES, n + 1)):
        n_kept = stop - start
        if not 2 <= n_kept < n:
            continue
        # The fewer values there are, the wider a gap must be to be a surprise.
        least_gap = (2.001 + 16 / (n_kept - 1)) * (values[stop - 1] - values[start])
        if all(values[i] - values[i - 1] > least_gap for i in (start, stop) if 0 < i < n):
            far = np.r_[weights[:start], weights[stop:]]
            kept = weights[start:stop].sum()
            if far.max() > few_rows(weights) and (n_kept >= _MANY_VALUES or kept > far.sum()):
                found.append((n_kept, slice(start, stop)))
    return min(found, key=lambda pair: pair[0])[1] if found else slice(0, n)


def on_scale(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Mark the sorted values that are neither strays nor codes."""
    kept = np.arange(len(values))
    for leave_out in without_strays, without_codes:
        kept = kept[leave_out(values[kept], weights[kept])]
    is_kept = np.zeros(len(values), bool)
    is_kept[kept] = True
    return is_kept
