"""Scores for fitted RBMs, including scikit-learn's `BernoulliRBM`."""

from typing import Any

import numpy as np
from scipy.special import logsumexp, xlogy

from ._arrays.namespace import Place
from ._estimators.adapters import as_rbm, final_rbm
from ._inference.enumeration import Enumeration

__all__ = ["kl_divergence", "log_likelihood"]


def log_likelihood(estimator: Any, X: Any, y: Any = None, sample_weight: Any = None) -> float:
    """Return the mean normalised log-likelihood of the rows of `X`. Usable as `scoring=`.

    Parameters
    ----------
    estimator : fitted skipqn estimator, BernoulliRBM, or Pipeline that ends in one
        A `BernoulliRBM` is scored from its weights, never by its own `score_samples`.
    X : {array-like, sparse matrix} of shape (n_samples, n_features)
    y : ignored
    sample_weight : array-like of shape (n_samples,), default=None

    Returns
    -------
    log_likelihood : float
        In nats per row.
    """
    rbm, X = final_rbm(estimator, X)
    return rbm.score(X, sample_weight=sample_weight)


def kl_divergence(estimator: Any, probabilities: Any) -> float:
    """Return the exact KL divergence from a target distribution to a model, KL(target ‖ model).

    Parameters
    ----------
    estimator : fitted skipqn estimator with binary units, or BernoulliRBM
        With at most 20 columns.
    probabilities : array-like of shape (2**n_features,)
        In the order of `skipqn.datasets.binary_states`: the first column is the highest bit.

    Returns
    -------
    divergence : float
        In nats.
    """
    rbm, p = as_rbm(estimator), np.asarray(probabilities, dtype=float)
    if rbm.visible != "binary":
        raise ValueError("kl_divergence needs a model with visible='binary'.")
    n_features = rbm.components_.shape[1]
    if p.shape != (2**n_features,):
        raise ValueError(f"probabilities must have shape (2**{n_features},), but has {p.shape}.")
    if not ((p >= 0).all() and abs(p.sum() - 1) < 1e-6):
        raise ValueError("probabilities must be non-negative and sum to 1.")
    table = Enumeration(rbm._model(Place().double), hidden_given=False).log_table()
    # The table's first column changes fastest, so its axes are in the opposite order.
    log_q = table.reshape((2,) * n_features).T.ravel() - logsumexp(table)
    return float(xlogy(p, p).sum() - p @ log_q)
