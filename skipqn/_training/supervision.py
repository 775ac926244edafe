"""The discriminative part of a hybrid objective: a multiple of log p(label | row)."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from .._arrays.functions import at_least, inner
from .._arrays.namespace import Array, to_numpy
from .._arrays.random import Random
from .._inference.ensemble import WeightedStates
from .._inference.scores import UnitGivenRest
from .._model.rbm import RBM
from .completion import BANK_SIZE, draw_states
from .dataset import BatchPart, Dataset
from .state import TrainingState

_MAX_WEIGHT, _CHANGE = 3000.0, 3.0
# The held-out score's change between reviews, in standard errors, at which the weight moves.
_PLAIN_GAIN, _PLAIN_LOSS = 2.5, -0.5
_AMPLE_LABELS = 600
_ROWS, _MAX_CELLS = 4096, 2**22


@dataclass(frozen=True, eq=False)
class Supervision:
    """Which visible unit is the label, which rows of the input have one, and any fixed weight."""

    unit: int
    is_labelled: np.ndarray
    weight: float | None

    def rows_of(self, data: Dataset) -> Dataset | None:
        counts = data.counts * self.is_labelled[data.index]
        return data.reweighted(counts) if counts.any() else None

    def probe(self, trained: Dataset, held: Dataset) -> "LabelProbe | None":
        seen, unseen = self.rows_of(trained), self.rows_of(held)
        return (
            LabelProbe(self, seen, unseen, self.first_weight(trained)) if seen and unseen else None
        )

    def first_weight(self, data: Dataset) -> float:
        """Return the fixed weight, or 1 if all rows have labels.

        Else a few labels get less, since they would be learned by heart. Many get more, to hold
        out against the labels that the model draws for the other rows.
        """
        share = data.counts @ self.is_labelled[data.index] / data.total
        ampleness = min(1.0, share * data.effective_size / _AMPLE_LABELS)
        return self.weight or max(math.sqrt(share), ampleness**2 / math.sqrt(share))


@dataclass(frozen=True, eq=False)
class LabelledRows:
    """Rows whose other missing cells were drawn without sight of their labels."""

    unit: int
    v: Array
    weights: Array

    @classmethod
    def of(
        cls, unit: int, data: Dataset, part: BatchPart, state: TrainingState, random: Random
    ) -> "LabelledRows":
        model, (v, missing, weights) = state.model, part
        place, visible = model.place, model.visible
        if missing is not None and data.has_missing_features:
            is_label = place.array(place.arange(0, visible.n_units) == unit)[None, :]
            hidden = BatchPart(v, missing + is_label, weights)
            drawn = next(draw_states(data, [hidden], model, state.chains[:BANK_SIZE].h, random)).v
            v = drawn + visible.per_entry(is_label) * (v - drawn)
        elif data.is_grey:
            v = visible.realize(v, random)
        return cls(unit, v, weights)

    def log_p(self, model: RBM) -> tuple[Array, Array]:
        """Return each class's log-probability, and the true classes one-hot."""
        given = UnitGivenRest(model, self.v, model.hidden_field(self.v), self.unit)
        return given.log_p, model.visible.entries_of_unit[self.unit].take(self.v)


