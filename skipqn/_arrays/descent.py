"""Primitives for stochastic gradient descent. They change their arguments, which are in C order."""

from typing import NamedTuple

import numpy as np

from .compiled import has_kernel, kernels
from .functions import as_type_of
from .namespace import Array, namespace
from .random import Random


class AdamFactors(NamedTuple):
    """The numbers of one step.

    Attributes
    ----------
    rate : float
    keep : float
        What weight decay leaves of the parameters.
    first_weight, second_weight, average_weight : float
        Of the newest term, in the two moments and in the running average of the parameters.
    epsilon : float
    """

    rate: float
    keep: float
    first_weight: float
    second_weight: float
    average_weight: float
    epsilon: float


def adam(
    factors: AdamFactors, x: Array, gradient: Array, first: Array, second: Array, average: Array
) -> None:
    """Take a step of Adam (Kingma and Ba 2015), and update the running average of `x`."""
    if has_kernel(x):
        arrays = x, gradient, first, second, average
        kernels().adam(np.array(factors, np.float32), *(array.ravel() for array in arrays))
        return
    first += factors.first_weight * (gradient - first)
    second += factors.second_weight * (gradient * gradient - second)
    x *= factors.keep
    x -= factors.rate * first / (namespace(x).sqrt(second) + factors.epsilon)
    average += factors.average_weight * (x - average)


def thin(x: Array, share: float, random: Random) -> None:
    """Set about this share of the entries to zero, and enlarge the rest to keep the mean."""
    if has_kernel(x):
        kernels().thin(np.float32(share), random.keys(1)[0], x.reshape(-1, copy=False))
        return
    noise = random.uniform(x.shape if x.ndim == 2 else (1, x.shape[0]))
    x *= as_type_of(namespace(x).reshape(noise, x.shape) > share, x) / (1 - share)
