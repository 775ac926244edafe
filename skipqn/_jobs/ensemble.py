"""Blend fine-tuned networks with two ridge regressions, by their errors on held-out rows."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize, nnls
from scipy.special import log_softmax
from sklearn.linear_model import RidgeCV

from .._arrays.namespace import Array
from .._arrays.random import Random
from .clock import Clock
from .examples import Examples
from .fine_tuning import Recipe, fine_tuned, outputs_of
from .network import Network, expected

_N_FOLDS, _MAX_FOLD_ROWS = 5, 4000
# There are fewer networks than folds once a pass of them all would take so many multiplications.
_MAX_WORK = 10**10
_PENALTIES = np.logspace(-5, 4, 19)
# A ridge regression sees at most so many cells.
_RIDGE_CELLS = 2**23
TABLE = Recipe(0.01, 0.01, 0.02, 0.01, 0.0, 0.15, 1500)
BITS = Recipe(0.01, 0.003, 0.0, 0.01, 0.25, 0.2, 3000)
OFFSET = 1.0


class Member(NamedTuple):
    """Networks whose predictions are averaged, and their outputs on rows that they did not see."""

    networks: list[Network]
    held_out: np.ndarray


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Predicts the mean of its networks' predictions, in these shares."""

    networks: list[Network]
    shares: np.ndarray
    n_tuned: int
    n_steps: int


def _calibration(outputs: np.ndarray, examples: Examples, rows: np.ndarray) -> np.ndarray:
    """Return the factor, and then the biases, that make these outputs log-probabilities."""
    weights = examples.weights[rows, None]
    # As Platt (1999) does, allow for one more row of any class, or perfect outputs would have none.
    doubt = 1 / (len(rows) + 1)
    targets = (1 - doubt) * examples.targets[rows] + doubt / outputs.shape[1]

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        log_p = log_softmax(parameters[0] * outputs + parameters[1:], axis=1)
        slopes = weights * (np.exp(log_p) - targets)
        return -np.sum(weights * targets * log_p), np.r_[np.vdot(slopes, outputs), slopes.sum(0)]

    bounds = [(0, None)] + [(None, None)] * outputs.shape[1]
    return minimize(loss, np.zeros(len(bounds)), jac=True, bounds=bounds).x


