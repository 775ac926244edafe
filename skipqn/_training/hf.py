"""Hessian-free optimisation of the likelihood itself."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from .._arrays.functions import as_type_of, at_least, at_most, inner
from .._arrays.namespace import Array
from .._inference.ensemble import Ensemble, WeightedStates, total
from . import cg
from .search import backtrack
from .state import TrainingState
from .trainer import DAMPING, ExactStep, NoisyStep, Step, Trainer

_MAX_DAMPING, _EXACT_CG_ITER, _RELAXATION, _AMPLE_ROWS = 1e3, 20, 1.5, 64


def likelihood_hessian(fisher: cg.Curvature, rows: list[WeightedStates]) -> cg.Curvature:
    """Return the Hessian of the negative log-likelihood, F - E_data[Cov(T | v)]."""

    def curvature(direction: Array) -> tuple[Array, Callable[[], Array]]:
        value, product = fisher(direction)
        parts = [block.along(direction) for block in rows]
        return (
            value - total(variance for _, variance, _ in parts),
            lambda: product() - total(part() for _, _, part in parts),
        )

    return curvature


@dataclass(frozen=True)
class HF(Trainer):
    """Newton-CG on an indefinite Hessian, with Levenberg-Marquardt damping."""

    max_cg_iter: int | None
    tol: float

    # The Hessian is a small difference between chains and rows, so both must be read alike.
    may_sum_visible = False

    def noisy_step(self, state: TrainingState, step: NoisyStep) -> TrainingState:
        state, ensemble = step.expect(state)
        model, (newton, damping) = state.model, self._solve(state, step, ensemble, 1)
        # The Hessian of a few rows is too rough to step far, or past its optimum.
        is_rough = step.data.blocks[0].weights.shape[0] < _AMPLE_ROWS
        relaxation = 1.0 if is_rough else _RELAXATION
        length = step.trusted_length(model, newton, relaxation, is_rough=is_rough)
        moved = model.moved(length * newton.step)
        rise = total(
            inner(b.weights, b.log_marginal(moved) - b.log_marginal(model))
            for b in step.data.blocks
        )
        rise -= ensemble.log_z_change(moved) + step.prior.value(moved) - step.prior.value(model)
        # The batch cannot see its own noise, so the damping has a floor.
        damping = _adapted(damping, rise, (length - 0.5 * length**2) * newton.gain, DAMPING)
        return replace(state, model=moved, step_scale=damping)

    def exact_step(self, state: TrainingState, step: ExactStep) -> TrainingState:
        model, before = state.model, step.log_likelihood(state.model)
        newton, damping = self._solve(state, step, step.enumerate(model)[0], _EXACT_CG_ITER)
        moved, _ = backtrack(step.log_likelihood, model, newton.step, float(newton.gain))
        rise = model.place.full((), step.log_likelihood(moved) - before)
        damping = _adapted(damping, rise, 0.5 * newton.gain, 1e-6)
        return replace(state, model=moved, step_scale=damping, is_stationary=moved is model)

    def _solve(
        self, state: TrainingState, step: Step, ensemble: Ensemble, n_iter: int
    ) -> tuple[cg.Newton, Array]:
        model = state.model
        damping = model.place.full((), 1.0) if state.step_scale is None else state.step_scale
        gradient = step.gradient(model, ensemble.mean)
        hessian = likelihood_hessian(step.fisher(model, ensemble), step.data.blocks)
        n_iter = self.max_cg_iter or n_iter
        return cg.solve(gradient, hessian, step.precondition, damping, n_iter, self.tol), damping


def _adapted(damping: Array, rise: Array, promise: Array, floor: float) -> Array:
    """Raise the damping if the likelihood rose much less than predicted, and lower it if not."""
    change = 1 + 0.5 * as_type_of(~(rise > 0.25 * promise), damping)
    change -= as_type_of(rise > 0.75 * promise, damping) / 3
    return at_most(at_least(damping * change, floor), _MAX_DAMPING)
