"""Measurements on rows that a fit has not trained on: how well it does, and which α suits it."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._arrays.functions import inner
from .._arrays.namespace import Array, to_numpy
from .._inference.ensemble import WeightedStates
from .dataset import Dataset
from .preconditioner import Kronecker
from .problem import Problem
from .state import TrainingState
from .supervision import LabelProbe

_MAX_ROWS, _MAX_CELLS = 4096, 2**21
_DAMPING = 0.2, 0.04
# Before any evidence, log α is normal around the first guess with this deviation.
_ALPHA_SPREAD, _MAX_ALPHA_CHANGE = 1.0, 2.0
# The gap still widens while a fit settles, after the last measurement.
_LATER_GROWTH = 1.1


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
    n_rows : float
        The number of observations that they hold.
    """

    def __init__(self, problem: Problem, data: Dataset) -> None:
        self._problem, size = problem, min(_MAX_ROWS, self._affordable_rows(problem))
        self.rows, self.n_rows = problem.sample(data, size), min(data.effective_size, size)

    @staticmethod
    def _affordable_rows(problem: Problem) -> int:
        """Nearly empty rows cost less, and each of them also tells less."""
        return max(64, int(_MAX_CELLS / (problem.data.visible.size * problem.row_share**2)))

    def change(self, earlier: TrainingState, later: TrainingState) -> Change:
        """Compare two average models. Rows that one completes favour it, so each has a turn."""
        weights, results = to_numpy(self.rows.weights).astype(float), []
        for state in (later, earlier) if self._problem.data.missing_share else (later,):
            terms = self._problem.terms(self.rows, state)
            old, new = (_signed_sum(terms, s.average.log_visible) for s in (earlier, later))
            mean = weights @ (new - old)
            results.append([weights @ new, mean, weights @ (new - old - mean) ** 2])
        return Change(results[0][0], *np.mean(results, axis=0)[1:].tolist())

    def best_alpha(self, state: TrainingState, guess: float, labels: LabelProbe | None) -> float:
        """Return the α at which the held-out likelihood would be flat.

        A change of α moves the weights along u = F⁻¹ ∇penalty. The held-out gradient is the
        training one, α ∇penalty / n, less the gap between the two sets' mean statistics. Along u
        the two cancel at α = n gap · u / ∇penalty · u, and no sample of the model is needed.
        """
        model, problem, data = state.average, self._problem, self._problem.data
        trained = problem.sample(data, min(2 * _MAX_ROWS, self._affordable_rows(problem)))
        pull = problem.prior(state).unit_gradient(model)
        assert state.moments is not None
        direction = Kronecker.whitening(model, state.moments, _DAMPING)(pull)
        gap, variance = labels.gap(state, direction) if labels else (0.0, 0.0)
        for sign, rows, size in (1, trained, math.inf), (-1, self.rows, self.n_rows):
            terms, weights = problem.terms(rows, state), to_numpy(rows.weights)
            values = _signed_sum(terms, lambda v: WeightedStates.of(model, v).along(direction)[0])
            mean = float(weights @ values)
            is_all = rows is trained and len(weights) == len(data.index) and not data.is_random
            noise = 0.0 if is_all else max(1 / size, 1 / len(weights) if rows is trained else 0)
            gap, variance = (
                gap + sign * mean,
                variance + noise * float(weights @ (values - mean) ** 2),
            )
        scale = _LATER_GROWTH * state.prior.n_rows / (float(inner(pull, direction)) + 1e-30)
        alpha = _combined(state.prior.alpha, guess, scale * gap, scale * variance**0.5)
        # Missing cells are drawn from the model, so they confirm whatever it has made up. That
        # hides part of the gap, and a lower α would hide more.
        least = guess * min(1.0, 2 * problem.drawn_share)
        # Weights that are drawn from the prior have α ⟨∇penalty, w⟩ = their number. The data has
        # made these ones larger than that, if the bound is the lesser.
        n_weights = math.prod(model.coefficients.shape) * data.total / data.effective_size
        return min(max(least, alpha), n_weights / (float(inner(pull, model.theta)) + 1e-30))


def _signed_sum(terms: list[Array], measure: Callable[[Array], Array]) -> np.ndarray:
    first, *rest = (to_numpy(measure(v)).astype(float) for v in terms)
    return first - sum(rest)


def _combined(alpha: float, guess: float, measured: float, error: float) -> float:
    """Return the most probable α near the present one, given the first guess and a measurement."""
    options = alpha * np.geomspace(1 / _MAX_ALPHA_CHANGE, _MAX_ALPHA_CHANGE, 15)
    misfit = (options - measured) ** 2 / (error**2 + (0.1 * alpha) ** 2)
    return float(options[np.argmin(misfit + (np.log(options / guess) / _ALPHA_SPREAD) ** 2)])
