"""Hessian-free optimisation of the likelihood itself."""

from collections.abc import Callable
from dataclasses import dataclass

from ..._arrays.functions import as_type_of, at_least, at_most, inner, total
from ..._arrays.namespace import Array
from ..._inference.ensemble import Ensemble, WeightedStates
from ..objectives.enumerated import ExactProjection
from ..objectives.objective import ENUMERATED, SAMPLED, Projection
from ..state import TrainingState
from . import cg
from .search import backtrack
from .solver import Precondition, Solver, trusted_length

_MAX_DAMPING, _EXACT_CG_ITER, _RELAXATION = 1e3, 20, 1.5
# The Hessian of fewer rows than this is too rough to step far, or past its optimum.
_AMPLE_ROWS = 64


def likelihood_hessian(fisher: cg.Curvature, rows: list[WeightedStates]) -> cg.Curvature:
    """Return the Hessian of the negative log-likelihood, F - E_data[Cov(T | v)]."""

    def curvature(direction: Array) -> tuple[Array, Callable[[], Array]]:
        value, product = fisher(direction)
        change = rows[0].model.with_theta(direction)
        spreads = [block.along(change) for block in rows]
        value = value - total(spread.variance for spread in spreads)
        return value, lambda: product() - total(spread.product() for spread in spreads)

    return curvature


@dataclass(frozen=True)
class HF(Solver):
    """Newton-CG on an indefinite Hessian, with Levenberg-Marquardt damping."""

    max_cg_iter: int | None
    tol: float

    compares_rows_with_chains = True  # the Hessian is a small difference between the two

    def noisy_step(
        self, state: TrainingState, problem: Projection, precondition: Precondition, pace: float
    ) -> TrainingState:
        state, ensemble = problem.expect(state)
        model, prior, rows = state.model, problem.prior, problem.rows.blocks
        newton, damping = self._solve(state, problem, ensemble, precondition, 1)
        if len(rows[0]) < _AMPLE_ROWS:
            length = pace * trusted_length(problem, newton, 1.0, ENUMERATED.radius)
        else:
            length = pace * trusted_length(problem, newton, _RELAXATION, problem.trust.radius)
        moved = model.moved(length * newton.step)

        rise = total(inner(b.weights, b.log_marginal(moved) - b.log_marginal(model)) for b in rows)
        rise -= ensemble.log_z_change(moved) + prior.value(moved) - prior.value(model)
        promise = (length - 0.5 * length**2) * newton.gain
        # The batch cannot see its own noise, so the damping has a floor.
        damping = _adapted(damping, rise, promise, SAMPLED.damping)
        return state._replace(model=moved, step_scale=damping)

    def exact_step(
        self, state: TrainingState, problem: ExactProjection, precondition: Precondition
    ) -> TrainingState:
        model, ensemble = state.model, problem.expect(state)[1]
        before = problem.log_likelihood(model)
        newton, damping = self._solve(state, problem, ensemble, precondition, _EXACT_CG_ITER)
        moved, _ = backtrack(problem.log_likelihood, model, newton.step, float(newton.gain))
        rise = model.place.full((), problem.log_likelihood(moved) - before)
        damping = _adapted(damping, rise, 0.5 * newton.gain, 1e-6)
        return state._replace(model=moved, step_scale=damping, is_stationary=moved is model)

    def _solve(
        self,
        state: TrainingState,
        problem: Projection,
        ensemble: Ensemble,
        precondition: Precondition,
        n_iter: int,
    ) -> tuple[cg.Newton, Array]:
        model = state.model
        damping = model.place.full((), 1.0) if state.step_scale is None else state.step_scale
        gradient = problem.gradient(model, ensemble)
        hessian = likelihood_hessian(problem.curvature(model, ensemble), problem.rows.blocks)
        n_iter = self.max_cg_iter or n_iter
        return cg.solve(gradient, hessian, precondition, damping, n_iter, self.tol), damping


def _adapted(damping: Array, rise: Array, promise: Array, floor: float) -> Array:
    """Raise the damping if the likelihood rose much less than predicted, and lower it if not."""
    change = 1 + 0.5 * as_type_of(~(rise > 0.25 * promise), damping)
    change -= as_type_of(rise > 0.75 * promise, damping) / 3
    return at_most(at_least(damping * change, floor), _MAX_DAMPING)
