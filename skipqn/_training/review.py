"""Measurements at growing intervals of a fit: of its gain, of the best α, and of its chains."""

import math
from dataclasses import replace
from typing import NamedTuple

from .._arrays.random import Random
from .._inference.analysis import Analysis
from .._inference.enumeration import Enumeration
from .._inference.partition import LogPartition, anneal_both_ways
from .._inference.regions import N_CHAINS, Regions
from .._inference.sampler import choose_sampler
from .._inference.sampling import similarity
from .loop import Loop
from .probe import Probe
from .state import TrainingState
from .supervision import LabelProbe

_FIRST_REVIEW, _SPACING, _MIN_STEPS = 32, 1.6, 80
# A fit earns _PATIENCE steps if twice its steps would gain this share of the log-likelihood.
_GAIN, _PATIENCE = 0.04, 600
# It earns as many if, between reviews, it moved by a KL divergence of this share. Much of that is
# noise, which more steps only average out, so the steps grow as a small power of it.
_MOVEMENT, _MOVEMENT_POWER = 0.0085, 0.2
# After this many passes, a movement of this share is within the noise of the rows themselves.
_MANY_PASSES, _IDLE_MOVEMENT = 50, 0.035
# log Z is exact up to this many cells, and else annealed through so many temperatures for a step.
_EXACT_CELLS, _TEMPERATURES, _MIN_STEPS_TO_ANNEAL = 2**25, 0.08, 80
# A step gets one more sweep for each of these that the chains' memory, over four sweeps, exceeds.
_MEMORIES = 0.3, 0.7
# Scant rows each have a Z of their own, which the probe accounts for.
_PART_OF_THE_PROBE = LogPartition(0.0, 0.0, "exact", 0.0, 0.0)


class _Point(NamedTuple):
    state: TrainingState
    log_z: LogPartition


class Review:
    """Decides whether a fit has stalled, and revises its settings.

    Parameters
    ----------
    probe : Probe
    guess : float or None
        The first guess at α, if α is to be measured.
    labels : LabelProbe or None
    """

    def __init__(self, probe: Probe, guess: float | None, labels: LabelProbe | None) -> None:
        self._labels = labels
        self._probe, self._guess, self._next = probe, guess, float(_FIRST_REVIEW)
        self._last: _Point | None = None
        self._earned = math.inf

    def is_due(self, state: TrainingState) -> bool:
        return state.n_steps >= self._next

    @property
    def last_step(self) -> float:
        """The step at which exploring stops paying, or infinity until a review has foreseen it."""
        return self._earned if self._earned < self._next else math.inf

    def run(self, loop: Loop, state: TrainingState) -> TrainingState:
        """Measure, and return the state with its settings revised."""
        self._next *= _SPACING
        log_z = _PART_OF_THE_PROBE if loop.problem.data.is_scant else _log_z(state, loop.random)
        if log_z is not None:
            point = _Point(state, log_z)
            if self._last is not None and state.n_steps >= _MIN_STEPS:
                passes = state.rows_drawn / loop.problem.data.effective_size
                self._earned = self._steps_earned(self._last, point, passes)
            self._last = point
        if self._guess is not None:
            state = state.with_prior(
                alpha=self._probe.best_alpha(loop, state, self._guess, self._labels)
            )
        if self._labels and loop.problem.labels:
            tuned = self._labels.revised(state)
            weight = (tuned if loop.problem.labels.tunes_weight else state).label_weight
            state = replace(tuned, label_weight=weight)
        if loop.problem.has_chains and loop.problem.trainer.keeps_chains:
            state = _with_tuned_chains(state, loop.random)
        return state

    def _steps_earned(self, earlier: _Point, later: _Point, passes: float) -> float:
        """Return how long to explore, from the change in the held-out rows' scores."""
        change = self._probe.change(earlier.state, later.state)
        scale = max(abs(change.level - later.log_z.value), _density_scale(later.state), 0.5)
        errors = earlier.log_z.standard_error, later.log_z.standard_error
        rise = change.mean - later.log_z.value + earlier.log_z.value
        rise -= math.hypot(*errors, math.sqrt(change.variance / self._probe.n_rows))
        gain = max(0.0, rise) / math.log2(_SPACING) / scale / _GAIN
        idle = _IDLE_MOVEMENT * min(1.0, passes / _MANY_PASSES) ** 2
        movement = max(0.0, change.variance / 2 / scale - idle) / _MOVEMENT
        return _PATIENCE * max(gain, gain**0.5, movement**_MOVEMENT_POWER)


def _density_scale(state: TrainingState) -> float:
    """A density can be near 0 however good it is, so each real-valued unit counts as a nat."""
    visible = state.model.visible
    return visible.n_units if visible.counts is None else 0.0


def _log_z(state: TrainingState, random: Random) -> LogPartition | None:
    model = state.average
    if Enumeration(model.visible, model.hidden).n_cells <= _EXACT_CELLS:
        return Analysis(model.at(model.place.double), state.chains.h, 0).exact_log_z
    if state.n_steps < _MIN_STEPS_TO_ANNEAL:
        return None
    regions = Regions.explore(model, state.chains[:192].h, random)
    return anneal_both_ways(regions, N_CHAINS, round(_TEMPERATURES * state.n_steps) + 4, random)


def _with_tuned_chains(state: TrainingState, random: Random) -> TrainingState:
    model, chains = state.model, state.chains[:256]
    sampler = choose_sampler(model, chains, random)
    later = sampler.run(model, chains, 4, random).chains
    memory = similarity(model.hidden_mean(chains.v), model.hidden_mean(later.v))
    # On an accelerator, sweeps are a small part of a step.
    n_more = sum(memory > level or model.place.is_accelerator for level in _MEMORIES)
    return replace(state, sampler=sampler, n_sweeps=1 + n_more)
