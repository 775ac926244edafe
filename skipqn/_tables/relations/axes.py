"""The columns as relations see them: amounts on an even scale, and labels by their position."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..cells.column import Column
from ..cells.dates import Dates
from ..cells.labels import Labels, as_text
from ..cells.scales import DAY, Scale
from ..encoders.binary import FlagEncoder
from ..encoders.categorical import CategoricalEncoder
from ..encoders.levels import Levels
from ..encoding import Encoding, Reader

_DAYS_IN_MONTH = 365.25 / 12


@dataclass(frozen=True, eq=False)
class NumberAxis:
    """A numeric column. Dates and durations are in days, so that they can be added."""

    levels: Levels
    reader: Reader | None

    @cached_property
    def _scale(self) -> Scale | None:
        scale = self.reader.scale if isinstance(self.reader, Dates) else self.reader
        return scale if isinstance(scale, Scale) else None

    def _every_step(self, dates: Dates) -> Dates:
        return replace(dates, open_slots=None, month_offset=None)

    def _renumbered(self, numbers: np.ndarray, old: Dates, new: Dates) -> np.ndarray:
        if isinstance(self.reader, Dates) and self.reader.open_slots is self.reader.month_offset:
            return numbers  # both are None, so no step is skipped
        return new.read(Column.of(old.utc(numbers), zone=old.zone))

    def _amounts(self, numbers: np.ndarray) -> np.ndarray:
        if isinstance(self.reader, Dates):
            numbers = self._renumbered(numbers, self.reader, self._every_step(self.reader))
        scale = self._scale
        return numbers * (scale.step / DAY) + scale.origin / DAY if scale else numbers

    def read(self, numbers: np.ndarray) -> np.ndarray:
        """Return the amounts, with NaN for a code such as -9999."""
        is_code = np.isin(numbers.astype(np.float32), self.levels.far_codes.astype(np.float32))
        return self._amounts(np.where(is_code, np.nan, numbers))

    def write(self, amounts: np.ndarray) -> np.ndarray:
        """Undo `read`."""
        scale = self._scale
        numbers = (amounts - scale.origin / DAY) / (scale.step / DAY) if scale else amounts
        if isinstance(self.reader, Dates):
            return self._renumbered(numbers, self._every_step(self.reader), self.reader)
        return numbers

    def nearest(self, amounts: np.ndarray) -> np.ndarray:
        """Return the nearest amounts on the column's grid."""
        grid = self.levels.grid
        return self._amounts(grid.nearest(self.write(amounts))) if grid else amounts

    @cached_property
    def values(self) -> np.ndarray:
        """The amount that stands for each level, or NaN."""
        return self.read(self.levels.values)

    @cached_property
    def ends(self) -> np.ndarray:
        """The least and the greatest amount that can be drawn."""
        ends = self._amounts(self.levels.ends)
        return np.array([min(ends[0], 0), max(ends[1], 0)]) if 0 in self.levels.marks else ends

    @cached_property
    def step(self) -> float:
        """The spacing of the grid, or 0."""
        step = self.levels.grid.step if self.levels.grid else 0.0
        if isinstance(self.reader, Dates) and self.reader.month_offset is not None:
            return step * _DAYS_IN_MONTH
        return step * self._scale.step / DAY if self._scale else step

    def tolerance(self, amounts: np.ndarray) -> np.ndarray | float:
        """Return how far rounding may have moved these amounts: to the grid, or to float32."""
        return 0.51 * self.step or 1e-6 * (np.abs(amounts) + np.abs(self.ends).max())

    @property
    def has_logarithm(self) -> bool:
        """Whether nearly all values are positive, on a scale whose 0 has a meaning."""
        if isinstance(self.reader, Dates | Labels) or self.ends[0] < 0:
            return False
        return bool(self.levels.weights @ (self.values <= 0) < 0.1 * self.levels.weights.sum())


@dataclass(frozen=True, eq=False)
class LabelAxis:
    """A column of labels, or of two values. `numbers` has the encoding's number for each."""

    numbers: np.ndarray
    reader: Reader | None

    def read(self, numbers: np.ndarray) -> np.ndarray:
        """Return each cell's position among the labels, with NaN for any other value."""
        index = np.searchsorted(self.numbers[:-1] / 2 + self.numbers[1:] / 2, numbers)
        return np.where(np.isclose(self.numbers[index], numbers, 1e-6, 0), index, np.nan)

    def write(self, positions: np.ndarray) -> np.ndarray:
        return look_up(self.numbers, positions)

    def tolerance(self, positions: np.ndarray) -> float:
        return 0.5


def look_up(values: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return the values at these positions, and NaN at NaN."""
    return np.append(values, np.nan)[np.nan_to_num(positions, nan=len(values)).astype(np.intp)]


@dataclass(frozen=True, eq=False)
class Axes:
    """The columns that can be in a relation, by position. A *table* holds their readings."""

    encoding: Encoding

    @cached_property
    def amounts(self) -> dict[int, NumberAxis]:
        readers = self.encoding.readers
        # Integers that need a scale are identifiers, and too large for sums in a float.
        huge = {i for i, r in readers.items() if isinstance(r, Scale) and r.kind != "m"}
        levels = self.encoding.levels
        return {i: NumberAxis(levels[i], readers.get(i)) for i in sorted(levels) if i not in huge}

    @cached_property
    def labels(self) -> dict[int, LabelAxis]:
        numbers = {}
        for encoder in self.encoding.encoders:
            for i, column in enumerate(encoder.columns.tolist()):
                if isinstance(encoder, CategoricalEncoder):
                    numbers[column] = np.arange(len(encoder.levels[i]) - 1.0)
                elif isinstance(encoder, FlagEncoder):
                    numbers[column] = encoder.outcomes(i)[0]
        readers = self.encoding.readers
        return {i: LabelAxis(x, readers.get(i)) for i, x in sorted(numbers.items()) if len(x) > 1}

    def __getitem__(self, column: int) -> NumberAxis | LabelAxis:
        return self.amounts.get(column) or self.labels[column]

    def read(self, numbers: np.ndarray, columns: Iterable[int]) -> np.ndarray:
        """Return a table of the same shape, which is NaN but for these columns."""
        table = np.full(numbers.shape, np.nan, order="F")
        for column in columns:
            table[:, column] = self[column].read(numbers[:, column].astype(float))
        return table

    def meaning(self, column: int) -> list[str] | None:
        """Return what must be the same in two encodings for a column to be read alike."""
        if column in self.labels:
            return list(map(as_text, self.encoding.cells(column, self.labels[column].numbers)[0]))
        if column not in self.amounts:
            return None
        reader = self.amounts[column].reader
        return list(map(as_text, reader.labels)) if isinstance(reader, Labels) else []
