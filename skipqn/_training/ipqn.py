"""Iterative projection, with sub-training by Newton's method."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from .._arrays.functions import at_least, at_most, inner
from .._arrays.namespace import Array
from .._inference.ensemble import Ensemble
from .._model.rbm import RBM
from . import cg
from .search import backtrack, quasi_newton
from .state import TrainingState
from .trainer import DAMPING, ExactStep, NoisyStep, Step, Trainer, length_for

# Damping, in units of the inverse preconditioner, and CG iterations, by what is noisy in a step.
_SAMPLED = DAMPING, 1
_NOISY_BATCH = 0.1, 3
_NOISELESS = 0.01, 3
# Chains that are enough to measure the curvature along one direction.
_CURVATURE_CHAINS = 128
# Over-relaxation grows while the slope after a step is above -_OVERSHOOT times the slope before.
_SAFE_RELAXATION, _MIN_RELAXATION, _MAX_RELAXATION, _OVERSHOOT = 1.4, 0.02, 2.2, 0.57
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

    def noisy_step(self, state: TrainingState, step: NoisyStep) -> TrainingState:
        if self.max_sub_iter == 1 and not self.unit_step:
            return self._relaxed(state, step)
        return self._sub_train(
            state,
            step,
            lambda model, newton: model.moved(
                newton.step * step.trusted_length(model, newton, 1.0)
            ),
        )

    def exact_step(self, state: TrainingState, step: ExactStep) -> TrainingState:
        if self.max_sub_iter == 1 and not self.unit_step:
            return self._accelerated(state, step)

        def objective(trial: RBM) -> float:
            fit = inner(trial.theta, step.data.mean) - step.enumerate(trial)[1]
            return float(fit - step.prior.value(trial))

        return self._sub_train(
            state,
            step,
            lambda model, newton: backtrack(objective, model, newton.step, float(newton.gain))[0],
        )

    def _sub_train(
        self, state: TrainingState, step: Step, move: Callable[[RBM, cg.Newton], RBM]
    ) -> TrainingState:
        """Take several Newton steps on one completed batch."""
        start = state.model
        for iteration in range(self.max_sub_iter):
            state, ensemble = step.expect(state)
            model = state.model
            newton = self._solve(step, model, ensemble, step.gradient(model, ensemble.mean))
            if iteration == 0:
                goal = self.tol**2 * newton.gradient_norm
            elif not model.place.is_accelerator and bool(newton.gradient_norm <= goal):
                break
            state = replace(
                state, model=model.moved(newton.step) if self.unit_step else move(model, newton)
            )
        return replace(state, is_stationary=state.model is start)

    def _solve(self, step: Step, model: RBM, ensemble: Ensemble, gradient: Array) -> cg.Newton:
        is_sampled = isinstance(step, NoisyStep) and step.enumerate is None
        exact = _NOISELESS if isinstance(step, ExactStep) else _NOISY_BATCH
        damping, n_iter = _SAMPLED if is_sampled else exact
        if self.unit_step:  # nothing else holds such a step back, and with less it diverges
            damping = 4 * max(damping, _NOISY_BATCH[0])
        if model.place.is_accelerator:  # its chains are many, and show the curvature well
            n_iter = _NOISY_BATCH[1]
        n_iter = self.max_cg_iter or n_iter
        if is_sampled and n_iter == 1:  # only one number is wanted from the chains
            ensemble = Ensemble([ensemble.blocks[0].head(_CURVATURE_CHAINS)])
        fisher = step.fisher(model, ensemble)
        return cg.solve(gradient, fisher, step.precondition, damping, n_iter, self.tol)

    def _relaxed(self, state: TrainingState, step: NoisyStep) -> TrainingState:
        """Take one noisy Newton step, and go past the sub-problem's optimum.

        Completing the data again would move that optimum on, and chains overstate the curvature
        along their own noise. The next gradient, from other rows, shows whether a step overshot.
        """
        state, ensemble = step.expect(state)
        model = state.model
        gradient = step.gradient(model, ensemble.mean)
        newton = self._solve(step, model, ensemble, gradient)
        relaxation = state.step_scale
        relaxation = model.place.full((), _SAFE_RELAXATION) if relaxation is None else relaxation
        if state.last is not None:
            slope_left = inner(gradient, state.last.step) / (state.last.gain + 1e-30)
            change = 1 + 0.2 * at_most(at_least(slope_left + _OVERSHOOT, -1.0), 0.3)
            # Past 2, a step on the true curvature is unstable.
            most = _MAX_RELAXATION if step.enumerate is None else _SAFE_RELAXATION
            relaxation = at_most(at_least(relaxation * change, _MIN_RELAXATION), most)
        moved = model.moved(newton.step * step.trusted_length(model, newton, relaxation))
        return replace(state, model=moved, step_scale=relaxation, last=newton)

    def _accelerated(self, state: TrainingState, step: ExactStep) -> TrainingState:
        """Take one Newton step, corrected for how the completed data follows the model.

        The Fisher matrix overstates the likelihood's curvature by the information that the hidden
        units hold. Secant pairs from earlier projections make up the difference.
        """
        model, ensemble = state.model, step.enumerate(state.model)[0]
        gradient = step.gradient(model, ensemble.mean)
        direction = quasi_newton(
            gradient, state.secants, lambda g: self._solve(step, model, ensemble, g).step
        )
        gain = float(inner(gradient, direction))
        limit = min(1.0, length_for(_EXACT_RADIUS, gain))
        moved, length = backtrack(step.log_likelihood, model, limit * direction, limit * gain)
        if length == 0:
            return replace(state, secants=(), is_stationary=not state.secants)
        after = replace(step, data=step.complete(moved))
        pair = (
            moved.theta - model.theta,
            gradient - after.gradient(moved, step.enumerate(moved)[0].mean),
        )
        is_convex = float(inner(*pair)) > 1e-3 * length * limit * gain
        secants = (*state.secants, pair)[-_MEMORY:] if is_convex else state.secants
        return replace(state, model=moved, secants=secants)
