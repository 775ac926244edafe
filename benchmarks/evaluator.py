"""One evaluator for everyone's weights, used outside the timed part."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from skipqn import LogPartition
from skipqn._arrays.random import Random
from skipqn._inference.analysis import Analysis
from skipqn._inference.log_z.partition import anneal_both_ways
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


def log_z(weights: Weights, train: np.ndarray | None, n_steps: int = 600) -> LogPartition:
    """Return log Z, or the largest of its estimates. The search for modes starts at `train`."""
    model = weights.model()
    if min(weights.components.shape) <= 20:
        return Analysis(model, None, 0).exact_log_z
    rng = np.random.default_rng(0)
    rows = train[rng.choice(train.shape[0], 256)].astype(float)
    regions = Analysis(
        model, rng.random((256, len(weights.hidden))) < model.hidden_mean(rows), 0
    ).regions
    result = anneal_both_ways(regions, 128, n_steps, Random(regions.model.place, 0))
    return replace(result, value=max(result.value, result.forward))


def log_likelihoods(
    weights: Weights, sets: list[np.ndarray], train: np.ndarray | None, n_steps: int = 600
) -> list[float]:
    """Return the mean log-likelihood of each set of rows."""
    if not all(np.isfinite(x).all() for x in weights):
        return [-np.inf] * len(sets)
    model, total = weights.model(), log_z(weights, train, n_steps).value
    return [float(model.log_visible(X.astype(float)).mean()) - total for X in sets]
