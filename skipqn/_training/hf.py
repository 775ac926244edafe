"""Hessian-free optimisation of the likelihood itself."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from .._arrays.functions import as_type_of, at_least, at_most, inner
from .._arrays.namespace import Array
from .._inference.ensemble import WeightedStates, total
from . import cg
from .search import backtrack
from .state import TrainingState
from .trainer import DAMPING, Step, Trainer

_MAX_DAMPING, _EXACT_CG_ITER, _RELAXATION = 1e3, 20, 1.5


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

    def advance(self, state: TrainingState, step: Step) -> TrainingState:
        state, ensemble = step.expect(state, self.n_sweeps)
        model, rows, is_exact = state.model, step.data.blocks, step.complete is not None
        damping = model.place.full((), 1.0) if state.step_scale is None else state.step_scale
        gradient = step.gradient(model, ensemble.mean)
        hessian = likelihood_hessian(step.fisher(model, ensemble), rows)
        n_iter = self.max_cg_iter or (_EXACT_CG_ITER if is_exact else 1)
        newton = cg.solve(gradient, hessian, step.precondition, damping, n_iter, self.tol)
        if is_exact:
            before = step.log_likelihood(model)
            moved, length = backtrack(step.log_likelihood, model, newton.step, float(newton.gain))
            rise = model.place.full((), step.log_likelihood(moved) - before)
            promise, floor = 0.5 * newton.gain, 1e-6
        else:
            length = step.trusted_length(newton, _RELAXATION)
            moved = model.moved(length * newton.step)
            rise = total(
                inner(b.weights, b.log_marginal(moved) - b.log_marginal(model)) for b in rows
            )
            rise -= ensemble.log_z_change(moved) + step.prior.value(moved) - step.prior.value(model)
            # The batch cannot see its own noise, so the damping has a floor.
            promise, floor = (length - 0.5 * length**2) * newton.gain, DAMPING
        change = 1 + 0.5 * as_type_of(~(rise > 0.25 * promise), damping)
        change -= as_type_of(rise > 0.75 * promise, damping) / 3
        damping = at_most(at_least(damping * change, floor), _MAX_DAMPING)
        return replace(state, model=moved, step_scale=damping, converged=moved is model)
