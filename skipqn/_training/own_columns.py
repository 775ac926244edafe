"""Training on rows that each have only a few of many columns, as ratings do.

Draws of the missing cells would swamp the observed ones. So each row has an RBM of its own columns
only, and all share their weights (Salakhutdinov, Mnih and Hinton 2007). That is not the marginal
likelihood of one model. No chain can persist, so the gradient is that of contrastive divergence.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

from .._arrays.functions import inner
from .._arrays.namespace import Array
from .._arrays.random import Random
from .._arrays.sparse import dense
from .._inference.ensemble import Ensemble, WeightedStates
from .._inference.partition import LogPartition
from .._inference.sampler import Chains
from .cells import Cells
from .cg import Curvature, Newton
from .completion import Completed
from .dataset import BatchPart, Dataset
from .pooling import PooledPrior, Pooling
from .prior import Prior
from .problem import Problem
from .state import TrainingState
from .trainer import NoisyStep

# An observed cell takes about as much work as this many cells of a dense row.
_CELL_WORK = 10
_KEPT_ROWS = 256
# The damping of a column that no row has, in units of α. The pseudo-cells add to its curvature.
_FLOOR = 16.0


@dataclass(frozen=True)
class OwnColumnsStep(NoisyStep):
    """A step on the observed cells of one block of rows."""

    cells: Cells

    def expect(self, state: TrainingState) -> tuple[TrainingState, Ensemble]:
        model, rows = state.model, self.data.blocks[0]
        h = model.hidden.draw(rows.field, self.random)
        v, n = self.cells.reconstructed(model, h, self.random), min(_KEPT_ROWS, h.shape[0])
        chains = Chains(dense(v[:n, :]), h[:n, :])
        return replace(state, chains=chains), Ensemble([WeightedStates.of(model, v, rows.weights)])

    def _odd_rise(self, newton: Newton) -> float:
        """Each row has a reconstruction beside it, so none is out of sight."""
        return 0.0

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


@dataclass(frozen=True)
class OwnColumnsProblem(Problem):
    """The likelihood of each row under a model of its observed columns."""

    @property
    def has_chains(self) -> bool:
        return False

    @property
    def row_share(self) -> float:
        return min(1.0, _CELL_WORK * (1 - self.data.missing_share))

    @property
    def drawn_share(self) -> float:
        return 0.0

    @property
    def least_loss(self) -> float:
        """A contrast has no level, and twice the variance, so a cell counts as two nats."""
        return max(0.5, 2 * (1 - self.data.missing_share) * self.data.visible.n_units)

    @cached_property
    def _pooling(self) -> Pooling:
        return Pooling.of(self.data)

    def prior(self, state: TrainingState) -> Prior:
        return PooledPrior(**vars(state.prior), pooling=self._pooling, activity=state.activity)

    def damping(self, prior: Prior) -> Array | float:
        """A column's curvature is in proportion to the rows that have it, down to the prior's."""
        seen = self._pooling.seen[self.data.visible.unit_of_feature]
        floor = _FLOOR * (prior.alpha + 1) / prior.n_rows
        return self.data.place.array(super().damping(prior) * seen + floor)

    def complete(
        self, state: TrainingState, positions: Array | None, random: Random
    ) -> tuple[Completed, Callable[..., NoisyStep]]:
        cells = Cells.of(self.data, *self.data.weighted(positions))
        batch = [BatchPart(cells.observed(random), None, cells.weights)]
        completed = self.trainer.completion(state.model, batch, state.activity, random, score=False)
        return completed, partial(OwnColumnsStep, cells=cells)

    def sample(self, data: Dataset, size: int) -> Cells:
        return Cells.of(data, *data.spread_over(size))

    def terms(self, rows: Cells, state: TrainingState) -> list[Array]:
        """Rows share no Z, so each is set against its own reconstruction."""
        model, random = state.average, Random(state.average.place, 0)
        h = model.hidden.draw(model.hidden_field(v := rows.observed(random)), random)
        return [v, rows.reconstructed(model, h, random)]

    def quick_log_z(self, state: TrainingState, random: Random) -> LogPartition:
        return LogPartition(0.0, 0.0, "exact", 0.0, 0.0)
