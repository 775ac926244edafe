"""Rows as the inputs of a model that follows an RBM. No other module here sees the RBM's encoding.

The inputs are what the RBM's weights act on, and then what the RBM does not see: each number's own
value, flags for gaps, and each timestamp's place in the calendar. Where the RBM sees only whether
a cell is zero, as in counts of words, the input has the cell's amount.
"""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from .._arrays.functions import blocks
from .._arrays.namespace import Array, Place, to_numpy
from .._arrays.sparse import dense
from .._estimators import attributes
from .._estimators.base import BaseRBM
from .._tables.cells.source import take_columns
from .._tables.encoders.sparse import SparseEncoder

_HOST = Place().double
# Nearly all columns of images and texts are bits or probabilities, and there are at least so many.
_MOSTLY_BITS, _MANY_COLUMNS = 0.9, 32
# Plain bits are taken for a table of flags unless there are so many.
_MANY_BITS = 256
# Inputs are kept sparse if less than this share is not zero.
_SPARSE_DENSITY = 0.1
# An amount grows as a logarithm beyond so many times the usual one.
_LINEAR_AMOUNTS = 8
# A number's own value and the calendar's waves have the spread of the basis' first function.
_SPREAD = 0.7
_DAYS = "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"
_CALENDAR = [
    *(
        f"{cycle}_{wave}{k}"
        for cycle in ("hour", "season")
        for wave in ("sin", "cos")
        for k in "12"
    ),
    *(f"weekday={day}" for day in _DAYS),
]


def read(rbm: BaseRBM, X: Any) -> tuple[Array, Any]:
    """Return the cells as numbers on the host, and the dtype that results should have."""
    source, numbers, _ = rbm._read(X, "transform")
    dtype = np.float32 if source.place.dtype == source.place.xp.float32 else np.float64
    return numbers if sparse.issparse(numbers) else to_numpy(numbers), dtype


def has_many_bits(rbm: BaseRBM) -> bool:
    """Whether the rows may be images or texts."""
    types = np.array(rbm.visible_types_)
    return len(types) >= _MANY_COLUMNS and bool(np.mean(types == "binary") >= _MOSTLY_BITS)


