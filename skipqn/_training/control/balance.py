"""Check that a model gives each cluster the data's share of its mass, and mend it if not.

Where chains cannot move between clusters, the gradient says nothing about their shares, and those
drift. Annealing inside each region measures them, with no help from the training chains' shares.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ..._arrays.namespace import Array, to_numpy
from ..._arrays.random import Random
from ..._inference.ensemble import Ensemble, WeightedStates
from ..._inference.regions import N_CHAINS, N_SEARCHES, Ascent, Regions
from ..._inference.sampler import Chains
from ..._model.rbm import RBM
from ..loop import Loop
from ..solvers import cg
from ..state import TrainingState
from .schedule import HOLD, Budget

# The share of the training's work that the check may take. A round of it costs about so many steps,
# so a fit of a set length is checked only if that share covers one.
CHECK_SHARE, _ROUND_STEPS = 0.06, 30
_ROWS, _MAX_CELLS, _ROW_STARTS, _CHAIN_STARTS, _KEPT_CHAINS = 8192, 2**23, 320, 64, 256
_SWEEPS_PER_SEARCH, _MAX_SEARCHES = 100, 1024
_FIRST_STEPS, _MAX_ROUNDS, _SUSPECTS = 24, 16, 24
# Nats of KL divergence between the shares: too little to mend, and too little to check again.
# The second grows with the rounds, since measurements that never get below it are noise.
_NEGLIGIBLE, _SMALL, _NOISE = 0.0005, 0.01, 0.002
# Where shares are seen to have drifted, a short fit may spend more on measuring them, up to this.
_DRIFTING_SWEEPS = 400_000
# A step that is not measured afterwards may raise no row by more than these nats.
_BLIND_RISE = 1.5
# Few chains may understate a small region's mass by far. So in a round a region rises by at most
# _BLIND_RISE, and by one nat more for each such share of the rows that it has.
_SHARE_PER_NAT = 0.01


@dataclass(frozen=True, eq=False)
class _Shares:
    """A model's regions, their shares of the rows, and the log of its own shares over those.

    Attributes
    ----------
    rows : ndarray of shape (n_rows, n_regions)
        Each row's weight, divided among the regions.
    """

    regions: Regions
    ascent: Ascent
    rows: np.ndarray
    wanted: np.ndarray
    excess: np.ndarray

    @property
    def divergence(self) -> float:
        return float(-self.wanted @ self.excess)

    def best_length(self, rises: np.ndarray) -> float:
        """Return the best factor on a step under which the rows rise by so much.

        A step does less for other states than for the chains that it was fitted to.
        """
        sums = rises @ self.rows
        return float(np.clip(-sums @ self.excess / (sums @ (sums / self.wanted) + 1e-30), 0.5, 2))

    def chains(self, random: Random) -> Chains:
        """Return chains that visit each region as often as the rows do."""
        chains, place = self.regions.chains, self.regions.model.place
        memberships = self.regions.memberships(chains.v)
        order = np.argsort(memberships.argmax(axis=1), kind="stable")
        weights = place.array(_weights(memberships, self.wanted)[order])
        index = order[to_numpy(random.systematic(weights, _KEPT_CHAINS))]
        return chains.take(place.move(random.host.permutation(index)))


class _Survey:
    """Measures models against the same rows. It anneals for longer where the noise asks for it.

    Attributes
    ----------
    suspects : list of arrays
        Hidden states in places that may be too heavy, which must be found again.
    """

    def __init__(self, loop: Loop, state: TrainingState, max_sweeps: float, budget: Budget) -> None:
        data, self._random = loop.objective.data, loop.random
        part = data.head(min(_ROWS, max(256, _MAX_CELLS // data.visible.size)))
        self.v, self._weights = loop.objective.fixed_states(part, state), part.weights
        self._floor = 0.3 / max(data.effective_size, 100)
        self._max_sweeps, self._budget, self._effort = max_sweeps, budget, (N_CHAINS, _FIRST_STEPS)
        self._sweeps_if_drifting = np.clip(_DRIFTING_SWEEPS, max_sweeps, 5 * max_sweeps)
        self.suspects: list[Array] = []

    def measure(self, state: TrainingState) -> _Shares:
        begun, regions = self._budget.elapsed(), self._regions(state.average, state.chains)
        rows = to_numpy(self._weights)[:, None] * regions.memberships(self.v)
        wanted = rows.sum(axis=0) + self._floor
        wanted /= wanted.sum()
        while True:
            n_chains, n_steps = self._effort
            ascent = regions.ascend(n_chains, n_steps, self._random)
            excess = regions.corrections(wanted, ascent)
            # A gross fault needs no fine measurement.
            is_precise = wanted @ regions.log_masses(ascent)[1] < _NOISE - 0.1 * wanted @ excess
            is_dear = 5 * n_steps * n_chains > self._max_sweeps
            if is_precise or is_dear or not self._budget.allows(3, since=begun):
                break
            self._effort = 2 * n_chains, round(2.5 * n_steps)
        if -wanted @ excess > _SMALL:
            self._max_sweeps = self._sweeps_if_drifting
        most = (_BLIND_RISE + wanted / _SHARE_PER_NAT) * (wanted > 2 * self._floor)
        return _Shares(regions, ascent, rows, wanted, np.maximum(excess, wanted @ excess - most))

    def _regions(self, model: RBM, chains: Chains) -> Regions:
        random, xp = self._random, model.place.xp
        # Rare rows get more than their share of the starts, so that small clusters are found.
        rows = xp.take(self.v, random.systematic(self._weights**0.7, _ROW_STARTS), axis=0)
        near_rows = model.hidden.draw(model.hidden_field(rows), random)
        starts = xp.concat([near_rows, chains[:_CHAIN_STARTS].h, *self.suspects])
        starts = xp.take(starts, model.place.move(random.host.permutation(starts.shape[0])), axis=0)
        # A heavy mode that is missed here would swamp any later call that happened to find it.
        n_searches = np.clip(self._max_sweeps / _SWEEPS_PER_SEARCH, N_SEARCHES, _MAX_SEARCHES)
        return Regions.explore(model, starts, random, int(n_searches))

    def rises(self, earlier: RBM, later: RBM, v: Array) -> np.ndarray:
        """Return how much more than the average row each state has gained."""
        of_rows, of_states = (
            to_numpy(later.log_visible(x) - earlier.log_visible(x)) for x in (self.v, v)
        )
        return of_states - to_numpy(self._weights) @ of_rows


def needs_balancing(loop: Loop, explored: TrainingState, ends_itself: bool) -> bool:
    objective, model = loop.objective, explored.model
    is_likelihood = objective.is_likelihood and objective.completion.sparsity is None
    is_long = ends_itself or CHECK_SHARE * explored.n_steps / HOLD >= _ROUND_STEPS
    # Between two unbounded layers, a small step can raise a mode that no chain has seen.
    is_safe = model.visible.counts is not None or model.hidden.counts is not None
    # Even with exact expectations, an average of iterates need not have their shares.
    return is_likelihood and loop.averages and is_safe and is_long


def balanced(loop: Loop, state: TrainingState, budget: Budget) -> TrainingState:
    """Return the state with its average model mended, and with chains that stand for that model.

    Parameters
    ----------
    budget : Budget
        No further round starts unless its time allows.
    """
    max_sweeps = CHECK_SHARE * state.n_steps * len(state.chains) * (2 + state.n_sweeps)
    survey, random, place = _Survey(loop, state, max_sweeps, budget), loop.random, state.model.place
    best, least = state, np.inf  # of the models that were measured
    for n_rounds in range(1, _MAX_ROUNDS + 1):
        begun, model = budget.elapsed(), state.average
        shares = survey.measure(state)
        state, divergence = state._replace(chains=shares.chains(random)), shares.divergence
        if divergence < _NEGLIGIBLE:
            break
        heavy = np.flatnonzero(shares.excess[shares.ascent.region] > 1)
        ends = shares.ascent.ends.take(place.move(random.host.permutation(heavy)[:_SUSPECTS]))
        if len(ends) and survey.rises(best.average, model, ends.v).mean() > max(1, divergence / 2):
            return best  # mending itself has made this heavy region
        best, least = (state, divergence) if divergence < least else (best, least)
        step = _mending_step(loop, state, shares)
        rises = survey.rises(model, model.moved(step), survey.v)
        length = shares.best_length(rises)
        is_last = divergence < n_rounds * _SMALL or n_rounds == _MAX_ROUNDS
        if is_last := is_last or not budget.allows(1, since=begun):
            length = min(length, _BLIND_RISE / max(float(rises.max()), 1e-9))
        state = state._replace(model=(model := model.moved(length * step)), average=model)
        if is_last:
            break
        risen = place.xp.take(survey.v, place.move(np.argsort(-rises)[: _SUSPECTS // 3]), axis=0)
        survey.suspects += [ends.h, model.hidden.draw(model.hidden_field(risen), random)]
    return state


def _weights(memberships: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Return weights for some states, under which the regions have these shares."""
    weights = memberships @ (shares / (memberships.sum(axis=0) + 0.1))
    return weights / weights.sum()


def _mending_step(loop: Loop, state: TrainingState, shares: _Shares) -> Array:
    """Return the step that best takes its excess from each region, and changes nothing else.

    That is a regression of the change on the statistic, which is a natural-gradient step.
    """
    model, chains = state.average, shares.regions.chains + shares.ascent.ends
    memberships = shares.regions.memberships(chains.v)
    # A spurious region has no rows, but must go.
    weights = _weights(memberships, shares.wanted + 0.02 * (shares.excess > 1))
    target = -memberships @ shares.excess
    states = WeightedStates.of(model, chains.v, model.place.array(weights))
    gradient = states.weighted_sum(model.place.array(target - weights @ target))
    fisher = cg.summed(Ensemble([states]).fisher, partial(state.prior.curvature, model))
    return cg.solve(gradient, fisher, loop.whitening(state, states), 0.02, 12, 0.01).step
