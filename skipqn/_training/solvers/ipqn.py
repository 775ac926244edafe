"""Iterative projection, with sub-training by Newton's method."""

from collections.abc import Callable
from dataclasses import dataclass

from ..._arrays.functions import at_least, at_most, inner
from ..._arrays.namespace import Array
from ..._inference.ensemble import Ensemble
from ..._model.rbm import RBM
from ..objectives.enumerated import ExactProjection
from ..objectives.objective import ENUMERATED, Projection
from ..state import TrainingState
from . import cg
from .search import backtrack, quasi_newton
from .solver import Precondition, Solver, length_for, trusted_length

# Over-relaxation grows while the slope after a step is above -_OVERSHOOT times the slope before.
_FIRST_RELAXATION, _MIN_RELAXATION, _OVERSHOOT = 1.4, 0.02, 0.57
_ADAPTATION = 0.2
_N_SECANTS = 10


@dataclass(frozen=True)
class IPQN(Solver):
    """Minimise log Z(Θ) - ⟨Θ, T̄⟩ + penalty, whose Hessian is the Fisher matrix."""

    max_sub_iter: int
    max_cg_iter: int | None
    tol: float
    unit_step: bool

    @property
    def averages(self) -> bool:
        return not self.unit_step

    @property
    def _takes_one_step(self) -> bool:
        return self.max_sub_iter == 1 and not self.unit_step

    def noisy_step(
        self, state: TrainingState, problem: Projection, precondition: Precondition, pace: float
    ) -> TrainingState:
        if self._takes_one_step:
            return self._relaxed(state, problem, precondition, pace)

        def move(model: RBM, newton: cg.Newton) -> RBM:
            length = pace * trusted_length(problem, newton, 1.0, problem.trust.radius)
            return model.moved(length * newton.step)

        return self._sub_train(state, problem, precondition, move)

    def exact_step(
        self, state: TrainingState, problem: ExactProjection, precondition: Precondition
    ) -> TrainingState:
        if self._takes_one_step:
            return self._accelerated(state, problem, precondition)

        def move(model: RBM, newton: cg.Newton) -> RBM:
            return backtrack(problem.value, model, newton.step, float(newton.gain))[0]

        return self._sub_train(state, problem, precondition, move)

    def _newton(
        self, problem: Projection, model: RBM, ensemble: Ensemble, precondition: Precondition
    ) -> Callable[[Array], cg.Newton]:
        """Return the function that turns a gradient into a damped Newton step."""
        trust = problem.trust
        n_iter = self.max_cg_iter or trust.n_cg_iter
        damping = trust.damping
        if self.unit_step:  # nothing else holds such a step back, and with less it diverges
            damping = 4 * max(damping, ENUMERATED.damping)
        curvature = problem.curvature(model, ensemble.head(trust.n_states if n_iter == 1 else None))
        return lambda g: cg.solve(g, curvature, precondition, damping, n_iter, self.tol)

    def _sub_train(
        self,
        state: TrainingState,
        problem: Projection,
        precondition: Precondition,
        move: Callable[[RBM, cg.Newton], RBM],
    ) -> TrainingState:
        """Take several Newton steps on one completed batch."""
        start = state.model
        for iteration in range(self.max_sub_iter):
            state, ensemble = problem.expect(state)
            model = state.model
            solve = self._newton(problem, model, ensemble, precondition)
            newton = solve(problem.gradient(model, ensemble))
            if iteration == 0:
                goal = self.tol**2 * newton.gradient_norm
            elif not model.place.is_accelerator and bool(newton.gradient_norm <= goal):
                break
            moved = model.moved(newton.step) if self.unit_step else move(model, newton)
            state = state._replace(model=moved)
        return state._replace(is_stationary=state.model is start)

    def _relaxed(
        self, state: TrainingState, problem: Projection, precondition: Precondition, pace: float
    ) -> TrainingState:
        """Take one noisy Newton step, and go past the sub-problem's optimum.

        Completing the data again would move that optimum on, and chains overstate the curvature
        along their own noise. The next gradient, from other rows, shows whether a step overshot.
        """
        state, ensemble = problem.expect(state)
        model, trust = state.model, problem.trust
        gradient = problem.gradient(model, ensemble)
        newton = self._newton(problem, model, ensemble, precondition)(gradient)
        relaxation = state.step_scale
        if relaxation is None:
            relaxation = model.place.full((), _FIRST_RELAXATION)
        if state.last is not None:
            slope_left = inner(gradient, state.last.step) / (state.last.gain + 1e-30)
            change = 1 + _ADAPTATION * at_most(at_least(slope_left + _OVERSHOOT, -1.0), 0.3)
            relaxation = at_most(
                at_least(relaxation * change, _MIN_RELAXATION), trust.max_relaxation
            )
        length = pace * trusted_length(problem, newton, relaxation, trust.radius)
        moved = model.moved(length * newton.step)
        return state._replace(model=moved, step_scale=relaxation, last=newton)

    def _accelerated(
        self, state: TrainingState, problem: ExactProjection, precondition: Precondition
    ) -> TrainingState:
        """Take one Newton step, corrected for how the completed data follows the model.

        The Fisher matrix overstates the likelihood's curvature by the information that the hidden
        units hold. Secant pairs from earlier projections make up the difference.
        """
        model, ensemble = state.model, problem.expect(state)[1]
        gradient = problem.gradient(model, ensemble)
        solve = self._newton(problem, model, ensemble, precondition)
        direction = quasi_newton(gradient, state.secants, lambda g: solve(g).step)
        gain = float(inner(gradient, direction))
        limit = min(1.0, length_for(problem.trust.radius, gain))
        moved, length = backtrack(problem.log_likelihood, model, limit * direction, limit * gain)
        if length == 0:
            return state._replace(secants=(), is_stationary=not state.secants)
        pair = moved.theta - model.theta, gradient - problem.likelihood_gradient(moved)
        is_convex = float(inner(*pair)) > 1e-3 * length * limit * gain
        secants = (*state.secants, pair)[-_N_SECANTS:] if is_convex else state.secants
        return state._replace(model=moved, secants=secants)
