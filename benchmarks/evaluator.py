"""One evaluator for everyone's weights, used outside the timed part."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from skipqn import LogPartition
from skipqn._inference.partition import annealed_log_z, exact_log_z
from skipqn._model.binary import Binary
from skipqn._model.rbm import RBM


class Weights(NamedTuple):
    """In scikit-learn's shapes."""

    components: np.ndarray
    visible: np.ndarray
    hidden: np.ndarray

    @classmethod
    def of(cls, estimator: Any) -> "Weights":
        return cls(estimator.components_, estimator.intercept_visible_, estimator.intercept_hidden_)

    def model(self) -> RBM:
        W, a, b = (np.asarray(x, float) for x in self)
        return RBM.from_parts(Binary(len(a)), Binary(len(b)), W.T, a, b)


def log_z(weights: Weights, train: np.ndarray, n_steps: int = 3000) -> LogPartition:
    """Return log Z by the more pessimistic direction. Reverse runs start at training rows."""
    model = weights.model()
    if min(weights.components.shape) <= 20:
        return exact_log_z(model)
    rng = np.random.default_rng(0)
    rows = train[rng.choice(len(train), 256)].astype(float)
    starts = rng.random((256, model.hidden.size)) < model.hidden_mean(rows)
    result = annealed_log_z(model, starts, 0, n_steps)
    return replace(result, value=max(result.forward, result.reverse))


def unnormalised(weights: Weights, X: np.ndarray) -> float:
    return float(weights.model().log_visible(X.astype(float)).mean())


def log_likelihood(
    weights: Weights, X: np.ndarray, train: np.ndarray, n_steps: int = 3000
) -> float:
    """Return the mean log-likelihood of X, by the more pessimistic direction of annealing."""
    if not all(np.isfinite(x).all() for x in weights):
        return -np.inf
    return unnormalised(weights, X) - log_z(weights, train, n_steps).value
