"""Trainers that follow the centred gradient: contrastive divergence, and iterative projection."""

from dataclasses import dataclass, replace

from .._arrays.functions import at_least, at_most, inner
from .._arrays.namespace import Array
from .._inference.ensemble import total
from .._inference.sampler import Chains
from .._model.rbm import RBM
from .state import TrainingState
from .trainer import Step, Trainer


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

    def advance(self, state: TrainingState, step: Step) -> TrainingState:
        for _ in range(self.max_sub_iter):
            model = state.model
            if self.persistent or step.enumerate is not None:
                state, ensemble = step.expect(state, self.n_sweeps)
                mean = ensemble.mean
            else:
                state, mean = self._reconstruct(state, step)
            direction = step.precondition(step.gradient(model, mean))
            direction *= step.pace * (self.learning_rate or _stable_rate(state))
            state = replace(state, model=model.moved(direction))
        return state

    def _reconstruct(self, state: TrainingState, step: Step) -> tuple[TrainingState, Array]:
        """Return the mean statistic after a few sweeps from the completed rows."""
        model: RBM = state.model
        parts = []
        for rows in step.data.blocks:
            h = step.random.bernoulli(rows.h)
            for _ in range(self.n_sweeps or 1):
                v = model.visible.draw(model.visible_field(h), step.random)
                mean = model.hidden_mean(v)
                h = step.random.bernoulli(mean)
            parts.append(replace(rows, given=v, other=mean).weighted_sum())
        return replace(state, chains=Chains(v, h)), total(parts)


def _stable_rate(state: TrainingState) -> Array:
    """Return a rate that suits the largest variance of the data, and the number of hidden units."""
    assert state.moments is not None
    top = inner(state.moments[0].root, state.moments[0].root)
    # Biases alone have the curvature Var(v), which is 1/4 at most for bits but 1 for real values.
    largest_column = state.model.place.xp.max(state.moments[0].variance)
    rate = at_most(20 / state.model.hidden.size**0.5 / (0.5 + top), 2.0)
    return rate / at_least(4 * largest_column, 1.0)
