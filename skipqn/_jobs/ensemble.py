"""Blend fine-tuned networks with two ridge regressions, by their errors on held-out rows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize, nnls
from scipy.special import log_softmax
from sklearn.linear_model import RidgeCV

from .._arrays.random import Random
from .clock import Clock
from .examples import Examples
from .fine_tuning import Recipe, fine_tuned, outputs_of
from .network import Network, expected

# In a table a few columns may be all that matters. A pixel or a word is one sign among many.
TABLE = Recipe(
    rate=0.01,
    layer_rate=0.01,
    scale_rate=0.02,
    decay=0.01,
    input_dropout=0.0,
    unit_dropout=0.15,
    patience=90,
)
BITS = Recipe(
    rate=0.01,
    layer_rate=0.002,
    scale_rate=0.0,
    decay=0.1,
    input_dropout=0.3,
    unit_dropout=0.15,
    patience=400,
)
_N_FOLDS, _MAX_FOLD_ROWS = 5, 4000
# There are fewer networks than folds once a pass of them all would take so many multiplications.
_MAX_WORK = 10**10
_PENALTIES = np.logspace(-5, 4, 19)
# A ridge regression sees at most so many cells.
_RIDGE_CELLS = 2**23
# The many units are scaled by this, so that they do not drown the inputs beside them.
_UNIT_SCALE = 0.3


class Ensemble(NamedTuple):
    """It predicts the mean of its networks' predictions, in these shares.

    The first `n_tuned` were fine-tuned, for `n_steps`.
    """

    networks: list[Network]
    shares: np.ndarray
    n_tuned: int
    n_steps: int


class _Member(NamedTuple):
    """Networks whose predictions are averaged, and their outputs on rows that they did not see."""

    networks: list[Network]
    held_out: np.ndarray


def fit_ensemble(
    start: Network,
    examples: Examples,
    is_plain: np.ndarray | None,
    random: Random,
    clock: Clock,
    verbose: bool,
) -> Ensemble:
    """`is_plain` marks a table's plain inputs. It is None for images and text."""
    ridges = []
    centre = np.zeros(len(start.shortcut))
    if is_plain is not None:
        centre = examples.weights.astype(np.float32) @ examples.inputs / len(examples.weights)
        examples = replace(examples, inputs=examples.inputs - centre)
        start = start.with_inputs_shifted(centre)
        ridges = _ridges(start, examples, is_plain, random.host)
        # The networks learn what the linear model leaves.
        examples = replace(examples, offsets=ridges[0].held_out)
    folds = _folds(start, examples, random.host)
    recipe = TABLE if ridges else BITS
    tuned, n_steps = fine_tuned(start, examples, folds, recipe, random, clock, verbose)
    held_out = examples.offsets.copy()
    for network, rows in zip(tuned, folds, strict=True):
        held_out[rows] += outputs_of(network, examples.inputs[rows])
    if ridges:
        tuned = [network.plus_linear(ridges[0].networks[0]) for network in tuned]
    rows = np.concatenate(folds)
    members = [_calibrated(_Member(tuned, held_out), examples, rows), *ridges]
    sizes = [len(member.networks) for member in members]
    return Ensemble(
        [network.with_inputs_shifted(-centre) for m in members for network in m.networks],
        np.repeat(_shares(members, examples, rows) / sizes, sizes),
        len(tuned),
        n_steps,
    )


