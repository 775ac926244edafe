"""Train copies of a network by Adam, each without one fold of the rows, which says when to stop."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from tqdm.auto import tqdm

from .._arrays.descent import AdamFactors, adam
from .._arrays.functions import blocks, softmax
from .._arrays.namespace import Array, Place, to_numpy
from .._arrays.random import Random
from .._arrays.sparse import dense
from .clock import Clock
from .examples import Examples
from .inputs import stacked
from .network import Dropout, Network

# A batch has the square root of the number of rows, but at least so many.
_MIN_BATCH = 128
_WARM_UP_STEPS = 10
# All units move at once, so with more than these each must move more slowly.
_USUAL_UNITS = 256
_FIRST_WEIGHT, _SECOND_WEIGHT, _EPSILON = 0.1, 0.05, 1e-5
# The running average covers about the last 1 / this of the steps.
_AVERAGING = 6
# Held-out rows are scored after this share more steps, but at least so many.
_CHECK_GROWTH, _CHECK_STEPS = 0.1, 10
# A step is the best only if it gains this much in mean squared error.
_TOLERANCE = 1e-4
# Training ends at so many times the best step, after the recipe's patience.
_PATIENCE_FACTOR = 1.5
# It takes at most so many passes, of at least so many steps.
_MAX_PASSES, _MIN_PASS_STEPS = 100, 20
# After so many steps a network teaches itself, with its outputs multiplied by this.
_FIRST_GUESS_STEP, _BOLDNESS = 50, 2.0


@dataclass(frozen=True)
class Recipe:
    """How to fine-tune.

    Attributes
    ----------
    rate, layer_rate, scale_rate : float
        Adam's rates for the outputs, for the hidden layers, and for the inputs' scales.
    decay : float
        Of the parameters, for each unit of rate.
    input_dropout, unit_dropout : float
    patience : int
        Steps to wait for a gain.
    """

    rate: float
    layer_rate: float
    scale_rate: float
    decay: float
    input_dropout: float
    unit_dropout: float
    patience: int

    def rates(self, network: Network) -> list[float]:
        """Return a rate for each of the network's arrays."""
        n_units = sum(len(bias) for bias in network.biases[:-1])
        hidden = [self.layer_rate * min(1, _USUAL_UNITS / n_units)] * (len(network.weights) - 1)
        head = 4 * self.rate / math.sqrt(network.weights[-1].shape[0])
        return Network([*hidden, head], [*hidden, self.rate], self.rate / 2, self.scale_rate).arrays


def _placed(rows: Array, place: Place) -> Array:
    return rows if sparse.issparse(rows) and place.xp is np else place.array(dense(rows))


def outputs_of(network: Network, inputs: Array) -> np.ndarray:
    """Return a network's outputs on the host, from a block of rows at a time."""
    place = Place.of(network.shortcut)
    parts = [
        to_numpy(network.outputs(network.activations(_placed(inputs[rows], place))))
        for rows in blocks(inputs.shape[0], network.biases[0].shape[0], least=512)
    ]
    return np.concatenate(parts)


def _batch_size(examples: Examples) -> int:
    return max(_MIN_BATCH, math.isqrt(len(examples.weights)))


