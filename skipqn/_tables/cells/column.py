"""One column of the user's values, free of the library that held it."""

import datetime
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from numbers import Complex, Integral, Real
from typing import Any, NamedTuple

import numpy as np

from .zones import zone_name

_TIMES = {"M": (datetime.date, np.datetime64), "m": (datetime.timedelta, np.timedelta64)}

_FEW_VALUES = 256


class Cells(NamedTuple):
    """New values for a column. If they are dates with a time zone, they are in UTC.

    A column of labels lists all its `labels` too, since their order may matter.
    """

    values: np.ndarray
    zone: str | None = None
    labels: np.ndarray | None = None


def is_missing(cell: Any) -> bool:
    """Recognise None, NaN, and pandas' NA and NaT, none of which plainly equal themselves."""
    same = cell == cell  # noqa: PLR0124
    return cell is None or not (same is True or same is np.True_)


def objects(cells: Sequence[Any] | np.ndarray) -> np.ndarray:
    """Return a flat object array, whatever the cells are."""
    return np.fromiter(cells, object, len(cells))


def with_gaps(values: np.ndarray, is_gap: np.ndarray) -> np.ndarray:
    """Put the values in the cells that are no gaps. The others get NaN, NaT or None."""
    if not is_gap.any():
        return values
    cells = np.full(len(is_gap), None, values.dtype if values.dtype.kind in "fmM" else object)
    cells[~is_gap] = values
    return cells


