"""Markov chains whose stationary distribution is the model's."""

from dataclasses import dataclass
from typing import NamedTuple

from ..._arrays.functions import as_type_of, cycle
from ..._arrays.namespace import Array, namespace
from ..._arrays.random import Random
from ..._model.rbm import RBM
from ..ensemble import HiddenDraws, WeightedStates


@dataclass(frozen=True, eq=False)
class Chains:
    """The joint states (v, h) of parallel chains, one in each row."""

    v: Array
    h: Array

    @classmethod
    def from_hidden(cls, model: RBM, h: Array, random: Random) -> "Chains":
        return cls(model.visible.draw(model.visible_field(h), random), h)

    def __len__(self) -> int:
        return self.h.shape[0]

    def __getitem__(self, rows: slice) -> "Chains":
        start, stop, _ = rows.indices(len(self))
        return Chains(self.v[start:stop, :], self.h[start:stop, :])

    def __add__(self, other: "Chains") -> "Chains":
        xp = namespace(self.h)
        return Chains(xp.concat([self.v, other.v]), xp.concat([self.h, other.h]))

    def take(self, index: Array) -> "Chains":
        xp = namespace(self.h)
        return Chains(xp.take(self.v, index, axis=0), xp.take(self.h, index, axis=0))

    def resized(self, size: int) -> "Chains":
        """Drop the last chains, or repeat the first ones."""
        return self if size == len(self) else Chains(cycle(self.v, size), cycle(self.h, size))


class Sweep(NamedTuple):
    """Chains after a sweep, and the two fields that it used."""

    chains: Chains
    visible_field: Array
    hidden_field: Array


@dataclass(frozen=True)
class Sampler:
    """How to move chains.

    Attributes
    ----------
    n_flips : int
        Hidden units that are offered a flip in each sweep, with the visible layer summed out. A
        unit that many visible units vote on is frozen by them, and can only move with them.
    is_gibbs : bool
        Draw each layer afresh, instead of making its own, often faster, move.
    sums_visible : bool
        Whether `advance` gives hidden states with the visible layer summed out, or the reverse.
    """

    n_flips: int = 0
    is_gibbs: bool = False
    sums_visible: bool = False

    def run(self, model: RBM, chains: Chains, n_sweeps: int, random: Random) -> Sweep:
        """Move the visible layer and then the hidden one, `n_sweeps` times."""
        for _ in range(n_sweeps):
            visible_field = model.visible_field(chains.h)
            chains = self.move_visible(model, chains, visible_field, random)
            chains, field = self._move_hidden(model, chains, random)
        return Sweep(chains, visible_field, field)

    def advance(
        self, model: RBM, chains: Chains, n_sweeps: int, random: Random
    ) -> tuple[Chains, WeightedStates]:
        """Take sweeps, and also return states for the model's expectations."""
        if not self.sums_visible:
            chains, _, field = self.run(model, chains, n_sweeps, random)
            return chains, WeightedStates.of(model, chains.v, field=field)
        for _ in range(n_sweeps):
            before, hidden_field = self._move_hidden(model, chains, random)
            field = model.visible_field(before.h)
            chains = self.move_visible(model, before, field, random)
        return chains, HiddenDraws.after(model, before.h, hidden_field, field)

    def _move_hidden(self, model: RBM, chains: Chains, random: Random) -> tuple[Chains, Array]:
        field, hidden = model.hidden_field(chains.v), model.hidden
        h = hidden.draw(field, random) if self.is_gibbs else hidden.move(field, chains.h, random)
        return Chains(chains.v, h), field

    def move_visible(
        self, model: RBM, chains: Chains, field: Array, random: Random, beta: float = 1.0
    ) -> Chains:
        """Move the visible layer at `field`. `beta` scales the hidden units' parameters."""
        h = chains.h
        if self.n_flips:
            h, field = flip_hidden(model, h, field, self.n_flips, random, beta)
        if self.n_flips or self.is_gibbs:
            return Chains(model.visible.draw(field, random), h)
        return Chains(model.visible.move(field, chains.v, random), h)


def flip_hidden(
    model: RBM, h: Array, field: Array, n_flips: int, random: Random, beta: float = 1.0
) -> tuple[Array, Array]:
    """Offer flips to random binary hidden units. Return the new h and its visible field."""
    place, visible, xp = model.place, model.visible, model.place.xp
    log_mass = visible.log_normalizer(field)
    for unit in random.host.integers(model.hidden.size, size=n_flips).tolist():
        sign = 1 - 2 * h[:, unit]
        shift = (beta * sign)[:, None] * model.weights[:, unit]
        change = visible.log_normalizer(field + shift) - log_mass
        log_u = xp.log(random.uniform((h.shape[0], 1)))[:, 0]
        accepted = as_type_of(log_u < change + beta * sign * model.hidden_bias[..., unit], h)
        is_unit = as_type_of(place.arange(0, h.shape[1]) == unit, h)
        shift *= accepted[:, None]
        field = field + shift
        h = h + (accepted * sign)[:, None] * is_unit
        log_mass = log_mass + accepted * change
    return h, field


def choose_sampler(model: RBM, chains: Chains, random: Random) -> Sampler:
    """Use flips if, for their cost, they change more hidden units than plain sweeps do."""
    if model.hidden.counts is None:
        return Sampler()
    xp, chains = model.place.xp, chains[:64]
    sweep = Sampler().run(model, chains, 1, random)
    plain = float(xp.sum(xp.abs(sweep.chains.h - chains.h)))
    if plain > len(chains):  # two flips cannot do better
        return Sampler()
    flipped = flip_hidden(model, chains.h, sweep.visible_field, 8, random)[0]
    return Sampler(2 if float(xp.sum(xp.abs(flipped - chains.h))) / 4 > plain else 0)
