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

FIRST_WEIGHT, _MAX_WEIGHT, _MAX_CHANGE = 3.0, 3000.0, 3.0
_ROWS, _MAX_CELLS = 4096, 2**22


@dataclass(frozen=True, eq=False)
class Supervision:
    """Which visible unit is the label, and which rows of the input have one."""

    unit: int
    is_labelled: np.ndarray
    tunes_weight: bool

    def rows_of(self, data: Dataset) -> Dataset | None:
        counts = data.counts * self.is_labelled[data.index]
        return data.reweighted(counts) if counts.any() else None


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


def revised(
    state: TrainingState,
    unit: int,
    trained: Dataset,
    held: Dataset,
    precondition: Callable[[Array], Array],
) -> TrainingState:
    """Calibrate the labels' probabilities, and move their weight, by held-out rows.

    More weight moves the model along the labels' own natural gradient. The weight rises while that
    lowers the calibrated loss of the held-out rows, and falls when it raises it.
    """
    model, random = state.average, Random(state.model.place, 0)
    size, settled = (
        min(_ROWS, max(64, _MAX_CELLS // model.visible.size)),
        replace(state, model=model),
    )
    seen = LabelledRows.of(unit, trained, trained.head(size), settled, random)
    unseen = LabelledRows.of(unit, replace(held, is_whole=True), held.head(size), settled, random)
    gradient = (contrast := Contrast(model, seen, 1.0, random)).gradient
    direction = precondition(gradient)
    # A move that changes the margins by about a tenth of a nat.
    length = 0.1 * math.sqrt(
        float(contrast._right.weights.sum()) / (float(contrast.curvature(direction)[0]) + 1e-30)
    )
    (before, own), (after, _) = (
        map(to_numpy, unseen.log_p(m)) for m in (model, model.moved(length * direction))
    )
    weights, n_rows = to_numpy(unseen.weights), min(held.effective_size, size)

    def scores(log_p: np.ndarray, temperature: float) -> np.ndarray:
        return np.vecdot(log_softmax(log_p / temperature, axis=1), own)

    # A standard normal prior on the log-temperature matters only with very few rows.
    best = minimize_scalar(
        lambda t: t * t / 2 - n_rows * weights @ scores(before, math.exp(t)), bounds=(-1, 3)
    )
    temperature = math.exp(best.x)
    gains = scores(after, temperature) - scores(before, temperature)
    mean = weights @ gains
    z = mean / math.sqrt(weights @ (gains - mean) ** 2 / n_rows + 1e-30)
    weight = min(_MAX_WEIGHT, state.label_weight * _MAX_CHANGE ** float(np.clip(z / 2, -1, 1)))
    return replace(state, label_weight=weight, label_temperature=temperature)