def hidden_parameters(rbm: BaseRBM) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights that act on the encoded columns, and the hidden biases."""
    return attributes.hidden_parameters(rbm._encoding, vars(rbm), _HOST)


def hidden_means(rbm: BaseRBM, fields: np.ndarray) -> np.ndarray:
    return rbm._hidden.mean(fields / rbm.feature_temperature_)


def _encoded(rbm: BaseRBM, numbers: Array) -> tuple[Array, np.ndarray | None]:
    """Return what the weights act on, and a mask of the entries that are unknown, if any are."""
    layer = rbm._encoding.layer
    rows = rbm._encoding.rows(numbers, _HOST, smooth=True)
    features = rows.v if sparse.issparse(rows.v) else layer.features(rows.v)
    return features, None if rows.missing is None else rows.missing[:, layer.unit_of_feature] > 0


def _calendar(times: Any) -> np.ndarray:
    """Return the columns that `_CALENDAR` names. They are 0 at a gap."""
    times = times.astype("M8[s]")
    day = np.timedelta64(1, "D")
    hour = (times - times.astype("M8[D]")) / day
    season = (times - times.astype("M8[Y]")) / day / 365.25
    waves = [
        _SPREAD * wave(2 * np.pi * turns[:, None] * [1, 2])
        for turns in (hour, season)
        for wave in (np.sin, np.cos)
    ]
    weekday = np.floor((times - np.datetime64("2001-01-01")) / day) % 7  # that was a Monday
    return np.nan_to_num(np.hstack([*waves, weekday[:, None] == np.arange(7)]))


def _blocks(rbm: BaseRBM, numbers: Array) -> Iterator[slice]:
    width = rbm._encoding.layer.n_features
    if sparse.issparse(numbers) and rbm._encoding.keeps_zeros and not np.isnan(numbers.data).any():
        width = numbers.nnz // numbers.shape[0]
    return blocks(numbers.shape[0], width + len(rbm.intercept_hidden_))


def _cells(numbers: Array, columns: np.ndarray) -> np.ndarray:
    if not len(columns):
        return np.empty((numbers.shape[0], 0))
    return dense(take_columns(numbers, columns)).astype(float)


def side_by_side(parts: list[Array]) -> Array:
    """Join columns. The result is sparse if any part is."""
    if any(map(sparse.issparse, parts)):
        return sparse.hstack(list(map(sparse.csr_array, parts)), "csr")
    return np.hstack(parts)


def stacked(parts: Sequence[Array]) -> Array:
    if len(parts) == 1:
        return parts[0]
    return sparse.vstack(parts, "csr") if sparse.issparse(parts[0]) else np.concatenate(parts)


class _Survey(NamedTuple):
    """What one pass shows about the encoded columns."""

    means: np.ndarray
    has_gaps: np.ndarray
    density: float
    is_grey: bool

    @classmethod
    def of(cls, rbm: BaseRBM, numbers: Array, shares: np.ndarray) -> "_Survey":
        sums, unknown = np.zeros((2, rbm._encoding.layer.n_features))
        n_filled = n_ones = 0
        for rows in _blocks(rbm, numbers):
            features, is_unknown = _encoded(rbm, numbers[rows])
            if is_unknown is not None:
                features = np.where(is_unknown, 0, features)
                unknown += shares[rows] @ is_unknown
            sums += shares[rows] @ features
            n_filled += int((features != 0).sum())
            n_ones += int((features == 1).sum())
        means = sums / np.maximum(1 - unknown, 1e-12)
        return cls(means, unknown > 0, n_filled / len(shares) / len(means), n_filled > n_ones)


@dataclass(frozen=True, eq=False)
class Inputs:
    """What was learned from the training rows. Its fields are saved.

    Attributes
    ----------
    means : ndarray of shape (n_encoded,)
        Of the encoded columns. They stand in for entries that are unknown.
    amount_columns : ndarray of shape (n_encoded,)
        For each of those, the position of the column that has its amounts, or -1.
    usual_amount : float
    number_columns, gap_columns, date_columns : ndarray
        The positions of the columns that give own values, flags and calendars.
    ranges : ndarray of shape (4, n_number_columns)
        The least value, the mean, the greatest value and the standard deviation.
    codes : ndarray of shape (n_codes, n_number_columns)
        Values such as -9999 that are no amounts, padded with NaN.
    kept : ndarray
        Of all those candidates, the ones that are inputs.
    is_image, is_table, is_sparse : bool
        What is neither an image nor a table is text, or other bits in great number.
    """

    means: np.ndarray
    amount_columns: np.ndarray
    usual_amount: float
    number_columns: np.ndarray
    gap_columns: np.ndarray
    date_columns: np.ndarray
    ranges: np.ndarray
    codes: np.ndarray
    kept: np.ndarray
    is_image: bool
    is_table: bool
    is_sparse: bool

    @classmethod
    def learn(cls, rbm: BaseRBM, numbers: Array, weights: np.ndarray) -> "Inputs":
        """Fit to rows whose weights are all positive."""
        encoding = rbm._encoding
        shares = weights / weights.sum()
        survey = _Survey.of(rbm, numbers, shares)
        is_sparse = survey.density < _SPARSE_DENSITY
        is_image = has_many_bits(rbm) and survey.is_grey and not (is_sparse or encoding.levels)
        is_table = not has_many_bits(rbm) or (encoding.n_columns < _MANY_BITS and not is_image)
        columns = np.flatnonzero(encoding.types == "numeric")
        levels = [encoding.levels[i] for i in columns.tolist()]
        cells = (_cells(numbers, np.array([i]))[:, 0] for i in columns)
        ranges = [_range(x, shares, own.knots) for x, own in zip(cells, levels, strict=True)]
        codes = list(zip_longest(*(own.marks for own in levels), fillvalue=np.nan))
        gap_units = encoding.layer.unit_of_feature[survey.has_gaps & (not is_image)]
        dates = [i for i in columns.tolist() if encoding.clock(i, np.zeros(1)) is not None]
        amount_columns, usual_amount = _amounts(rbm, survey.means)
        inputs = cls(
            means=survey.means,
            amount_columns=amount_columns,
            usual_amount=usual_amount,
            number_columns=columns,
            gap_columns=np.flatnonzero(np.isin(encoding.unit_of_column, gap_units)),
            date_columns=np.array(dates, int),
            ranges=np.reshape(ranges, (-1, 4)).T.copy(),
            codes=np.reshape(codes, (len(codes), len(columns))),
            kept=np.empty(0, int),
            is_image=is_image,
            is_table=is_table,
            is_sparse=is_sparse,
        )
        # Targets can teach fewer of a number's basis functions than the rows teach the RBM.
        n_functions = 3 + math.isqrt(len(shares)) // 10
        is_kept = np.r_[_basis_ranks(rbm) < n_functions, inputs._varies(rbm, numbers)]
        return replace(inputs, kept=np.flatnonzero(is_kept))

    def _varies(self, rbm: BaseRBM, numbers: Array) -> np.ndarray:
        """Mark the extra columns that are not constant, as the hour of plain dates is."""
        first = self._extras(rbm, numbers[:1])
        changes = [
            (self._extras(rbm, numbers[rows]) != first).any(axis=0)
            for rows in _blocks(rbm, numbers)
        ]
        return np.any(changes, axis=0)

    def _own_values(self, numbers: Array) -> np.ndarray:
        """Standardise. Past two widths of the training range, a wild value grows as a logarithm."""
        cells = _cells(numbers, self.number_columns)
        low, centre, high, scale = self.ranges
        reach = 2 * (high - low)
        near = cells.clip(low - reach, high + reach)
        values = (near - centre) / scale + np.arcsinh((cells - near) / scale)
        has_no_amount = np.isnan(cells) | (cells == self.codes[:, None]).any(axis=0)
        return np.where(has_no_amount, 0.0, _SPREAD * values)

    def _with_amounts(self, features: Array, numbers: Array) -> Array:
        if self.amount_columns.max() < 0:
            return features
        cells = sparse.coo_array(features, copy=True)
        columns = self.amount_columns[cells.col]
        chosen = np.flatnonzero(columns >= 0)
        if len(chosen):
            amounts = dense(numbers[cells.row[chosen], columns[chosen]]).astype(float)
            sizes = np.nan_to_num(np.abs(amounts) / self.usual_amount, nan=1)
            cells.data[chosen] *= _LINEAR_AMOUNTS * np.arcsinh(sizes / _LINEAR_AMOUNTS)
        return cells.tocsr()

    def _extras(self, rbm: BaseRBM, numbers: Array) -> np.ndarray:
        dates = zip(self.date_columns.tolist(), _cells(numbers, self.date_columns).T, strict=True)
        calendars = [_calendar(rbm._encoding.clock(i, cells)) for i, cells in dates]
        gaps = np.isnan(_cells(numbers, self.gap_columns))
        return np.hstack([self._own_values(numbers), gaps, *calendars])

    def blocks(self, rbm: BaseRBM, numbers: Array) -> Iterator[tuple[Array, Array]]:
        """Yield the encoded columns and the inputs, for a block of rows at a time."""
        for rows in _blocks(rbm, numbers):
            block = numbers if rows == slice(0, numbers.shape[0]) else numbers[rows]
            features, is_unknown = _encoded(rbm, block)
            if is_unknown is not None:
                features = np.where(is_unknown, self.means, features)
            candidates = self._with_amounts(features, block)
            if self.kept[-1] >= len(self.means):
                candidates = side_by_side([candidates, self._extras(rbm, block)])
            yield features, take_columns(candidates, self.kept)

    def matrix(self, rbm: BaseRBM, numbers: Array) -> Array:
        """Return the inputs for training, in float32."""
        parts = (part.astype(np.float32) for _, part in self.blocks(rbm, numbers))
        if self.is_sparse:
            return stacked(list(map(sparse.csr_array, parts)))
        matrix = np.empty((numbers.shape[0], len(self.kept)), np.float32)
        for rows, part in zip(_blocks(rbm, numbers), parts, strict=True):
            matrix[rows] = dense(part)
        return matrix

    def first_layer(self, rbm: BaseRBM) -> tuple[np.ndarray, np.ndarray]:
        """Return the RBM's weights and hidden biases, as they act on the inputs."""
        weights, bias = hidden_parameters(rbm)
        own = self.kept[self.kept < len(self.means)]
        bias = bias + self.means @ weights - self.means[own] @ weights[own]
        return np.pad(weights[own], [(0, len(self.kept) - len(own)), (0, 0)]), bias

    def is_plain(self, rbm: BaseRBM) -> np.ndarray:
        """Mark the inputs that are not basis functions."""
        return ~np.isin(self.kept, np.flatnonzero(_basis_ranks(rbm) >= 0))

    def names(self, rbm: BaseRBM, titles: list[str]) -> list[str]:
        """Name the inputs, for columns that have these titles."""
        encoded = rbm._encoding.feature_names
        if rbm._encoding.names is None:  # the encoding then calls its columns x0, x1 and so on
            encoded = [re.sub(r"^x(\d+)", lambda x: titles[int(x[1])], name) for name in encoded]
        names = [
            *encoded,
            *(titles[i] for i in self.number_columns),
            *(f"{titles[i]}=missing" for i in self.gap_columns),
            *(f"{titles[i]}_{part}" for i in self.date_columns for part in _CALENDAR),
        ]
        return [names[i] for i in self.kept]


