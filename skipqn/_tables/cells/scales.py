"""Turn times and very large integers into numbers that a float64 holds."""

import math
from dataclasses import dataclass

import numpy as np

from .column import Cells, Column, with_gaps

HOUR = 3600 * 10**9
DAY = 24 * HOUR
TRUTHS = {"true": 1, "false": 0}
_NANOSECONDS = {"D": DAY, "s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_STEPS = DAY, HOUR, 60 * 10**9, 10**9, 10**6, 10**3, 1
_LARGE = 2**52  # floats skip whole numbers a little above this
_MAX_INT = 9.2e18


def _ticks(values: np.ndarray) -> tuple[np.ndarray, int]:
    """Return integers, and for times the nanoseconds in each."""
    if values.dtype.kind not in "mM":
        return values.astype(np.uint64 if values.dtype.kind == "u" else np.int64), 1
    unit = np.datetime_data(values.dtype)[0]
    unit = unit if unit in _NANOSECONDS else "s"
    return values.astype(f"{values.dtype.kind}8[{unit}]").astype(np.int64), _NANOSECONDS[unit]


def nanoseconds(times: np.ndarray) -> list[int]:
    ticks, size = _ticks(times)
    return [tick * size for tick in ticks.tolist()]


def plain_numbers(column: Column) -> np.ndarray:
    """Return the cells of a column of numbers, which may have come as text."""
    if column.kind in "mM":
        raise ValueError("It holds dates or durations, where numbers are expected.")
    if column.kind != "O":
        return column.spread(column.values)
    return column.spread(np.array(list(map(_number, column.values)), float))


def _number(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    text = cell.strip()
    return float(TRUTHS.get(text.lower(), text or math.nan))


def needs_scale(values: np.ndarray) -> bool:
    if values.dtype.kind in "iu" and values.itemsize == 8 and values.size:
        return max(-float(values.min()), float(values.max())) >= _LARGE
    return values.dtype.kind in "mM"


@dataclass(frozen=True, eq=False)
class Scale:
    """Counts steps from an origin.

    Attributes
    ----------
    kind : {"M", "m", "i", "u"}
        NumPy's letter for dates, durations, or integers.
    origin, step : int
        For times, in nanoseconds. The step is the largest usual unit that divides all gaps.
    """

    kind: str
    origin: int
    step: int

    @classmethod
    def of(cls, values: np.ndarray) -> "Scale":
        """Fit to sorted, distinct values."""
        kind = values.dtype.kind
        ticks, size = _ticks(values)
        origin = int(ticks[len(ticks) // 2]) * size if len(ticks) else 0
        if kind in "iu":
            return cls(kind, origin if abs(origin) >= _LARGE else 0, 1)
        gap = int(np.gcd.reduce(np.diff(ticks))) * size if len(ticks) > 1 else origin
        return cls(kind, origin, next(step for step in _STEPS if gap % step == 0))

    def read(self, column: Column) -> np.ndarray:
        if not len(column.values):
            return column.spread(column.values)
        if self.kind in "iu" and column.kind not in "iu":
            return plain_numbers(column) - self.origin
        if self.kind == "m" and column.kind != "m":
            raise ValueError("It held durations in training, and now holds other values.")
        return column.spread(self.steps(column.values))

    def steps(self, values: np.ndarray) -> np.ndarray:
        ticks, size = _ticks(values)
        origin, remainder = divmod(self.origin, size)
        exact = (ticks.view(np.uint64) - np.uint64(origin % 2**64)).view(np.int64)  # may wrap
        rough = ticks.astype(float) - origin
        if self.step >= size:  # whole steps then stay whole, however many ticks they are
            steps, rest = np.divmod(exact, self.step // size)
            near = steps + (rest * float(size) - remainder) / self.step
        else:
            near = exact * (size / self.step) - remainder / self.step
        return np.where(np.abs(rough) < _MAX_INT, near, rough * (size / self.step))

    def values(self, steps: np.ndarray) -> np.ndarray:
        """Undo `steps`, to the nearest whole one."""
        units = _NANOSECONDS.items() if self.kind in "mM" else [("", 1)]
        unit, size = next((u, s) for u, s in units if self.origin % s == self.step % s == 0)
        ticks = np.rint(steps).clip(-_MAX_INT, _MAX_INT).astype(np.int64) * (self.step // size)
        ticks = ticks.view(np.uint64) + np.uint64(self.origin // size % 2**64)
        return ticks.view(f"{self.kind}8[{unit}]" if unit else f"{self.kind}8")

    def write(self, numbers: np.ndarray) -> Cells:
        is_gap = np.isnan(numbers)
        return Cells(with_gaps(self.values(numbers[~is_gap]), is_gap))
