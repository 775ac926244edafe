"""How long a fit runs, and how large its batches are."""

import math
import time
from dataclasses import dataclass

from .dataset import Dataset

_FIRST_BATCH, _MAX_BATCH, _MAX_BATCH_CELLS = 256, 4096, 2**23
_GROWTH = 0.85
# A stream's length is unknown, so it starts as a very short fit would.
_STREAM_BATCH, _STREAM_GROWTH = 16, 0.06
# Steps keep their length for this share of a fit, and then shrink linearly to this share of it.
_HOLD, _FINAL_PACE = 0.3, 0.085


@dataclass(frozen=True)
class Schedule:
    """The course of one call of `fit`.

    Attributes
    ----------
    n_rows : float
        Rows to draw. Infinite if only the clock ends the fit.
    first_batch, max_batch : int
        The batch grows from one to the other.
    growth : float
        Rows added to the batch in a step.
    whole_set : bool
        Whether every batch is the whole set.
    started, max_time : float
        In seconds.
    may_stop : bool
        Whether the fit may end once it has converged.
    """

    n_rows: float
    first_batch: int
    max_batch: int
    growth: float
    whole_set: bool
    started: float
    max_time: float = math.inf
    may_stop: bool = False

    sees_all_rows = True

    def batch_size(self, rows_drawn: float) -> int:
        """Grow the batch by a fixed number of rows a step: long fits are limited by noise."""
        size = math.sqrt(self.first_batch**2 + 2 * self.growth * rows_drawn)
        return min(self.max_batch, self.first_batch + int(size - self.first_batch) // 8 * 8)

    def elapsed(self) -> float:
        return time.perf_counter() - self.started

    def progress(self, rows_done: float) -> float:
        return min(1.0, max(rows_done / self.n_rows, self.elapsed() / self.max_time))

    def pace(self, progress: float, n_steps: int) -> float:
        """Return the factor on step lengths. It falls as the fit nears its end."""
        return _FINAL_PACE + (1 - _FINAL_PACE) * min(1.0, (1 - progress) / (1 - _HOLD))


class StreamSchedule(Schedule):
    """One pass over a chunk, after which more data will follow."""

    sees_all_rows = False

    def pace(self, progress: float, n_steps: int) -> float:
        """A stream has no end, so its steps shrink slowly with its age."""
        return max(0.2, (1 + n_steps / 500) ** -0.5)


def _largest_batch(data: Dataset, n_hidden: int) -> int:
    return max(64, min(_MAX_BATCH, _MAX_BATCH_CELLS // max(data.units.size, n_hidden)))


def stream_schedule(
    data: Dataset, n_hidden: int, batch_size: int | str | None, started: float
) -> StreamSchedule:
    n, largest = data.pass_length, _largest_batch(data, n_hidden)
    if batch_size is None:
        first = last = min(largest, max(n, _FIRST_BATCH))
    elif isinstance(batch_size, str):
        first, last = _STREAM_BATCH, largest
    else:
        first = last = min(batch_size, max(n, largest))
    return StreamSchedule(float(n), first, last, _STREAM_GROWTH, batch_size is None, started)


def fit_schedule(
    data: Dataset,
    n_hidden: int,
    *,
    n_iter: int | str,
    batch_size: int | str | None,
    max_time: float | None,
    started: float,
    has_sparsity: bool,
) -> Schedule:
    n, largest = data.pass_length, _largest_batch(data, n_hidden)
    if not isinstance(n_iter, str):
        n_rows = float(n_iter * n)
    elif max_time is not None:
        n_rows = math.inf
    elif batch_size is None:
        n_rows = 300.0 * n
    else:
        n_rows = _auto_rows(data, n_hidden, has_sparsity)

    if batch_size is None:
        first = last = min(largest, max(n, _FIRST_BATCH))
    elif isinstance(batch_size, str):
        # An accelerator's step costs the same until its batch is in the thousands.
        first = 4 * _FIRST_BATCH if data.place.is_accelerator else _FIRST_BATCH
        first, last = min(int(max(8, min(first, n_rows / 200))), largest), largest
    else:
        first = last = min(batch_size, n)
        if isinstance(n_iter, str):  # large batches still need enough steps
            n_rows = max(n_rows, float(n * math.ceil(200 * first / n)))
    # A small set has little noise of its own, and gains more from many steps.
    growth = _GROWTH * min(1.0, max(0.18, n / 40_000))
    limit, may_stop = max_time or math.inf, isinstance(n_iter, str)
    return Schedule(n_rows, first, last, growth, batch_size is None, started, limit, may_stop)


def _auto_rows(data: Dataset, n_hidden: int, has_sparsity: bool) -> float:
    """More data supports a closer fit, but needs fewer passes. Large models get fewer rows."""
    n, n_weights = data.pass_length, data.units.size * n_hidden
    counted = max(n, 50)
    rows = min(650 * counted**0.7, max(1e5, min(2e6, 4e11 / n_weights)))
    if data.summary.is_grey:  # draws blur the rows, and a small model soon has all that is left
        rows = min(rows, max(10 * n, 900 * n_weights**0.5))
    # Missing cells slow the projections down, and a unit that is seldom on needs more rows.
    effort = (1.25 if data.has_missing else 1) * (2 if has_sparsity else 1)
    return float(n * max(2, math.ceil(effort * rows / counted)))
