"""Measure models on a fixed sample of rows: for a fit's length, its α, and early stopping."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..._arrays.namespace import Array, to_numpy
from ..._inference import scores
from ..._inference.ensemble import WeightedStates
from ..dataset import BatchPart, Dataset
from ..objectives.objective import Objective
from ..state import TrainingState

_MAX_ROWS, _MAX_CELLS, _SCORED_UNITS = 4096, 2**21, 64


class Estimate(NamedTuple):
    """The weighted mean of a value for each row, and the variance of one row's value."""

    mean: float
    variance: float


class Evaluator:
    """As many rows of `data` as a measurement can afford. It measures a state's average model.

    Attributes
    ----------
    n_rows : float
        The number of observations from which `slope` is measured.
    has_all_rows : bool
    """

    def __init__(self, objective: Objective, data: Dataset) -> None:
        self._objective = objective
        self._data = data
        self._size = self._affordable(objective.row_cost)
        self.n_rows = min(data.effective_size, self._size)
        self.has_all_rows = len(data.index) <= self._size

    def _affordable(self, row_cost: float) -> int:
        # Nearly empty rows cost less, and each of them also tells less.
        return int(np.clip(_MAX_CELLS / (self._data.visible.size * row_cost**2), 64, _MAX_ROWS))

    @cached_property
    def _sample(self) -> Any:
        return self._objective.sample(self._data, self._size)

    @cached_property
    def _rows(self) -> BatchPart:
        return self._data.head(self._affordable(1.0))

    def slope(self, state: TrainingState, direction: Array) -> Estimate:
        """Return the slope of the rows' log p + log Z along a direction."""
        model, change = state.average, state.average.with_theta(direction)
        first, *rest = (
            to_numpy(WeightedStates.of(model, v).along(change).means).astype(float)
            for v in self._objective.terms(self._sample, state)
        )
        slopes, weights = first - sum(rest), to_numpy(self._sample.weights).astype(float)
        mean = float(weights @ slopes)
        return Estimate(mean, float(weights @ (slopes - mean) ** 2))

    def reconstruction(self, state: TrainingState) -> float:
        """Return the mean of log p(observed cells | the hidden means that the row gives)."""
        v = self._objective.fixed_states(self._rows, state)
        values = scores.reconstruction(state.average, v, self._rows.missing)
        return float(self._rows.weights @ values)

    def pseudo_likelihood(self, state: TrainingState) -> float:
        """Estimate the mean pseudo-likelihood, from the same few units and noise each time."""
        model, rows = state.average, self._rows
        xp, n_units = model.place.xp, model.visible.n_units
        v = self._objective.fixed_states(rows, state)
        units = np.random.default_rng(0).permutation(n_units)[:_SCORED_UNITS].tolist()
        cells = scores.cell_scores(model, model.visible.unpacked(v), units)[0]
        if rows.missing is not None:
            cells *= 1 - xp.stack([rows.missing[:, unit] for unit in units], axis=1)
        return float(xp.sum(rows.weights @ cells)) * n_units / len(units)
