"""The detectors of format 2, which have one RBM, and a threshold that suits only their score."""

from typing import Any

import numpy as np

from .measures import as_cells, measure


def is_old(detector: Any) -> bool:
    return "distance_weight_" in vars(detector)


def explain(detector: Any, X: Any) -> np.ndarray:
    rbm = detector.estimator_
    cells = as_cells(rbm._read(X, "explain").numbers)
    surprise, error = measure(rbm, cells)
    for column, levels in rbm._encoding.levels.items():
        weights = levels.weights[: levels.n_intervals]
        centre = np.average(levels.means, weights=weights)
        deviation = np.average((levels.means - centre) ** 2, weights=weights) ** 0.5
        if deviation:
            distance = 2 * np.log(np.hypot(1, error[:, column] / (2 * deviation)))
            surprise[:, column] += detector.distance_weight_ * distance
    return surprise - detector.usual_surprise_
