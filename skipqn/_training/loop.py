"""The step that all trainers share: a batch, the chains, the preconditioner and an average."""

from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

from .._arrays.namespace import Array, Place
from .._arrays.random import Random
from .._arrays.sparse import dense
from .._inference.ensemble import WeightedStates
from .._inference.jumps import jump
from .._inference.sampler import Chains
from .._model.rbm import RBM
from .completion import BANK_SIZE, Completed
from .dataset import RowQueue
from .moments import LayerMoments
from .preconditioner import EXACT_DAMPING, HIDDEN_DAMPING, Kronecker, Preconditioner
from .problem import Problem
from .state import TrainingState
from .supervision import Contrast, LabelledRows
from .trainer import ExactStep

MIN_CHAINS = 64
# Early steps are short. Long ones would open modes faster than chains can follow.
_WARM_UP_STEPS = 30
# The average spans about the last 1 / _AVERAGE_SPAN of the steps.
_AVERAGE_SPAN = 14
_JUMPING_SHARE, _MAX_JUMPING = 0.35, 256
# Jumps aim at so many rows, as far as the cells allow, and at a quarter as many chains.
_CENTRES, _LEAST_CENTRES, _CENTRE_CELLS = 256, 64, 2**20
# Jumps are offered often while their best recent acceptance is above _FAIR_CHANCE. Chains that are
# caught in a runaway mode refuse them too, so one bad round must not end the offers.
_FAIR_CHANCE, _CHANCE_DECAY = 0.015, 0.87
_MAX_MOMENT_ROWS, _MAX_MOMENT_CELLS = 512, 2**23