def distinct(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted distinct values, and each value's position among them."""
    kinds = np.unique(values)
    if len(kinds) > _FEW_VALUES:
        return np.unique(values, return_inverse=True)
    return kinds, np.searchsorted(kinds, values)  # several times faster than that


@dataclass(frozen=True, eq=False)
class Column:
    """Cell i is values[codes[i]], or missing if that code is -1.

    Attributes
    ----------
    values : ndarray
        Of numbers, booleans, dates, durations or objects. Dates with a time zone are in UTC.
    codes : ndarray of shape (n_rows,)
    is_labels : bool
        Whether the column's dtype says that it holds labels.
    declared : {None, "unordered", "ordered"}
        Whether that dtype lists all the `values`, and in an order that matters.
    zone : str or None
    """

    values: np.ndarray
    codes: np.ndarray
    is_labels: bool = False
    declared: str | None = None
    zone: str | None = None

    @classmethod
    def of(cls, cells: np.ndarray, missing: np.ndarray | None = None, **traits: Any) -> "Column":
        """Take a flat array, in which `missing` or the cells themselves mark what is missing."""
        if cells.dtype.kind == "c":
            raise ValueError("Complex data not supported.")
        if cells.dtype.kind not in "biufmM":
            return cls._of_objects(cells.tolist(), missing, **traits)
        unmarked = np.isnan(cells) if cells.dtype.kind in "fmM" else np.zeros(len(cells), bool)
        missing = unmarked if missing is None else missing | unmarked
        if not missing.any():
            return cls(cells, np.arange(len(cells)), **traits)
        return cls(cells[~missing], np.where(missing, -1, np.cumsum(~missing) - 1), **traits)

    @classmethod
    def _of_objects(cls, cells: list[Any], missing: np.ndarray | None, **traits: Any) -> "Column":
        try:
            distinct = dict.fromkeys(cells, -1)
        except TypeError as error:
            raise TypeError(
                f"Each argument must be a string, a number or a date: {error}"
            ) from None
        labels = [label for label in distinct if not is_missing(label)]
        distinct.update(zip(labels, range(len(labels)), strict=True))
        codes = np.fromiter(map(distinct.__getitem__, cells), np.intp, len(cells))
        values, zone, _ = _narrowed(labels)
        codes = codes if missing is None else np.where(missing, -1, codes)
        return replace(cls(values, codes, zone=zone), **traits)

    @property
    def kind(self) -> str:
        """NumPy's letter for the type of the values."""
        return self.values.dtype.kind

    def spread(self, per_value: np.ndarray, dtype: Any = float) -> np.ndarray:
        """Return a number for each cell, or NaN, from a number for each value."""
        return np.append(per_value.astype(dtype, copy=False), dtype(np.nan))[self.codes]

    @property
    def cells(self) -> Cells:
        return Cells(with_gaps(self.values[self.codes[self.codes >= 0]], self.codes < 0), self.zone)

    def take(self, rows: np.ndarray) -> "Column":
        """Return these rows, and drop the values that they do not need."""
        codes = self.codes[rows]
        if self.declared:
            return replace(self, codes=codes)
        used, codes = np.unique(np.append(codes, -1), return_inverse=True)
        return replace(self, values=self.values[used[1:]], codes=codes[:-1] - 1)

    def tally(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the distinct values and their weights. Only declared ones can have none."""
        totals = np.bincount(self.codes + 1, weights, len(self.values) + 1)[1:]
        values = self.values
        if self.kind != "O" and not self.declared:
            values, group = distinct(values)
            totals = np.bincount(group, totals, len(values))
        return (values, totals) if self.declared else (values[totals > 0], totals[totals > 0])

    @classmethod
    def concat(cls, columns: Sequence["Column"]) -> "Column":
        filled = [column for column in columns if len(column.values)] or columns[:1]
        kinds = {column.kind for column in filled}
        parts = [column.values for column in filled]
        if len(kinds) > 1 and not kinds <= set("biuf"):
            parts = [objects(part) for part in parts]
        starts = np.cumsum([0, *(len(column.values) for column in columns)])
        codes = [
            np.where(c.codes < 0, -1, c.codes + s) for c, s in zip(columns, starts, strict=False)
        ]
        values = np.concatenate(parts)
        is_labels = any(column.is_labels for column in filled)
        declared = next((column.declared for column in filled if column.declared), None)
        joined = cls(values, np.concatenate(codes), is_labels, declared, filled[-1].zone)
        if values.dtype != object and not declared:
            return joined
        merged = cls._of_objects(list(values), None)
        return replace(
            joined, values=merged.values, codes=np.append(merged.codes, -1)[joined.codes]
        )


def _narrowed(labels: list[Any]) -> Cells:
    """Return the labels in the narrowest kind of array."""
    types = set(map(type, labels))
    if any(issubclass(t, Complex) and not issubclass(t, Real) for t in types):
        raise ValueError("Complex data not supported.")
    if types and all(hasattr(t, "to_timestamp") for t in types):  # pandas' periods
        return _narrowed([label.to_timestamp() for label in labels])
    for kind, classes in _TIMES.items():
        if types and all(issubclass(t, classes) for t in types):
            zones = Counter(zone_name(getattr(label, "tzinfo", None)) for label in labels)
            if None in zones and len(zones) > 1:
                raise ValueError("Some dates have a time zone, and some have none.")
            times = np.array([as_time(label, kind) for label in labels])
            return Cells(times, zones.most_common(1)[0][0])
    if types and types <= {bool, np.bool_}:
        return Cells(np.array(labels, bool))
    if all(issubclass(t, Real | Decimal | np.bool_) for t in types):
        is_whole = bool(types) and all(issubclass(t, Integral | np.bool_) for t in types)
        values = np.array(labels, None if is_whole else float)
        if not is_whole or values.dtype.kind != "f":  # else past int64, with no common type
            return Cells(values)
    return Cells(objects(labels))


def as_time(cell: Any, kind: str) -> np.datetime64 | np.timedelta64:
    """Convert a date or a duration of Python or pandas."""
    if hasattr(cell, "to_numpy"):
        return cell.to_numpy()
    if getattr(cell, "tzinfo", None) is not None:
        cell = cell.astimezone(datetime.UTC).replace(tzinfo=None)
    return np.datetime64(cell) if kind == "M" else np.timedelta64(cell)
