"""Artificial data with a known distribution."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_scalar

from ._estimators.validation import draw_seed

__all__ = ["binary_states", "make_dirichlet_binary"]


def binary_states(n_features: int) -> np.ndarray:
    """Return all 2**n_features rows of 0 and 1. Row i is i in binary, highest bit first."""
    check_scalar(n_features, "n_features", Integral, min_val=1, max_val=20)
    return ((np.arange(2**n_features)[:, None] >> np.arange(n_features)[::-1]) & 1).astype(np.uint8)


def make_dirichlet_binary(
    n_samples: int = 100,
    n_features: int = 10,
    *,
    concentration: float = 0.5,
    random_state: Any = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Draw a distribution over binary rows from a Dirichlet prior, and then rows from it.

    This is the artificial task of Mi and Zhao. With the same `random_state`, a larger sample has
    the same target and extends a smaller one.

    Parameters
    ----------
    n_samples : int, default=100
    n_features : int, default=10
        At most 20.
    concentration : float, default=0.5
        The Dirichlet parameter of every state.
    random_state : int, RandomState, Generator or None, default=None

    Returns
    -------
    X : ndarray of shape (n_samples, n_features)
    probabilities : ndarray of shape (2**n_features,)
        The target, in the order of `binary_states`.
    """
    check_scalar(n_samples, "n_samples", Integral, min_val=1)
    check_scalar(concentration, "concentration", Real, min_val=0, include_boundaries="neither")
    states, rng = binary_states(n_features), np.random.default_rng(draw_seed(random_state))
    probabilities = rng.dirichlet(np.full(len(states), concentration))
    return states[rng.choice(len(states), n_samples, p=probabilities)], probabilities
