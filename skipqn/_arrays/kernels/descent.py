"""The elementwise work of stochastic gradient descent, in one pass each."""

from typing import Any

import numpy as np

from .compiler import kernel
from .elementary import hashed_uniform

f32 = np.float32


@kernel
def adam(factors: Any, x: Any, gradient: Any, first: Any, second: Any, average: Any) -> None:
    rate, keep, first_weight, second_weight, average_weight, epsilon = factors
    tiny = f32(1e-20)  # an unused weight's moments would sink to subnormal numbers, which are slow
    for i in range(len(x)):
        first[i] += first_weight * (gradient[i] + tiny - first[i])
        second[i] += second_weight * (gradient[i] * gradient[i] + tiny - second[i])
        x[i] = keep * x[i] - rate * first[i] / (np.sqrt(second[i]) + epsilon)
        average[i] += average_weight * (x[i] - average[i])


@kernel
def thin(share: Any, key: Any, x: Any) -> None:
    factor = f32(1) / (f32(1) - share)
    for i in range(len(x)):
        x[i] *= factor if hashed_uniform(key, i) > share else f32(0)
