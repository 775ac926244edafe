"""Steps on an objective that is known exactly."""

from collections.abc import Callable, Sequence

from ..._arrays.functions import inner
from ..._arrays.namespace import Array
from ..._model.rbm import RBM

_MAX_HALVINGS = 12
CONVERGED = 1e-9


def backtrack(
    objective: Callable[[RBM], float], model: RBM, step: Array, gain: float
) -> tuple[RBM, float]:
    """Shorten `step` until the objective rises by a part of what its slope `gain` promises.

    Returns the new model and the share of the step that was taken, which is 0 if none helps.
    """
    start, length = objective(model), 1.0
    for _ in range(_MAX_HALVINGS if gain > CONVERGED else 0):
        trial = model.moved(length * step)
        if objective(trial) >= start + 1e-4 * length * gain:
            return trial, length
        length *= 0.4
    return model, 0.0


def quasi_newton(
    gradient: Array, secants: Sequence[tuple[Array, Array]], solve: Callable[[Array], Array]
) -> Array:
    """Apply the L-BFGS inverse Hessian that has `solve` as its first guess."""
    shares = []
    for step, change in reversed(secants):
        scale = 1 / inner(step, change)
        shares.append((scale, scale * inner(step, gradient)))
        gradient = gradient - shares[-1][1] * change
    direction = solve(gradient)
    for (step, change), (scale, share) in zip(secants, reversed(shares), strict=True):
        direction = direction + (share - scale * inner(change, direction)) * step
    return direction
