"""Annealed importance sampling between independent units and the model."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, log_expit, logsumexp

from .._arrays.namespace import Array, to_numpy
from .._arrays.random import Random
from .._model.rbm import RBM
from .sampler import Chains, Flip, move_visible


@dataclass(frozen=True, eq=False)
class Base:
    """Independent units with these fields, each of shape (1, size of its layer)."""

    visible: Array
    hidden: Array

    @classmethod
    def matching(cls, model: RBM, v: Array, h: Array, blur: float) -> "Base":
        """Match the mean of the rows of `v` and `h`, mixed with a share `blur` of noise."""
        xp = model.place.xp
        fields = [
            units.field((1 - blur) * xp.mean(x, axis=0) + blur * units.neutral(model.place))
            for units, x in ((model.visible, v), (model.hidden, h))
        ]
        return cls(*fields)

    def log_z(self, model: RBM) -> float:
        visible = model.visible.log_normalizers(self.visible)
        hidden = model.hidden.log_normalizers(self.hidden)
        return float(to_numpy(visible).sum(dtype=float) + to_numpy(hidden).sum(dtype=float))

    def draw(self, model: RBM, size: int, random: Random) -> Chains:
        zeros = model.place.full((size, 1), 0.0)
        v = model.visible.draw(self.visible + zeros, random)
        return Chains(v, model.hidden.draw(self.hidden + zeros, random))

    def log_prob(self, model: RBM, chains: Chains) -> np.ndarray:
        energy = chains.v @ self.visible[0, :] + chains.h @ self.hidden[0, :]
        return to_numpy(energy) - self.log_z(model)


def anneal(
    model: RBM, base: Base, chains: Chains, path: np.ndarray, random: Random
) -> tuple[Chains, np.ndarray]:
    """Move chains through the models with parameters (1 - β) base + β model.

    Parameters
    ----------
    path : ndarray of shape (n_steps + 1, n_chains)
        Each chain's values of β, so that both directions share their matrix products.

    Returns
    -------
    chains : Chains
    log_weights : ndarray of shape (n_chains,)
        The weights' mean estimates Z at the end of the path over Z at its start.
    """
    place, hidden = model.place, model.hidden
    xp, betas = place.xp, place.array(path)
    visible_gap = model.visible_bias - base.visible[0, :]
    hidden_gap = model.hidden_bias - base.hidden[0, :]
    weights = xp.asarray(model.weights + 0.0)  # contiguous
    log_weights = place.double.full(path.shape[1], 0.0)

    def flips(unit: int, beta: Array) -> Iterator[Flip]:
        yield Flip(unit, beta * weights[:, unit], base.hidden[0, unit] + beta * hidden_gap[unit])

    for step in range(1, path.shape[0]):
        v, old, new = chains.v, betas[step - 1, :, None], betas[step, :, None]
        gap = v @ weights
        gap += hidden_gap
        field = base.hidden + new * gap
        change = hidden.log_normalizers(field)
        change -= hidden.log_normalizers(base.hidden + old * gap)
        log_weights += xp.sum(change, axis=1) + (new - old)[:, 0] * (v @ visible_gap)
        # The weights sum h out, so h needs a fresh draw.
        h = hidden.draw(field, random)
        field = (new * h) @ weights.T
        field += new * visible_gap + base.visible
        chains = move_visible(model, Chains(v, h), field, flips(step % hidden.size, new), random)
    return chains, to_numpy(log_weights)


def log_mean(log_weights: np.ndarray) -> tuple[float, float]:
    """Return the logarithm of the weights' mean, and its standard error."""
    value = float(logsumexp(log_weights)) - math.log(len(log_weights))
    if value == -math.inf:
        return value, 0.0
    return value, float(np.exp(log_weights - value).std(ddof=1)) / math.sqrt(len(log_weights))


def bridge(up: np.ndarray, down: np.ndarray) -> tuple[float, float]:
    """Combine equally many log-weights of both directions, by Bennett's acceptance ratio.

    Returns the log ratio of normalisers that `up` estimates, and its standard error.
    """
    ends = np.concatenate([up, -down])
    value = brentq(
        lambda x: expit(up - x).sum() - expit(down + x).sum(), ends.min() - 1, ends.max() + 1
    )
    errors = log_mean(log_expit(up - value))[1], log_mean(log_expit(down + value))[1]
    # If the two sets of weights barely overlap, their own spread says nothing.
    overlap = float(expit(up - value).sum())
    return value, math.hypot(*errors) if overlap > 2 else math.inf
