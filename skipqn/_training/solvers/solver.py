"""What the loop expects of a solver, and the trust region that they share."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

from ..._arrays.functions import at_least, at_most
from ..._arrays.namespace import Array
from ..objectives.enumerated import ExactProjection
from ..objectives.objective import Projection
from ..state import TrainingState
from .cg import Newton

Precondition = Callable[[Array], Array]

# The nats by which a step may raise one of the batch's oddest rows.
_MAX_RISE = 8.0


class Solver(ABC):
    """The settings of a method. All that changes during a fit is in `TrainingState`."""

    is_second_order: ClassVar[bool] = True
    compares_rows_with_chains: ClassVar[bool] = False
    """Whether it needs all the completed rows, and the same layer summed out of both."""

    @property
    def averages(self) -> bool:
        """Whether noisy iterates should be averaged."""
        return True

    @abstractmethod
    def noisy_step(
        self, state: TrainingState, problem: Projection, precondition: Precondition, pace: float
    ) -> TrainingState:
        """Take a step whose batch or expectations are random. `pace` is a factor on its length."""

    @abstractmethod
    def exact_step(
        self, state: TrainingState, problem: ExactProjection, precondition: Precondition
    ) -> TrainingState:
        """Take a step on the penalised likelihood itself."""


def length_for(divergence: float, gain: Array) -> Array:
    """Return the factor at which a Newton step with this gain moves the model so many nats."""
    return (2 * divergence / (abs(gain) + 1e-30)) ** 0.5


def trusted_length(
    problem: Projection, newton: Newton, relaxation: Array | float, radius: float
) -> Array:
    """Return `relaxation`, or less if a step of that length would leave the trust region."""
    bound = length_for(radius, newton.gain)
    # A relaxation below 1 means that steps overshoot, so it shortens bounded ones too.
    length = relaxation * at_most(bound / at_least(relaxation + 0 * bound, 1.0), 1.0)
    return length / at_least(length * problem.odd_rise(newton) / _MAX_RISE, 1.0)
