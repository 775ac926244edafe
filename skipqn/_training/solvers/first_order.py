"""Steps along the centred gradient: contrastive divergence, and iterative projection."""

from dataclasses import dataclass

from ..._arrays.functions import at_most, inner, total
from ..._arrays.namespace import Array
from ..._inference.ensemble import Ensemble
from ..._model.rbm import RBM
from ..objectives.objective import ENUMERATED, Projection
from ..state import TrainingState
from .solver import Precondition, Solver, length_for

# The chosen rate is this multiple of the best one along the gradient, up to a bound.
_RELAXATION, _MAX_RATE = 1.5, 2.0


@dataclass(frozen=True)
class FirstOrder(Solver):
    """Take gradient steps on the completed batch.

    With one step this is CD-k, or persistent CD. With more it is the paper's IP, whose
    sub-training keeps the completed rows fixed.
    """

    learning_rate: float | None
    max_sub_iter: int

    is_second_order = False

    def noisy_step(
        self, state: TrainingState, problem: Projection, precondition: Precondition, pace: float
    ) -> TrainingState:
        for _ in range(self.max_sub_iter):
            state, ensemble = problem.expect(state)
            gradient = problem.gradient(state.model, ensemble)
            direction = precondition(gradient)
            rate = self.learning_rate or _safe_rate(
                state.model, problem, ensemble, gradient, direction
            )
            direction *= pace * rate
            state = state._replace(model=state.model.moved(direction))
        return state

    def exact_step(
        self, state: TrainingState, problem: Projection, precondition: Precondition
    ) -> TrainingState:
        return self.noisy_step(state, problem, precondition, 1.0)


def _safe_rate(
    model: RBM, problem: Projection, ensemble: Ensemble, gradient: Array, direction: Array
) -> Array:
    """Measure the curvature along the gradient, on chains and rows, and return a rate for it."""
    size = problem.trust.n_states and problem.trust.n_states // 2
    sources = ensemble.head(size), Ensemble(problem.rows.blocks).head(size)
    curvature = total(problem.curvature(model, source)(direction)[0] for source in sources) / 2
    slope = inner(gradient, direction)
    # Where the chains are far from the rows, the mixture of the two has this much more.
    curvature = curvature + slope * slope / 4
    rate = at_most(_RELAXATION * slope / (curvature + 1e-30), _MAX_RATE)
    return rate * at_most(length_for(ENUMERATED.radius, curvature) / (rate + 1e-30), 1.0)
