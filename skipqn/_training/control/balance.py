"""Check that a model gives each cluster the data's share of its mass, and mend it if not.

Where chains cannot move between clusters, the gradient says nothing about their shares, and those
drift. Annealing inside each region measures them, with no help from the training chains' shares.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from ..._arrays.namespace import Array, to_numpy
from ..._arrays.random import Random
from ..._inference.chains.sampler import Chains
from ..._inference.ensemble import Ensemble, WeightedStates
from ..._inference.log_z.regions import N_CHAINS, N_SEARCHES, Ascent, Regions
from ..._model.rbm import RBM
from ..loop import Loop
from ..solvers import cg
from ..state import TrainingState
from .schedule import HOLD, Budget

# The share of `max_time` that is kept for the check. A fit of a set length needs so many steps.
CHECK_SHARE, _LEAST_STEPS = 0.06, 500
# The check may take so many sweeps of single chains for each row drawn in training. A small model
# may take more, up to so many multiplications and so many sweeps.
_SWEEPS_PER_ROW, _SMALL_WORK, _SMALL_SWEEPS = 0.3, 2**31, 80_000
# After so many rounds it stops, once it has taken that many.
_LEAST_ROUNDS = 3
_ROWS, _MAX_CELLS = 8192, 2**23
_ROW_STARTS, _CHAIN_STARTS, _SUSPECTS, _KEPT_CHAINS = 320, 64, 24, 256
_FIRST_TEMPERATURES, _MAX_ROUNDS = 24, 16
# Nats of KL divergence between the shares: too little to mend, and too little to check again.
_NEGLIGIBLE, _SMALL = 0.0003, 0.004
# A step that is not measured afterwards may raise no row by more than these nats.
_BLIND_RISE = 1.5


def needs_balancing(loop: Loop, explored: TrainingState, ends_itself: bool) -> bool:
    objective, model = loop.objective, explored.model
    is_likelihood = objective.is_likelihood and objective.completion.sparsity is None
    # Even with exact expectations, an average of iterates need not have their shares.
    may_drift = is_likelihood and loop.averages and objective.is_clustered(explored)
    # Between two unbounded layers, a small step can raise a mode that no chain has seen.
    is_safe = model.visible.counts is not None or model.hidden.counts is not None
    return may_drift and is_safe and (ends_itself or explored.n_steps >= HOLD * _LEAST_STEPS)


def balanced(loop: Loop, state: TrainingState, budget: Budget) -> TrainingState:
    """Return the state with its average model mended, and with chains that stand for that model.

    No further round starts unless the budget's time allows.
    """
    survey = _Survey(loop, state, budget)
    best, least_divergence = state, np.inf
    for n_rounds in range(1, _MAX_ROUNDS + 1):
        begun, model = budget.elapsed(), state.average
        shares = survey.measure(state)
        divergence = shares.divergence
        state = state._replace(chains=shares.chains(loop.random))
        if divergence < _NEGLIGIBLE:
            break
        heavy = shares.heavy_chains(loop.random)
        if len(heavy) and survey.rises(best.average, model, heavy.v).mean() > max(
            1, divergence / 2
        ):
            return best  # mending itself has made this heavy region
        if divergence < least_divergence:
            best, least_divergence = state, divergence

        step = _mending_step(loop, state, shares)
        rises = survey.rises(model, model.moved(step))
        length = shares.best_length(rises)
        # The goal loosens with the rounds, since measurements that never reach it are noise.
        is_done = divergence < n_rounds * _SMALL or n_rounds == _MAX_ROUNDS
        is_spent = survey.is_spent and n_rounds >= _LEAST_ROUNDS
        is_last = is_done or is_spent or not budget.allows(1, since=begun)
        if is_last:
            length = min(length, _BLIND_RISE / max(float(rises.max()), 1e-9))
        model = model.moved(length * step)
        state = state._replace(model=model, average=model)
        if is_last:
            break
        survey.suspect(model, heavy, rises)
    return state


@dataclass(frozen=True, eq=False)
class _Shares:
    """A model's regions, and how its mass and the rows are shared among them.

    Attributes
    ----------
    rows : ndarray of shape (n_rows, n_regions)
        Each row's weight, divided among the regions.
    wanted : ndarray of shape (n_regions,)
        The rows' shares.
    excess : ndarray of shape (n_regions,)
        The logarithm of the model's shares over those.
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

    def heavy_chains(self, random: Random) -> Chains:
        """Return a few chains from the regions that are too heavy by over a nat."""
        heavy = np.flatnonzero(self.excess[self.ascent.region] > 1)
        chosen = random.host.permutation(heavy)[:_SUSPECTS]
        return self.ascent.ends.take(self.regions.model.place.move(chosen))


