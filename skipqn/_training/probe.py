"""Measurements on rows that a fit has not trained on: how well it does, and which α suits it."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._arrays.functions import inner
from .._arrays.namespace import Array, to_numpy
from .._arrays.random import Random
from .._inference.ensemble import WeightedStates
from .._inference.scores import cell_scores
from .completion import BANK_SIZE, draw_states
from .dataset import BatchPart, Dataset
from .loop import Loop
from .own_columns import reconstructed
from .preconditioner import Kronecker
from .state import TrainingState
from .supervision import LabelProbe

MAX_ROWS, _MAX_CELLS = 4096, 2**21
_SCORED_UNITS = 64
_DAMPING = 0.2, 0.04
# Before any evidence, log α is normal around the first guess with this deviation.
_ALPHA_SPREAD, _MAX_ALPHA_CHANGE = 1.0, 2.0
# The gap still widens while a fit settles, after the last measurement.
_LATER_GROWTH = 1.1


class Change(NamedTuple):
    """How the rows' log p + log Z differs between two models.

    Attributes
    ----------
    level, spread : float
        Its mean and standard deviation under the later model.
    mean, variance : float
        Of the difference.
    """

    level: float
    spread: float
    mean: float
    variance: float


class Probe:
    """Some rows, on which to measure models.

    Attributes
    ----------
    n_rows : float
        The number of observations that they hold.
    """

    def __init__(self, data: Dataset) -> None:
        self.data, size = data, min(MAX_ROWS, max(64, _MAX_CELLS // data.visible.size))
        self.rows, self.n_rows = data.head(size), min(data.effective_size, size)

    def pseudo_likelihood(self, state: TrainingState) -> float:
        """Estimate the average model's, from the same few units each time."""
        model, (_, missing, weights) = state.average, self.rows
        units = np.random.default_rng(0).permutation(model.visible.n_units)[:_SCORED_UNITS].tolist()
        scores = cell_scores(model, _states(self.data, self.rows, state), units)[0]
        if missing is not None:
            scores *= 1 - model.place.xp.stack([missing[:, unit] for unit in units], axis=1)
        return float(model.place.xp.sum(weights @ scores)) * model.visible.n_units / len(units)

    def change(self, earlier: TrainingState, later: TrainingState) -> Change:
        """Compare two average models. Rows that one completes favour it, so each has a turn."""
        weights, results = to_numpy(self.rows.weights).astype(float), []
        for state in (later, earlier) if self.data.missing_share else (later,):
            terms = _terms(self.data, self.rows, state)
            old, new = (_signed_sum(terms, s.average.log_visible) for s in (earlier, later))
            mean = weights @ (new - old)
            results.append(
                [
                    weights @ new,
                    (weights @ (new - weights @ new) ** 2) ** 0.5,
                    mean,
                    weights @ (new - old - mean) ** 2,
                ]
            )
        if self.data.is_scant:  # a contrast has no level, so each observed cell counts as a nat
            results[0][:2] = -(1 - self.data.missing_share) * self.data.visible.n_units, 0.0
        return Change(*results[0][:2], *np.mean(results, axis=0)[2:].tolist())

    def best_alpha(
        self, loop: Loop, state: TrainingState, guess: float, labels: LabelProbe | None
    ) -> float:
        """Return the α at which the held-out likelihood would be flat.

        A change of α moves the weights along u = F⁻¹ ∇penalty. The held-out gradient is the
        training one, α ∇penalty / n, less the gap between the two sets' mean statistics. Along u
        the two cancel at α = n gap · u / ∇penalty · u, and no sample of the model is needed.
        """
        model, data = state.average, loop.problem.data
        trained = data.head(min(2 * MAX_ROWS, max(64, _MAX_CELLS // model.visible.size)))
        pull = state.prior.unit_gradient(model)
        assert state.moments is not None
        direction = Kronecker.whitening(model, state.moments, _DAMPING)(pull)
        gap, variance = labels.gap(state, direction) if labels else (0.0, 0.0)
        for sign, rows, size in (1, trained, math.inf), (-1, self.rows, self.n_rows):
            terms, weights = _terms(data, rows, state), to_numpy(rows.weights)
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
        # Weights that are drawn from the prior have α ⟨∇penalty, w⟩ = their number. The data has
        # made these ones larger than that, if the bound is the lesser.
        n_weights = math.prod(model.coefficients.shape) * data.total / data.effective_size
        return min(alpha, n_weights / (float(inner(pull, model.theta)) + 1e-30))


def _states(data: Dataset, rows: BatchPart, state: TrainingState) -> Array:
    """Complete rows by the average model, with the same noise each time."""
    random = Random(state.model.place, 0)
    return next(draw_states(data, [rows], state.average, state.chains[:BANK_SIZE].h, random)).v


def _terms(data: Dataset, rows: BatchPart, state: TrainingState) -> list[Array]:
    """Return the rows' states, and for scant rows, which share no Z, also their reconstructions."""
    model, v = state.average, _states(data, rows, state)
    if not data.is_scant:
        return [v]
    return [v, reconstructed(model, model.hidden_field(v), rows.missing, Random(model.place, 1)).v]


def _signed_sum(terms: list[Array], measure: Callable[[Array], Array]) -> np.ndarray:
    first, *rest = (to_numpy(measure(v)).astype(float) for v in terms)
    return first - sum(rest)


def _combined(alpha: float, guess: float, measured: float, error: float) -> float:
    """Return the most probable α near the present one, given the first guess and a measurement."""
    options = alpha * np.geomspace(1 / _MAX_ALPHA_CHANGE, _MAX_ALPHA_CHANGE, 15)
    misfit = (options - measured) ** 2 / (error**2 + (0.1 * alpha) ** 2)
    return float(options[np.argmin(misfit + (np.log(options / guess) / _ALPHA_SPREAD) ** 2)])
