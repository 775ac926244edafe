"""Draws from a model that is too large to enumerate."""

from collections.abc import Iterator
from dataclasses import dataclass

from ..._arrays.namespace import Array, namespace
from ..._arrays.random import Random
from ..._model.rbm import RBM
from ..log_z.regions import N_CHAINS, Regions
from .jumps import jump
from .sampler import Chains, Sampler

_SIZE, _ANNEALING_STEPS = 512, 150
# Chains have forgotten a state when this share of their similarity to it is left.
_FORGOTTEN, _MAX_THINNING = 0.1, 256
_SWEEPS_PER_JUMP, _FAIR_CHANCE = 4, 0.01


def similarity(first: Array, second: Array) -> float:
    """Return the correlation between two sets of hidden means of the same chains."""
    xp = namespace(first)
    first, second = first - xp.mean(first, axis=0), second - xp.mean(second, axis=0)
    return float(xp.sum(first * second) / (xp.sqrt(xp.sum(first**2) * xp.sum(second**2)) + 1e-9))


@dataclass(frozen=True, eq=False)
class Population:
    """Chains that stand for the model, and a way to move them to independent states.

    Attributes
    ----------
    centres : array of shape (n_centres, n_hidden), or None
        Where jumps aim, if they are ever taken.
    thinning : int
        Sweeps after which the chains have forgotten their states.
    """

    model: RBM
    sampler: Sampler
    chains: Chains
    centres: Array | None
    thinning: int = 0

    @classmethod
    def settle(cls, regions: Regions, random: Random) -> "Population":
        """Give each region the model's own share of the chains, and measure how fast they mix."""
        model, sampler = regions.model, regions.sampler
        ascent = regions.ascend(2 * N_CHAINS, _ANNEALING_STEPS, random)
        chains = sampler.run(model, regions.balanced(ascent, _SIZE, random), 10, random).chains
        centres = chains.h[::2, :] + 0.0
        chains = sampler.run(model, chains, 10, random).chains
        is_useful = float(jump(model, chains[:128], centres, random)[1]) > _FAIR_CHANCE
        draft = cls(model, sampler, chains, centres if is_useful else None)
        first, n_sweeps = model.hidden_mean(chains.v), 0
        while n_sweeps < _MAX_THINNING:
            more = max(2, n_sweeps // 2)
            chains, n_sweeps = draft._advance(chains, more, random), n_sweeps + more
            if similarity(first, model.hidden_mean(chains.v)) < _FORGOTTEN:
                break
        return cls(model, sampler, chains, draft.centres, min(n_sweeps, _MAX_THINNING))

    def _advance(self, chains: Chains, n_sweeps: int, random: Random) -> Chains:
        for done in range(0, n_sweeps, _SWEEPS_PER_JUMP):
            if self.centres is not None:
                chains = jump(self.model, chains, self.centres, random)[0]
            more = min(_SWEEPS_PER_JUMP, n_sweeps - done)
            chains = self.sampler.run(self.model, chains, more, random).chains
        return chains

    def draws(
        self, n_samples: int, random: Random, max_thinning: int = _MAX_THINNING
    ) -> Iterator[Chains]:
        """Yield blocks of states, `n_samples` in all."""
        place = self.model.place
        chains = self.chains.take(place.move(random.host.permutation(_SIZE)[:n_samples]))
        for done in range(0, n_samples, _SIZE):
            chains = self._advance(chains, min(self.thinning, max_thinning), random)
            yield chains.take(place.move(random.host.permutation(len(chains))[: n_samples - done]))
