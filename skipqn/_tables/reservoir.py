"""A bounded, weighted sample of all the rows of a stream."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from .source import Source

_MAX_ROWS, _MIN_ROWS, _MAX_CELLS = 2**16, 2**11, 2**25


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
        matrix, (n_rows, width) = source.matrix, source.shape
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

    def everything(self) -> tuple[Source, np.ndarray]:
        rows = Source.concat([piece.rows for piece in self.pieces])
        return rows, np.concatenate([piece.weights for piece in self.pieces])

    def draw(self, size: int, rng: np.random.Generator) -> tuple[Source, np.ndarray]:
        """Return the distinct rows among `size` draws by weight, and how often each was drawn."""
        points, sources, counts = (np.arange(size) + rng.random(size)) * (self.total / size), [], []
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
