"""Measure models on a fixed sample of rows: for a fit's length, its α, and early stopping."""

from collections.abc import Callable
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


class Change(NamedTuple):
    """The rows' mean of log p + log Z under a model, and how that differs from an earlier one's."""

    level: float
    difference: Estimate


class Evaluator:
    """As many rows of `data` as a measurement can afford. It measures a state's average model.

    Attributes
    ----------
    n_rows : float
        The number of observations that they hold.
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
    def rows(self) -> Any:
        return self._objective.sample(self._data, self._size)

    @cached_property
    def _whole_rows(self) -> BatchPart:
        return self._data.head(self._affordable(1.0))

    def terms(self, state: TrainingState) -> list[Array]:
        return self._objective.terms(self.rows, state)

    def _estimate(self, values: np.ndarray) -> Estimate:
        weights = to_numpy(self.rows.weights).astype(float)
        mean = float(weights @ values)
        return Estimate(mean, float(weights @ (values - mean) ** 2))

    def change(self, earlier: TrainingState, later: TrainingState) -> Change:
        """Compare two models. Rows that one has completed favour it, so each has a turn."""
        levels, differences = [], []
        for state in (later, earlier) if self._data.missing_share else (later,):
            terms = self.terms(state)
            old, new = (_signed_sum(terms, s.average.log_visible) for s in (earlier, later))
            levels.append(self._estimate(new).mean)
            differences.append(self._estimate(new - old))
        return Change(levels[0], Estimate(*np.mean(differences, axis=0).tolist()))

    def slope(self, state: TrainingState, terms: list[Array], direction: Array) -> Estimate:
        """Return the slope of the rows' log p + log Z along a direction, from their `terms`."""
        model, change = state.average, state.average.with_theta(direction)
        slopes = _signed_sum(terms, lambda v: WeightedStates.of(model, v).along(change).means)
        return self._estimate(slopes)

    def pseudo_likelihood(self, state: TrainingState) -> float:
        """Estimate the mean pseudo-likelihood, from the same few units and noise each time."""
        model, rows = state.average, self._whole_rows
        xp, n_units = model.place.xp, model.visible.n_units
        v = self._objective.fixed_states(rows, state)
        units = np.random.default_rng(0).permutation(n_units)[:_SCORED_UNITS].tolist()
        cells = scores.cell_scores(model, model.visible.unpacked(v), units)[0]
        if rows.missing is not None:
            cells *= 1 - xp.stack([rows.missing[:, unit] for unit in units], axis=1)
        return float(xp.sum(rows.weights @ cells)) * n_units / len(units)


def _signed_sum(terms: list[Array], measure: Callable[[Array], Array]) -> np.ndarray:
    """Return the measure of the first of `Objective.terms`, less that of any second."""
    first, *rest = (to_numpy(measure(v)).astype(float) for v in terms)
    return first - sum(rest)
