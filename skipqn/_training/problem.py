"""What a fit maximises: the likelihood of the observed cells, with the missing ones summed out."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .._arrays.namespace import Array
from .._arrays.random import Random
from .._inference.analysis import Analysis
from .._inference.enumeration import Enumeration
from .._inference.partition import LogPartition, anneal_both_ways
from .._inference.regions import N_CHAINS, Regions
from .completion import BANK_SIZE, Completed, draw_states, fixed_states
from .dataset import Dataset
from .prior import Prior
from .state import TrainingState
from .summary import Summary
from .supervision import Supervision
from .trainer import NoisyStep, Trainer

# In units of a typical column's standard deviation.
_DAMPING = 0.8
# A quick log Z is exact up to this many cells. Else it has so many temperatures for each step.
_EXACT_CELLS, _TEMPERATURES, _MIN_STEPS_TO_ANNEAL = 2**25, 0.08, 80


@dataclass(frozen=True)
class Problem:
    """What stays fixed while a model is trained.

    Attributes
    ----------
    enumeration : Enumeration or None
        If the model's expectations are exact.
    whole_set : bool
        Whether every batch is the whole set.
    labels : Supervision or None
        For a hybrid objective.
    """

    trainer: Trainer
    data: Dataset
    summary: Summary
    enumeration: Enumeration | None
    whole_set: bool
    labels: Supervision | None = None

    @property
    def has_chains(self) -> bool:
        """Whether expectations come from chains of the whole model."""
        return self.enumeration is None

    @property
    def is_deterministic(self) -> bool:
        """Whether every step sees the penalised likelihood itself, with no noise."""
        is_noiseless = not self.data.is_random and self.trainer.completion.is_exact
        return self.enumeration is not None and self.whole_set and is_noiseless and not self.labels

    @property
    def row_share(self) -> float:
        """The work for a row, as a share of that for a whole one."""
        return 1.0

    @property
    def drawn_share(self) -> float:
        """The share of the cells that a step draws from the model."""
        return self.data.missing_share

    @property
    def least_loss(self) -> float:
        """A density can be near 0 however good it is, so each real-valued unit counts as a nat."""
        return 0.5 if self.data.visible.counts is not None else self.data.visible.n_units

    def prior(self, state: TrainingState) -> Prior:
        return state.prior

    def damping(self, prior: Prior) -> Array | float:
        """Return what a noisy step adds to the visible covariance. Sparse data needs less."""
        return _DAMPING * min(0.25, max(self.summary.mean_variance, 1e-3)) ** 0.5

    def complete(
        self, state: TrainingState, positions: Array | None, random: Random
    ) -> tuple[Completed, Callable[..., NoisyStep]]:
        """Complete the rows at `positions`, or all. Also return the kind of step for them."""
        data, model = self.data, state.model
        batch = data.whole() if positions is None else data.batch(positions)
        if data.is_random:
            batch = draw_states(data, batch, model, state.chains[:BANK_SIZE].h, random)
        return self.trainer.completion(model, batch, state.activity, random, score=False), NoisyStep

    def sample(self, data: Dataset, size: int) -> Any:
        """Return some rows of `data` for `terms`. They have `weights`."""
        return data.head(size)

    def terms(self, rows: Any, state: TrainingState) -> list[Array]:
        """Return states whose log p under the average model, first less second, scores the rows."""
        return [fixed_states(self.data, rows, state.average, state.chains)]

    def quick_log_z(self, state: TrainingState, random: Random) -> LogPartition | None:
        """Return the average model's, at a small share of the cost of the steps so far."""
        model = state.average
        if Enumeration(model.visible, model.hidden).n_cells <= _EXACT_CELLS:
            return Analysis(model.at(model.place.double), state.chains.h, 0).exact_log_z
        if state.n_steps < _MIN_STEPS_TO_ANNEAL:
            return None
        regions = Regions.explore(model, state.chains[:192].h, random)
        return anneal_both_ways(regions, N_CHAINS, round(_TEMPERATURES * state.n_steps) + 4, random)
