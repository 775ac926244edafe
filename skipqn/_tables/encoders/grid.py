"""Find the evenly spaced points on which a column's numbers lie, such as cents or steps of 500."""

import math
from dataclasses import dataclass

import numpy as np

from .far_values import few_rows

# A step is sought among the narrowest gap's first so many fractions, and tried on so many values.
_TRIES = 64
# A step that is coarser than the last decimal must beat chance by these odds.
_ODDS = 1000
# Among fewer values, none is taken for a stray.
_MANY_VALUES = 20


@dataclass(frozen=True)
class Grid:
    """The points origin + i * step, rounded to so many decimals unless `digits` is None."""

    origin: float = 0.0
    step: float = 1.0
    digits: int | None = 0

    @staticmethod
    def of(x: np.ndarray) -> "Grid | None":
        """Return the coarsest grid that holds these sorted, distinct values, if any does."""
        size = np.abs(x).max()
        with np.errstate(over="ignore"):
            is_single = (x == x.astype(np.float32)).all()
        error = size * (1e-7 if is_single else 1e-13)  # what rounding may have added to a value
        if (digits := _digits(x, error)) is None:
            return _without_decimals(x, error)
        ticks = np.rint(x * 10.0**digits).astype(np.int64)
        step = int(np.gcd.reduce(np.diff(ticks))) or 1
        if (len(x) - 2) * math.log(step) < math.log(_ODDS):
            return Grid(0.0, 10.0**-digits, digits)
        return Grid(int(ticks[0] % step) / 10.0**digits, step / 10.0**digits, digits)

    @staticmethod
    def of_most(x: np.ndarray, weights: np.ndarray) -> "Grid | None":
        """As `of`, but a very few rows may lie off the grid."""
        frequent = np.lexsort((np.random.default_rng(0).random(len(x)), -weights))[:_TRIES]
        # A stray value spoils at most one half of those.
        for half in (frequent[::2], frequent[1::2]) if len(x) >= _MANY_VALUES else ():
            grid = Grid.of(np.sort(x[half]))
            if grid and 0 < weights[grid.lacks(x)].sum() <= few_rows(weights):
                return Grid.of(x[~grid.lacks(x)])
        return Grid.of(x)

    def index(self, x: np.ndarray) -> np.ndarray:
        """Return the number of the nearest point."""
        with np.errstate(over="ignore"):
            return np.rint(np.nan_to_num((x - self.origin) / self.step, nan=np.nan))

    def point(self, index: np.ndarray) -> np.ndarray:
        """Return the place of a number, which need not be whole."""
        return self.origin + index * self.step

    def nearest(self, x: np.ndarray) -> np.ndarray:
        points = self.point(self.index(x))
        return points if self.digits is None else np.round(points, self.digits) + 0.0

    def lacks(self, x: np.ndarray) -> np.ndarray:
        """Mark the values that are further from a point than float32 could have moved them."""
        return np.abs(x - self.point(self.index(x))) > 0.01 * self.step + 1e-7 * np.abs(x)


def _digits(x: np.ndarray, error: float) -> int | None:
    """Return how many decimals the values have, if those are well above their rounding error."""
    if (x == np.rint(x)).all():
        return 0 if np.abs(x).max() < 2**50 else None
    first = max(0, -int(math.log10(np.abs(x).max())))
    digits = np.arange(first, -math.log10(max(error, 1e-300)) - 1)
    for values in x[:_TRIES], x:  # the first pass is quick, and rules out most
        scaled = values[:, None] * 10.0**digits
        digits = digits[(np.abs(scaled - np.rint(scaled)) <= error * 10.0**digits).all(axis=0)]
    return int(digits[0]) if len(digits) else None


def _without_decimals(x: np.ndarray, error: float) -> Grid | None:
    """Find a grid that a change of units has taken off the decimals."""
    if len(x) < 3:
        return None
    gaps = np.diff(x)
    narrow = np.sort(gaps)[:_TRIES]
    steps = narrow[0] / np.arange(1, _TRIES + 1)
    steps = steps[steps > 100 * error]
    counts = narrow[:, None] / steps
    for step in steps[(np.abs(counts - np.rint(counts)) < 0.1).all(axis=0)]:
        index = np.r_[0, np.cumsum(np.rint(gaps / step))]
        grid = Grid(float(x[0]), float((x[-1] - x[0]) / index[-1]), None)
        if np.abs(grid.point(index) - x).max() <= 2 * error:
            return grid
    return None
