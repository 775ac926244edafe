"""Train copies of a network by Adam, each without one fold of the rows, which says when to stop."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from tqdm.auto import tqdm

from .._arrays.functions import blocks
from .._arrays.namespace import Array, Place, to_numpy
from .._arrays.random import Random
from .._arrays.sparse import dense
from .clock import Clock
from .examples import Examples
from .network import Dropout, Network, expected

_BATCH, _WARM_UP = 128, 10
# The weights of the newest gradient in Adam's two moments.
_FIRST_MOMENT, _SECOND_MOMENT = 0.1, 0.05
# The running average covers about the last 1 / this of the steps.
_AVERAGING = 6
# Held-out rows are scored after this share more steps, but at least so many.
_CHECK_GROWTH, _CHECK_STEPS = 0.1, 10
# Training ends at so many times the best step, and so many more.
_PATIENCE, _PATIENCE_STEPS = 1.5, 90
# A step is the best only if it gains this much in mean squared error.
_TOLERANCE = 1e-4


@dataclass(frozen=True)
class Recipe:
    """How to fine-tune.

    Attributes
    ----------
    rate, layer_rate, scale_rate : float
        Adam's rates for the outputs, for the hidden layers, and for the inputs' scales.
    decay : float
        Of the weights, for each unit of rate.
    input_dropout, unit_dropout : float
    max_steps : int
    """

    rate: float
    layer_rate: float
    scale_rate: float
    decay: float
    input_dropout: float
    unit_dropout: float
    max_steps: int
    batch: int = _BATCH

    def rates(self, network: Network) -> list[float]:
        """Return a rate for each of the network's arrays."""
        hidden = [self.layer_rate] * (len(network.weights) - 1)
        head = 4 * self.rate / math.sqrt(network.weights[-1].shape[0])
        return Network([*hidden, head], [*hidden, self.rate], self.rate / 2, self.scale_rate).arrays


def _placed(rows: Array, place: Place) -> Array:
    return rows if sparse.issparse(rows) and place.xp is np else place.array(dense(rows))


def outputs_of(network: Network, inputs: Array) -> np.ndarray:
    """Return a network's outputs on the host, from a block of rows at a time."""
    place = Place.of(network.shortcut)
    parts = [
        to_numpy(network.outputs(network.activations(_placed(inputs[rows], place))))
        for rows in blocks(inputs.shape[0], len(network.biases[0]), least=512)
    ]
    return np.concatenate(parts)


class _Learner:
    """One network, with Adam's moments and the running average of its parameters."""

    def __init__(
        self,
        start: Network,
        examples: Examples,
        offsets: np.ndarray,
        held: np.ndarray,
        recipe: Recipe,
        random: Random,
    ) -> None:
        self.examples = examples
        self.offsets = offsets
        self.held = held
        self.recipe = recipe
        self.random = random
        self.dropout = Dropout(recipe.input_dropout, recipe.unit_dropout, random)
        self.network = start.map(lambda x: random.place.array(x) + 0.0)
        self.average = self.network.map(lambda x: x + 0.0)
        self.first_moment = self.network.map(lambda x: 0.0 * x)
        self.second_moment = self.network.map(lambda x: 0.0 * x)
        weights = examples.weights.copy()
        weights[held] = 0
        self.edges = np.cumsum(weights)

    def _gradient(self) -> Network:
        place, examples = self.random.place, self.examples
        points = self.edges[-1] * (1 - self.random.host.random(self.recipe.batch))
        rows = np.searchsorted(self.edges, points)
        layers = self.network.activations(_placed(examples.inputs[rows], place), self.dropout)
        outputs = self.network.outputs(layers) + place.array(self.offsets[rows])
        slopes = expected(outputs, examples.are_classes) - place.array(examples.targets[rows])
        return self.network.gradient(layers, slopes, self.dropout)

    def step(self, number: int) -> None:
        parts = self.network, self._gradient(), self.first_moment, self.second_moment, self.average
        for rate, x, gradient, first, second, average in zip(
            self.recipe.rates(self.network), *(part.arrays for part in parts), strict=True
        ):
            rate *= min(1, number / _WARM_UP)
            first += _FIRST_MOMENT * (gradient - first)
            gradient *= gradient
            second += _SECOND_MOMENT * (gradient - second)
            x *= 1 - self.recipe.decay * rate
            x -= rate * first / (self.random.place.xp.sqrt(second) + 1e-5)
            average += _AVERAGING / (number + _AVERAGING) * (x - average)

    def held_out_error(self) -> float:
        examples, held = self.examples, self.held
        outputs = outputs_of(self.average, examples.inputs[held]) + self.offsets[held]
        misses = expected(outputs, examples.are_classes) - examples.targets[held]
        return float(examples.weights[held] @ np.vecdot(misses, misses)) / len(held)

    def result(self) -> Network:
        return self.average.map(lambda x: to_numpy(x).astype(float))


def fine_tuned(
    start: Network,
    examples: Examples,
    offsets: np.ndarray,
    folds: list[np.ndarray],
    recipe: Recipe,
    random: Random,
    clock: Clock,
    title: str | None,
) -> tuple[list[Network], int]:
    """Return a network for each fold, and the number of steps behind them.

    All stop at one step, since all folds together judge it far better than one does. `offsets`
    are added to the outputs. A progress bar is shown if there is a `title`.
    """
    learners = [_Learner(start, examples, offsets, held, recipe, random) for held in folds]
    best = [learner.result() for learner in learners]
    least_error = np.mean([learner.held_out_error() for learner in learners])
    best_step, next_check = 0, _CHECK_STEPS
    steps: Any = tqdm(range(1, recipe.max_steps + 1), title, disable=title is None)
    with clock.catching_interrupt(), steps:
        for step in steps if clock.seconds_left else ():
            for learner in learners:
                learner.step(step)
            is_last = step == recipe.max_steps or not clock.seconds_left
            if step < next_check and not is_last:
                continue
            next_check = step + max(_CHECK_STEPS, int(_CHECK_GROWTH * step))
            error = np.mean([learner.held_out_error() for learner in learners])
            if error < least_error - _TOLERANCE:
                best = [learner.result() for learner in learners]
                least_error = error
                best_step = step
            if is_last or step > _PATIENCE * best_step + _PATIENCE_STEPS:
                break
    return best, best_step
