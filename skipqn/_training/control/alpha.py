"""Choose α during a fit, from the gap between the training rows and held-out ones."""

import math
from dataclasses import replace

import numpy as np

from ..._arrays.functions import inner
from ..._arrays.namespace import Array
from ..objectives.objective import Objective
from ..objectives.prior import Prior
from ..solvers.preconditioner import Damping, Kronecker
from ..state import TrainingState
from .evaluator import Evaluator

# Before any evidence, log α is normal around the first guess with this deviation.
_SPREAD = 1.0
_MAX_CHANGE = 2.0
# Before this, clusters that are half learned look like overfitting.
_FIRST_STEP = 80
_AMPLE_ROWS = 800
# The gap is still widening, so a measurement after n steps is too low by the share _LAG / n.
_LAG = 30
# The share of the weights that the prior must wear away in a long step, beyond the measured α's.
_WEAR = 6e-4
_DAMPING = Damping(0.2, 0.04)


class AlphaTuner:
    """Revises α at each review, starting from a `guess` that suits many rows."""

    def __init__(self, objective: Objective, held_out: Evaluator, guess: float) -> None:
        self._objective = objective
        self._trained = Evaluator(objective, objective.data)
        self._held_out = held_out
        # A prior that is too strong for few rows erases clusters, and no measurement sees that.
        self.guess = guess * min(1.0, objective.data.effective_size / _AMPLE_ROWS) ** 0.5

    def tightened(self, prior: Prior, pace: float) -> Prior:
        """Keep α near the guess while steps are long, and let it fall as they shrink.

        The noise that long steps leave in the weights stays there, unless the prior wears it away.
        """
        if self._objective.is_exact or prior.alpha >= self.guess:
            return prior
        more = min(self.guess - prior.alpha, _WEAR * prior.n_rows)
        return replace(prior, alpha=prior.alpha + pace * more)

    def revised(self, state: TrainingState) -> Prior:
        """Return the prior with the most probable α near the present one."""
        if state.n_steps < _FIRST_STEP:
            return state.prior
        model, data = state.average, self._objective.data
        pull = self._objective.prior(state).unit_gradient(model)
        measured, error = self._measure(state, pull)
        options = state.prior.alpha * np.geomspace(1 / _MAX_CHANGE, _MAX_CHANGE, 15)
        misfit = (options - measured) ** 2 / (error**2 + (0.1 * state.prior.alpha) ** 2)
        misfit += (np.log(options / self.guess) / _SPREAD) ** 2
        # Weights that are drawn from the prior have α ⟨∇penalty, w⟩ = their number. If the data
        # has made them larger than that, the prior is too strong, whatever a few rows say.
        n_weights = math.prod(model.weights.shape) * data.total / data.effective_size
        most = n_weights / (float(inner(pull, model.theta)) + 1e-30)
        return replace(state.prior, alpha=min(float(options[np.argmin(misfit)]), most))

    def _measure(self, state: TrainingState, pull: Array) -> tuple[float, float]:
        """Return the α at which the held-out likelihood would be flat, and its standard error.

        A change of α moves the weights along u = H⁻¹ ∇penalty. The held-out gradient is the
        training one, α ∇penalty / n, less the gap between the two sets' mean statistics. Along u
        the two cancel at α = n gap · u / ∇penalty · u, and no sample of the model is needed.
        """
        assert state.moments is not None
        direction = Kronecker.whitening(state.average, state.moments, _DAMPING)(pull)
        trained = self._trained.slope(state, direction)
        held_out = self._held_out.slope(state, direction)
        variance = held_out.variance / self._held_out.n_rows
        if self._objective.data.is_random or not self._trained.has_all_rows:
            variance += trained.variance / self._trained.n_rows
        scale = state.prior.n_rows / (float(inner(pull, direction)) + 1e-30)
        scale *= 1 + _LAG / state.n_steps
        return scale * (trained.mean - held_out.mean), scale * variance**0.5
