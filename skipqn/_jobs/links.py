"""How a network's outputs become the targets' means.

Each link is the canonical one of a likelihood, so the mean's excess over the target is the slope
of the loss with respect to the output.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from .._arrays.functions import softmax

# A logarithm is taken of the target plus this share of its mean, since the target may be zero.
_LOG_PADDING = 0.05


class Softmax(NamedTuple):
    """For classes."""

    def mean(self, outputs: np.ndarray) -> np.ndarray:
        return softmax(outputs)

    def straightened(self, targets: np.ndarray) -> np.ndarray:
        """Return what least squares should fit, to come near the outputs."""
        return targets

    def calibration(
        self, outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the factors and shifts that make these outputs most likely."""
        # Allow for one more row of any class, or outputs with no error would be scaled without end.
        doubt = 1 / (len(targets) + 1)
        targets = (1 - doubt) * targets + doubt / targets.shape[1]

        def loss(parameters: np.ndarray) -> tuple[float, np.ndarray]:
            log_p = log_softmax(parameters[0] * outputs + parameters[1:], axis=1)
            slopes = weights[:, None] * (np.exp(log_p) - targets)
            gradient = np.r_[np.vdot(slopes, outputs), slopes.sum(axis=0)]
            return -weights @ np.vecdot(targets, log_p), gradient

        bounds = [(0, None)] + [(None, None)] * targets.shape[1]
        found = minimize(loss, np.zeros(len(bounds)), jac=True, bounds=bounds).x
        return found[:1], found[1:]


class Numbers(NamedTuple):
    """For standardised numbers. An output is the mean, or else the logarithm of its height.

    Attributes
    ----------
    is_log : ndarray of shape (n_outputs,)
    floors : ndarray of shape (n_outputs,)
        Where the target is 0 in its own units. Heights are measured from there.
    tops : ndarray of shape (n_outputs,)
        The logarithm of the greatest height in training. Above it the mean grows linearly.
    """

    is_log: np.ndarray
    floors: np.ndarray
    tops: np.ndarray

    @classmethod
    def linear(cls, floors: np.ndarray) -> "Numbers":
        return cls(np.zeros(len(floors), bool), floors, np.zeros(len(floors)))

    def logarithmic(self, targets: np.ndarray) -> "Numbers":
        """Return the link that takes the logarithm of every target that has a floor."""
        heights = targets.max(axis=0) - self.floors
        return Numbers(heights > 0, self.floors, np.log(np.where(heights > 0, heights, 1)))

    def _heights(self, outputs: np.ndarray) -> np.ndarray:
        below = np.minimum(outputs, self.tops)
        return np.exp(below) * (1 + outputs - below)

    def mean(self, outputs: np.ndarray) -> np.ndarray:
        if not self.is_log.any():
            return outputs
        return np.where(self.is_log, self.floors + self._heights(outputs), outputs)

    def straightened(self, targets: np.ndarray) -> np.ndarray:
        heights = np.where(self.is_log, targets - self.floors * (1 + _LOG_PADDING), 1)
        return np.where(self.is_log, np.log(heights), targets)

    def calibration(
        self, outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Shift a logarithm so that the mean is right, which the mean of logarithms is not."""
        heights = np.where(self.is_log, weights @ (targets - self.floors), 1).clip(1e-12)
        shifts = np.log(heights / (weights @ self._heights(outputs)).clip(1e-12))
        return np.ones(len(shifts)), np.where(self.is_log, shifts, 0)


Link = Softmax | Numbers
