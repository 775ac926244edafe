"""Columns that run on after training: dates, row numbers and other counters."""

import numpy as np

from ..._tables.encoding import Encoding

_DATE_HORIZON = np.timedelta64(20 * 365, "D")
# A counter's unit is not known, so its horizon is a multiple of the range that training saw.
_COUNTER_HORIZON = 1000
_MIN_COUNTS, _MAX_UNEVENNESS, _CHANCE_REPEATS = 20, 0.1, 5


def future_ranges(encoding: Encoding, cells: np.ndarray) -> np.ndarray:
    """Return each column's last training value and its horizon, or NaN if it does not run on.

    `cells` are training rows, in their own order. The result has the shape (2, n_columns).
    """
    ranges = np.full((2, cells.shape[1]), np.nan)
    for i in np.flatnonzero(~np.isnan(cells).all(axis=0)).tolist():
        x = cells[~np.isnan(cells[:, i]), i]
        if levels := encoding.levels.get(i):  # a date such as 9999-12-31 is not the last one
            x = x[~levels.is_mark(x) & (x >= levels.knots[0]) & (x <= levels.knots[-1])]
        if not len(x):
            continue
        ends = np.array([x.min(), max(x.max(), x.min() + 1)])
        if (dates := encoding.clock(i, ends)) is not None:
            pace = (ends[1] - ends[0]) * (_DATE_HORIZON / (dates[1] - dates[0]))
            ranges[:, i] = x.max(), x.max() + pace
        elif _is_counter(x):
            ranges[:, i] = x.max(), x.max() + _COUNTER_HORIZON * np.ptp(x)
    return ranges


def without_future(cells: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """Make the values missing that were to be expected after training. They say nothing."""
    return np.where((cells > ranges[0]) & (cells <= ranges[1]), np.nan, cells)


def _is_counter(x: np.ndarray) -> bool:
    """Whether values are evenly spread, and either in order or whole numbers that never repeat."""
    values = np.unique(x)
    if len(values) < max(_MIN_COUNTS, len(x) / 2):
        return False
    span = values[-1] - values[0]
    if np.abs((values - values[0]) / span - np.linspace(0, 1, len(values))).max() > _MAX_UNEVENNESS:
        return False
    steps = np.diff(x)
    is_ordered = (steps >= 0).all() or (steps <= 0).all()
    # Of n independent whole numbers in this span, about n² / (2 span) pairs would be equal.
    would_repeat = (x == np.round(x)).all() and len(x) ** 2 / (2 * span) > _CHANCE_REPEATS
    return bool(is_ordered or (would_repeat and len(values) == len(x)))
