"""Markov chains whose stationary distribution is the model's."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._arrays.functions import as_type_of
from .._arrays.namespace import Array, namespace
from .._arrays.random import Random
from .._model.rbm import RBM
from .ensemble import WeightedStates

_BURN_IN, _THINNING, _MAX_CHAINS = 200, 10, 500


@dataclass(frozen=True, eq=False)
class Chains:
    """The joint states (v, h) of parallel chains, one in each row."""

    v: Array
    h: Array

    @classmethod
    def from_hidden(cls, model: RBM, h: Array, random: Random) -> "Chains":
        return cls(model.visible.draw(model.visible_field(h), random), h)

    def resized(self, size: int) -> "Chains":
        """Drop the last chains, or repeat the first ones."""
        if size == self.h.shape[0]:
            return self
        return Chains(cycle(self.v, size), cycle(self.h, size))

    def advance(self, model: RBM, n_sweeps: int, random: Random) -> tuple["Chains", WeightedStates]:
        """Move each layer `n_sweeps` times. Return the chains, also as weighted states."""

        def flips() -> Iterator[Flip]:
            for unit in random.host.integers(model.hidden.size, size=2).tolist():
                yield Flip(unit, model.weights[:, unit], model.hidden_bias[unit])

        chains = self
        for _ in range(n_sweeps):
            chains = move_visible(model, chains, model.visible_field(chains.h), flips(), random)
            field = model.hidden_field(chains.v)
            chains = Chains(chains.v, model.hidden.move(field, chains.h, random))
        weights = model.place.full(chains.h.shape[0], 1 / chains.h.shape[0])
        return chains, WeightedStates(model, chains.v, model.hidden.mean(field), weights)


class Flip(NamedTuple):
    """A hidden unit's number, weights and bias."""

    unit: int
    weights: Array
    bias: Array


def needs_flips(model: RBM) -> bool:
    """Whether hidden units are so few that each is frozen, and flips reach each one often."""
    return model.hidden.size <= min(40, model.visible.n_units / 12)


def move_visible(
    model: RBM, chains: Chains, field: Array, flips: Iterable[Flip], random: Random
) -> Chains:
    """Move the visible layer, whose field is `field`. If the model needs them, try `flips` first.

    A hidden unit that many visible units vote on is frozen by them, and can only move together
    with them. So a flip is weighed with the visible layer summed out, which is then drawn afresh.
    """
    xp, units, h = model.place.xp, model.visible, chains.h
    if not needs_flips(model):
        return Chains(units.move(field, chains.v, random), h)
    log_mass = xp.sum(units.log_normalizers(field), axis=1, keepdims=True)
    for unit, weights, bias in flips:
        sign = 1 - 2 * h[:, unit : unit + 1]
        shift = sign * weights
        change = xp.sum(units.log_normalizers(field + shift), axis=1, keepdims=True) - log_mass
        accepted = as_type_of(xp.log(random.uniform(change.shape)) < change + sign * bias, h)
        is_unit = as_type_of(model.place.arange(0, h.shape[1]) == unit, h)
        shift *= accepted
        h, field = h + accepted * sign * is_unit, field + shift
        log_mass = log_mass + accepted * change
    return Chains(units.draw(field, random), h)


def cycle(rows: Array, size: int) -> Array:
    """Repeat or cut `rows` to `size` rows."""
    return namespace(rows).tile(rows, (-(-size // rows.shape[0]), 1))[:size, :]


def gibbs(model: RBM, v: Array, n_steps: int, random: Random) -> Array:
    """Draw h given v, then v given h, `n_steps` times."""
    for _ in range(n_steps):
        h = model.hidden.draw(model.hidden_field(v), random)
        v = model.visible.draw(model.visible_field(h), random)
    return v


def sample(model: RBM, starts: Array, n_samples: int, random: Random) -> Array:
    """Draw visible states from chains that start at hidden states typical of the model."""
    xp, size = model.place.xp, min(n_samples, _MAX_CHAINS)
    order = model.place.move(np.resize(random.host.permutation(starts.shape[0]), size))
    chains = Chains.from_hidden(model, xp.take(starts, order, axis=0), random)
    draws = []
    for done in range(0, n_samples, size):
        chains, _ = chains.advance(model, _THINNING if done else _BURN_IN, random)
        draws.append(chains.v)
    return xp.concat(draws)[:n_samples, :]
