"""Iterative projection, with sub-training by Newton's method."""

from dataclasses import dataclass, replace

from .._arrays.functions import at_least, at_most, inner
from .._arrays.namespace import Array
from .._inference.ensemble import Ensemble
from .._model.rbm import RBM
from . import cg
from .search import backtrack, quasi_newton
from .state import TrainingState
from .trainer import DAMPING, Step, Trainer, length_for

# Damping, in units of the inverse preconditioner, and CG iterations, by what is noisy in a step.
_SAMPLED = DAMPING, 1
_NOISY_BATCH = 0.1, 3
_NOISELESS = 0.01, 3
# Chains that are enough to measure the curvature along one direction.
_CURVATURE_CHAINS = 128
# Over-relaxation grows while the slope after a step is above -_OVERSHOOT times the slope before.
_SAFE_RELAXATION, _MIN_RELAXATION, _OVERSHOOT = 1.4, 0.3, 0.57
# Secant pairs kept, and the nats by which a quasi-Newton step may first try to move the model.
_MEMORY, _EXACT_RADIUS = 10, 1.0


@dataclass(frozen=True)
class IPQN(Trainer):
    """Minimise log Z(Θ) - ⟨Θ, T̄⟩ + penalty, whose Hessian is the Fisher matrix."""

    max_sub_iter: int
    max_cg_iter: int | None
    tol: float
    unit_step: bool

    @property
    def averages(self) -> bool:
        return not self.unit_step

    def advance(self, state: TrainingState, step: Step) -> TrainingState:
        if step.complete is not None and self.max_sub_iter == 1 and not self.unit_step:
            return self._accelerated(state, step)
        if self.max_sub_iter == 1 and not self.unit_step:
            return self._relaxed(state, step)
        start = state.model
        for iteration in range(self.max_sub_iter):
            state, ensemble = step.expect(state, self.n_sweeps)
            model = state.model
            newton = self._solve(step, model, ensemble, step.gradient(model, ensemble.mean))
            if iteration == 0:
                goal = self.tol**2 * newton.gradient_norm
            elif not model.place.is_accelerator and bool(newton.gradient_norm <= goal):
                break
            state = replace(state, model=self._move(step, model, newton))
        return replace(state, converged=state.model is start)

    def _solve(self, step: Step, model: RBM, ensemble: Ensemble, gradient: Array) -> cg.Newton:
        exact = _NOISY_BATCH if step.complete is None else _NOISELESS
        damping, n_iter = _SAMPLED if step.enumerate is None else exact
        if self.unit_step:  # nothing else holds such a step back, and with less it diverges
            damping = 4 * max(damping, _NOISY_BATCH[0])
        n_iter = self.max_cg_iter or n_iter
        if step.enumerate is None and n_iter == 1:  # only one number is wanted from the chains
            ensemble = ensemble.thinned(_CURVATURE_CHAINS)
        fisher = step.fisher(model, ensemble)
        return cg.solve(gradient, fisher, step.precondition, damping, n_iter, self.tol)

    def _move(self, step: Step, model: RBM, newton: cg.Newton) -> RBM:
        if self.unit_step:
            return model.moved(newton.step)
        if step.complete is None:
            return model.moved(newton.step * step.trusted_length(newton, 1.0))

        def objective(trial: RBM) -> float:
            assert step.enumerate is not None
            fit = inner(trial.theta, step.data.mean) - step.enumerate(trial)[1]
            return float(fit - step.prior.value(trial))

        return backtrack(objective, model, newton.step, float(newton.gain))[0]

    def _relaxed(self, state: TrainingState, step: Step) -> TrainingState:
        """Take one noisy Newton step, and go past the sub-problem's optimum.

        Completing the data again would move that optimum on, and chains overstate the curvature
        along their own noise. The next gradient, from other rows, shows whether a step overshot.
        """
        state, ensemble = step.expect(state, self.n_sweeps)
        model = state.model
        gradient = step.gradient(model, ensemble.mean)
        newton = self._solve(step, model, ensemble, gradient)
        relaxation = (
            model.place.full((), _SAFE_RELAXATION) if state.step_scale is None else state.step_scale
        )
        if state.last is not None:
            slope_left = inner(gradient, state.last.step) / (state.last.gain + 1e-30)
            change = 1 + 0.2 * at_most(at_least(slope_left + _OVERSHOOT, -1.0), 0.3)
            relaxation = at_most(
                at_least(relaxation * change, _MIN_RELAXATION), _max_relaxation(model, step)
            )
        moved = model.moved(newton.step * step.trusted_length(newton, relaxation))
        return replace(state, model=moved, step_scale=relaxation, last=newton)

    def _accelerated(self, state: TrainingState, step: Step) -> TrainingState:
        """Take one Newton step, corrected for how the completed data follows the model.

        The Fisher matrix overstates the likelihood's curvature by the information that the hidden
        units hold. Secant pairs from earlier projections make up the difference.
        """
        assert step.complete is not None and step.enumerate is not None
        model, ensemble = state.model, step.enumerate(state.model)[0]
        gradient = step.gradient(model, ensemble.mean)
        direction = quasi_newton(
            gradient, state.secants, lambda g: self._solve(step, model, ensemble, g).step
        )
        gain = float(inner(gradient, direction))
        limit = min(1.0, length_for(_EXACT_RADIUS, gain))
        moved, length = backtrack(step.log_likelihood, model, limit * direction, limit * gain)
        if length == 0:
            return replace(state, secants=(), converged=not state.secants)
        after = replace(step, data=step.complete(moved))
        pair = (
            moved.theta - model.theta,
            gradient - after.gradient(moved, step.enumerate(moved)[0].mean),
        )
        is_convex = float(inner(*pair)) > 1e-3 * length * limit * gain
        secants = (*state.secants, pair)[-_MEMORY:] if is_convex else state.secants
        return replace(state, model=moved, secants=secants)


def _max_relaxation(model: RBM, step: Step) -> float:
    """Past 2, a step on the true curvature is unstable. Chains overstate it in large models."""
    if step.enumerate is not None:
        return _SAFE_RELAXATION
    n_weights = model.visible.n_units * model.hidden.size
    return _SAFE_RELAXATION * min(2.8, max(1.0, n_weights / 1500) ** 0.22)