def _folds(start: Network, examples: Examples, rng: np.random.Generator) -> list[np.ndarray]:
    """Deal out the rows, each class in turn. Return the folds that get a network."""
    n_rows = len(examples.weights)
    order = rng.permutation(n_rows)
    if examples.are_classes:
        order = order[np.argsort(examples.targets[order].argmax(axis=1), kind="stable")]
    n_folds = min(n_rows, max(_N_FOLDS, n_rows // _MAX_FOLD_ROWS))
    work = n_rows * sum(weights.size for weights in start.weights)
    n_networks = min(max(1, _MAX_WORK // work), _N_FOLDS, n_folds)
    return [order[k::n_folds] for k in range(n_networks)]


def _ridges(
    start: Network, examples: Examples, is_plain: np.ndarray, rng: np.random.Generator
) -> list[_Member]:
    """Regress on the plain inputs, and on all inputs beside the pre-trained units."""
    n_inputs = len(is_plain)
    n_rows = max(2, _RIDGE_CELLS // (n_inputs + len(start.weights[-1])))
    rows = rng.permutation(len(examples.weights))[:n_rows]
    inputs = examples.inputs[rows].astype(float)

    def member(network: Network, left_out: np.ndarray) -> _Member:
        held_out = outputs_of(network, examples.inputs)
        held_out[rows] = left_out
        return _calibrated(_Member([network], held_out), examples, rows)

    shortcut = np.zeros_like(start.shortcut)
    shortcut[is_plain], bias, left_out = _ridge(inputs[:, is_plain], examples, rows)
    linear = member(Network([0 * shortcut], [bias], shortcut, start.log_scales), left_out)

    units = _UNIT_SCALE * start.activations(inputs)[-1]
    weights, bias, left_out = _ridge(np.hstack([inputs, units]), examples, rows)
    rich = start._replace(
        weights=[*start.weights[:-1], _UNIT_SCALE * weights[n_inputs:]],
        biases=[*start.biases[:-1], bias],
        shortcut=weights[:n_inputs],
    )
    return [linear, member(rich, left_out)]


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
    padded = np.pad(columns, [(0, 0), (0, 1)])  # there may be no column
    ridge.fit(padded, examples.targets[rows].astype(float), examples.weights[rows])
    results = ridge.cv_results_.reshape(len(rows), n_outputs, -1)
    left_out = results[:, np.arange(n_outputs), np.searchsorted(_PENALTIES, ridge.alpha_)]
    return ridge.coef_.reshape(n_outputs, -1).T[:-1], ridge.intercept_, left_out


def _calibrated(member: _Member, examples: Examples, rows: np.ndarray) -> _Member:
    """Scale and shift the outputs for classes, so that they are log-probabilities on these rows."""
    if not examples.are_classes:
        return member
    outputs = member.held_out[rows]
    weights = examples.weights[rows, None]
    # Allow for one more row of any class, or outputs with no error would be scaled without end.
    doubt = 1 / (len(rows) + 1)
    targets = (1 - doubt) * examples.targets[rows] + doubt / outputs.shape[1]

    def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        log_p = log_softmax(parameters[0] * outputs + parameters[1:], axis=1)
        slopes = weights * (np.exp(log_p) - targets)
        return -np.sum(weights * targets * log_p), np.r_[np.vdot(slopes, outputs), slopes.sum(0)]

    bounds = [(0, None)] + [(None, None)] * outputs.shape[1]
    found = minimize(loss, np.zeros(len(bounds)), jac=True, bounds=bounds).x
    networks = [network.with_outputs(found[0], found[1:]) for network in member.networks]
    return _Member(networks, found[0] * member.held_out + found[1:])


def _shares(members: list[_Member], examples: Examples, rows: np.ndarray) -> np.ndarray:
    """Return the shares whose blend has the least squared error on these rows."""
    roots = np.sqrt(examples.weights[rows, None])
    predictions = [expected(member.held_out[rows], examples.are_classes) for member in members]
    misses = np.column_stack([(roots * (p - examples.targets[rows])).ravel() for p in predictions])
    misses /= np.linalg.norm(misses, axis=0).min() + 1e-12
    # A row that draws the sum towards 1 changes the solution's length, but not its direction.
    shares = nnls(np.vstack([misses, np.ones(len(members))]), np.r_[0 * misses[:, 0], 1])[0]
    return shares / shares.sum()
