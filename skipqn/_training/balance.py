"""Check that a model gives each cluster the data's share of its mass, and mend it if not.

Where chains cannot move between clusters, the gradient says nothing about their shares, and those
drift. Annealing inside each region measures them, with no help from the training chains' shares.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from .._arrays.functions import inner
from .._arrays.namespace import Array, to_numpy
from .._inference.ensemble import Ensemble, WeightedStates
from .._inference.regions import N_CHAINS, N_SEARCHES, Regions
from .._inference.sampler import Chains
from .._model.rbm import RBM
from . import cg
from .completion import BANK_SIZE, draw_states
from .loop import Loop
from .schedule import Budget
from .state import TrainingState

_ROWS, _MAX_CELLS, _ROW_STARTS, _CHAIN_STARTS = 4096, 2**21, 320, 64
_SWEEPS_PER_SEARCH, _MAX_SEARCHES = 100, 1024
_FIRST_STEPS, _MAX_ROUNDS, _SUSPECTS = 24, 16, 24
# Nats of KL divergence between the shares: too little to mend, and too little to check again.
# The second grows with the rounds, since measurements that never get below it are noise.
_NEGLIGIBLE, _SMALL, _NOISE = 0.0005, 0.01, 0.002


def balanced(loop: Loop, state: TrainingState, max_sweeps: float, budget: Budget) -> TrainingState:
    """Return the state with its average model mended, and with chains that stand for that model.

    Parameters
    ----------
    max_sweeps : float
        The most sweeps of single chains to spend on one measurement.
    budget : Budget
        No further round starts unless its time allows.
    """
    data, random, model = loop.problem.data, loop.random, state.average
    place, n_chains, n_steps = model.place, N_CHAINS, _FIRST_STEPS
    # A heavy mode that is missed here would swamp any later call that happened to find it.
    n_searches = int(np.clip(max_sweeps / _SWEEPS_PER_SEARCH, N_SEARCHES, _MAX_SEARCHES))
    suspects: list[Array] = []  # states of regions that were too heavy, which must be found again
    best, least = state, np.inf  # of the models that were measured
    for n_rounds in range(1, _MAX_ROUNDS + 1):
        begun = budget.elapsed()
        part = data.head(min(_ROWS, max(256, _MAX_CELLS // model.visible.size)))
        v = next(draw_states(data, [part], model, state.chains[:BANK_SIZE].h, random)).v
        rows = WeightedStates.of(model, v, part.weights)
        # Rare rows get more than their share of the starts, so that small clusters are found.
        fields = place.xp.take(
            rows.field, random.systematic(rows.weights**0.7, _ROW_STARTS), axis=0
        )
        starts = place.xp.concat(
            [model.hidden.draw(fields, random), state.chains[:_CHAIN_STARTS].h, *suspects]
        )
        starts = place.xp.take(starts, place.move(random.host.permutation(starts.shape[0])), axis=0)
        regions = Regions.explore(model, starts, random, n_searches)
        floor = 0.3 / max(data.effective_size, 100)
        wanted = to_numpy(rows.weights) @ regions.memberships(v) + floor
        wanted /= wanted.sum()
        while True:
            ascent = regions.ascend(n_chains, n_steps, random)
            noise = wanted @ regions.log_masses(ascent)[1]
            is_affordable = 5 * n_steps * n_chains <= max_sweeps and budget.allows(3, since=begun)
            if noise < _NOISE or not is_affordable:
                break
            n_chains, n_steps = 2 * n_chains, round(2.5 * n_steps)
        excess = regions.corrections(wanted, ascent)
        excess = np.where(wanted < 2 * floor, np.maximum(excess, -wanted @ -excess), excess)
        divergence = float(-wanted @ excess)
        state = replace(state, chains=regions.chains[:256])
        if divergence < _NEGLIGIBLE:
            break
        heavy = random.host.permutation(np.flatnonzero(excess[ascent.region] > 1))[:_SUSPECTS]
        ends = ascent.ends.take(place.move(heavy))
        if len(ends) and _rise(best.average, rows, ends.v) > max(1.0, divergence / 2):
            return best  # mending itself has made this heavy region
        best, least = (state, divergence) if divergence < least else (best, least)
        suspects.append(ends.h)
        model = _mended(loop, state, regions, regions.chains + ascent.ends, wanted, -excess)
        state = replace(state, model=model, average=model)
        if divergence < n_rounds * _SMALL or not budget.allows(1, since=begun):
            break
    return state


def _rise(earlier: RBM, rows: WeightedStates, v: Array) -> float:
    """Return how much more than the rows the states `v` have gained since an earlier model."""
    of_rows, of_states = (rows.model.log_visible(x) - earlier.log_visible(x) for x in (rows.v, v))
    return float(earlier.place.xp.mean(of_states) - inner(rows.weights, of_rows))


def _mended(
    loop: Loop,
    state: TrainingState,
    regions: Regions,
    chains: Chains,
    wanted: np.ndarray,
    change: np.ndarray,
) -> RBM:
    """Return the model that best adds `change` to the log mass of each region, and nothing else.

    That is a regression of the change on the statistic, which is a natural-gradient step.
    """
    model, memberships = regions.model, regions.memberships(chains.v)
    importance = wanted + 0.02 * (change < -1)  # a spurious region has no rows, but must go
    weights = memberships @ (importance / (memberships.sum(axis=0) + 0.1))
    weights /= weights.sum()
    target = memberships @ change
    states = WeightedStates.of(model, chains.v, model.place.array(weights))
    gradient = states.weighted_sum(model.place.array(target - weights @ target))
    fisher = cg.summed(Ensemble([states]).fisher, partial(state.prior.curvature, model))
    return model.moved(
        cg.solve(gradient, fisher, loop.whitening(state, states), 0.02, 12, 0.01).step
    )
