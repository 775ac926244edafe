"""Choose α during a fit, from the gap between the training rows and held-out ones."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._arrays.functions import inner
from .._arrays.namespace import Array, to_numpy
from .._inference.ensemble import Ensemble, WeightedStates
from . import cg
from .preconditioner import Kronecker
from .prior import Prior
from .probe import Probe, signed_sum
from .state import TrainingState
from .supervision import LabelProbe

# Before any evidence, log α is normal around the first guess with this deviation.
_SPREAD, _MAX_CHANGE = 1.0, 2.0
# The gap still widens while a fit settles, after the last measurement.
_LATER_GROWTH = 1.1
_DAMPING, _MAX_TIGHTENING = (0.2, 0.04), 2.5
# With few rows α starts at this share of the guess.
_FEW_ROWS, _LOW_START = 512, 0.35
# Their solve for u. The likelihood's curvature is taken as this share of the Fisher matrix.
_CURVATURE_SHARE, _SOLVE_DAMPING, _CG_ITER = 0.3, (0.05, 0.02), 12


@dataclass(frozen=True)
class AlphaTuner:
    """Revises α at each review.

    Attributes
    ----------
    probe : Probe
        Of held-out rows.
    guess : float
    labels : LabelProbe or None
    """

    probe: Probe
    guess: float
    labels: LabelProbe | None

    @property
    def _has_few_rows(self) -> bool:
        data = self.probe.problem.data
        return len(data.index) <= min(_FEW_ROWS, self.probe.max_rows) and not data.is_scant

    @property
    def first(self) -> float:
        """A prior that is too strong for few rows erases clusters, and no measurement sees that."""
        return max(self._least, _LOW_START * self.guess) if self._has_few_rows else self.guess

    @property
    def _least(self) -> float:
        """A few held-out rows may lack the rare ones, so they cannot justify variances above 1."""
        data = self.probe.problem.data
        return min(self.guess, data.total / data.effective_size) if self._has_few_rows else 0.0

    def tightened(self, prior: Prior, pace: float) -> Prior:
        """With many rows, keep α near the guess while steps are long, and let it fall with them.

        An early measurement is too low, since the model has not yet had time to overfit. And the
        noise that long steps leave in the weights stays there, unless the prior wears it away.
        """
        if self._has_few_rows or self.probe.problem.is_deterministic:
            return prior
        more = min(_MAX_TIGHTENING * prior.alpha, max(prior.alpha, self.guess)) - prior.alpha
        return replace(prior, alpha=prior.alpha + pace * more)

    def best(self, state: TrainingState) -> float:
        """Return the α at which the held-out likelihood would be flat.

        A change of α moves the weights along u = H⁻¹ ∇penalty. The held-out gradient is the
        training one, α ∇penalty / n, less the gap between the two sets' mean statistics. Along u
        the two cancel at α = n gap · u / ∇penalty · u, and no sample of the model is needed.
        """
        model, probe, problem = state.average, self.probe, self.probe.problem
        data, pull = problem.data, problem.prior(state).unit_gradient(model)
        trained = problem.sample(data, probe.max_rows)
        direction, n_trained = self._response(state, trained, pull), trained.weights.shape[0]
        gap, variance = self.labels.gap(state, direction) if self.labels else (0.0, 0.0)
        is_all = n_trained == len(data.index) and not data.is_random
        for sign, rows, noise in (
            (1, trained, 0.0 if is_all else 1 / n_trained),
            (-1, probe.rows, 1 / probe.n_rows),
        ):
            terms, weights = problem.terms(rows, state), to_numpy(rows.weights)
            values = signed_sum(terms, lambda v: WeightedStates.of(model, v).along(direction)[0])
            mean = float(weights @ values)
            gap += sign * mean
            variance += noise * float(weights @ (values - mean) ** 2)
        scale = _LATER_GROWTH * state.prior.n_rows / (float(inner(pull, direction)) + 1e-30)
        alpha = _combined(state.prior.alpha, self.guess, scale * gap, scale * variance**0.5)
        # Weights that are drawn from the prior have α ⟨∇penalty, w⟩ = their number. The data has
        # made these ones larger than that, if the bound is the lesser.
        n_weights = math.prod(model.coefficients.shape) * data.total / data.effective_size
        return min(max(self._least, alpha), n_weights / (float(inner(pull, model.theta)) + 1e-30))

    def _response(self, state: TrainingState, trained: Any, pull: Array) -> Array:
        """Return u. Few rows saturate many weights, which the Kronecker guess at H cannot see."""
        model = state.average
        assert state.moments is not None
        if not self._has_few_rows:
            return Kronecker.whitening(model, state.moments, _DAMPING)(pull)
        v = self.probe.problem.terms(trained, state)[0]
        rows = Ensemble([WeightedStates.of(model, v, trained.weights)])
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
