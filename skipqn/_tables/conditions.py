"""The conditions of `sample(given=...)`: values, sets of values, and ranges."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from .cells.column import Column, objects
from .cells.labels import UNSEEN, Labels
from .cells.source import Source, column_name, naming
from .encoders.binary import BinaryEncoder
from .encoders.categorical import CategoricalEncoder
from .encoders.levels import Levels
from .encoders.one_hot import OneHotEncoder
from .encoders.ranks import Ranks
from .encoding import Encoding


@dataclass(frozen=True, eq=False)
class Choice:
    """A set of values, each with its level and its share of that level."""

    numbers: np.ndarray
    levels: np.ndarray
    within: np.ndarray
    n_levels: int

    @property
    def shares(self) -> np.ndarray:
        """The share of each level that is allowed. For a continuous column it is a density."""
        return np.bincount(self.levels, self.within, self.n_levels)

    def draw(self, level: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        numbers = np.full(len(level), self.numbers[0])
        for one in np.unique(self.levels):
            p = self.within * (self.levels == one)
            numbers[level == one] = rng.choice(self.numbers, (level == one).sum(), p=p / p.sum())
        return numbers


@dataclass(frozen=True, eq=False)
class Range:
    """A numeric column's values between two ranks, and its mark for 0 if `has_zero`."""

    ranks: Ranks
    low: float
    high: float
    has_zero: bool

    @property
    def shares(self) -> np.ndarray:
        levels = self.ranks.levels
        shares = np.diff(np.arange(levels.n_intervals + 1.0).clip(self.low, self.high))
        return np.r_[shares * (shares > 1e-9), self.has_zero & (levels.marks == 0)]

    @property
    def ends(self) -> np.ndarray:
        ends = self.ranks.value(np.array([self.low + 1e-9, self.high - 1e-9]))
        return np.array([min(ends[0], 0), max(ends[1], 0)]) if self.has_zero else ends

    def draw(self, level: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        low, high = np.clip([level, level + 1], self.low + 1e-9, self.high - 1e-9)
        x = self.ranks.value(rng.uniform(low, high))
        return np.where(level < self.ranks.levels.n_intervals, x, 0.0)


@dataclass(frozen=True, eq=False)
class Conditions:
    """What `given` asks for.

    Attributes
    ----------
    encoding : Encoding
    row : ndarray of shape (1, n_columns)
        The single values, and NaN elsewhere.
    is_fixed : ndarray of shape (n_columns,)
        Whether a column has a single value, which may be a gap.
    choices : dict of int to Choice
    ranges : dict of int to Range
    """

    encoding: Encoding
    row: np.ndarray
    is_fixed: np.ndarray
    choices: dict[int, Choice]
    ranges: dict[int, Range]

    @classmethod
    def of(cls, encoding: Encoding, given: Mapping[Any, Any]) -> "Conditions":
        width = encoding.n_columns
        conditions = cls(encoding, np.full((1, width), np.nan), np.zeros(width, bool), {}, {})
        for column, condition in given.items():
            i = encoding.position(column)
            if isinstance(condition, slice):
                conditions._add_range(i, condition)
            else:
                conditions._add_values(i, _read(encoding, i, _listed(encoding, i, condition)))
        return conditions

    @property
    def restrictions(self) -> dict[int, Choice | Range]:
        return {**self.choices, **self.ranges}

    def _add_values(self, column: int, numbers: np.ndarray) -> None:
        encoding = self.encoding
        numbers = np.unique(numbers)
        encoder, i = encoding.locate(column)
        levels = encoding.levels.get(column)
        block = np.full((len(numbers), len(encoder.columns)), np.nan)
        block[:, i] = numbers
        is_unseen = isinstance(encoding.readers.get(column), Labels) and UNSEEN in numbers
        if is_unseen or (not levels and encoder.are_unfamiliar(block)[:, i].any()):
            raise _refusal(encoding, column, "training never saw the given value")
        if levels:
            _check_numbers(encoding, column, levels, numbers)
        if len(numbers) == 1:
            self.row[0, column] = numbers[0]
            self.is_fixed[column] = not np.isnan(numbers[0]) or _has_gap_level(levels)
        elif np.isnan(numbers).any() and not _has_gap_level(levels):
            raise _refusal(encoding, column, "a gap is no value, so it cannot be in a list")
        elif levels:
            log_within = levels.log_within(numbers)
            within = np.exp(log_within - log_within.max()) + 1e-300
            codes = levels.codes(numbers).astype(np.intp)
            self.choices[column] = Choice(numbers, codes, within, len(levels.weights))
        elif isinstance(encoder, CategoricalEncoder):
            codes = numbers.astype(np.intp)
            n_levels = encoder.layer.segments.lengths[i]
            self.choices[column] = Choice(
                numbers, encoder.levels[i][codes], encoder.shares[i][codes], n_levels
            )
        elif not np.array_equal(numbers, _two_values(encoding, column)):
            raise _refusal(encoding, column, "a list must have just the column's two values")

    def _add_range(self, column: int, condition: slice) -> None:
        encoding = self.encoding
        if condition.step is not None:
            raise _refusal(encoding, column, "a range takes no step. Give a list of values")
        if encoding.types[column] == "categorical" and column in encoding.readers:
            raise _refusal(encoding, column, "labels have no order. Give a list of them")
        ends = _read(encoding, column, [condition.start, condition.stop])
        reader = encoding.readers.get(column)
        if isinstance(reader, Labels) and UNSEEN in ends:
            raise _refusal(encoding, column, "training never saw an end of the given range")
        low = -np.inf if condition.start is None else ends[0]
        high = np.inf if condition.stop is None else ends[1]
        empty = _refusal(encoding, column, "no value like those in training is in the given range")
        if not low <= high:
            raise _refusal(encoding, column, "a range must be slice(low, high), with low <= high")
        if not (levels := encoding.levels.get(column)):
            values = _two_values(encoding, column)
            if not len(values := values[(low <= values) & (values <= high)]):
                raise empty
            self._add_values(column, values)
        elif low == high:
            self._add_values(column, ends)
        else:
            ranks = Ranks.of(levels)
            has_zero = bool(low <= 0 <= high) and 0 in levels.marks
            self.ranges[column] = Range(ranks, *ranks.of_range(low, high), has_zero)
            if not self.ranges[column].shares.any():
                raise empty


def _refusal(encoding: Encoding, column: int, reason: str) -> ValueError:
    return ValueError(f"In {column_name(encoding.names, column)}, {reason}.")


def _has_gap_level(levels: Levels | None) -> bool:
    return levels is not None and bool(np.isnan(levels.marks).any())


def _listed(encoding: Encoding, column: int, condition: Any) -> list[Any]:
    if isinstance(condition, list | set | frozenset | range) or getattr(condition, "ndim", 0) == 1:
        if not len(condition):
            raise _refusal(encoding, column, "the list of values is empty")
        return list(condition)
    reader = encoding.readers.get(column)
    labels = reader.labels.tolist() if isinstance(reader, Labels) else []
    is_label = isinstance(condition, tuple) and condition in labels
    if hasattr(condition, "__len__") and not (is_label or isinstance(condition, str | bytes)):
        raise TypeError(
            f"In {column_name(encoding.names, column)}, a condition must be a value, a list of "
            f"values, or slice(low, high). Got {condition!r}."
        )
    return [condition]


def _read(encoding: Encoding, column: int, values: list[Any]) -> np.ndarray:
    with naming(encoding.names, column):
        cells = Column.of(objects(values))
    source = Source(None, [cells] * (column + 1), encoding.names)
    return encoding.read_column(source, column).astype(float)


def _two_values(encoding: Encoding, column: int) -> np.ndarray:
    encoder, i = encoding.locate(column)
    if not isinstance(encoder, BinaryEncoder | OneHotEncoder):
        raise _refusal(encoding, column, "only one value can be given, unless it is made 'numeric'")
    return encoder.outcomes(i)[0]


def _check_numbers(encoding: Encoding, column: int, levels: Levels, numbers: np.ndarray) -> None:
    numbers = numbers[~np.isnan(numbers) & ~levels.is_mark(numbers)]
    if np.isinf(numbers).any():
        raise _refusal(encoding, column, "a given value is infinity. Give slice(low, None)")
    if levels.grid and levels.grid.lacks(numbers).any():
        raise _refusal(encoding, column, "a given value lies between those that the column takes")
    if levels.is_misfit(numbers).any():
        name = column_name(encoding.names, column)
        message = (
            f"In {name}, a given value is outside the training range, so the rows are a guess."
        )
        warnings.warn(message, UserWarning, stacklevel=6)
