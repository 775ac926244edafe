"""Damped Newton steps by preconditioned conjugate gradients."""

from collections.abc import Callable
from typing import NamedTuple

from ..._arrays.functions import as_type_of, inner, total
from ..._arrays.namespace import Array, Place

Curvature = Callable[[Array], tuple[Array, Callable[[], Array]]]
"""Maps D to ⟨D, H D⟩ and to a function that computes H D, which the last iteration skips."""

_TINY = 1e-30


def summed(*terms: Curvature) -> Curvature:
    def curvature(direction: Array) -> tuple[Array, Callable[[], Array]]:
        values, products = zip(*(term(direction) for term in terms), strict=True)
        return total(values), lambda: total(product() for product in products)

    return curvature


class Newton(NamedTuple):
    """A step D for the gradient G, with ⟨G, D⟩, and ⟨G, P G⟩ for the preconditioner P."""

    step: Array
    gain: Array
    gradient_norm: Array


def solve(
    gradient: Array,
    curvature: Curvature,
    precondition: Callable[[Array], Array],
    damping: Array | float,
    max_iter: int,
    tol: float,
) -> Newton:
    """Solve (H + damping P⁻¹) D = G, until the residual has fallen to `tol` times G.

    Negative curvature ends the solve once it cancels half the damping: nearer to zero, the step
    would have no bound. If the first direction has it, the step is P G / damping. Decisions are
    masks, so that an accelerator never waits for the host.
    """
    place = Place.of(gradient)
    xp, residual = place.xp, gradient
    direction, preimage = precondition(residual), residual  # direction = P preimage
    first = norm = metric = inner(residual, direction)  # metric = ⟨direction, P⁻¹ direction⟩
    for iteration in range(max_iter):
        value, product = curvature(direction)
        damped = value + damping * metric
        is_convex = damped > 0.5 * damping * metric
        if iteration == 0:
            active = is_convex
            length = norm / (xp.where(active, damped, damping * metric) + _TINY)
            step, gain = length * direction, length * norm
        else:
            active = active & is_convex
            length = as_type_of(active, norm) * norm / (xp.abs(damped) + _TINY)
            step, gain = step + length * direction, gain + length * norm
        if iteration == max_iter - 1:
            break
        residual = residual - length * (product() + damping * preimage)
        solved = precondition(residual)
        previous, norm = norm, inner(residual, solved)
        active = active & (norm > tol**2 * first)
        if not place.is_accelerator and not bool(active):
            break
        ratio = as_type_of(active, norm) * norm / (previous + _TINY)
        direction, preimage = solved + ratio * direction, residual + ratio * preimage
        metric = norm + ratio**2 * metric
    return Newton(step, gain, first)