class _Learner:
    """One network, with Adam's moments and the running average of its parameters."""

    def __init__(
        self, start: Network, examples: Examples, held: np.ndarray, recipe: Recipe, random: Random
    ) -> None:
        self.examples = examples
        self.held = held
        self.recipe = recipe
        self.random = random
        self.dropout = Dropout(recipe.input_dropout, recipe.unit_dropout, random)
        self.network = start.map(lambda x: random.place.array(x.copy()))
        self.average = start.map(lambda x: random.place.array(x.copy()))
        self.first_moment = self.network.map(random.place.xp.zeros_like)
        self.second_moment = self.network.map(random.place.xp.zeros_like)
        self.rates = recipe.rates(start)
        weights = examples.weights.copy()
        weights[held] = 0
        self.edges = np.cumsum(weights)

    def _labelled(self, size: int) -> tuple[Array, np.ndarray, np.ndarray]:
        """Draw rows by their weights. Return their inputs, offsets and targets."""
        rows = np.searchsorted(self.edges, self.edges[-1] * (1 - self.random.host.random(size)))
        return self.examples.inputs[rows], self.examples.offsets[rows], self.examples.targets[rows]

    def _guessed(self, size: int) -> tuple[Array, np.ndarray, np.ndarray]:
        """Draw unlabelled rows, with the average network's guesses as their targets.

        To give those under dropout, the network must move its boundaries away from the rows
        (Tarvainen and Valpola 2017).
        """
        examples = self.examples
        inputs = examples.unlabelled[self.random.host.integers(examples.n_unlabelled, size=size)]
        guesses = softmax(_BOLDNESS * outputs_of(self.average, inputs))
        # Keep the classes' shares, or a class that is guessed too often would swallow others.
        guesses *= examples.mean_targets / (guesses.mean(axis=0) + 1e-9)
        return inputs, 0 * guesses, guesses / guesses.sum(axis=1, keepdims=True)

    def _gradient(self, step: int) -> Network:
        place = self.random.place
        size = _batch_size(self.examples)
        if self.examples.n_unlabelled and step >= _FIRST_GUESS_STEP:
            halves = self._labelled(size // 2), self._guessed(size)
            inputs, offsets, targets = map(stacked, zip(*halves, strict=True))
        else:
            inputs, offsets, targets = self._labelled(size)
        layers = self.network.activations(_placed(inputs, place), self.dropout)
        outputs = to_numpy(self.network.outputs(layers)) + offsets
        slopes = place.array(self.examples.link.mean(outputs) - targets)
        return self.network.gradient(layers, slopes, self.dropout)

    def take(self, step: int) -> None:
        """Take the step with this number, which counts from 1."""
        gradient = self._gradient(step)
        parts = self.network, gradient, self.first_moment, self.second_moment, self.average
        average_weight = _AVERAGING / (step + _AVERAGING)
        for rate, *arrays in zip(self.rates, *(part.arrays for part in parts), strict=True):
            rate *= min(1, step / _WARM_UP_STEPS)
            keep = 1 - self.recipe.decay * rate
            factors = rate, keep, _FIRST_WEIGHT, _SECOND_WEIGHT, average_weight, _EPSILON
            adam(AdamFactors(*factors), *arrays)

    def held_out_error(self) -> float:
        examples, held = self.examples, self.held
        outputs = outputs_of(self.average, examples.inputs[held]) + examples.offsets[held]
        misses = examples.link.mean(outputs) - examples.targets[held]
        return float(examples.weights[held] @ np.vecdot(misses, misses)) / len(held)

    def result(self) -> Network:
        return self.average.map(lambda x: to_numpy(x).astype(float))


def fine_tuned(
    start: Network,
    examples: Examples,
    folds: list[np.ndarray],
    recipe: Recipe,
    random: Random,
    clock: Clock,
    verbose: bool,
) -> tuple[list[Network], int]:
    """Return a network for each fold, and the number of steps behind each.

    All stop at one step, since all folds together judge it far better than one does.
    """
    learners = [_Learner(start, examples, held, recipe, random) for held in folds]
    best = [learner.result() for learner in learners]
    best_step = 0
    least_error = np.mean([learner.held_out_error() for learner in learners])
    next_check = _CHECK_STEPS
    max_steps = _MAX_PASSES * max(_MIN_PASS_STEPS, len(examples.weights) // _batch_size(examples))
    with clock.catching_interrupt(), tqdm(desc="Fine-tuning", disable=not verbose) as bar:
        for step in range(1, max_steps + 1) if clock.seconds_left else ():
            for learner in learners:
                learner.take(step)
            bar.update()
            is_last = step == max_steps or not clock.seconds_left
            if step < next_check and not is_last:
                continue
            next_check = step + max(_CHECK_STEPS, int(_CHECK_GROWTH * step))
            error = np.mean([learner.held_out_error() for learner in learners])
            bar.set_postfix(held_out_error=error, refresh=False)
            if error < least_error - _TOLERANCE:
                best = [learner.result() for learner in learners]
                best_step = step
                least_error = error
            if is_last or step > _PATIENCE_FACTOR * best_step + recipe.patience:
                break
    return best, best_step
