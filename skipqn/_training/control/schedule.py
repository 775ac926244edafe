"""How much work a fit may do, and how its batches and steps change along the way."""

import math
import time
from dataclasses import dataclass

from ..objectives.objective import Objective

# Steps keep their length for this share of a fit, and then shrink linearly to this share of it.
HOLD, _FINAL_PACE = 0.4, 0.03
_STREAM_BATCH = 48
# A fit's first batch is this share of its rows, within bounds.
_BATCH_SHARE, LEAST_BATCH, _FIRST_BATCH = 0.08, 64, 256
_MAX_BATCH, _MAX_BATCH_CELLS = 4096, 2**23
# A batch grows with the square root of the steps, counted from so many before the first.
_GROWTH_STEPS = 150


@dataclass(frozen=True)
class Batches:
    """Batch sizes, which grow from `first` to `last`: long fits are limited by noise."""

    first: int
    last: int

    @classmethod
    def for_fit(
        cls, objective: Objective, batch_size: int | str | None, n_rows: float
    ) -> "Batches":
        """Choose for a fit that will draw `n_rows`, so that they give at least 200 steps."""
        pass_length, largest = objective.data.pass_length, _largest_batch(objective)
        if batch_size is None:  # this is only the number of chains
            return cls.fixed(min(largest, max(pass_length, 256)))
        if not isinstance(batch_size, str):
            return cls.fixed(min(batch_size, pass_length))
        if objective.data.place.is_accelerator:  # a step costs the same until it has thousands
            first = largest
        else:
            suited = max(LEAST_BATCH, _BATCH_SHARE * pass_length) / objective.row_cost
            first = min(largest, int(min(suited, _FIRST_BATCH / objective.row_cost)))
        return cls(max(16, int(min(first, n_rows / 200))), largest)

    @classmethod
    def for_stream(cls, width: int, batch_size: int | str | None, n_rows: int) -> "Batches":
        """A stream's length is unknown, so it starts as a short fit would."""
        largest = max(64, min(_MAX_BATCH, _MAX_BATCH_CELLS // width))
        if isinstance(batch_size, str):
            return cls(_STREAM_BATCH, largest)
        return cls.fixed(min(batch_size or n_rows, largest))

    @classmethod
    def fixed(cls, size: int) -> "Batches":
        return cls(size, size)

    def size(self, n_steps: int) -> int:
        more = min(self.first, _FIRST_BATCH) * (math.sqrt(1 + n_steps / _GROWTH_STEPS) - 1)
        return min(self.last, self.first + int(more) // 8 * 8)


def _largest_batch(objective: Objective) -> int:
    width = max(objective.data.visible.size, objective.hidden.size)
    return int(max(64, min(_MAX_BATCH, _MAX_BATCH_CELLS // width)) / objective.row_cost)


@dataclass(frozen=True)
class Budget:
    """The limits of one call. It ends at the first that it reaches.

    Attributes
    ----------
    started, max_time : float
        In seconds.
    """

    started: float
    n_rows: float = math.inf
    n_steps: float = math.inf
    max_time: float = math.inf

    def elapsed(self) -> float:
        return time.perf_counter() - self.started

    def allows(self, times: float, *, since: float) -> bool:
        """Whether there is time to repeat, so many times, the work since that elapsed time."""
        now = self.elapsed()
        return now + times * (now - since) <= self.max_time

    def progress(self, n_rows: float, n_steps: int) -> float:
        return min(
            1.0, max(n_rows / self.n_rows, n_steps / self.n_steps, self.elapsed() / self.max_time)
        )


def pace(progress: float) -> float:
    """Return the factor on step lengths, which falls as a fit nears its end."""
    return _FINAL_PACE + (1 - _FINAL_PACE) * min(1.0, (1 - progress) / (1 - HOLD))


def stream_pace(n_steps: int) -> float:
    return max(0.2, (1 + n_steps / 500) ** -0.5)
