"""Trainers that follow the centred gradient: contrastive divergence, and iterative projection."""

from dataclasses import dataclass, replace

from .._arrays.functions import at_most, inner
from .._arrays.namespace import Array
from .._inference.ensemble import Ensemble, WeightedStates
from .._inference.sampler import Chains, Sampler
from .own_columns import OwnColumnsStep
from .state import TrainingState
from .trainer import ExactStep, NoisyStep, Step, Trainer, length_for

_CURVATURE_CHAINS, _MAX_RATE = 64, 2.0
# The chosen rate is this multiple of the best one along the gradient, and moves at most these nats.
_RELAXATION, _RADIUS = 1.5, 4.0


@dataclass(frozen=True)
class FirstOrder(Trainer):
    """Take gradient steps on the completed batch.

    With one step this is CD-k, or persistent CD. With more it is the paper's IP, whose
    sub-training keeps the completed rows fixed.
    """

    learning_rate: float | None
    max_sub_iter: int
    persistent: bool

    is_second_order = False

    @property
    def keeps_chains(self) -> bool:
        return self.persistent

    def noisy_step(self, state: TrainingState, step: NoisyStep) -> TrainingState:
        for _ in range(self.max_sub_iter):
            if self.persistent or step.enumerate is not None or isinstance(step, OwnColumnsStep):
                state, ensemble = step.expect(state)
            else:
                state, ensemble = self._reconstruct(state, step)
            state = self._descend(state, step, ensemble, step.pace)
        return state

    def exact_step(self, state: TrainingState, step: ExactStep) -> TrainingState:
        for _ in range(self.max_sub_iter):
            state = self._descend(state, step, step.expect(state)[1], 1.0)
        return state

    def _descend(
        self, state: TrainingState, step: Step, ensemble: Ensemble, pace: float
    ) -> TrainingState:
        gradient = step.gradient(state.model, ensemble.mean)
        direction = step.precondition(gradient)
        rate = self.learning_rate or _safe_rate(state, step, ensemble, gradient, direction)
        direction *= pace * rate
        return replace(state, model=state.model.moved(direction))

    def _reconstruct(self, state: TrainingState, step: NoisyStep) -> tuple[TrainingState, Ensemble]:
        """Return the states that a few Gibbs sweeps lead to, from the completed rows."""
        model, blocks = state.model, []
        for rows in step.data.blocks:
            h = rows.h if self.completion.sample else model.hidden.draw(rows.field, step.random)
            sweep = Sampler(is_gibbs=True).run(
                model, Chains(rows.v, h), self.n_sweeps or 1, step.random
            )
            blocks.append(
                WeightedStates.of(model, sweep.chains.v, rows.weights, sweep.hidden_field)
            )
        return replace(state, chains=sweep.chains), Ensemble(blocks)


def _safe_rate(
    state: TrainingState, step: Step, ensemble: Ensemble, gradient: Array, direction: Array
) -> Array:
    """Measure the curvature along the gradient, on chains and rows, and return a rate for it."""
    sources = ensemble, Ensemble(step.data.blocks)
    if isinstance(step, NoisyStep) and step.enumerate is None:
        sources = tuple(Ensemble([e.blocks[0].head(_CURVATURE_CHAINS)]) for e in sources)  # type: ignore[assignment]
    curvature = sum(step.fisher(state.model, source)(direction)[0] for source in sources) / 2
    slope = inner(gradient, direction)
    # Where the chains are far from the rows, the mixture of the two has this much more.
    curvature = curvature + slope * slope / 4
    rate = at_most(_RELAXATION * slope / (curvature + 1e-30), _MAX_RATE)
    return rate * at_most(length_for(_RADIUS, curvature) / (rate + 1e-30), 1.0)
