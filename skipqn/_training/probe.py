"""Compare models on rows that a fit has not trained on."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._arrays.namespace import Array, to_numpy
from .dataset import Dataset
from .problem import Problem
from .state import TrainingState

_MAX_ROWS, _MAX_CELLS = 4096, 2**21


class Change(NamedTuple):
    """How the rows' log p + log Z differs between two models.

    Attributes
    ----------
    level : float
        Its mean under the later model.
    mean, variance : float
        Of the difference.
    """

    level: float
    mean: float
    variance: float


class Probe:
    """Some rows, on which to measure models.

    Attributes
    ----------
    problem : Problem
    n_rows : float
        The number of observations that they hold.
    max_rows : int
        The most rows of any kind that a measurement can afford.
    """

    def __init__(self, problem: Problem, data: Dataset) -> None:
        # Nearly empty rows cost less, and each of them also tells less.
        affordable = _MAX_CELLS / (data.visible.size * problem.row_share**2)
        self.problem, self.max_rows = problem, int(np.clip(affordable, 64, 2 * _MAX_ROWS))
        size = min(_MAX_ROWS, self.max_rows)
        self.rows, self.n_rows = problem.sample(data, size), min(data.effective_size, size)

    def change(self, earlier: TrainingState, later: TrainingState) -> Change:
        """Compare two average models. Rows that one completes favour it, so each has a turn."""
        weights, results = to_numpy(self.rows.weights).astype(float), []
        for state in (later, earlier) if self.problem.data.missing_share else (later,):
            terms = self.problem.terms(self.rows, state)
            old, new = (signed_sum(terms, s.average.log_visible) for s in (earlier, later))
            mean = weights @ (new - old)
            results.append([weights @ new, mean, weights @ (new - old - mean) ** 2])
        return Change(results[0][0], *np.mean(results, axis=0)[1:].tolist())


def signed_sum(terms: list[Array], measure: Callable[[Array], Array]) -> np.ndarray:
    """Return the measure of the first of `Problem.terms`, less that of any second."""
    first, *rest = (to_numpy(measure(v)).astype(float) for v in terms)
    return first - sum(rest)
