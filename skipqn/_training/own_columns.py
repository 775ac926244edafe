"""Training on rows that each have only a few of many columns, as ratings do.

Draws of the missing cells would swamp the observed ones. So each row has an RBM of its own columns
only, and all share their weights (Salakhutdinov, Mnih and Hinton 2007). That is not the marginal
likelihood of one model. No chain can persist, so the gradient is that of contrastive divergence.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

from .._arrays.functions import inner
from .._arrays.namespace import Array
from .._arrays.random import Random
from .._inference.ensemble import Ensemble, WeightedStates
from .._inference.own_columns import of_own_columns
from .._inference.sampler import Chains
from .._model.rbm import RBM
from .cg import Curvature
from .state import TrainingState
from .trainer import NoisyStep


def reconstructed(model: RBM, field: Array, missing: Array, random: Random) -> Chains:
    """Draw each row's hidden units at `field`, and then its own columns."""
    h = model.hidden.draw(field, random)
    return Chains.from_hidden(of_own_columns(model, missing), h, random)


@dataclass(frozen=True)
class OwnColumnsStep(NoisyStep):
    """A step on one block of rows, whose `missing` units are absent."""

    missing: Array

    def expect(self, state: TrainingState) -> tuple[TrainingState, Ensemble]:
        rows = self.data.blocks[0]
        chains = reconstructed(state.model, rows.field, self.missing, self.random)
        states = WeightedStates.of(state.model, chains.v, rows.weights)
        return replace(state, chains=chains), Ensemble([states])

    def _covariance(self, ensemble: Ensemble) -> Curvature:
        """Rows differ in their columns, so each is compared only with its own reconstruction."""
        drawn = ensemble.blocks[0]
        rows = self.data.blocks[0].head(drawn.weights.shape[0])

        def curvature(direction: Array) -> tuple[Array, Callable[[], Array]]:
            means, variance, product = drawn.along(direction)
            half = (means - rows.along(direction)[0]) / 2
            value = 2 * inner(drawn.weights, half * half) + variance
            return value, lambda: drawn.weighted_sum(half) - rows.weighted_sum(half) + product()

        return curvature