class Loop:
    """Takes steps on one problem. It can take over the preconditioner of a `previous` loop."""

    def __init__(self, problem: Problem, random: Random, previous: "Loop | None" = None) -> None:
        self.problem, self.random = problem, random
        self._queue = RowQueue(problem.data, random.host)
        self.labelled = problem.labels.rows_of(problem.data) if problem.labels else None
        self._labelled_queue = self.labelled and RowQueue(self.labelled, random.host)
        self._precondition: Callable[[Array], Array] | None = (
            previous._precondition if previous else None
        )
        # A line search ends on the model that the next step starts from.
        enumeration = problem.enumeration
        self._enumerate = lru_cache(2)(enumeration.ensemble) if enumeration else None
        self._complete = lru_cache(2)(
            lambda model: problem.trainer.completion(
                model, problem.data.whole(), None, random, score=True
            )
        )

    def step(self, state: TrainingState, n_rows: int, n_chains: int, pace: float) -> TrainingState:
        """Return the state after a step on `n_rows` rows."""
        if self.problem.is_deterministic:
            state = self._exact_step(state)
        else:
            state = self._noisy_step(state, n_rows, max(n_chains, MIN_CHAINS), pace)
        averages = self.problem.trainer.averages and not self.problem.is_deterministic
        return replace(
            state,
            average=_average(state) if averages else state.model,
            n_steps=state.n_steps + 1,
            rows_drawn=state.rows_drawn + n_rows,
        )

    def _exact_step(self, state: TrainingState) -> TrainingState:
        assert self._enumerate is not None
        completed = self._complete(state.model)
        state, precondition = self._preconditioned(state, completed.blocks[0])
        step = ExactStep(completed, state.prior, precondition, self._enumerate, self._complete)
        return self.problem.trainer.exact_step(state, step)

    def _noisy_step(
        self, state: TrainingState, n_rows: int, n_chains: int, pace: float
    ) -> TrainingState:
        trainer, data = self.problem.trainer, self.problem.data
        is_whole = self.problem.whole_set or (n_rows >= len(data.index) and not data.is_random)
        positions = None if is_whole else self._queue.take(n_rows)
        if self._enumerate and data.missing_share:
            state = replace(state, chains=self.exact_chains(state.model))
        completed, kind_of_step = self.problem.complete(state, positions, self.random)
        completed = self._with_labels(state, completed, n_chains)
        activity = state.activity + min(1.0, n_rows / 100) * (completed.activity - state.activity)
        state = replace(state, activity=activity, n_sweeps=trainer.n_sweeps or state.n_sweeps)
        if self.problem.has_chains:
            state = replace(state, chains=state.chains.resized(n_chains))
            period = 2 if state.jump_chance > _FAIR_CHANCE else 24
            if trainer.keeps_chains and state.n_steps % period == 0:
                state = _with_jumps(state, completed, self.random)
        state, precondition = self._preconditioned(state, completed.blocks[0])
        pace *= min(1.0, (state.n_steps + 3) / _WARM_UP_STEPS)
        prior = self.problem.prior(state)
        step = kind_of_step(completed, prior, precondition, self._enumerate, pace, self.random)
        return trainer.noisy_step(state, step)

    def _with_labels(self, state: TrainingState, completed: Completed, n_rows: int) -> Completed:
        """Add the labels' term, from a batch of its own: labelled rows may be few."""
        if not (self.problem.labels and self.labelled and self._labelled_queue):
            return completed
        positions = self._labelled_queue.take(min(n_rows, self.labelled.pass_length))
        part = next(self.labelled.batch(positions))
        part = part._replace(weights=part.weights / state.model.place.xp.sum(part.weights))
        rows = LabelledRows.of(self.problem.labels.unit, self.labelled, part, state, self.random)
        contrast = Contrast(state.model, rows, state.label_weight, self.random)
        return replace(
            completed, mean=completed.mean + contrast.gradient, label_curvature=contrast.curvature
        )

    def exact_chains(self, model: RBM) -> Chains:
        """Draw chains by enumeration."""
        enumeration = self.problem.enumeration
        assert enumeration is not None and self._enumerate is not None
        weights = model.place.xp.concat([b.weights for b in self._enumerate(model)[0].blocks])
        return Chains(*enumeration.draw(model, self.random.choice(weights, BANK_SIZE), self.random))

    def _preconditioned(
        self, state: TrainingState, rows: WeightedStates
    ) -> tuple[TrainingState, Callable[[Array], Array]]:
        """Now and then, update the moments and the preconditioner."""
        period = 4 if state.n_steps < 16 else 12 if state.n_steps < 128 else 48
        if self._precondition is None or state.n_steps % period == 0:
            rows = self._mixed(state, rows)
            moments = LayerMoments.after(state.moments, rows, self.random)
            state = replace(state, moments=moments)
            is_second_order = self.problem.trainer.is_second_order
            self._precondition = (
                self.whitening(state, rows)
                if is_second_order
                else Kronecker.centring(state.model, moments)
            )
        return state, self._precondition

    def whitening(self, state: TrainingState, rows: WeightedStates | None = None) -> Preconditioner:
        """Return a second-order preconditioner, whichever the trainer uses."""
        rows = rows or WeightedStates.of(state.average, state.chains.v)
        assert state.moments is not None
        noisy = self.problem.damping(state.prior), HIDDEN_DAMPING
        damping = EXACT_DAMPING if self.problem.is_deterministic else noisy
        return Preconditioner(rows, state.moments, damping, self.random)

    def _mixed(self, state: TrainingState, rows: WeightedStates) -> WeightedStates:
        """Return some of the rows together with some states of the model."""
        model, place = state.model, state.model.place
        rows = rows.head(
            min(2 * _MAX_MOMENT_ROWS, max(256, _MAX_MOMENT_CELLS // model.visible.size))
        )
        if not (self._enumerate or self.problem.has_chains):
            return replace(rows, given=dense(rows.v))
        chains = self.exact_chains(model) if self._enumerate else state.chains
        v = _window(chains.v, _MAX_MOMENT_ROWS, self.random)
        weights = place.xp.concat([rows.weights, place.full(v.shape[0], 1 / v.shape[0])]) / 2
        return WeightedStates.of(model, place.xp.concat([rows.v, v]), weights)


def _window(rows: Array, size: int, random: Random) -> Array:
    """Return at most `size` consecutive rows, from a random start and wrapping round."""
    place, n_rows = Place.of(rows), rows.shape[0]
    if n_rows <= size:
        return rows
    start = int(random.host.integers(n_rows))
    return place.xp.take(rows, place.arange(start, start + size) % n_rows, axis=0)


def _with_jumps(state: TrainingState, data: Completed, random: Random) -> TrainingState:
    """Offer a few chains a jump to the neighbourhood of a data row or of another chain."""
    model, chains = state.model, state.chains
    n = min(_MAX_JUMPING, round(_JUMPING_SHARE * len(chains)))
    size = min(_CENTRES, max(_LEAST_CENTRES, _CENTRE_CELLS // model.visible.size))
    near_rows = model.hidden.draw(_window(data.blocks[0].field, size, random), random)
    centres = model.place.xp.concat([near_rows, _window(chains[n:].h, size // 4, random)])
    moved, chance = jump(model, chains[:n], centres, random)
    chance = 1.0 if random.place.is_accelerator else float(chance)  # reading it would wait
    chance = max(chance, _CHANCE_DECAY * state.jump_chance)
    return replace(state, chains=chains[n:] + moved, jump_chance=chance)


def _average(state: TrainingState) -> RBM:
    """Move the average towards the iterate."""
    age = state.n_steps - state.fresh_from
    period = 4 if age > 64 else 1
    if age % period:
        return state.average
    theta = state.model.theta - state.average.theta
    theta *= period * _AVERAGE_SPAN / (age + _AVERAGE_SPAN)
    theta += state.average.theta
    return state.model.with_theta(theta)
