"""The objective for rows that each have only a few of many columns, as ratings do.

Draws of the missing cells would swamp the observed ones. So each row has an RBM of its own columns
only, and all share their weights (Salakhutdinov, Mnih and Hinton 2007). That is not the marginal
likelihood of one model. No chain can persist, so the gradient is that of contrastive divergence.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

from ..._arrays.functions import inner
from ..._arrays.namespace import Array
from ..._arrays.random import Random
from ..._arrays.sparse import dense
from ..._inference.chains.sampler import Chains
from ..._inference.ensemble import Ensemble, WeightedStates
from ..._inference.incomplete.clamping import PartialRows
from ..._model.rbm import RBM
from ..dataset import BatchPart, Dataset
from ..solvers.cg import Curvature, Newton, summed
from ..solvers.preconditioner import Damping
from ..state import TrainingState
from .cells import Cells, CellTable
from .completion import Completed
from .objective import Objective, Projection
from .pooling import PooledPrior, Pooling
from .prior import Prior

# An observed cell takes about as much work as this many cells of a dense row.
_CELL_WORK = 10
_KEPT_ROWS = 256
# The damping of a column that no row has, in units of α. The pseudo-cells add to its curvature.
_LEAST_DAMPING = 16.0


@dataclass(frozen=True, eq=False)
class _CellProjection(Projection):
    cells: Cells


class OwnColumns(Objective):
    """The likelihood of each row under a model of its observed columns."""

    is_likelihood = False

    @cached_property
    def _table(self) -> CellTable:
        return CellTable(self.data)

    @cached_property
    def _pooling(self) -> Pooling:
        return Pooling.of(self._table)

    @property
    def row_cost(self) -> float:
        return min(1.0, _CELL_WORK * (1 - self.data.missing_share))

    def damping(self, prior: Prior) -> Damping:
        """A column's curvature is in proportion to the rows that have it, down to the prior's."""
        damping, seen = super().damping(prior), self._pooling.seen
        least = _LEAST_DAMPING * (prior.alpha + 1) / prior.n_rows
        of_features = damping.visible * seen[self.data.visible.unit_of_feature] + least
        return damping._replace(visible=self.data.place.array(of_features))

    def prior(self, state: TrainingState) -> Prior:
        return PooledPrior(**vars(state.prior), pooling=self._pooling, activity=state.activity)

    def project(
        self, state: TrainingState, positions: Array | None, n_chains: int, random: Random
    ) -> tuple[TrainingState, Projection]:
        cells = self._table.rows(*self.data.weighted(positions))
        batch = [BatchPart(cells.observed(random), None, cells.weights)]
        rows = self.completion(state.model, batch, state.activity, random)
        return state, _CellProjection(self, rows, self.prior(state), random, cells)

    def expect(self, state: TrainingState, problem: Projection) -> tuple[TrainingState, Ensemble]:
        assert isinstance(problem, _CellProjection)
        model, rows = state.model, problem.rows.blocks[0]
        h = model.hidden.draw(rows.field, problem.random)
        v = problem.cells.reconstructed(model, h, problem.random)
        n_kept = min(_KEPT_ROWS, len(rows))
        chains = Chains(dense(v[:n_kept, :]), h[:n_kept, :])
        return state._replace(chains=chains), Ensemble([WeightedStates.of(model, v, rows.weights)])

    def curvature(self, model: RBM, ensemble: Ensemble, problem: Projection) -> Curvature:
        """Rows differ in their columns, so each is compared only with its own reconstruction."""
        drawn = ensemble.blocks[0]
        rows = problem.rows.blocks[0].head(len(drawn))

        def covariance(direction: Array) -> tuple[Array, Callable[[], Array]]:
            change = model.with_theta(direction)
            means, variance, product = drawn.along(change)
            half = (means - rows.along(change).means) / 2
            value = 2 * inner(drawn.weights, half * half) + variance
            return value, lambda: drawn.weighted_sum(half) - rows.weighted_sum(half) + product()

        return summed(covariance, partial(problem.prior.curvature, model))

    def odd_rise(self, rows: Completed, newton: Newton) -> float:
        """Each row has a reconstruction beside it, so none is out of sight."""
        return 0.0

    def typical_states(
        self, state: TrainingState, rows: WeightedStates, random: Random
    ) -> WeightedStates:
        rows = rows.head(self.n_typical_rows)
        return replace(rows, v=dense(rows.v))

    def sample(self, data: Dataset, size: int) -> Cells:
        table = self._table if data is self.data else CellTable(data)
        return table.rows(*data.spread_over(size))

    def fixed_states(self, rows: BatchPart, state: TrainingState) -> Array:
        """Missing cells are no part of a row's model, so they stay 0."""
        visible = state.average.visible
        v = visible.realize(rows.v, Random(state.average.place, 0))
        return PartialRows(v, rows.missing).observed(visible)

    def terms(self, rows: Cells, state: TrainingState) -> list[Array]:
        """Rows share no Z, so each is set against its own reconstruction."""
        model, noise = state.average, Random(state.average.place, 0)
        v = rows.observed(noise)
        h = model.hidden.draw(model.hidden_field(v), noise)
        return [v, rows.reconstructed(model, h, noise)]
