"""Blend fine-tuned networks with two ridge regressions, by their errors on held-out rows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls
from sklearn.linear_model import RidgeCV

from .._arrays.random import Random
from .._arrays.sparse import dense
from .clock import Clock
from .examples import Examples
from .fine_tuning import Recipe, fine_tuned, outputs_of
from .links import Link, Numbers, Softmax
from .network import Network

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
    unit_dropout=0.2,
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
    link: Link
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
    """`is_plain` marks a table's plain inputs. It is None for images, and for classes of text."""
    ridges = []
    if is_plain is not None:
        n_rows = max(2, _RIDGE_CELLS // (len(is_plain) + len(start.weights[-1])))
        rows = random.host.permutation(len(examples.weights))[:n_rows]
        examples = replace(examples, link=_best_link(examples, is_plain, rows))
        ridges = [_linear(examples, is_plain, rows), _on_units(start, examples, rows)]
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
        [network for member in members for network in member.networks],
        np.repeat(_shares(members, examples, rows) / sizes, sizes),
        examples.link,
        len(tuned),
        n_steps,
    )


def _folds(start: Network, examples: Examples, rng: np.random.Generator) -> list[np.ndarray]:
    """Deal out the rows, each class in turn. Return the folds that get a network."""
    n_rows = len(examples.weights)
    order = rng.permutation(n_rows)
    if isinstance(examples.link, Softmax):
        order = order[np.argsort(examples.targets[order].argmax(axis=1), kind="stable")]
    n_folds = min(n_rows, max(_N_FOLDS, n_rows // _MAX_FOLD_ROWS))
    work = n_rows * sum(weights.size for weights in start.weights)
    n_networks = min(max(1, _MAX_WORK // work), _N_FOLDS, n_folds)
    return [order[k::n_folds] for k in range(n_networks)]


def _best_link(examples: Examples, is_plain: np.ndarray, rows: np.ndarray) -> Link:
    """Take the logarithm of each target for which the linear model then predicts better."""
    link = examples.link
    if isinstance(link, Softmax) or np.isnan(link.floors).all():
        return link

    def errors(candidate: Numbers) -> np.ndarray:
        linear = _linear(replace(examples, link=candidate), is_plain, rows)
        pair = candidate.mean(linear.held_out[rows]), examples.targets[rows]
        # On the scale of square roots, a few large targets do not decide alone.
        means, targets = (np.sqrt(np.maximum(x - link.floors, 0)) for x in pair)
        return examples.weights[rows] @ (means - targets) ** 2

    logarithmic = link.logarithmic(examples.targets)
    return logarithmic._replace(is_log=errors(logarithmic) < errors(link))


def _linear(examples: Examples, is_plain: np.ndarray, rows: np.ndarray) -> _Member:
    """Regress on the plain inputs of these rows."""
    shortcut = np.zeros((len(is_plain), examples.targets.shape[1]))
    columns = dense(examples.inputs[rows])[:, is_plain]
    shortcut[is_plain], bias, left_out = _ridge(columns, examples, rows)
    network = Network([0 * shortcut], [bias], shortcut, np.zeros(len(is_plain)))
    return _ridge_member(network, left_out, examples, rows)


def _on_units(start: Network, examples: Examples, rows: np.ndarray) -> _Member:
    """Regress on all the inputs of these rows, beside the pre-trained units."""
    inputs = dense(examples.inputs[rows])
    units = _UNIT_SCALE * start.activations(inputs)[-1]
    weights, bias, left_out = _ridge(np.hstack([inputs, units]), examples, rows)
    network = start._replace(
        weights=[*start.weights[:-1], _UNIT_SCALE * weights[inputs.shape[1] :]],
        biases=[*start.biases[:-1], bias],
        shortcut=weights[: inputs.shape[1]],
    )
    return _ridge_member(network, left_out, examples, rows)


def _ridge_member(
    network: Network, left_out: np.ndarray, examples: Examples, rows: np.ndarray
) -> _Member:
    held_out = outputs_of(network, examples.inputs)
    held_out[rows] = left_out
    return _calibrated(_Member([network], held_out), examples, rows)


def _ridge(
    columns: np.ndarray, examples: Examples, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return weights, biases, and each row's outputs had it been left out."""
    n_outputs = examples.targets.shape[1]
    ridge = RidgeCV(
        _PENALTIES,
        scoring="neg_mean_squared_error",  # with a scorer, the results are predictions
        store_cv_results=True,
        alpha_per_target=isinstance(examples.link, Numbers),
    )
    padded = np.pad(columns.astype(float), [(0, 0), (0, 1)])  # there may be no column
    ridge.fit(
        padded,
        examples.link.straightened(examples.targets[rows].astype(float)),
        examples.weights[rows],
    )
    results = ridge.cv_results_.reshape(len(rows), n_outputs, -1)
    left_out = results[:, np.arange(n_outputs), np.searchsorted(_PENALTIES, ridge.alpha_)]
    return ridge.coef_.reshape(n_outputs, -1).T[:-1], ridge.intercept_, left_out


def _calibrated(member: _Member, examples: Examples, rows: np.ndarray) -> _Member:
    factor, shift = examples.link.calibration(
        member.held_out[rows], examples.targets[rows], examples.weights[rows]
    )
    networks = [network.with_outputs(factor, shift) for network in member.networks]
    return _Member(networks, factor * member.held_out + shift)


def _shares(members: list[_Member], examples: Examples, rows: np.ndarray) -> np.ndarray:
    """Return the shares whose blend has the least squared error on these rows."""
    roots = np.sqrt(examples.weights[rows, None])
    predictions = [examples.link.mean(member.held_out[rows]) for member in members]
    misses = np.column_stack([(roots * (p - examples.targets[rows])).ravel() for p in predictions])
    misses /= np.linalg.norm(misses, axis=0).min() + 1e-12
    # A row that draws the sum towards 1 changes the solution's length, but not its direction.
    shares = nnls(np.vstack([misses, np.ones(len(members))]), np.r_[0 * misses[:, 0], 1])[0]
    return shares / shares.sum()
