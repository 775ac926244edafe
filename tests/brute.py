"""Slow, plain references that share no arithmetic with the package."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from skipqn import IPQNRBM
from skipqn._model import rbm
from skipqn._model.binary import Binary
from skipqn._model.categorical import Categorical
from skipqn._model.concatenation import Concatenation
from skipqn._model.coupling import Coupling
from skipqn._model.gaussian import Gaussian
from skipqn._model.numeric import Numeric

KINDS = ["binary", "categorical", "gaussian"]
LAYERS = [*KINDS, "numeric", "mixed"]
COUNTS = [3, 2, 4]
BASES = [
    np.array([[-1.0, 0.3], [0.1, -0.5], [0.4, 0.2], [1.2, 0.6]]),
    np.array([[-0.7], [0.2], [0.9]]),
]
CODES = [np.c_[1:5], np.c_[5:8]]


def states(n):
    return np.array(list(itertools.product([0.0, 1.0], repeat=n)))


def _rows_of(*parts):
    return np.array([np.concatenate(row) for row in itertools.product(*parts)])


def visible_states(kind):
    """Return a layer, the statistics of all its states, and each state's log measure."""
    if kind == "binary":
        return Binary(4), states(4), 0.0
    if kind == "categorical":
        return Categorical(COUNTS), _rows_of(*map(np.eye, COUNTS)), 0.0
    if kind == "numeric":
        return Numeric(BASES), np.c_[_rows_of(*BASES), _rows_of(*CODES)], 0.0
    if kind == "mixed":
        layer = Concatenation([Binary(1), Categorical([3]), Numeric(BASES[:1])])
        return layer, _rows_of(states(1), np.eye(3), np.c_[BASES[0], CODES[0]]), 0.0
    grid = _rows_of(*[np.arange(-12, 12, 0.4)[:, None]] * 2)
    return Gaussian(2), np.c_[grid, -(grid**2) / 2], 2 * np.log(0.4)


def random_model(kind, n_hidden=3, seed=0, scale=0.7, hidden=None):
    """Return a model, and `visible_states`' statistics and log measure."""
    rng, (layer, V, log_measure) = np.random.default_rng(seed), visible_states(kind)
    coupling = Coupling(layer, hidden or Binary(n_hidden))
    model = rbm.RBM(coupling, np.zeros(coupling.size))
    theta = scale * rng.normal(size=len(free_entries(model))) * free_entries(model)
    if kind == "gaussian":
        theta[-2:] = rng.uniform(1, 2, 2)
    return model.with_theta(theta), V, log_measure


def free_entries(model):
    """Return 1 for each parameter, and 0 for the matrix's corner."""
    corner = (model.visible.n_features + 1) * (model.hidden.size + 1) - 1
    return (np.arange(corner + 1 + model.visible.n_own) != corner) * 1.0


def unpacked(layer, V):
    """Return states with their numbers' codes turned into one-hot levels."""
    if layer.counts is None or not layer.n_own:
        return V
    codes = V[:, layer.n_features :, None]
    return np.c_[V[:, : layer.n_features], (codes == np.arange(1, layer.n_own + 1)).sum(axis=1)]


def statistics(model, V, H=None, paired=False):
    """Return T for every pair (v, h), of shape (len(V), len(H), theta.size), or row by row."""
    H, layer = states(model.hidden.size) if H is None else H, model.visible
    features, own = np.split(unpacked(layer, V), [layer.n_features], axis=1)
    v, h = np.c_[features, np.ones(len(V))], np.c_[H, np.ones(len(H))]
    if paired:
        return np.c_[np.einsum("ni,nj->nij", v, h).reshape(len(V), -1), own] * free_entries(model)
    products = np.einsum("vi,hj->vhij", v, h).reshape(len(V), len(H), -1)
    return np.concatenate([products, own[:, None].repeat(len(H), 1)], axis=2) * free_entries(model)


def log_joint(model, V, H=None):
    """Return log p(v, h) + log Z, less the hidden base measure, of shape (len(V), len(H))."""
    return statistics(model, V, H) @ model.theta


