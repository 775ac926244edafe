"""Markov chains whose stationary distribution is the model's."""

from dataclasses import dataclass

import numpy as np

from .._arrays.functions import as_type_of
from .._arrays.namespace import Array, namespace
from .._arrays.random import Random
from .._model.rbm import RBM
from .states import States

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

    def advance(self, model: RBM, n_sweeps: int, random: Random) -> tuple["Chains", States]:
        """Move each layer `n_sweeps` times. Return the chains, also as weighted states."""
        v, h = self.v, self.h
        for _ in range(n_sweeps):
            field = model.visible_field(h)
            if needs_flips(model):
                for unit in random.host.integers(h.shape[1], size=2).tolist():
                    own = model.weights[:, unit], model.hidden_bias[unit]
                    h, field = flip_hidden_unit(model, h, field, unit, *own, random)
                v = model.visible.draw(field, random)
            else:
                v = model.visible.move(field, v, random)
            field = model.hidden_field(v)
            h = model.hidden.move(field, h, random)
        weights = model.place.full(h.shape[0], 1 / h.shape[0])
        return Chains(v, h), States(model, v, model.hidden.mean(field), weights)


def needs_flips(model: RBM) -> bool:
    """Whether hidden units are so few that each is frozen, and flips reach each one often."""
    return model.hidden.size <= min(40, model.visible.n_units / 12)


def flip_hidden_unit(
    model: RBM, h: Array, field: Array, unit: int, weights: Array, bias: Array, random: Random
) -> tuple[Array, Array]:
    """Propose to flip one hidden unit with the visible layer summed out.

    A unit that many visible units vote on is frozen by them, and can only move together with
    them. `field` is the visible field of `h`, and `weights` and `bias` belong to the unit. Returns
    the new `h` and its field, from which the visible layer needs a fresh draw.
    """
    xp, units = model.place.xp, model.visible
    sign = 1 - 2 * h[:, unit : unit + 1]
    shift = sign * weights
    change = units.log_normalizers(field + shift)
    change -= units.log_normalizers(field)
    gain = xp.sum(change, axis=1, keepdims=True) + sign * bias
    accepted = as_type_of(xp.log(random.uniform(gain.shape)) < gain, h)
    is_unit = as_type_of(model.place.arange(0, h.shape[1]) == unit, h)
    shift *= accepted
    return h + accepted * sign * is_unit, field + shift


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
