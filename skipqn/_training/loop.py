"""The training loop that all trainers share."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

from .._arrays.namespace import Array
from .._arrays.random import Random
from .._inference.ensemble import Ensemble
from .._inference.enumeration import Enumeration
from .._inference.sampler import Chains
from .._model.rbm import RBM
from .completion import Completed, draw_states
from .dataset import BatchPart, Dataset, RowStream
from .preconditioner import EXACT_DAMPING, Preconditioner, noisy_damping
from .prior import Prior
from .schedule import Schedule
from .state import TrainingState
from .summary import Summary
from .trainer import Step, Trainer, trust_radius
from .upkeep import jumps_are_due, moments_are_due, with_jumps, with_new_moments

_MIN_CHAINS = 64
# Early steps are short. Long ones would open modes faster than chains can follow.
_WARM_UP_STEPS = 30
# The average spans about the last 1 / _AVERAGE_SPAN of the steps.
_AVERAGE_SPAN = 10


@dataclass(frozen=True)
class Report:
    """Where a fit stands after a step."""

    state: TrainingState
    rows_done: float
    batch_size: int
    progress: float


@dataclass(frozen=True)
class Problem:
    """What stays fixed during a run of the loop.

    Attributes
    ----------
    summary : Summary
        Of all rows so far, which in a stream are more than those of `data`.
    exact : bool
        Whether the model's expectations come from enumeration.
    """

    trainer: Trainer
    data: Dataset
    summary: Summary
    prior: Prior
    schedule: Schedule
    exact: bool


def is_deterministic(trainer: Trainer, data: Dataset, schedule: Schedule, exact: bool) -> bool:
    """Whether every step sees the penalised likelihood itself, with no noise."""
    is_whole = schedule.whole_set and schedule.sees_all_rows
    return exact and is_whole and not data.is_random and trainer.completion.is_exact


def train(problem: Problem, state: TrainingState, random: Random) -> Iterator[Report]:
    """Take steps until the schedule ends, and report after each."""
    trainer, data, schedule, exact = problem.trainer, problem.data, problem.schedule, problem.exact
    deterministic = is_deterministic(trainer, data, schedule, exact)
    averages = trainer.averages and not deterministic
    damping = EXACT_DAMPING if deterministic else noisy_damping(problem.summary)
    stream, rows_done, progress = RowStream(data, random.host), 0.0, 0.0
    precondition, radius = None, trust_radius(problem.summary)

    # A line search ends on the model that the next step starts from.
    @lru_cache(maxsize=2)
    def enumerate_(model: RBM) -> tuple[Ensemble, Array]:
        return Enumeration(model).ensemble()

    @lru_cache(maxsize=2)
    def complete(model: RBM) -> Completed:
        return trainer.completion(model, data.whole(), state.activity, random, score=True)[0]

    while progress < 1:
        size = schedule.batch_size(state.rows_drawn)
        batch, n_rows, share = _next_batch(data, stream, schedule, size, rows_done)
        if deterministic:
            completed, pace = complete(state.model), 1.0
        else:
            state, completed = _complete_noisily(problem, state, batch, n_rows, random)
            warmth = min(1.0, (state.n_steps + 3) / _WARM_UP_STEPS)
            pace = share * warmth * schedule.pace(progress, state.n_steps)

        rows = completed.blocks[0]
        if not exact:
            state = replace(state, chains=state.chains.resized(max(size, _MIN_CHAINS)))
            if trainer.keeps_chains and jumps_are_due(state, problem.summary):
                state = with_jumps(state, rows, random)
        if is_due := moments_are_due(state):
            state = with_new_moments(
                state, rows, random, uses_chains=not exact, whitens=trainer.is_second_order
            )
        if is_due or precondition is None:
            assert state.moments is not None
            precondition = Preconditioner(
                state.model, *state.moments, damping if trainer.is_second_order else None
            )

        sources = enumerate_ if exact else None, complete if deterministic else None
        state = trainer.advance(
            state, Step(completed, problem.prior, precondition, *sources, radius, pace, random)
        )
        rows_done += n_rows
        progress = 1.0 if state.converged and schedule.may_stop else schedule.progress(rows_done)
        state = replace(
            state,
            average=_average(state, progress) if averages else state.model,
            n_steps=state.n_steps + 1,
            rows_drawn=state.rows_drawn + n_rows,
        )
        if exact and progress == 1:  # later calls, and annealing, need chains to start from
            h = _exact_hidden_states(enumerate_(state.average)[0], random)
            state = replace(state, chains=Chains.from_hidden(state.average, h, random))
        yield Report(state, rows_done, n_rows, progress)


def _complete_noisily(
    problem: Problem, state: TrainingState, batch: Iterable[BatchPart], n_rows: int, random: Random
) -> tuple[TrainingState, Completed]:
    batch = draw_states(state.model, batch, random) if problem.data.is_random else batch
    completed, use = problem.trainer.completion(
        state.model, batch, state.activity, random, score=False
    )
    activity = state.activity + min(1.0, n_rows / 100) * (use - state.activity)
    return replace(state, activity=activity), completed


def _next_batch(
    data: Dataset, stream: RowStream, schedule: Schedule, size: int, rows_done: float
) -> tuple[Iterable[BatchPart], int, float]:
    """Return a batch, its number of rows, and the share of a full step that it earns."""
    if schedule.whole_set:
        return data.whole(), data.pass_length, 1.0
    wanted = size if not schedule.sees_all_rows or data.is_random else min(size, data.pass_length)
    n_rows = int(min(wanted, schedule.n_rows - rows_done))
    is_whole = n_rows >= len(data.index) and not data.is_random
    return data.whole() if is_whole else stream.take(n_rows), n_rows, n_rows / wanted


def _average(state: TrainingState, progress: float) -> RBM:
    """Move the average towards the iterate."""
    period = 4 if state.n_steps > 64 and progress < 1 else 1
    if state.n_steps % period:
        return state.average
    theta = state.model.theta - state.average.theta
    theta *= period * _AVERAGE_SPAN / (state.n_steps + _AVERAGE_SPAN)
    theta += state.average.theta
    return replace(state.model, theta=theta)


def _exact_hidden_states(ensemble: Ensemble, random: Random) -> Array:
    xp = random.place.xp
    index = random.choice(xp.concat([block.weights for block in ensemble.blocks]), _MIN_CHAINS)
    return random.bernoulli(
        xp.take(xp.concat([block.h for block in ensemble.blocks]), index, axis=0)
    )
