"""The rows that one call of `partial_fit` trains on: the chunk, and a stand-in for the past."""

import math
from dataclasses import dataclass, replace

import numpy as np

from .._arrays.namespace import Array, Place
from .._arrays.random import Random
from .._arrays.sparse import dense
from .._tables.cells.source import Source
from .._tables.encoding import Encoding
from .._tables.reservoir import Reservoir
from .replay import Replay

# A call draws this many rows for each that it brings. With a frozen model for its past it draws up
# to so many more, since it has that to keep as well as the chunk to learn.
_DRAWS_PER_ROW, _REPLAY_DRAWS, _MIN_DRAWS, _MAX_DRAWS = 2, 5, 64, 2**21
# A chunk is novel if a column's mean is this many deviations off, beyond its standard errors.
_NOVEL_GAP, _NOVEL_ERRORS = 0.3, 4
# A novel row is drawn so many more times for each deviation, up to a bound.
_NOVEL_DRAWS, _MAX_NOVEL_DRAWS = 10, 30
# A chunk may have more than its share of the draws, until that moves a mean by so many deviations.
_DRIFT = 0.08
# A frozen model has learned only part of what its rows held, so new ones may count so many times.
_EAGERNESS = 20
_COMPARED_ROWS, _COMPARED_CELLS = 512, 2**22


@dataclass(frozen=True, eq=False)
class Mixture:
    """A chunk, the reservoir that it has been added to, and any frozen model of earlier rows.

    Attributes
    ----------
    weights : ndarray of shape (n_rows,)
        The chunk's, which are all positive.
    gap : float
        The largest gap between a mean of the chunk and that of the past, in standard deviations.
        It is 0 where it was not measured.
    """

    encoding: Encoding
    chunk: Source
    weights: np.ndarray
    reservoir: Reservoir
    replay: Replay | None
    gap: float

    @classmethod
    def of(
        cls,
        encoding: Encoding,
        source: Source,
        weights: np.ndarray,
        reservoir: Reservoir,
        replay: Replay | None,
        random: Random,
    ) -> "Mixture":
        index, gap = np.flatnonzero(weights), 0.0
        chunk = source if len(index) == len(weights) else source.take(index)
        has_past = replay is not None or len(index) < len(reservoir)
        if reservoir.has_dropped_rows or (has_past and len(index) >= _MIN_DRAWS // 2):
            gap = _gap(encoding, chunk, reservoir, replay, random)
        return cls(encoding, chunk, weights[index], reservoir, replay, gap)

    @property
    def _plain_gap(self) -> float:
        return max(0.0, self.gap - _NOVEL_ERRORS / len(self.weights) ** 0.5)

    @property
    def is_novel(self) -> bool:
        return self._plain_gap > _NOVEL_GAP

    @property
    def n_draws(self) -> int:
        per_row = _DRAWS_PER_ROW + _REPLAY_DRAWS * self.real_share * (1 - self._true_share)
        more = min(_MAX_NOVEL_DRAWS, _NOVEL_DRAWS * self._plain_gap) * self.is_novel
        return int(np.clip((per_row + more) * len(self.weights), _MIN_DRAWS, _MAX_DRAWS))

    @property
    def _true_share(self) -> float:
        return self.reservoir.total / (
            self.reservoir.total + (self.replay.weight if self.replay else 0)
        )

    @property
    def real_share(self) -> float:
        """How much the real rows count, beside the frozen model's samples."""
        share = self._true_share
        room = _DRIFT / (self._plain_gap + 1e-9) if self.gap else 0.0
        return min(1.0, _EAGERNESS * share, share + room)

    def draw(
        self, size: int, travel: float, usual_weight: float, random: Random
    ) -> tuple[Array, np.ndarray, Replay | None]:
        """Return rows as numbers, their weights, and the replay after steps of this total pace."""
        replay, parts, n_replayed = self.replay, [], 0
        if replay:
            replay = replace(replay, travel=replay.travel + travel)
            # Steps that go only part of the way need more real rows, to end where they should.
            share, reach = self.real_share, -math.expm1(-replay.travel)
            n_replayed = random.host.binomial(size, 1 - max(share, min(0.5, share / reach)))
        if size > n_replayed:
            rows, counts = self.reservoir.draw(size - n_replayed, random.host)
            parts.append((self.encoding.read(rows), counts))
        if replay and n_replayed:
            replay, numbers = replay.numbers(self.encoding, n_replayed, random)
            parts.append((numbers, np.ones(n_replayed)))
        if self.reservoir.has_dropped_rows:
            heaviness = min(1.0, float(self.weights.max()) / usual_weight)
            share = heaviness * min(0.5, _DRIFT / (self.gap + 1e-9))
            weights = self.weights * (size * share / (1 - share) / self.weights.sum())
            parts.append((self.encoding.read(self.chunk), weights))
        joined = Source.concat([Source(x) for x, _ in parts]).matrix
        return joined, np.concatenate([w for _, w in parts]), replay


def _gap(
    encoding: Encoding, chunk: Source, reservoir: Reservoir, replay: Replay | None, random: Random
) -> float:
    size = min(_COMPARED_ROWS, max(64, _COMPARED_CELLS // encoding.layer.full_size))
    index = np.sort(random.host.permutation(chunk.shape[0])[:size])
    if replay and replay.weight > reservoir.total / 3:
        past, counts = replay.numbers(encoding, size, random)[1], np.ones(size)
    else:
        rows, counts = reservoir.draw(size, random.host)
        past = encoding.read(rows)
    new, old = (
        encoding.layer.unpacked(dense(encoding.rows(numbers, Place(), smooth=True).v))
        for numbers in (encoding.read(chunk.take(index)), past)
    )
    weights = (counts / counts.sum()).astype(old.dtype)
    mean = weights @ old
    variance = np.maximum(weights @ (old * old) - mean * mean, 0)
    return float(np.max(np.abs(new.mean(axis=0) - mean) / np.sqrt(variance + 0.02)))
