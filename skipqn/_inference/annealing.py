"""Annealed importance sampling (AIS) between a simple distribution and the model."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, log_expit
from scipy.special import logsumexp as host_logsumexp

from .._arrays.functions import as_type_of
from .._arrays.namespace import Array, namespace, to_numpy
from .._arrays.random import Random
from .._model.layer import Layer
from .._model.rbm import RBM
from .sampler import Chains, Sampler


class Base(Protocol):
    """The normalised distribution of the visible layer from which each chain starts.

    Attributes
    ----------
    field : array of shape (n_chains, visible.size)
        Of the independent units that the chain starts with.
    """

    @property
    def field(self) -> Array: ...

    def locate(self, v: Array) -> tuple[Array, Array | None]:
        """Return log p(v), and for a mixture log p(the chain's component | v)."""


@dataclass(frozen=True, eq=False)
class Independent:
    """Independent visible units, with a field for each chain."""

    visible: Layer
    field: Array

    @cached_property
    def _log_normalizer(self) -> Array:
        return self.visible.log_normalizer(self.field)

    def locate(self, v: Array) -> tuple[Array, None]:
        return namespace(v).vecdot(v, self.field) - self._log_normalizer, None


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
        change += (new - old) * (v @ model.visible_bias - log_base)
        log_weights += as_type_of(change, log_weights)
        h = hidden.draw(field, random)  # the weights sum h out, so it needs a fresh draw
        field = model.visible_field(h)
        field -= base.field
        field *= new
        field += base.field
        moved = sampler.move_visible(model, Chains(v, h), field, random, new).v
        moved_base, moved_part = base.locate(moved)
        if log_part is None:
            v, log_base = moved, moved_base
            continue
        accepted = xp.log(random.uniform((v.shape[0], 1)))[:, 0] <= new * (moved_part - log_part)
        v = xp.where(accepted[:, None], moved, v)
        log_base = xp.where(accepted, moved_base, log_base)
        log_part = xp.where(accepted, moved_part, log_part)
    return Chains(v, hidden.draw(model.hidden_field(v), random)), to_numpy(log_weights)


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
