"""A bounded, weighted sample of all the rows of a stream."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .cells.source import Source

_MAX_ROWS, _MIN_ROWS, _MAX_CELLS = 2**16, 2**11, 2**25
# The most that a row counts for, and the least share of another's count, unless its weight is 0.
_MOST_COUNT, _LEAST_SHARE = 1e15, 1e-12


class WeightScale(NamedTuple):
    """Turns a stream's weights into counts of rows, as `fit` would if it had them all at once.

    Weights that sum to less than their effective sample size are proportions, and are scaled up.

    Attributes
    ----------
    largest : float
    total, squares : float
        The sums of the weights and of their squares, as shares of the largest.
    """

    largest: float = 0.0
    total: float = 0.0
    squares: float = 0.0

    def added(self, weights: np.ndarray) -> "WeightScale":
        largest = max(self.largest, float(weights.max()))
        shares = weights / largest
        old = self.largest / largest
        total = old * self.total + shares.sum()
        squares = old**2 * self.squares + shares @ shares
        return WeightScale(largest, float(total), float(squares))

    @property
    def _largest_count(self) -> float:
        least = self.total / self.squares
        return least if least / (1 + 1e-9) > self.largest else min(self.largest, _MOST_COUNT)

    @property
    def least_count(self) -> float:
        return _LEAST_SHARE * self._largest_count

    @property
    def usual_count(self) -> float:
        """The mean count of a row that is drawn by weight."""
        return self._largest_count * self.squares / self.total

    def counts(self, weights: np.ndarray) -> np.ndarray:
        is_kept = self._largest_count == self.largest
        counts = weights if is_kept else weights / self.largest * self._largest_count
        return np.where(weights > 0, np.maximum(counts, self.least_count), 0.0)

    def factor_to(self, later: "WeightScale") -> float:
        """Return the factor that brings counts on this scale to a later one."""
        return float(later.counts(np.array(self.largest))) / self._largest_count


@dataclass(frozen=True, eq=False)
class _Piece:
    rows: Source
    weights: np.ndarray

    @cached_property
    def ends(self) -> np.ndarray:
        return np.cumsum(self.weights)


@dataclass(frozen=True, eq=False)
class Reservoir:
    """Rows whose weights add up, for any kind of row, to about what the stream's did.

    Attributes
    ----------
    pieces : tuple
        Each is at least twice as long as the next, so that a row is seldom copied.
    has_dropped_rows : bool
    """

    pieces: tuple[_Piece, ...] = ()
    has_dropped_rows: bool = False

    @property
    def total(self) -> float:
        return float(sum(piece.ends[-1] for piece in self.pieces))

    def __len__(self) -> int:
        return sum(len(piece.weights) for piece in self.pieces)

    def added(self, source: Source, weights: np.ndarray, rng: np.random.Generator) -> "Reservoir":
        matrix = source.matrix
        (n_rows, width) = source.shape
        width = max(1, 2 * matrix.nnz // n_rows) if sparse.issparse(matrix) else width  # type: ignore[union-attr]
        capacity = min(_MAX_ROWS, max(_MIN_ROWS, _MAX_CELLS // width))
        pieces = [*self.pieces, _thinned(source, weights, capacity, rng)]
        is_full = len(self) + len(pieces[-1].weights) > capacity
        while len(pieces) > 1 and (
            is_full or len(pieces[-2].weights) < 2 * len(pieces[-1].weights)
        ):
            pieces[-2:] = [_Piece(*Reservoir(tuple(pieces[-2:])).everything())]
        if is_full:
            pieces = [_thinned(pieces[0].rows, pieces[0].weights, capacity * 7 // 8, rng)]
        has_dropped = self.has_dropped_rows or is_full or np.count_nonzero(weights) > capacity
        return Reservoir(tuple(pieces), bool(has_dropped))

    def scaled(self, factor: float, least: float) -> "Reservoir":
        pieces = (_Piece(p.rows, np.maximum(factor * p.weights, least)) for p in self.pieces)
        return replace(self, pieces=tuple(pieces))

    def everything(self) -> tuple[Source, np.ndarray]:
        rows = Source.concat([piece.rows for piece in self.pieces])
        return rows, np.concatenate([piece.weights for piece in self.pieces])

    def draw(self, size: int, rng: np.random.Generator) -> tuple[Source, np.ndarray]:
        """Return the distinct rows among `size` draws by weight, and how often each was drawn."""
        points = (np.arange(size) + rng.random(size)) * (self.total / size)
        sources = []
        counts = []
        for piece in self.pieces:
            inside = (points < piece.ends[-1]) | (piece is self.pieces[-1])
            rows, n = np.unique(
                np.searchsorted(piece.ends[:-1], points[inside], "right"), return_counts=True
            )
            points = points[~inside] - piece.ends[-1]
            if len(rows):
                sources.append(piece.rows.take(rows))
                counts.append(n)
        return Source.concat(sources), np.concatenate(counts).astype(float)


def _thinned(source: Source, weights: np.ndarray, size: int, rng: np.random.Generator) -> _Piece:
    """Copy at most `size` rows, by priority sampling (Duffield, Lund and Thorup 2007)."""
    kept = np.flatnonzero(weights)
    if len(kept) <= size:
        return _Piece(source.take(kept), weights[kept])
    priorities = weights / (1 - rng.random(len(weights)))
    threshold = np.partition(priorities, -size - 1)[-size - 1]
    kept = np.flatnonzero(priorities > threshold)
    raised = np.maximum(weights[kept], threshold)
    return _Piece(source.take(kept), raised * (weights.sum() / raised.sum()))
