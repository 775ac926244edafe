"""Turn dates, durations and very large integers into numbers that a float64 holds."""

import datetime
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .column import Column, objects, with_gaps

_NANOSECONDS = {"D": 86_400 * 10**9, "s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_STEPS = 86_400 * 10**9, 3600 * 10**9, 60 * 10**9, 10**9, 10**6, 10**3, 1
_LARGE, _MAX_INT = 2**52, 9.2e18
TRUTHS = {"true": 1, "false": 0}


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


def check_zone(has_zone: bool, had_zone: bool) -> None:
    if has_zone != had_zone:
        now, then = ("a", "none") if has_zone else ("no", "one")
        raise ValueError(f"The dates have {now} time zone, but those in training had {then}.")


def plain_numbers(column: Column) -> np.ndarray:
    """Return the cells of a column of numbers, which may have come as text."""
    if column.kind in "mM":
        raise ValueError("It holds dates or durations, where numbers are expected.")
    if column.kind != "O":
        return column.spread(column.values)
    return column.spread(np.array(list(map(_number, column.values)), float))


def _number(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    text = cell.strip()
    return float(TRUTHS.get(text.lower(), text or math.nan))


def _date(cell: Any) -> Any:
    """Parse ISO 8601 text only, since 01/02/2003 has two meanings."""
    if not isinstance(cell, str):
        return cell
    try:
        return datetime.datetime.fromisoformat(cell.strip()) if cell.strip() else None
    except ValueError:
        raise ValueError(f"{cell!r} is not a date like 2003-02-01. Convert the column.") from None


def _with_dates(column: Column) -> Column:
    dates = Column.of(objects(list(map(_date, column.values))))
    return replace(dates, codes=np.append(dates.codes, -1)[column.codes])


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
    has_zone: bool

    @classmethod
    def learn(cls, column: Column, weights: np.ndarray) -> "Scale | None":
        """Return None for numbers that need no scale."""
        if column.kind not in "mMiu" or not len(column.values):
            return None
        if column.kind in "iu" and np.abs(column.values, dtype=float).max() < _LARGE:
            return None
        ticks, size = _ticks(column.tally(weights)[0])
        origin = int(ticks[len(ticks) // 2]) * size if len(ticks) else 0
        if column.kind in "iu":
            return cls(column.kind, origin if abs(origin) >= _LARGE else 0, 1, False)
        gap = math.gcd(int(np.gcd.reduce(np.diff(ticks))) * size, 0 if len(ticks) > 1 else origin)
        return cls(column.kind, origin, next(s for s in _STEPS if gap % s == 0), column.has_zone)

    def read(self, column: Column) -> np.ndarray:
        if self.kind == "M" and column.kind == "O":
            column = _with_dates(column)
        values = column.values
        if not len(values):
            return column.spread(values)
        if self.kind in "iu" and column.kind not in "iu":
            return plain_numbers(column) - self.origin
        if self.kind in "mM" and values.dtype.kind != self.kind:
            held = "dates" if self.kind == "M" else "durations"
            raise ValueError(f"It held {held} in training, and now holds other values.")
        check_zone(column.has_zone, self.has_zone)
        ticks, size = _ticks(values)
        origin, remainder = divmod(self.origin, size)
        exact = (ticks.view(np.uint64) - np.uint64(origin % 2**64)).view(np.int64)  # may wrap
        rough = ticks.astype(float) - origin
        if self.step >= size:  # whole steps then stay whole, however many ticks they are
            steps, rest = np.divmod(exact, self.step // size)
            near = steps + (rest * float(size) - remainder) / self.step
        else:
            near = exact * (size / self.step) - remainder / self.step
        return column.spread(np.where(np.abs(rough) < _MAX_INT, near, rough * (size / self.step)))

    def write(self, numbers: np.ndarray) -> np.ndarray:
        units = _NANOSECONDS.items() if self.kind in "mM" else [("", 1)]
        unit, size = next((u, s) for u, s in units if self.origin % s == self.step % s == 0)
        is_gap = np.isnan(numbers)
        steps = np.rint(numbers[~is_gap]).clip(-_MAX_INT, _MAX_INT).astype(np.int64)
        steps *= self.step // size
        ticks = steps.view(np.uint64) + np.uint64(self.origin // size % 2**64)
        return with_gaps(ticks.view(f"{self.kind}8[{unit}]" if unit else f"{self.kind}8"), is_gap)
