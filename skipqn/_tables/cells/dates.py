"""Number dates along their own calendar, so that every whole number is a date that could occur."""

import datetime
import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .column import Cells, Column, objects, with_gaps
from .scales import DAY, HOUR, Scale
from .zones import check_zone, to_local, to_utc

_WEEK = 7 * DAY
# Only ISO 8601 text is taken for dates, since 01/02/2003 has two meanings.
_ISO = re.compile(
    r"(?P<clock>\d{4}-\d\d(-\d\d([T ]\d\d(:\d\d(:\d\d(\.\d{1,9})?)?)?)?)?)(Z|[+-]\d\d:?\d\d)?"
)


def _date(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    if not (text := cell.strip()):
        return None
    try:
        return datetime.datetime.fromisoformat(f"{text}-01" if len(text) == 7 else text)
    except ValueError:
        raise ValueError(f"{cell!r} is not a date like 2003-02-01. Convert the column.") from None


def _parsed(column: Column) -> Column:
    dates = Column.of(objects(list(map(_date, column.values))))
    return replace(dates, codes=np.append(dates.codes, -1)[column.codes])


def holds_dates(column: Column) -> bool:
    """Whether the column's values are all dates, or text for them."""
    if column.kind != "O":
        return column.kind == "M"
    texts = (cell.strip() for cell in column.values if isinstance(cell, str))
    try:
        return all(_ISO.fullmatch(text) for text in texts if text) and _parsed(column).kind == "M"
    except ValueError:  # a 13th month, or zones on only some dates
        return False


@dataclass(frozen=True, eq=False)
class Dates:
    """Counts months, or a scale's steps within the weekdays and hours that occur.

    Attributes
    ----------
    scale : Scale
        Of the times on the `clock`.
    zone, clock : str or None
        The column's time zone, and the one in which its dates are regular: that, or UTC.
    open_slots : ndarray or None
        The hours or days of a week that occur, counted from the origin. None if all do.
    month_offset : timedelta64 or None
        For monthly dates, how far each lies from the start of a month.
    text_form : str or None
        For dates that came as text, an example such as "0000-00-00T00:00Z".
    """

    scale: Scale
    zone: str | None = None
    clock: str | None = None
    open_slots: np.ndarray | None = None
    month_offset: np.timedelta64 | None = None
    text_form: str | None = None

    @classmethod
    def learn(cls, column: Column, weights: np.ndarray) -> "Dates":
        parsed = _parsed(column) if column.kind == "O" else column
        utc = parsed.tally(weights)[0] + np.timedelta64(0, "D")  # in days, or a finer unit
        on_clock = {zone: np.unique(to_local(utc, zone)) for zone in (parsed.zone, None)}
        clock = max(on_clock, key=lambda zone: Scale.of(on_clock[zone]).step)
        times = on_clock[clock]
        scale = Scale.of(times)
        # Slots are counted from the origin, so it moves back to the start of its hour.
        scale = replace(scale, origin=scale.origin - scale.origin % HOUR // scale.step * scale.step)
        return cls(
            scale,
            parsed.zone,
            clock,
            _open_slots(times, scale),
            _month_offset(times),
            _text_form(column, parsed.zone),
        )

    def read(self, column: Column) -> np.ndarray:
        column = _parsed(column) if column.kind == "O" else column
        if not len(column.values):
            return column.spread(column.values)
        if column.kind != "M":
            raise ValueError("It held dates in training, and now holds other values.")
        check_zone(column.zone, self.zone)
        return column.spread(self._numbers(to_local(column.values, self.clock)))

    def _numbers(self, times: np.ndarray) -> np.ndarray:
        if self.month_offset is not None:
            times = times - self.month_offset
            months = times.astype("M8[M]")
            return months.astype(float) + (times - months) / np.timedelta64(31, "D")
        steps = self.scale.steps(times)
        if self.open_slots is None:
            return steps
        per_slot, n_slots = _slot_sizes(self.scale)
        slots, within = np.divmod(steps, per_slot)
        weeks, slots = np.divmod(slots, n_slots)
        n_before = weeks * len(self.open_slots) + np.searchsorted(self.open_slots, slots)
        # A closed slot lies between the two whole numbers around it.
        return n_before * per_slot + np.where(np.isin(slots, self.open_slots), within, -0.5)

    def _times(self, numbers: np.ndarray) -> np.ndarray:
        """Undo `_numbers`, to the nearest whole one."""
        numbers = np.rint(numbers)
        if self.month_offset is not None:
            return numbers.astype(np.int64).astype("M8[M]") + self.month_offset
        if self.open_slots is None:
            return self.scale.values(numbers)
        per_slot, n_slots = _slot_sizes(self.scale)
        n_before, within = np.divmod(numbers, per_slot)
        weeks, rank = np.divmod(n_before.astype(np.int64), len(self.open_slots))
        return self.scale.values(
            (weeks * n_slots + self.open_slots[rank]) * float(per_slot) + within
        )

    def utc(self, numbers: np.ndarray) -> np.ndarray:
        """Return the dates that have these numbers, or NaT."""
        is_gap = np.isnan(numbers)
        return with_gaps(to_utc(self._times(numbers[~is_gap]), self.clock), is_gap)

    def write(self, numbers: np.ndarray) -> Cells:
        if self.text_form is None:
            return Cells(self.utc(numbers), self.zone)
        is_gap = np.isnan(numbers)
        local = to_local(self.utc(numbers[~is_gap]), self.zone)
        clock, suffix = _split(self.text_form)
        texts = np.datetime_as_string(local, "ns" if "." in clock else "s").tolist()
        texts = [text[: len(clock)].replace("T", clock[10:11]) + suffix for text in texts]
        return Cells(with_gaps(objects(texts), is_gap))


def _slot_sizes(scale: Scale) -> tuple[int, int]:
    """Return the steps in a slot, which is an hour or a day, and the slots in a week."""
    length = max(scale.step, HOUR)
    return length // scale.step, _WEEK // length


def _open_slots(times: np.ndarray, scale: Scale) -> np.ndarray | None:
    per_slot, n_slots = _slot_sizes(scale)
    steps = scale.steps(times)
    used = (steps // per_slot % n_slots).astype(int)
    starts = scale.origin % _WEEK + np.arange(n_slots) * (_WEEK // n_slots)
    is_open = np.ones(n_slots, bool)
    for part, period in (DAY, _WEEK), (HOUR, DAY):
        if len(steps) and np.ptp(steps) * scale.step >= period:
            places = starts % period // part  # each slot's weekday, or its hour
            is_open &= np.isin(places, places[used])
    return None if is_open.all() else np.flatnonzero(is_open)


def _month_offset(times: np.ndarray) -> np.timedelta64 | None:
    months = times.astype("M8[M]")
    for offsets in times - months, times - (months + 1):
        if len(times) > 2 and (offsets == offsets[0]).all():
            return offsets[0]
    return None


def _split(text: str) -> tuple[str, str]:
    """Return an ISO date's local part, and its suffix for the zone."""
    match = _ISO.fullmatch(text)
    clock = match["clock"] if match else text
    return clock, text[len(clock) :]


def _text_form(column: Column, zone: str | None) -> str | None:
    if column.kind != "O" or not all(isinstance(cell, str) for cell in column.values):
        return None
    clock, suffix = _split(max(map(str.strip, column.values), key=len))
    if zone and suffix != "Z":  # the dates' offsets may differ, and all are written with one
        offset = "+00:00" if zone == "UTC" else zone
        suffix = offset if ":" in suffix else offset.replace(":", "")
    return re.sub(r"\d", "0", clock) + suffix
