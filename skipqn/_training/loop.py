"""The step that all solvers share: a batch, the preconditioner, and an average of iterates."""

from collections.abc import Callable

from .._arrays.namespace import Array
from .._arrays.random import Random
from .._inference.ensemble import WeightedStates
from .._model.rbm import RBM
from .dataset import RowQueue
from .objectives.enumerated import ExactProjection
from .objectives.objective import Objective, Projection
from .solvers.moments import LayerMoments
from .solvers.preconditioner import Corrected, Kronecker
from .solvers.solver import Solver
from .state import TrainingState

MIN_CHAINS = 64
# Early steps are short. Long ones would open modes faster than chains can follow.
_WARM_UP_STEPS = 30
# The average spans about the last 1 / _AVERAGE_SPAN of the steps.
_AVERAGE_SPAN = 14


class Loop:
    """Takes steps on one objective. It can take over the preconditioner of a `previous` loop."""

    def __init__(
        self, objective: Objective, solver: Solver, random: Random, previous: "Loop | None" = None
    ) -> None:
        self.objective = objective
        self.solver = solver
        self.random = random
        self._queue = RowQueue(objective.data, random.host)
        self._precondition: Callable[[Array], Array] | None = None
        if previous is not None:
            self._precondition = previous._precondition

    @property
    def averages(self) -> bool:
        """Whether the fitted model is an average of noisy iterates."""
        return self.solver.averages and not self.objective.is_exact

    def step(self, state: TrainingState, n_rows: int, n_chains: int, pace: float) -> TrainingState:
        """Return the state after a step on `n_rows` rows. `pace` is a factor on its length."""
        objective, data = self.objective, self.objective.data
        takes_all = objective.whole_set or (n_rows >= len(data.index) and not data.is_random)
        positions = None if takes_all else self._queue.take(n_rows)
        state, problem = objective.project(state, positions, max(n_chains, MIN_CHAINS), self.random)
        activity = state.activity + min(1.0, n_rows / 100) * (
            problem.rows.activity - state.activity
        )
        state, precondition = self._preconditioned(state._replace(activity=activity), problem)
        if isinstance(problem, ExactProjection):
            state = self.solver.exact_step(state, problem, precondition)
        else:
            pace *= min(1.0, (state.n_steps + 3) / _WARM_UP_STEPS)
            state = self.solver.noisy_step(state, problem, precondition, pace)
        return state._replace(
            average=_average(state) if self.averages else state.model,
            n_steps=state.n_steps + 1,
            rows_drawn=state.rows_drawn + n_rows,
        )

    def _preconditioned(
        self, state: TrainingState, problem: Projection
    ) -> tuple[TrainingState, Callable[[Array], Array]]:
        """Update the moments and the preconditioner, less often as the model slows down."""
        period = 4 if state.n_steps < 16 else 16 if state.n_steps < 128 else 48
        if self._precondition is None or state.n_steps % period == 0:
            states = self.objective.typical_states(state, problem.rows.blocks[0], self.random)
            moments = LayerMoments.after(state.moments, states, self.random)
            state = state._replace(moments=moments)
            if self.solver.is_second_order:
                self._precondition = self.whitening(state, states)
            else:
                self._precondition = Kronecker.centring(state.model.coupling, moments)
        return state, self._precondition

    def whitening(self, state: TrainingState, states: WeightedStates) -> Callable[[Array], Array]:
        """Return a second-order preconditioner, whichever the solver uses."""
        assert state.moments is not None
        kronecker = Kronecker.whitening(
            state.model, state.moments, self.objective.damping(state.prior)
        )
        is_clustered = self.objective.is_clustered(state)
        return Corrected(kronecker, states, self.random) if is_clustered else kronecker


def _average(state: TrainingState) -> RBM:
    """Move the average towards the iterate. A long average can skip most iterates."""
    age = state.n_steps - state.averaged_from
    period = 4 if age > 64 else 1
    if age % period:
        return state.average
    theta = state.model.theta - state.average.theta
    theta *= period * _AVERAGE_SPAN / (age + _AVERAGE_SPAN)
    theta += state.average.theta
    return state.model.with_theta(theta)
