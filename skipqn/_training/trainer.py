"""What the loop gives a trainer, and what it expects back."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from .._arrays.functions import at_least, at_most, inner
from .._arrays.namespace import Array
from .._arrays.random import Random
from .._inference.ensemble import Ensemble
from .._model.rbm import RBM
from .cg import Curvature, Newton, summed
from .completion import Completed, Completion
from .prior import Prior
from .state import TrainingState

# A few hundred chains miss most of the curvature. This much of the Kronecker guess stands in.
DAMPING = 0.7
# The nats of KL divergence by which a noisy step may move the model. The quadratic understates the
# growth of rare states, which enumeration sees, and of unbounded hidden units.
_RADIUS, _SHORT_RADIUS = 16.0, 4.0
# Of a batch's oddest rows, none may rise by over these nats, beyond so many deviations of the rest.
_ODD_ROWS, _MAX_RISE, _DEVIATIONS = 8, 15.0, 3.0

Enumerate = Callable[[RBM], tuple[Ensemble, Array]]
"""Gives a model's exact ensemble and log Z."""


def length_for(divergence: float, gain: Array) -> Array:
    """Return the factor at which a Newton step with this gain moves the model so many nats."""
    return (2 * divergence / (abs(gain) + 1e-30)) ** 0.5


@dataclass(frozen=True)
class Step(ABC):
    """The problem that one step of a trainer works on.

    Attributes
    ----------
    data : Completed
        The batch, completed by the current model.
    prior : Prior
    precondition : callable
    """

    data: Completed
    prior: Prior
    precondition: Callable[[Array], Array]

    @abstractmethod
    def expect(self, state: TrainingState) -> tuple[TrainingState, Ensemble]:
        """Return states that stand for the current model."""

    def gradient(self, model: RBM, model_mean: Array) -> Array:
        """Return the direction of steepest ascent of the sub-training's objective."""
        gradient = self.data.mean - model_mean
        gradient -= self.prior.gradient(model)
        return gradient

    def fisher(self, model: RBM, ensemble: Ensemble) -> Curvature:
        """Return the Hessian of the sub-training."""
        labels = [self.data.label_curvature] if self.data.label_curvature else []
        return summed(self._covariance(ensemble), partial(self.prior.curvature, model), *labels)

    def _covariance(self, ensemble: Ensemble) -> Curvature:
        """Return the covariance of the statistic under the model."""
        return ensemble.fisher


@dataclass(frozen=True)
class NoisyStep(Step):
    """A step whose batch, completion or expectations are random.

    Attributes
    ----------
    enumerate : callable or None
        None if expectations come from the chains.
    pace : float
        The factor on the step's length.
    """

    enumerate: Enumerate | None
    pace: float
    random: Random

    def expect(self, state: TrainingState) -> tuple[TrainingState, Ensemble]:
        if self.enumerate is not None:
            return state, self.enumerate(state.model)[0]
        chains, states = state.sampler.advance(
            state.model, state.chains, state.n_sweeps, self.random
        )
        return replace(state, chains=chains), Ensemble([states])

    def trusted_length(
        self, model: RBM, newton: Newton, relaxation: Array | float, *, is_rough: bool = False
    ) -> Array:
        """Return the factor on a Newton step, which keeps it in the trust region."""
        is_steep = self.enumerate is not None or model.hidden.counts is None
        bound = length_for(_SHORT_RADIUS if is_steep or is_rough else _RADIUS, newton.gain)
        # A relaxation below 1 means that steps overshoot, so it shortens bounded ones too.
        length = relaxation * at_most(bound / at_least(relaxation + 0 * bound, 1.0), 1.0)
        return self.pace * length / at_least(length * self._odd_rise(newton) / _MAX_RISE, 1.0)

    def _odd_rise(self, newton: Newton) -> Array | float:
        """Return the most that a whole step would raise a row, beyond the others' spread.

        No chain is near a rare row, so they miss its curvature. One step could make it a mode that
        then captures them all.
        """
        rows = self.data.blocks[0]
        xp, gaps = rows.model.place.xp, rows.h - self.data.activity
        odd = rows.take(xp.argsort(-xp.vecdot(gaps, gaps))[: min(_ODD_ROWS, gaps.shape[0])])
        rise = xp.max(odd.along(newton.step)[0]) - inner(newton.step, self.data.mean)
        return rise - _DEVIATIONS * abs(newton.gain) ** 0.5


@dataclass(frozen=True)
class ExactStep(Step):
    """A step on the penalised likelihood itself: all rows, and nothing drawn at random.

    Attributes
    ----------
    complete : callable
        Completes the rows with another model.
    """

    enumerate: Enumerate
    complete: Callable[[RBM], Completed]

    def expect(self, state: TrainingState) -> tuple[TrainingState, Ensemble]:
        return state, self.enumerate(state.model)[0]

    def log_likelihood(self, model: RBM) -> float:
        log_z = self.enumerate(model)[1]
        return float(self.complete(model).log_visible - log_z - self.prior.value(model))


@dataclass(frozen=True)
class Trainer(ABC):
    """Settings of a method. All that changes during a fit is in `TrainingState`.

    Attributes
    ----------
    n_sweeps : int or None
        None leaves it to the chains' measured mobility.
    """

    completion: Completion
    n_sweeps: int | None

    is_second_order = True
    may_sum_visible = True

    @property
    def averages(self) -> bool:
        """Whether the fitted model is an average of noisy iterates."""
        return True

    @property
    def keeps_chains(self) -> bool:
        """Whether chains persist between steps."""
        return True

    @abstractmethod
    def noisy_step(self, state: TrainingState, step: NoisyStep) -> TrainingState: ...

    @abstractmethod
    def exact_step(self, state: TrainingState, step: ExactStep) -> TrainingState: ...
