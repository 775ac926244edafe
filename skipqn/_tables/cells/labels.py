"""Number a column's labels, and recognise them in whatever form they come later."""

import datetime
import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat
from numbers import Real
from typing import Any

import numpy as np

from .column import Cells, Column, as_time, distinct, is_missing, with_gaps
from .scales import TRUTHS, nanoseconds
from .zones import check_zone

UNSEEN = -1
RARE = "<rare>"
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")


@dataclass(frozen=True, eq=False)
class Labels:
    """A label's code is its position in `labels`, or UNSEEN.

    With `has_gap`, a missing cell is a label too, whose code comes after the others. One more
    code may stand for rare labels that were not kept. It is written as `stand_in`, or as a gap.
    """

    labels: np.ndarray
    zone: str | None = None
    has_gap: bool = False
    stand_in: str | None = None

    @classmethod
    def learn(
        cls, column: Column, weights: np.ndarray, most: int, known: "Labels | None" = None
    ) -> tuple["Labels", np.ndarray, float]:
        """Keep the `most` frequent labels, and any that are declared or `known`.

        Also returns their weights, and that of all others.
        """
        if known is not None and len(known.labels) < most:
            column = known._with_own_forms(column)
            weights = np.r_[weights, np.full(len(known.labels), 1e-9)]
        labels, totals = column.tally(weights)
        if labels.dtype.kind == "f" and np.isinf(labels).any():
            raise ValueError("Input X contains infinity. Use NaN for a value that is missing.")
        order = np.arange(len(labels)) if column.declared == "ordered" else _sorting(labels)
        if len(order) > most and not column.declared:
            order = order[np.sort(np.argsort(-totals[order], kind="stable")[:most])]
        rest = float(totals.sum() - totals[order].sum()) if len(order) < len(labels) else 0.0
        return cls(labels[order], column.zone), totals[order], rest

    def without(self, is_rare: np.ndarray) -> "Labels":
        is_text = any(isinstance(label, str) for label in self.labels)
        return replace(self, labels=self.labels[~is_rare], stand_in=RARE if is_text else None)

    @cached_property
    def _exact(self) -> dict[Any, int]:
        return {key: code for code, key in enumerate(_keys(self.labels))}

    @cached_property
    def _loose(self) -> dict[Any, int]:
        """Codes by canonical form. Forms that two labels share are left out."""
        codes: dict[Any, int] = {}
        for key, code in self._exact.items():
            form = _canonical(key)
            codes[form] = UNSEEN if form in codes else code
        return codes

    def _with_own_forms(self, column: Column) -> Column:
        """Respell the column's known labels as they were, and append one cell for each label."""
        codes = replace(self, has_gap=False).read(column)
        own = Column.of(self.labels, zone=self.zone)
        new = column.take(np.flatnonzero(codes == UNSEEN))
        joined = Column.concat([replace(new, declared=column.declared), own])
        own_codes = joined.codes[len(new.codes) :]
        cells = np.full(len(codes), -1)
        cells[codes >= 0] = own_codes[codes[codes >= 0].astype(int)]
        cells[codes == UNSEEN] = joined.codes[: len(new.codes)]
        return replace(joined, codes=np.r_[cells, own_codes])

    def read(self, column: Column) -> np.ndarray:
        values = column.values
        group = slice(None)
        if column.kind != "O":
            values, group = distinct(values)  # type: ignore[assignment]
        if column.kind == "f" and np.isinf(values).any():
            raise ValueError("Input X contains infinity. Use NaN for a value that is missing.")
        if column.kind == self.labels.dtype.kind == "M":
            check_zone(column.zone, self.zone)
        keys = _keys(values)
        codes = np.fromiter(map(self._exact.get, keys, repeat(UNSEEN)), np.float32, len(keys))
        others = np.flatnonzero(codes == UNSEEN)
        codes[others] = [self._loose.get(_canonical(keys[i]), UNSEEN) for i in others.tolist()]
        codes = column.spread(codes[group], np.float32)
        return np.nan_to_num(codes, nan=len(self.labels)) if self.has_gap else codes

    def write(self, codes: np.ndarray) -> Cells:
        is_label = (codes >= 0) & (codes < len(self.labels))
        values = with_gaps(self.labels[codes[is_label].astype(int)], ~is_label)
        if self.stand_in:
            values[codes == len(self.labels) + self.has_gap] = self.stand_in
        return Cells(values, self.zone, self.labels)


def _sorting(labels: np.ndarray) -> np.ndarray:
    if labels.dtype != object:
        return np.argsort(labels)
    with suppress(TypeError):
        return np.array(sorted(range(len(labels)), key=labels.tolist().__getitem__), int)
    keys = [(0, x, "") if isinstance(x, Real) else (1, 0, str(x)) for x in labels]
    return np.array(sorted(range(len(labels)), key=keys.__getitem__), int)


def _keys(labels: np.ndarray) -> list[Any]:
    """Return labels as keys for a dict. A time is the same key in any unit."""
    if labels.dtype.kind not in "mM":
        return labels.tolist()
    return [(labels.dtype.kind, count) for count in nanoseconds(labels)]


def as_text(cell: Any) -> str:
    """Write a cell for people to read, with no decimal point in a whole number."""
    if is_missing(cell):
        return "missing"
    if isinstance(cell, float | np.floating):
        return f"{cell:.0f}" if abs(float(cell)) < 1e15 and cell % 1 == 0 else f"{cell:.6g}"
    if isinstance(cell, np.datetime64):
        return str(np.datetime_as_string(cell, "auto")).replace("T", " ")
    return str(cell)


def twins(labels: np.ndarray) -> tuple[str, str] | None:
    """Return two labels that differ only in case or spaces."""
    seen: dict[str, str] = {}
    for label in labels.tolist():
        if isinstance(label, str) and seen.setdefault(_folded(label), label) != label:
            return seen[_folded(label)], label
    return None


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).split()).casefold()


def _canonical(label: Any) -> Any:
    """Return what is left of a label without its case, spaces, or the choice of text or number."""
    if isinstance(label, bytes):
        label = label.decode(errors="replace")
    if isinstance(label, str):
        label = _folded(label)
        if _NUMBER.fullmatch(label):
            with suppress(ValueError):
                return int(label)
            return _canonical(float(label))
        if _DATE.match(label):
            with suppress(ValueError):
                return _canonical(datetime.datetime.fromisoformat(label.upper()))
        return TRUTHS.get(label, label)
    if isinstance(label, datetime.date):
        return _keys(np.array([as_time(label, "M")]))[0]
    if isinstance(label, float) and not label.is_integer():
        return float(np.float32(label)) if abs(label) < 1e38 else label
    return label
