"""Slow, plain references that share no arithmetic with the package."""

import itertools

import numpy as np
from scipy.special import logsumexp

from skipqn import IPQNRBM
from skipqn._model import rbm
from skipqn._model.binary import Binary
from skipqn._model.categorical import Categorical
from skipqn._model.gaussian import Gaussian

KINDS = ["binary", "categorical", "gaussian"]
COUNTS = [3, 2, 4]


def states(n):
    return np.array(list(itertools.product([0.0, 1.0], repeat=n)))


def random_model(kind, n_hidden=3, seed=0, scale=0.7):
    """Return a model, the statistics of all its visible states, and each state's log measure."""
    rng = np.random.default_rng(seed)
    if kind == "binary":
        units, V, log_measure = Binary(4), states(4), 0.0
    elif kind == "categorical":
        parts = itertools.product(*(np.eye(count) for count in COUNTS))
        units, V, log_measure = (
            Categorical(COUNTS),
            np.array([np.concatenate(p) for p in parts]),
            0.0,
        )
    else:
        grid = np.array(list(itertools.product(np.arange(-12, 12, 0.4), repeat=2)))
        units, V, log_measure = Gaussian(2), np.c_[-(grid**2) / 2, grid], 2 * np.log(0.4)
    theta = scale * rng.normal(size=(units.size + 1, n_hidden + 1)) * free_entries(units, n_hidden)
    theta[: units.n_unlinked, -1] = rng.uniform(1, 2, units.n_unlinked)
    return rbm.RBM(units, Binary(n_hidden), theta), V, log_measure


def free_entries(units, n_hidden):
    mask = np.ones((units.size + 1, n_hidden + 1))
    mask[-1, -1] = mask[: units.n_unlinked, :-1] = 0
    return mask


def log_joint(theta, V):
    """Return log p(v, h) + log Z, of shape (len(V), 2**n_hidden)."""
    H = states(theta.shape[1] - 1)
    return np.c_[V, np.ones(len(V))] @ theta @ np.c_[H, np.ones(len(H))].T


def statistics(model, V):
    """Return T for every pair (v, h), of shape (len(V), 2**n_hidden, theta.size)."""
    H = states(model.hidden.size)
    T = np.einsum("vi,hj->vhij", np.c_[V, np.ones(len(V))], np.c_[H, np.ones(len(H))])
    return (T * free_entries(model.visible, model.hidden.size)).reshape(len(V), len(H), -1)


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
    estimator = IPQNRBM(len(b), n_iter=3, random_state=seed).fit(X)
    estimator.components_, estimator.intercept_visible_, estimator.intercept_hidden_ = W, a, b
    return estimator


def independent_columns(train, test):
    p = (train.sum(axis=0) + 0.5) / (len(train) + 1)
    return float(np.mean(test @ np.log(p) + (1 - test) @ np.log(1 - p)))


def largest_z_score(draws, mean, variance):
    """Return the worst error of the draws' mean, in standard errors."""
    return np.max(np.abs(draws.mean(axis=0) - mean) / np.sqrt(variance / len(draws) + 1e-12))