def _ridge(
    columns: np.ndarray, examples: Examples, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return weights, biases, and each row's outputs had it been left out."""
    n_outputs = examples.targets.shape[1]
    ridge = RidgeCV(
        _PENALTIES,
        scoring="neg_mean_squared_error",  # with a scorer, the results are predictions
        store_cv_results=True,
        alpha_per_target=not examples.are_classes,
    )
    ridge.fit(columns, examples.targets[rows], examples.weights[rows])
    chosen = np.searchsorted(_PENALTIES, ridge.alpha_)
    results = ridge.cv_results_.reshape(len(rows), n_outputs, -1)
    left_out = results[:, np.arange(n_outputs), chosen]
    weights = ridge.coef_.reshape(n_outputs, -1).T
    if not examples.are_classes:
        return weights, ridge.intercept_, left_out
    factor, *shifts = _calibration(left_out, examples, rows)
    return factor * weights, factor * ridge.intercept_ + shifts, factor * left_out + shifts


def _with_left_out(
    network: Network, examples: Examples, rows: np.ndarray, left_out: np.ndarray
) -> Member:
    held_out = outputs_of(network, examples.inputs)
    held_out[rows] = left_out
    return Member([network], held_out)


def _ridges(
    start: Network, examples: Examples, is_plain: np.ndarray, rng: np.random.Generator
) -> list[Member]:
    """Regress on the plain inputs, and on all inputs with the pre-trained units."""
    n_inputs, n_units = len(is_plain), len(start.weights[-1])
    rows = rng.permutation(len(examples.weights))[: max(2, _RIDGE_CELLS // (n_inputs + n_units))]
    inputs = examples.inputs[rows].astype(float)

    shortcut = np.zeros_like(start.shortcut)
    columns = inputs * is_plain if not is_plain.any() else inputs[:, is_plain]
    weights, bias, left_out = _ridge(columns, examples, rows)
    shortcut[is_plain] = weights[: is_plain.sum()]
    linear = Network([0 * shortcut], [bias], shortcut, start.log_scales)
    members = [_with_left_out(linear, examples, rows, left_out)]

    units = UNITS * start.activations(inputs)[-1]
    weights, bias, left_out = _ridge(np.hstack([inputs, units]), examples, rows)
    rich = Network(
        [*start.weights[:-1], UNITS * weights[n_inputs:]],
        [*start.biases[:-1], bias],
        weights[:n_inputs],
        start.log_scales,
    )
    return [*members, _with_left_out(rich, examples, rows, left_out)]


UNITS = 0.3


def _folds(start: Network, examples: Examples, rng: np.random.Generator) -> list[np.ndarray]:
    """Deal out the rows in the order of their targets, so that folds are alike."""
    n_rows, n_outputs = examples.targets.shape
    order = rng.permutation(n_rows)
    order = order[np.argsort(examples.targets[order] @ np.arange(n_outputs), kind="stable")]
    n_folds = min(n_rows, max(_N_FOLDS, n_rows // _MAX_FOLD_ROWS))
    work = n_rows * sum(weights.size for weights in start.weights)
    n_networks = min(max(1, _MAX_WORK // work), _N_FOLDS, n_folds)
    return [order[k::n_folds] for k in range(n_networks)]


def _shares(members: list[Member], examples: Examples, rows: np.ndarray) -> np.ndarray:
    """Return the shares whose blend has the least squared error on these rows."""
    roots = np.sqrt(examples.weights[rows, None] / len(rows))
    predictions = [expected(member.held_out[rows], examples.are_classes) for member in members]
    misses = np.column_stack([(roots * (p - examples.targets[rows])).ravel() for p in predictions])
    misses /= np.linalg.norm(misses, axis=0).min() + 1e-12
    # A row that draws the sum towards 1 changes the solution's length, but not its direction.
    shares = nnls(np.vstack([misses, np.ones(len(members))]), np.r_[0 * misses[:, 0], 1])[0]
    return shares / shares.sum()


def _plus(network: Network, linear: Network) -> Network:
    """Return the network whose outputs are the sum of both."""
    shortcut = network.shortcut + OFFSET * linear.shortcut / np.exp(network.log_scales)[:, None]
    biases = [*network.biases[:-1], network.biases[-1] + OFFSET * linear.biases[-1]]
    return network._replace(shortcut=shortcut, biases=biases)


def _shifted(network: Network, shift: Array) -> Network:
    """Return the network that does for inputs x what this one does for x + shift."""
    shift = shift * np.exp(network.log_scales)
    biases = list(network.biases)
    biases[0] = biases[0] + shift @ network.weights[0]
    biases[-1] = biases[-1] + shift @ network.shortcut
    return network._replace(biases=biases)


def fit_ensemble(
    start: Network,
    examples: Examples,
    is_plain: np.ndarray | None,
    random: Random,
    clock: Clock,
    title: str | None,
) -> Ensemble:
    """`is_plain` marks a table's plain inputs. It is None for images and text."""
    members = []
    centre = np.zeros(len(start.shortcut))
    offsets = np.zeros(examples.targets.shape)
    if is_plain is not None:
        centre = examples.weights @ examples.inputs / len(examples.weights)
        examples = replace(examples, inputs=examples.inputs - centre.astype(np.float32))
        start = _shifted(start, centre)
        members = _ridges(start, examples, is_plain, random.host)
        offsets = OFFSET * members[0].held_out
    folds = _folds(start, examples, random.host)
    recipe = BITS if is_plain is None else TABLE
    tuned, n_steps = fine_tuned(start, examples, offsets, folds, recipe, random, clock, title)
    held_out = offsets.copy()
    for network, rows in zip(tuned, folds, strict=True):
        held_out[rows] += outputs_of(network, examples.inputs[rows])
    if members:
        tuned = [_plus(network, members[0].networks[0]) for network in tuned]
    members.insert(0, Member(tuned, held_out))
    shares = _shares(members, examples, np.concatenate(folds))
    sizes = [len(member.networks) for member in members]
    networks = [_shifted(network, -centre) for member in members for network in member.networks]
    return Ensemble(networks, np.repeat(shares / sizes, sizes), len(tuned), n_steps)
