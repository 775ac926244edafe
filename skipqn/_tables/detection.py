"""Tell bits, probabilities and sparse amounts from the numbers of a table.

A binary unit reads a value v in [0, 1] as a coin, and so has the variance m (1 - m) of coins with
the column's mean m. That is harmless only if the values have much of that variance themselves, by
piling up at both ends of their range as pixels do.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._arrays.namespace import Array, to_numpy
from .._arrays.sparse import dense
from .cells.column import Column
from .cells.source import take_columns, take_rows, weighted_blocks
from .encoders.binary import BinaryEncoder
from .encoders.encoder import Encoder
from .encoders.far_values import on_scale
from .encoders.sparse import SparseEncoder
from .profile import Profile

_SAMPLE_ROWS, _SAMPLE_COLUMNS = 1024, 256
_ROUNDING = 1e-5
# The piling that probabilities need, on average and summed over their columns. In a few columns,
# clusters and frequent zeros pile up too, and numeric units cost little.
_MIN_PILING, _MIN_TOTAL_PILING = 0.1, 8
# The more units a hidden layer has, the weaker each is. Together they hold this many coins.
_LAYER_COINS = 32
_SPARSE_COLUMNS, _SPARSE_DENSITY = 200, 0.1
# A scale of ratings has at most this many values.
_MAX_GRADES = 16

End = np.ndarray | float
"""One end of a range: the same for all columns, or each its own."""


@dataclass(frozen=True, eq=False)
class Numbers:
    """Some `columns` of `X`, with their profile. A row stands for `counts` observations.

    All are measured, but encoders get only those marked `is_open`, so that a column which the user
    has typed does not change the others.
    """

    X: Array
    counts: np.ndarray
    columns: np.ndarray
    profile: Profile
    is_open: np.ndarray

    def bits(self) -> BinaryEncoder | None:
        """Return an encoder for all the columns, if they share two values."""
        return self._binary(*self._two_values) if self._two_values else None

    def probabilities(self, previous: list[Encoder]) -> BinaryEncoder | None:
        """Return an encoder for all or most of the columns, if they are like grey pixels."""
        for encoder in previous:
            if type(encoder) is BinaryEncoder and self._still_suits(encoder):
                return encoder
        for low, high in self._ranges() if len(self._grey) else ():
            if self._are_probabilities(low, high):
                return self._binary(low, high)
        return None

    def amounts(self) -> SparseEncoder | None:
        """Return an encoder for the columns that have zeros, if the matrix is sparse."""
        is_chosen = self.is_open & (self.profile.density < 1 - _ROUNDING)
        has_amounts = (np.abs(self.profile.take(is_chosen)[:2]) > 0).any()
        if not self.is_sparse or self._two_values or not has_amounts:
            return None
        columns = self.columns[is_chosen]
        return SparseEncoder.learn(columns, take_columns(self.X, columns), self.counts)

    def as_binary(self, *, forgives: bool) -> BinaryEncoder:
        """Return the encoder for visible="binary". It `forgives` a few cells out of range."""
        least, most = self.profile.least, self.profile.most
        low, high = least.min(), most.max()
        if forgives and not self._is_foreign(*self._common_range).any():
            low, high = self._common_range
            least, most = least.clip(low, high), most.clip(low, high)
        if _is_unit_range(low, high):
            low, high = 0.0, 1.0
        elif low == high:
            low, high = min(low, 0.0), max(high, 0.0)
        elif not (self._two_values or (self.is_whole and low >= 0 and high <= 255)):
            low, high = least, np.where(most - least > 1e-12 * np.abs(most), most, least)
        return self._binary(low, high)

    @cached_property
    def _grey(self) -> np.ndarray:
        """The positions of the columns with more than two values."""
        return np.flatnonzero(self.profile.has_third)

    @cached_property
    def _two_values(self) -> tuple[float, float] | None:
        """The values that mean 0 and 1, if all cells have one of them."""
        ends = np.unique([self.profile.least, self.profile.most])
        if len(self._grey) or len(ends) > 2:
            return None
        if (np.minimum(abs(ends), abs(ends - 1)) <= _ROUNDING).all():
            return 0.0, 1.0
        return (ends[0], ends[1]) if len(ends) == 2 else None

    @cached_property
    def _rows(self) -> np.ndarray:
        rows = np.flatnonzero(self.counts)
        return np.sort(np.random.default_rng(0).permutation(rows)[:_SAMPLE_ROWS])

    def _sample(self, positions: np.ndarray) -> np.ndarray:
        cells = take_columns(take_rows(self.X, self._rows), self.columns[positions])
        return to_numpy(dense(cells)).astype(float)

    @cached_property
    def _measured(self) -> np.ndarray:
        """The positions of the grey columns that stand for all of them."""
        return self._grey[:: 1 + len(self._grey) // _SAMPLE_COLUMNS]

    @cached_property
    def _tallies(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The sampled values of those columns and their weights, without strays and codes."""
        tallies = []
        for cells in self._sample(self._measured).T:
            values, weights = Column.of(cells).tally(self.counts[self._rows])
            kept = on_scale(values, weights) if len(values) else slice(0)
            tallies.append((values[kept], weights[kept]))
        return tallies

    @cached_property
    def is_whole(self) -> bool:
        """Whether nearly all values are whole numbers."""
        cells = self._sample(self._measured) if len(self._grey) else np.array(self.profile[:2])
        return bool(np.mean(cells > np.floor(cells)) < 1e-3)

    @cached_property
    def _common_range(self) -> tuple[float, float]:
        """The range of the columns, less any that reach much further than the others."""
        varies = self.profile.least < self.profile.most
        profile = self.profile.take(varies) if varies.any() else self.profile
        slack = 0.05 * np.median(profile.most - profile.least)
        ends = []
        for reach in -profile.least, profile.most:
            median, quartile = np.quantile(reach, [0.5, 0.75])
            ends.append(float(reach[reach <= quartile + 3 * (quartile - median) + slack].max()))
        return 0.0 - ends[0], ends[1]

    def _ranges(self) -> Iterator[tuple[End, End]]:
        """Yield the values that might mean 0 and 1, the plainest first."""
        if _is_unit_range(*self._common_range):
            yield 0.0, 1.0
        yield self._common_range
        if not self.is_sparse:  # there, any column's few amounts would look like an end
            yield self.profile.least, self.profile.most

    def _are_probabilities(self, low: End, high: End) -> bool:
        n_columns = len(self._grey)
        # What a sigmoid gives is never 0, while a scaler's output is.
        may_be_layer = np.ndim(low) == 0 and (low, high) == (0, 1) and self._common_range[0] > 0
        if n_columns <= _MIN_TOTAL_PILING and not may_be_layer:
            return False
        variance, even, coins = self._variances(low, high)
        if may_be_layer and n_columns * variance > _LAYER_COINS * coins:
            return True
        needed = max(_MIN_PILING, 0 if may_be_layer else _MIN_TOTAL_PILING / n_columns)
        # Piling runs from 0 for evenly spread values to 1 for coins.
        return variance - even > needed * (coins - even) > 0

    def _variances(self, low: End, high: End) -> np.ndarray:
        """Sum the columns' variances, those of evenly spread values, and those of coins."""
        low, high = (np.broadcast_to(end, len(self.columns))[self._measured] for end in (low, high))
        sums = np.zeros(3)
        for (values, weights), start, end in zip(self._tallies, low, high, strict=True):
            is_inside = (values >= start) & (values <= end)
            v = (values[is_inside] - start) / (end - start)
            weights = weights[is_inside]
            if len(v) < 3:
                continue
            # Some row has to be at each end of a range, so one row there is no evidence.
            weights[[0, -1]] -= np.minimum(1, weights[[0, -1]])
            mean = np.average(v, weights=weights)
            coins = mean * (1 - mean)
            step = np.diff(v).min()  # values spread evenly at this step have (1 + 2 step) / 3 of it
            sums += np.average((v - mean) ** 2, weights=weights), coins * (1 + 2 * step) / 3, coins
        return sums

    def _is_outside(self, low: End, high: End) -> np.ndarray:
        margin = _ROUNDING * (high - low)
        return (self.profile.least < low - margin) | (self.profile.most > high + margin)

    def _is_foreign(self, low: End, high: End) -> np.ndarray:
        """Mark the columns that have more than a few cells outside a shared range."""
        is_foreign = self._is_outside(low, high)
        if is_foreign.any():
            cells = self._sample(np.flatnonzero(is_foreign))
            counts = self.counts[self._rows]
            is_foreign[is_foreign] = (
                counts @ ((cells < low) | (cells > high)) > 0.01 * counts.sum() + 1
            )
        return is_foreign

    def _binary(self, low: End, high: End) -> BinaryEncoder:
        is_kept = self.is_open & ~self._is_foreign(low, high)
        max_excess = 1.0 if self._is_outside(low, high)[is_kept].any() else np.inf
        low, high = (np.full(len(self.columns), end)[is_kept] for end in (low, high))
        return BinaryEncoder(self.columns[is_kept], low, high, self.is_whole, max_excess)

    def _still_suits(self, encoder: BinaryEncoder) -> bool:
        """Whether to keep a reading of fractions. A stream's own samples would hide their kind."""
        if encoder.is_whole or not np.isin(encoder.columns, self.columns[self.is_open]).all():
            return False
        own = self.profile.take(np.searchsorted(self.columns, encoder.columns))
        is_inside = (own.least >= encoder.low) & (own.most <= encoder.high)
        return bool(is_inside.all()) or not encoder.max_excess

    @property
    def is_sparse(self) -> bool:
        """Whether the columns are like counts of words, and not one-hot ones beside numbers."""
        density = self.profile.density
        if len(density) < _SPARSE_COLUMNS or density.mean() > _SPARSE_DENSITY:
            return False
        return not len(self._grey) or density[self._grey].mean() < 3 * _SPARSE_DENSITY


def common_grades(
    X: Array, counts: np.ndarray, columns: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """Return the values of these columns and their weights, if they are ratings on one scale."""
    tally: Counter[float] = Counter()
    for block, weights in weighted_blocks(X, counts):
        block = dense(take_columns(block, columns))
        where = np.nonzero(~np.isnan(block))
        values, index = np.unique(block[where], return_inverse=True)
        tally.update(dict(zip(values.tolist(), np.bincount(index, weights[where[0]]), strict=True)))
        if len(tally) > _MAX_GRADES:
            return None
    values, totals = np.reshape(sorted(tally.items()), (-1, 2)).T
    return (values, totals) if len(values) > 2 else None


def _is_unit_range(low: float, high: float) -> bool:
    return low >= -_ROUNDING and high <= 1 + _ROUNDING