class Contrast:
    """Rows with their own labels, and the same rows with wrong labels that the model would give.

    The difference of their statistics is the gradient of log p(label | row). Rows that the model
    already gets right add nothing, so only the others are kept.
    """

    def __init__(self, model: RBM, rows: LabelledRows, scale: float, random: Random) -> None:
        place, entries, field = (
            model.place,
            model.visible.entries_of_unit[rows.unit],
            model.hidden_field(rows.v),
        )
        xp, own = place.xp, entries.take(rows.v)
        log_p = UnitGivenRest(model, rows.v, field, rows.unit).log_p
        errors = xp.sum(xp.exp(log_p) * (1 - own), axis=1)
        size, mass = max(16, rows.v.shape[0] // 2), rows.weights * errors + 1e-30
        index = random.systematic(mass, size)
        v, field, own, log_p, errors = (
            xp.take(x, index, axis=0) for x in (rows.v, field, own, log_p, errors)
        )
        wrong = place.array(
            random.categorical(log_p - 1e9 * own)[:, None] == place.arange(0, own.shape[1])
        )
        swap = place.array(entries.indices(place)[:, None] == place.arange(0, model.visible.size))
        weights = place.full(size, scale / size) * xp.sum(mass)
        change = (wrong - own) @ entries.take(model.weights, axis=0)
        self._right = WeightedStates.of(model, v, weights, field)
        self._wrong = WeightedStates.of(model, v + (wrong - own) @ swap, weights, field + change)
        # A confidently wrong row has no curvature here, but has some along the step.
        self._stiffness = at_least(1 - errors, 0.3)

    @cached_property
    def gradient(self) -> Array:
        return self._right.weighted_sum() - self._wrong.weighted_sum()

    def curvature(self, direction: Array) -> tuple[Array, Callable[[], Array]]:
        """The Gauss-Newton curvature, in the form of `cg.Curvature`."""
        margins = self._right.along(direction)[0] - self._wrong.along(direction)[0]
        pulls = self._stiffness * margins
        value = inner(self._right.weights, pulls * margins)
        return value, lambda: self._right.weighted_sum(pulls) - self._wrong.weighted_sum(pulls)


class LabelProbe:
    """Labelled rows that the fit trains on, and others that it holds out."""

    def __init__(
        self, labels: Supervision, trained: Dataset, held: Dataset, first_weight: float
    ) -> None:
        # A score that has levelled off falls by chance half the time, which must not add up.
        self._least_weight, self._tunes_weight = first_weight / _CHANGE, labels.weight is None
        self._unit, self._trained, self._held = labels.unit, trained, replace(held, is_whole=True)
        self._size = min(_ROWS, max(64, _MAX_CELLS // held.visible.size))
        self._last_scores: np.ndarray | None = None

    def _rows(self, data: Dataset, state: TrainingState) -> LabelledRows:
        settled, random = replace(state, model=state.average), Random(state.model.place, 0)
        return LabelledRows.of(self._unit, data, data.head(self._size), settled, random)

    def _mean(self, data: Dataset, rows: LabelledRows, values: np.ndarray) -> tuple[float, float]:
        """Return the mean of a value for each row, and that mean's variance."""
        weights = to_numpy(rows.weights)
        mean = float(weights @ values)
        return mean, float(weights @ (values - mean) ** 2) / min(data.effective_size, self._size)

    def gap(self, state: TrainingState, direction: Array) -> tuple[float, float]:
        """Return how much more the labels' term slopes on training rows, and the variance."""
        model, length = (
            state.average,
            0.01 * float(inner(*[state.average.theta] * 2) / inner(direction, direction)) ** 0.5,
        )
        slopes = []
        for data in self._trained, self._held:
            rows = self._rows(data, state)
            (before, own), (after, _) = (
                map(to_numpy, rows.log_p(m)) for m in (model, model.moved(length * direction))
            )
            slopes.append(
                self._mean(data, rows, state.label_weight * np.vecdot(after - before, own) / length)
            )
        return slopes[0][0] - slopes[1][0], slopes[1][1]

    def revised(self, state: TrainingState) -> TrainingState:
        """Calibrate the labels' probabilities, and move their weight.

        It rises while the held-out labels' score plainly does, and falls when that does.
        """
        rows = self._rows(self._held, state)
        log_p, own = map(to_numpy, rows.log_p(state.average))

        def scores(log_temperature: float) -> np.ndarray:
            return np.vecdot(log_softmax(log_p / math.exp(log_temperature), axis=1), own)

        # A standard normal prior on the log-temperature matters only with very few rows.
        weights = min(self._held.effective_size, self._size) * to_numpy(rows.weights)
        best = minimize_scalar(lambda t: t * t / 2 - weights @ scores(t), bounds=(-1, 3)).x
        last, self._last_scores, weight = self._last_scores, scores(best), state.label_weight
        if last is not None and self._tunes_weight:
            gain, variance = self._mean(self._held, rows, self._last_scores - last)
            z = gain / math.sqrt(variance + 1e-30)
            weight *= _CHANGE ** ((z > _PLAIN_GAIN) - (z < _PLAIN_LOSS))
            weight = min(_MAX_WEIGHT, max(self._least_weight, weight))
        return replace(state, label_weight=weight, label_temperature=math.exp(best))
