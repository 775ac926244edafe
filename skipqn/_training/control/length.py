"""Decide how long a fit explores."""

import math
from typing import NamedTuple

from ..._inference.partition import LogPartition
from ..loop import Loop
from ..state import TrainingState
from .evaluator import Evaluator

SPACING, _MIN_STEPS = 1.6, 128
_GAIN, _PATIENCE = 0.055, 600
_MOVEMENT, _MOVEMENT_POWER, _MOST_MOVEMENT = 0.0085, 0.2, 0.035
_MANY_PASSES, _IDLE_MOVEMENT = 50, 0.035
_FEW_PASSES, _READING_STEPS = 3, 1200
_FIRST_ORDER_FACTOR = 2.5


class _Point(NamedTuple):
    state: TrainingState
    log_z: LogPartition


class Length:
    def __init__(self, held_out: Evaluator) -> None:
        self._held_out = held_out
        self._last: _Point | None = None
        self._fall = 0.0
        self.earned = math.inf

    def review(self, loop: Loop, state: TrainingState) -> None:
        if (log_z := loop.objective.log_z(state, loop.random)) is not None:
            point = _Point(state, log_z)
            if self._last is not None and state.n_steps >= _MIN_STEPS:
                self.earned = self._steps_earned(self._last, point, loop)
            self._last = point

    def _steps_earned(self, earlier: _Point, later: _Point, loop: Loop) -> float:
        objective = loop.objective
        level, change = self._held_out.change(earlier.state, later.state)
        scale = max(abs(level - later.log_z.value), objective.least_loss)
        errors = earlier.log_z.standard_error, later.log_z.standard_error
        rise = change.mean - later.log_z.value + earlier.log_z.value - self._fall
        self._fall = max(0.0, -rise)
        rise -= math.hypot(*errors, math.sqrt(change.variance / self._held_out.n_rows))
        gain = max(0.0, rise) / math.log2(SPACING) / scale / _GAIN
        n_rows, n_parameters = objective.data.effective_size, later.state.model.theta.shape[0]
        idle = min(_IDLE_MOVEMENT, n_parameters / (2 * n_rows * scale))
        passes = later.state.rows_drawn / n_rows
        idle *= min(1.0, passes / _MANY_PASSES) ** 2
        movement = (
            change.variance
            / 2
            / scale
            * (1 - objective.data.missing_share + objective.data.absent_share) ** 2
        )
        movement = min(_MOST_MOVEMENT, max(0.0, movement - idle)) / _MOVEMENT
        patience = _PATIENCE * (1 if loop.solver.is_second_order else _FIRST_ORDER_FACTOR)
        unread = min(_READING_STEPS, _FEW_PASSES * later.state.n_steps / passes)
        return max(unread, patience * max(gain, gain ** (1 / 3), movement**_MOVEMENT_POWER))
