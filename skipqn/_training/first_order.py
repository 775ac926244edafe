"""Trainers that follow the centred gradient: contrastive divergence, and iterative projection."""

from dataclasses import dataclass, replace

from .._arrays.namespace import Array
from .._inference.chains import Chains
from .._inference.states import total
from .._model.rbm import RBM
from .state import State
from .trainer import Step, Trainer


@dataclass(frozen=True)
class FirstOrder(Trainer):
    """Take gradient steps on the completed batch.

    With one step this is CD-k, or persistent CD. With more it is the paper's IP, whose
    sub-training keeps the completed rows fixed.
    """

    learning_rate: float
    max_sub_iter: int
    persistent: bool

    is_second_order = False

    @property
    def keeps_chains(self) -> bool:
        return self.persistent

    def advance(self, state: State, step: Step) -> State:
        for _ in range(self.max_sub_iter):
            model = state.model
            if self.persistent or step.enumerate is not None:
                state, ensemble = step.expect(state, self.n_sweeps)
                mean = ensemble.mean
            else:
                state, mean = self._reconstruct(state, step)
            direction = step.precondition(step.gradient(model, mean))
            direction *= self.learning_rate * step.pace
            state = replace(state, model=model.moved(direction))
        return state

    def _reconstruct(self, state: State, step: Step) -> tuple[State, Array]:
        """Return the mean statistic after a few sweeps from the completed rows."""
        model: RBM = state.model
        parts = []
        for rows in step.data.blocks:
            h = step.random.bernoulli(rows.h)
            for _ in range(self.n_sweeps):
                v = model.visible.draw(model.visible_field(h), step.random)
                mean = model.hidden_mean(v)
                h = step.random.bernoulli(mean)
            parts.append(replace(rows, given=v, other=mean).weighted_sum())
        return replace(state, chains=Chains(v, h)), total(parts)