def moments(log_p, T):
    p, T = np.exp(log_p - logsumexp(log_p)).ravel(), T.reshape(-1, T.shape[-1])
    mean = p @ T
    return mean, (T - mean).T @ ((T - mean) * p[:, None])


def log_likelihood(X, W, a, b):
    """Return log p for each binary row, by enumerating the hidden layer."""
    H = states(len(b))
    log_z = logsumexp(H @ b + np.logaddexp(0, H @ W + a).sum(axis=1))
    return X @ a + np.logaddexp(0, X @ W.T + b).sum(axis=1) - log_z


def weights(estimator):
    return estimator.components_, estimator.intercept_visible_, estimator.intercept_hidden_


def planted(W, a, b, X=None, seed=0):
    """Return an estimator that has these weights, and chains from a short fit to X."""
    X = np.eye(len(a)) if X is None else X
    estimator = IPQNRBM(len(b), visible="binary", n_iter=3, random_state=seed).fit(X)
    estimator.components_, estimator.intercept_visible_, estimator.intercept_hidden_ = W, a, b
    return estimator


def set_chains(estimator, states):
    """Say where training would have left its chains."""
    units = estimator._fitted.units._replace(states=states)
    estimator._fitted = replace(estimator._fitted, units=units)


def independent_columns(train, test):
    p = (train.sum(axis=0) + 0.5) / (len(train) + 1)
    return float(np.mean(test @ np.log(p) + (1 - test) @ np.log(1 - p)))


def largest_z_score(draws, mean, variance):
    """Return the worst error of the draws' mean, in standard errors."""
    return np.max(np.abs(draws.mean(axis=0) - mean) / np.sqrt(variance / len(draws) + 1e-12))


def clustered(kind, n_rows, seed=0):
    """Return rows from four clusters, for one type of unit or a "mixed" frame, and the clusters."""
    centres, rng = np.random.default_rng(1).normal(size=(4, 12)), np.random.default_rng(seed)
    cluster = rng.integers(4, size=n_rows)
    z = 2 * centres[cluster] + rng.normal(size=(n_rows, 12))
    if kind == "binary":
        return (z > 0).astype(float), cluster
    if kind == "categorical":
        return np.digitize(z[:, :8], [-1.5, 0, 1.5]), cluster
    if kind == "gaussian":
        return 100 + z[:, :6] * [1, 2, 0.5, 3, 1, 1], cluster
    if kind == "numeric":
        return np.c_[z[:, :4], np.exp(z[:, 4] / 2), np.rint(3 * z[:, 5])], cluster
    columns = {
        "height": 170 + 3 * z[:, 0],
        "visits": rng.poisson(1 + 2 * cluster),
        "town": np.array(["Ayr", "Bath", "Cork", "Derby"])[cluster],
        "grade": pd.Categorical.from_codes(np.digitize(z[:, 1], [-1, 1]), ["low", "mid", "top"]),
        "member": z[:, 2] > 0,
        "spend": np.where(rng.random(n_rows) < 0.1, np.nan, np.exp(z[:, 3] / 2)),
    }
    return pd.DataFrame(columns), cluster


def rugged(n_visible, n_hidden, seed=0):
    """Return an estimator of bits with strong weights, and two far modes of unequal mass."""
    rng = np.random.default_rng(seed)
    W = rng.normal(0, 0.7, (n_hidden, n_visible)) + 6 / np.sqrt(n_hidden * n_visible)
    a, b = -W.sum(axis=0) / 2 + 0.1, -W.sum(axis=1) / 2
    return planted(W, a, b, seed=seed)


def table(estimator, n_visible):
    """Return all rows of a model of bits, and the log-probability of each."""
    (W, a, b), V = weights(estimator), states(n_visible)
    log_p = V @ a + np.logaddexp(0, V @ W.T + b).sum(axis=1)
    return V, log_p - logsumexp(log_p)


def given_cells(V, log_p, row):
    """Return log p(the row's observed cells), and the probability of each of `V` given them."""
    log_p = np.where(((row == V) | np.isnan(row)).all(axis=1), log_p, -np.inf)
    return logsumexp(log_p), np.exp(log_p - logsumexp(log_p))
