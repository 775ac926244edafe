"""Annealed importance sampling (AIS) between a simple distribution and the model."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, log_expit
from scipy.special import logsumexp as host_logsumexp

from ..._arrays.functions import as_type_of
from ..._arrays.namespace import Array, to_numpy
from ..._arrays.random import Random
from ..._model.independent import Independent
from ..._model.rbm import RBM
from ..chains.sampler import Chains, Sampler


class Base(NamedTuple):
    """The normalised distribution of the visible layer from which each chain starts.

    Attributes
    ----------
    start : Independent
        With a row for each chain.
    locate : callable
        Takes the chains' states. Returns their log-probabilities and, if the base is a mixture of
        which `start` has a component for each chain, log p(that component | state).
    """

    start: Independent
    locate: Callable[[Array], tuple[Array, Array | None]]

    @classmethod
    def of(cls, start: Independent) -> "Base":
        return cls(start, lambda v: (start.log_p(v), None))


def path(n_steps: int) -> np.ndarray:
    """Return values of β from 0 to 1, closer together where chains mix slowly."""
    return 1 - np.linspace(1, 0, n_steps + 1) ** 2


def anneal(
    model: RBM, base: Base, v: Array, betas: np.ndarray, sampler: Sampler, random: Random
) -> tuple[Chains, np.ndarray]:
    """Move visible states through the distributions base ** (1 - β) * model ** β.

    In a mixture, each chain goes from its component to that component's part of the model,
    p(v) p(component | v). So no chain has to find its way between modes.

    Returns
    -------
    chains : Chains
    log_weights : ndarray of shape (n_chains,)
        The weights' mean estimates the model's Z if β rises from 0 to 1, and 1 / Z if it falls.
    """
    place, hidden, xp = model.place, model.hidden, model.place.xp
    free = float(hidden.log_normalizer(place.full((1, hidden.size), 0.0))[0])
    log_weights = place.double.full(v.shape[0], free * float(betas[-1] - betas[0]))
    log_base, log_part = base.locate(v)
    for old, new in zip(betas[:-1].tolist(), betas[1:].tolist(), strict=True):
        whole = model.hidden_field(v)
        field = new * whole
        change = hidden.log_normalizer(field) - hidden.log_normalizer(old * whole)
        change += (new - old) * (model.visible_term(v) - log_base)
        log_weights += as_type_of(change, log_weights)
        h = hidden.draw(field, random)  # the weights sum h out, so it needs a fresh draw
        field = _between(base.start.field, model.visible_field(h), new)
        tempered = model
        if model.visible.n_own:
            own = _between(base.start.layer.own, model.visible.own, new)
            tempered = model.given(model.visible.with_own(own), model.hidden_bias)
        moved = sampler.move_visible(tempered, Chains(v, h), field, random, new).v
        moved_base, moved_part = base.locate(moved)
        if log_part is None:
            v, log_base = moved, moved_base
            continue
        accepted = xp.log(random.uniform((v.shape[0], 1)))[:, 0] <= new * (moved_part - log_part)
        v = xp.where(accepted[:, None], moved, v)
        log_base = xp.where(accepted, moved_base, log_base)
        log_part = xp.where(accepted, moved_part, log_part)
    return Chains(v, hidden.draw(model.hidden_field(v), random)), to_numpy(log_weights)


def _between(start: Array, end: Array, beta: float) -> Array:
    x = end - start
    x *= beta
    x += start
    return x


def log_mean(log_weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the logarithm of the weights' mean along the last axis, and its standard error."""
    size = log_weights.shape[-1]
    value = host_logsumexp(log_weights, axis=-1) - math.log(size)
    spread = np.exp(log_weights - np.expand_dims(value, -1)).std(axis=-1, ddof=1)
    return value, spread / math.sqrt(size)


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
