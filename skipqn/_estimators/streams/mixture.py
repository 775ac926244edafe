"""The rows that one call of `partial_fit` trains on: the chunk, and a stand-in for the past."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..._arrays.namespace import Array, Place
from ..._arrays.random import Random
from ..._arrays.sparse import dense
from ..._tables.cells.source import Source
from .replay import Replay
from .stream import Stream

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
_MAX_BOOST = 20
_COMPARED_ROWS, _COMPARED_CELLS = 512, 2**22


@dataclass(frozen=True, eq=False)
class Mixture:
    """A chunk, and the stream that it has been added to.

    Attributes
    ----------
    weights : ndarray of shape (n_rows,)
        The chunk's, which are all positive.
    gap : float
        The largest gap between a mean of the chunk and that of the past, in standard deviations.
        It is 0 where it was not measured.
    """

    stream: Stream
    chunk: Source
    weights: np.ndarray
    gap: float

    @classmethod
    def of(cls, stream: Stream, source: Source, weights: np.ndarray, random: Random) -> "Mixture":
        index = np.flatnonzero(weights)
        chunk = source if len(index) == len(weights) else source.take(index)
        has_past = stream.replay is not None or len(index) < len(stream.reservoir)
        is_measured = stream.reservoir.has_dropped_rows or (
            has_past and len(index) >= _MIN_DRAWS // 2
        )
        return cls(
            stream, chunk, weights[index], _gap(stream, chunk, random) if is_measured else 0.0
        )

    @property
    def _plain_gap(self) -> float:
        """The part of the gap that chance cannot explain."""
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
        return self.stream.reservoir.total / self.stream.total

    @property
    def real_share(self) -> float:
        """How much the real rows count, beside the frozen model's samples."""
        share = self._true_share
        room = _DRIFT / (self._plain_gap + 1e-9) if self.gap else 0.0
        return min(1.0, _MAX_BOOST * share, share + room)

    def draw(
        self, size: int, travel: float, random: Random
    ) -> tuple[Array, np.ndarray, Replay | None]:
        """Return rows as numbers, their weights, and the replay after steps of this total pace."""
        encoding, reservoir, replay = (
            self.stream.encoding,
            self.stream.reservoir,
            self.stream.replay,
        )
        parts = []
        n_replayed = 0
        if replay:
            replay = replace(replay, travel=replay.travel + travel)
            # Steps that go only part of the way need more real rows, to end where they should.
            share = self.real_share
            reach = -math.expm1(-replay.travel)
            n_replayed = random.host.binomial(size, 1 - max(share, min(0.5, share / reach)))
        if size > n_replayed:
            rows, counts = reservoir.draw(size - n_replayed, random.host)
            parts.append((encoding.read(rows), counts))
        if replay and n_replayed:
            replay, numbers = replay.numbers(encoding, n_replayed, random)
            parts.append((numbers, np.ones(n_replayed)))
        if reservoir.has_dropped_rows:  # it may have kept none of the chunk
            heaviness = min(1.0, float(self.weights.max()) / self.stream.scale.usual_count)
            share = heaviness * min(0.5, _DRIFT / (self.gap + 1e-9))
            weights = self.weights * (size * share / (1 - share) / self.weights.sum())
            parts.append((encoding.read(self.chunk), weights))
        joined = Source.concat([Source(x) for x, _ in parts]).matrix
        return joined, np.concatenate([w for _, w in parts]), replay


def _gap(stream: Stream, chunk: Source, random: Random) -> float:
    encoding, reservoir, replay = stream.encoding, stream.reservoir, stream.replay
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