class _Survey:
    """Measures models against the same rows, `v`. It anneals for longer where noise asks for it."""

    def __init__(self, loop: Loop, state: TrainingState, budget: Budget) -> None:
        data = loop.objective.data
        part = data.head(min(_ROWS, max(256, _MAX_CELLS // data.visible.size)))
        self.v = loop.objective.fixed_states(part, state)
        self._weights = part.weights
        self._random = loop.random
        self._budget = budget
        self._least_share = 0.3 / max(data.effective_size, 100)
        self._max_sweeps = max(
            _SWEEPS_PER_ROW * state.n_steps * len(state.chains),
            min(_SMALL_SWEEPS, _SMALL_WORK / state.model.coupling.size),
        )
        self._sweeps_taken = 0
        self._n_chains, self._n_temperatures = N_CHAINS, _FIRST_TEMPERATURES
        self._suspects: list[Array] = []

    @property
    def is_spent(self) -> bool:
        return self._sweeps_taken > self._max_sweeps

    def measure(self, state: TrainingState) -> _Shares:
        begun = self._budget.elapsed()
        regions = self._regions(state.average, state.chains)
        rows = to_numpy(self._weights)[:, None] * regions.memberships(self.v)
        wanted = rows.sum(axis=0) + self._least_share
        wanted /= wanted.sum()
        while True:
            ascent = regions.ascend(self._n_chains, self._n_temperatures, self._random)
            self._sweeps_taken += self._n_chains * self._n_temperatures
            excess = regions.corrections(wanted, ascent)
            noise = wanted @ regions.log_masses(ascent)[1]
            # A gross fault needs no fine measurement.
            is_precise = noise < 2 * _NEGLIGIBLE - 0.1 * wanted @ excess
            can_afford_more = 5 * self._n_temperatures * self._n_chains <= self._max_sweeps
            if is_precise or not can_afford_more or not self._budget.allows(3, since=begun):
                break
            self._n_chains *= 2
            self._n_temperatures = round(2.5 * self._n_temperatures)
        # Few chains may understate a small region's mass by far. So a region may rise by only one
        # more nat for each 1% of the rows that it has, and not at all if it has none.
        most_rise = (_BLIND_RISE + 100 * wanted) * (wanted > 2 * self._least_share)
        excess = np.maximum(excess, wanted @ excess - most_rise)
        return _Shares(regions, ascent, rows, wanted, excess)

    def _regions(self, model: RBM, chains: Chains) -> Regions:
        random, xp = self._random, model.place.xp
        # Rare rows get more than their share of the starts, so that small clusters are found.
        rows = xp.take(self.v, random.systematic(self._weights**0.7, _ROW_STARTS), axis=0)
        near_rows = model.hidden.draw(model.hidden_field(rows), random)
        starts = xp.concat([near_rows, chains[:_CHAIN_STARTS].h, *self._suspects])
        starts = xp.take(starts, model.place.move(random.host.permutation(starts.shape[0])), axis=0)
        # A heavy mode that is missed here would swamp any later call that happened to find it.
        n_searches = int(np.clip(self._max_sweeps / 100, N_SEARCHES, 1024))
        return Regions.explore(model, starts, random, n_searches)

    def suspect(self, model: RBM, heavy: Chains, rises: np.ndarray) -> None:
        """Have later rounds look again at heavy chains, and at the rows that have risen most."""
        most_risen = model.place.move(np.argsort(-rises)[: _SUSPECTS // 3])
        field = model.hidden_field(model.place.xp.take(self.v, most_risen, axis=0))
        self._suspects += [heavy.h, model.hidden.draw(field, self._random)]

    def rises(self, earlier: RBM, later: RBM, v: Array | None = None) -> np.ndarray:
        """Return how much more than the average row each state has gained: `v`, or the rows."""
        of_rows = to_numpy(later.log_visible(self.v) - earlier.log_visible(self.v))
        of_states = (
            of_rows if v is None else to_numpy(later.log_visible(v) - earlier.log_visible(v))
        )
        return of_states - to_numpy(self._weights) @ of_rows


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
    whiten = loop.whitening(state, states)
    return cg.solve(gradient, fisher, whiten, damping=0.02, max_iter=12, tol=0.01).step