def _basis_ranks(rbm: BaseRBM) -> np.ndarray:
    """Return each encoded column's position in its number's basis, or -1 if it is in none."""
    encoding = rbm._encoding
    units = encoding.layer.unit_of_feature
    ranks = np.full(len(units), -1)
    for i in np.flatnonzero(np.isin(units, encoding.unit_of_column[encoding.types == "numeric"])):
        if found := re.search(r"_basis(\d+)(#\d+)?$", encoding.feature_names[i]):
            ranks[i] = int(found[1])
    return ranks


def _amounts(rbm: BaseRBM, means: np.ndarray) -> tuple[np.ndarray, float]:
    """Return each encoded column's column of amounts or -1, and the amounts' geometric mean."""
    columns = np.full(len(means), -1)
    usual = 1.0
    first = 0
    for encoder in rbm._encoding.encoders:
        entries = slice(first, first + encoder.layer.n_features)
        first = entries.stop
        if isinstance(encoder, SparseEncoder):
            own = encoder.components().column
            columns[entries] = encoder.columns[own]
            usual = math.exp(np.average(encoder.amounts.centres[own], weights=means[entries]))
    return columns, usual


def _range(cells: np.ndarray, shares: np.ndarray, knots: np.ndarray) -> tuple[float, ...]:
    """Return the least value, mean, greatest value and standard deviation, without far values."""
    is_near = (cells >= knots[0]) & (cells <= knots[-1])
    shares = shares[is_near]
    cells = cells[is_near]
    if not len(cells) or cells.min() == cells.max():
        return 0.0, 0.0, 0.0, np.inf
    low = cells.min()
    width = cells.max() - low
    unit = (cells - low) / width  # squares of the cells themselves could overflow
    mean = np.average(unit, weights=shares)
    deviation = np.average((unit - mean) ** 2, weights=shares) ** 0.5
    return low, low + width * mean, low + width, width * max(deviation, 1e-6)
