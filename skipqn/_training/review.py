"""Measurements at growing intervals of a fit: of its gain, of the best α, and of its chains."""

import math
from typing import NamedTuple

from .._arrays.random import Random
from .._inference.partition import LogPartition
from .alpha import AlphaTuner
from .loop import Loop
from .probe import Probe
from .problem import Problem
from .state import TrainingState
from .supervision import LabelProbe
from .tuning import with_tuned_chains

_FIRST_REVIEW, _SPACING, _MIN_STEPS = 32, 1.6, 128
# A fit earns _PATIENCE steps if twice its steps would gain this share of the log-likelihood.
# A small gain earns more than its proportion, since it may be the end of a plateau.
_GAIN, _PATIENCE = 0.055, 600
# It earns as many if, between reviews, it moved by a KL divergence of this share. Much of that is
# noise, which more steps only average out, so the steps grow as a small power of it, up to a bound.
_MOVEMENT, _MOVEMENT_POWER, _MOST_MOVEMENT = 0.0085, 0.2, 0.035
# After this many passes, a movement of this share is within the noise of the rows themselves.
# But that noise is at most half a nat for each parameter, shared among the rows.
_MANY_PASSES, _IDLE_MOVEMENT = 50, 0.035
# A large set has more to tell until it has had a few passes, for which it may take so many steps.
_FEW_PASSES, _READING_STEPS = 3, 1200
# Gradient steps gain and move less than Newton's, for the same distance from the optimum.
_FIRST_ORDER_FACTOR = 2.5
# To gain so many times that bound, and the last review's movement, is to leave a plateau.
_LEAP = 3


class _Point(NamedTuple):
    state: TrainingState
    log_z: LogPartition


class Review:
    """Decides how long a fit explores, and revises its settings.

    Parameters
    ----------
    probe : Probe
    alpha : AlphaTuner or None
    labels : LabelProbe or None
    """

    def __init__(self, probe: Probe, alpha: AlphaTuner | None, labels: LabelProbe | None) -> None:
        self._probe, self.alpha, self._labels = probe, alpha, labels
        self._next = float(_FIRST_REVIEW)
        self._last: _Point | None = None
        self._earned, self._fall, self._leap = math.inf, 0.0, math.inf

    def is_due(self, state: TrainingState) -> bool:
        return state.n_steps >= self._next

    @property
    def last_step(self) -> float:
        """The step at which exploring stops paying, or infinity until a review has foreseen it."""
        return self._earned if self._earned < self._next else math.inf

    def run(self, loop: Loop, state: TrainingState) -> TrainingState:
        """Measure, and return the state with its settings revised."""
        self._next *= _SPACING
        if (log_z := loop.problem.quick_log_z(state, loop.random)) is not None:
            point = _Point(state, log_z)
            if self._last is not None and state.n_steps >= _MIN_STEPS:
                self._earned = self._steps_earned(self._last, point, loop.problem)
            self._last = point
        if self.alpha:
            state = state.with_prior(alpha=self.alpha.best(state))
        if self._labels:
            state = self._labels.revised(state)
        return with_tuned_chains(loop.problem, state, loop.random)

    def reopen_if_gained(self, problem: Problem, settled: TrainingState) -> bool:
        """Start reviewing afresh, if settling has carried the model off a plateau.

        That shows on the rows of `problem`, which it has always trained on. The others are new to
        it, and it needs some steps to forget them again.
        """
        if self._last is None or settled.is_stationary:
            return False
        change = Probe(problem, problem.data).change(self._last.state, settled)
        log_z = problem.quick_log_z(settled, Random(settled.model.place, 0))
        if log_z is None or change.mean - log_z.value + self._last.log_z.value < self._leap:
            return False
        self._next, self._last = settled.n_steps * _SPACING**0.5, None
        self._earned, self._fall, self._leap = math.inf, 0.0, math.inf
        return True

    def _steps_earned(self, earlier: _Point, later: _Point, problem: Problem) -> float:
        """Return how long to explore, from the change in the held-out rows' scores."""
        change = self._probe.change(earlier.state, later.state)
        scale = max(abs(change.level - later.log_z.value), problem.least_loss)
        self._leap = _LEAP * max(_MOST_MOVEMENT * scale, change.variance / 2)
        errors = earlier.log_z.standard_error, later.log_z.standard_error
        # Recovering from a fall, as when a stray mode has come and gone, is no gain.
        rise = change.mean - later.log_z.value + earlier.log_z.value - self._fall
        self._fall = max(0.0, -rise)
        rise -= math.hypot(*errors, math.sqrt(change.variance / self._probe.n_rows))
        gain = max(0.0, rise) / math.log2(_SPACING) / scale / _GAIN
        n_rows, n_parameters = problem.data.effective_size, later.state.model.theta.shape[0]
        idle = min(_IDLE_MOVEMENT, n_parameters / (2 * n_rows * scale))
        passes = later.state.rows_drawn / n_rows
        idle *= min(1.0, passes / _MANY_PASSES) ** 2
        # Drawn cells show the movement of pairs that no row has.
        movement = change.variance / 2 / scale * (1 - problem.drawn_share) ** 2
        movement = min(_MOST_MOVEMENT, max(0.0, movement - idle)) / _MOVEMENT
        patience = _PATIENCE * (1 if problem.trainer.is_second_order else _FIRST_ORDER_FACTOR)
        unread = min(_READING_STEPS, _FEW_PASSES * later.state.n_steps / passes)
        return max(unread, patience * max(gain, gain ** (1 / 3), movement**_MOVEMENT_POWER))
