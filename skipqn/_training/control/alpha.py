"""Choose α during a fit, from the gap between the training rows and held-out ones."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..._arrays.functions import inner
from ..._arrays.namespace import Array
from ..._inference.ensemble import Ensemble, WeightedStates
from ..objectives.objective import Objective
from ..objectives.prior import Prior
from ..solvers import cg
from ..solvers.preconditioner import Damping, Kronecker
from ..state import TrainingState
from .evaluator import Evaluator

# Before any evidence, log α is normal around the first guess with this deviation.
_SPREAD, _MAX_CHANGE = 1.0, 2.0
# The gap still widens while a fit settles, after the last measurement.
_LATER_GROWTH = 1.1
_DAMPING, _MAX_TIGHTENING = Damping(0.2, 0.04), 2.5
_FEW_ROWS, _LOW_START = 512, 0.35
_CURVATURE_SHARE, _SOLVE_DAMPING, _CG_ITER = 0.3, Damping(0.05, 0.02), 12


class AlphaTuner:
    """Revises α at each review."""

    def __init__(self, objective: Objective, held_out: Evaluator, guess: float) -> None:
        self._objective = objective
        self._trained = Evaluator(objective, objective.data)
        self._held_out = held_out
        self.guess = guess

    @property
    def _has_few_rows(self) -> bool:
        data = self._objective.data
        return len(data.index) <= _FEW_ROWS and not data.is_scant

    @property
    def first(self) -> float:
        return max(self._least, _LOW_START * self.guess) if self._has_few_rows else self.guess

    @property
    def _least(self) -> float:
        data = self._objective.data
        return min(self.guess, data.total / data.effective_size) if self._has_few_rows else 0.0

    def tightened(self, prior: Prior, pace: float) -> Prior:
        if self._has_few_rows or self._objective.is_exact:
            return prior
        more = min(_MAX_TIGHTENING * prior.alpha, max(prior.alpha, self.guess)) - prior.alpha
        return replace(prior, alpha=prior.alpha + pace * more)

    def best(self, state: TrainingState) -> float:
        """Return the α at which the held-out likelihood would be flat.

        A change of α moves the weights along u = H⁻¹ ∇penalty. The held-out gradient is the
        training one, α ∇penalty / n, less the gap between the two sets' mean statistics. Along u
        the two cancel at α = n gap · u / ∇penalty · u, and no sample of the model is needed.
        """
        model, data = state.average, self._objective.data
        pull = self._objective.prior(state).unit_gradient(model)
        terms = self._trained.terms(state)
        direction = self._response(state, terms[0], pull)
        trained = self._trained.slope(state, terms, direction)
        held_out = self._held_out.slope(state, self._held_out.terms(state), direction)
        variance = held_out.variance / self._held_out.n_rows
        if data.is_random or not self._trained.has_all_rows:
            variance += trained.variance / self._trained.n_rows
        scale = _LATER_GROWTH * state.prior.n_rows / (float(inner(pull, direction)) + 1e-30)
        measured = scale * (trained.mean - held_out.mean)
        alpha = _combined(state.prior.alpha, self.guess, measured, scale * variance**0.5)
        n_weights = math.prod(model.weights.shape) * data.total / data.effective_size
        return min(max(self._least, alpha), n_weights / (float(inner(pull, model.theta)) + 1e-30))

    def _response(self, state: TrainingState, v: Array, pull: Array) -> Array:
        """Return u. Few rows saturate many weights, which the Kronecker guess at H cannot see."""
        model = state.average
        assert state.moments is not None
        if not self._has_few_rows:
            return Kronecker.whitening(model, state.moments, _DAMPING)(pull)
        rows = Ensemble([WeightedStates.of(model, v, self._trained.rows.weights)])
        stiffness = state.prior.stiffness(model) / _CURVATURE_SHARE

        def of_prior(direction: Array) -> tuple[Array, Callable[[], Array]]:
            return inner(product := stiffness * direction, direction), lambda: product

        whiten = Kronecker.whitening(model, state.moments, _SOLVE_DAMPING)
        return cg.solve(pull, cg.summed(rows.fisher, of_prior), whiten, 3e-4, _CG_ITER, 0.01).step


def _combined(alpha: float, guess: float, measured: float, error: float) -> float:
    """Return the most probable α near the present one, given the first guess and a measurement."""
    options = alpha * np.geomspace(1 / _MAX_CHANGE, _MAX_CHANGE, 15)
    misfit = (options - measured) ** 2 / (error**2 + (0.1 * alpha) ** 2)
    return float(options[np.argmin(misfit + (np.log(options / guess) / _SPREAD) ** 2)])
