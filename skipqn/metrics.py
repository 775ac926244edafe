"""Scores for fitted RBMs, including scikit-learn's `BernoulliRBM`."""

import math
from typing import Any

import numpy as np
from scipy.special import xlogy
from sklearn.neighbors import NearestNeighbors
from sklearn.utils import Bunch
from sklearn.utils.metadata_routing import MetadataRequest

from ._arrays.namespace import Place
from ._estimators import attributes
from ._estimators.adapters import as_rbm, final_rbm
from ._tables.comparing import TablePair
from ._tables.encoders.binary import BinaryEncoder
from ._tables.encoders.one_hot import OneHotEncoder
from ._tables.relations import Relations
from .datasets import binary_states

__all__ = ["compare_samples", "kl_divergence", "log_likelihood"]

_NEAR_ROWS, _PAIR_FEATURES = 2000, 2000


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


def _score_request() -> MetadataRequest:
    request = MetadataRequest(owner="log_likelihood")
    request.score.add_request(param="sample_weight", alias=True)
    return request


# With metadata routing on, a scorer is only given the weights that it asks for.
log_likelihood.get_metadata_routing = _score_request  # type: ignore[attr-defined]


def compare_samples(X: Any, samples: Any, *, visible: Any = "auto") -> Bunch:
    """Measure how well synthetic rows resemble real ones, and whether they copy them.

    Parameters
    ----------
    X, samples : {array-like, sparse matrix, DataFrame}
        With the same columns. Of more than 20,000 rows, that many are used.
    visible : str or dict, default="auto"
        The columns' types, as for the estimators.

    Returns
    -------
    comparison : Bunch
        marginal_errors : ndarray of shape (n_features,)
            From 0 to 1: the total variation distance for labels, and the Kolmogorov-Smirnov
            distance for numbers.
        marginal_error : float
            Their mean.
        pair_error : float
            The root mean square error of the correlations between columns. Labels are taken
            one-hot, and numbers by their normal scores.
        pair_correlation, pair_slope : float
            Of the samples' covariances against those of `X`. Both are 1 at best.
        distance_ratio : float
            The samples' mean distance to the nearest row of `X`, over the same for the rows of `X`.
            Well below 1, the samples are near copies. Above 1, they stray.
        copy_share : float
            The share of the samples that are rows of `X`.
        relations : list of str
            The tight relations between the columns of `X`, such as "total = a + b".
        broken_share : float
            The share of the samples that break any of them.
    """
    pair = TablePair.of(X, samples, visible)
    errors = np.array([pair.marginal_error(i) for i in range(pair.encoding.n_columns)])
    real, synthetic = pair.features
    nearest = NearestNeighbors(n_neighbors=1).fit(real)
    own = nearest.kneighbors(real[:_NEAR_ROWS], min(2, len(real)))[0][:, -1]
    ratio = nearest.kneighbors(synthetic[:_NEAR_ROWS])[0].mean() / max(own.mean(), 1e-12)
    known = {row.tobytes() for row in pair.real + 0.0}
    relations = Relations.find(
        pair.encoding, pair.encoding.source_of(pair.real), np.ones(len(pair.real))
    ).tight
    return Bunch(
        marginal_errors=errors,
        marginal_error=float(errors.mean()),
        **_pair_figures(real, synthetic, pair.column_of_feature),
        distance_ratio=float(ratio),
        copy_share=float(np.mean([row.tobytes() in known for row in pair.synthetic + 0.0])),
        relations=relations.describe(),
        broken_share=float(relations.are_broken(pair.synthetic).mean()),
    )


def _pair_figures(real: np.ndarray, synthetic: np.ndarray, column: np.ndarray) -> dict[str, float]:
    variance = real.var(axis=0)
    kept = np.argsort(-variance)[: min(_PAIR_FEATURES, np.count_nonzero(variance > 1e-9))]
    is_pair = column[kept, None] < column[kept]
    if not is_pair.any():
        return dict.fromkeys(["pair_error", "pair_correlation", "pair_slope"], math.nan)
    x, y = (np.cov(table[:, kept].T, ddof=0) for table in (real, synthetic))
    a, b = (c / np.sqrt(np.outer(np.diag(c), np.diag(c)) + 1e-30) for c in (x, y))
    x, y = x[is_pair], y[is_pair]
    return {
        "pair_error": float(np.sqrt(np.mean((a - b)[is_pair] ** 2))),
        "pair_correlation": float(x @ y / np.sqrt((x @ x) * (y @ y) + 1e-30)),
        "pair_slope": float(x @ y / (x @ x + 1e-30)),
    }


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
    if not all(isinstance(e, BinaryEncoder | OneHotEncoder) for e in rbm._encoding.encoders):
        raise ValueError("kl_divergence needs a model of binary columns.")
    n_features = rbm.components_.shape[1]
    if p.shape != (2**n_features,):
        raise ValueError(f"probabilities must have shape (2**{n_features},), but has {p.shape}.")
    if not ((p >= 0).all() and abs(p.sum() - 1) < 1e-6):
        raise ValueError("probabilities must be non-negative and sum to 1.")
    low, high = attributes.descriptions(rbm._encoding)["feature_range_"]
    rows = rbm._encoding.rows(np.where(binary_states(n_features), high, low), Place().double)
    analysis = rbm._analysis(Place().double)
    log_q = analysis.model.log_visible(rows.v) - analysis.exact_log_z.value
    log_q += 0 if rows.log_offset is None else rows.log_offset.sum(axis=1)
    return float(xlogy(p, p).sum() - p @ log_q)
