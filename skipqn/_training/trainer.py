"""What the loop gives a trainer, and what it expects back."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

from .._arrays.functions import at_most, inner
from .._arrays.namespace import Array
from .._arrays.random import Random
from .._inference.ensemble import Ensemble
from .._model.rbm import RBM
from .cg import Curvature, Newton
from .completion import Completed, Completion
from .prior import Prior
from .state import TrainingState
from .summary import Summary

# A few hundred chains miss most of the curvature. This much of the Kronecker guess stands in.
DAMPING = 0.7


def trust_radius(summary: Summary) -> float:
    """Return the nats of KL divergence that a noisy step may move. Varied rows bear more."""
    return min(22.0, max(11.0, 0.4 * summary.total))


def _default_sweeps(model: RBM, prior: Prior) -> int:
    """Many hidden units slow chains down. So do the few large weights that fit a small set."""
    least = 2 if prior.l1_ratio > 0.8 and prior.n_rows < 8000 else 1
    return max(least, min(3, 1 + int(1.2 * model.hidden.size / model.visible.size)))


def length_for(divergence: float, gain: Array) -> Array:
    """Return the factor at which a Newton step with this gain moves the model so many nats."""
    return (2 * divergence / (abs(gain) + 1e-30)) ** 0.5


@dataclass(frozen=True)
class Step:
    """The problem that one step of a trainer works on.

    Attributes
    ----------
    data : Completed
        The batch, completed by the current model.
    prior : Prior
    precondition : callable
    enumerate : callable or None
        Gives a model's exact ensemble and log Z. None if expectations are sampled.
    complete : callable or None
        Completes the same batch with another model. None unless the penalised likelihood is known
        exactly: the whole set, exact expectations, and nothing drawn at random.
    radius, pace : float
        A noisy step's trust region, and the factor on its length.
    """

    data: Completed
    prior: Prior
    precondition: Callable[[Array], Array]
    enumerate: Callable[[RBM], tuple[Ensemble, Array]] | None
    complete: Callable[[RBM], Completed] | None
    radius: float
    pace: float
    random: Random

    def expect(self, state: TrainingState, n_sweeps: int | None) -> tuple[TrainingState, Ensemble]:
        """Return states that stand for the current model."""
        if self.enumerate is not None:
            return state, self.enumerate(state.model)[0]
        n_sweeps = n_sweeps or _default_sweeps(state.model, self.prior)
        chains, states = state.chains.advance(state.model, n_sweeps, self.random)
        return replace(state, chains=chains), Ensemble([states])

    def gradient(self, model: RBM, model_mean: Array) -> Array:
        """Return the direction of steepest ascent of the sub-training's objective."""
        gradient = self.data.mean - model_mean
        gradient -= self.prior.gradient(model)
        return gradient

    def fisher(self, model: RBM, ensemble: Ensemble) -> Curvature:
        """Return the Hessian of the sub-training: the Fisher matrix, plus the prior's."""

        def curvature(direction: Array) -> tuple[Array, Callable[[], Array]]:
            value, product = ensemble.fisher(direction)
            penalty = self.prior.hessian_product(model, direction)
            return value + inner(direction, penalty), lambda: product() + penalty

        return curvature

    def log_likelihood(self, model: RBM) -> float:
        """Return the penalised likelihood, where it is known exactly."""
        assert self.complete is not None and self.enumerate is not None
        log_z = self.enumerate(model)[1]
        return float(self.complete(model).log_visible - log_z - self.prior.value(model))

    def trusted_length(self, newton: Newton, relaxation: Array | float) -> Array:
        """Return the factor on a noisy Newton step, which keeps it in the trust region."""
        bound = length_for(self.radius, newton.gain)
        return self.pace * relaxation * at_most(bound / relaxation, 1.0)


@dataclass(frozen=True)
class Trainer(ABC):
    """Settings of a method. All that changes during a fit is in `TrainingState`."""

    completion: Completion
    n_sweeps: int | None

    is_second_order = True

    @property
    def averages(self) -> bool:
        """Whether the fitted model is an average of noisy iterates."""
        return True

    @property
    def keeps_chains(self) -> bool:
        """Whether chains persist between steps."""
        return True

    @abstractmethod
    def advance(self, state: TrainingState, step: Step) -> TrainingState:
        """Return the state after one step."""
