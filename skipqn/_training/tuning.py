"""Choose how a step moves its chains, and how it reads them, by trying them."""

from dataclasses import replace

from .._arrays.functions import inner
from .._arrays.random import Random
from .._inference.sampler import Chains, Sampler, choose_sampler
from .._inference.sampling import similarity
from .preconditioner import HIDDEN_DAMPING, Kronecker
from .problem import Problem
from .state import TrainingState

_CHAINS = 256
# A step gets one more sweep for each of these that the chains' memory, over four sweeps, exceeds.
_MEMORIES = 0.3, 0.55
# Summing out the visible layer takes longer, so it must cut the noise by this factor.
_WORTHWHILE = 1.15
# In smaller batches the rows make most of the noise, and quieter chains would let steps follow it.
_LEAST_BATCH = 100


def with_tuned_chains(problem: Problem, state: TrainingState, random: Random) -> TrainingState:
    if not (problem.has_chains and problem.trainer.keeps_chains):
        return state
    model, chains = state.model, state.chains[:_CHAINS]
    sampler = choose_sampler(model, chains, random)
    later = sampler.run(model, chains, 4, random).chains
    memory = similarity(model.hidden_mean(chains.v), model.hidden_mean(later.v))
    # On an accelerator, sweeps are a small part of a step.
    n_more = sum(memory > level or model.place.is_accelerator for level in _MEMORIES)
    sampler = replace(sampler, sums_visible=_is_visible_noisier(problem, state, later, random))
    return replace(state, sampler=sampler, n_sweeps=1 + n_more)


def _is_visible_noisier(
    problem: Problem, state: TrainingState, chains: Chains, random: Random
) -> bool:
    """Compare the gradient's noise from each layer's states, by the gap between two halves."""
    model = state.model
    if state.moments is None or not problem.trainer.may_sum_visible:
        return state.sampler.sums_visible
    if state.rows_drawn < _LEAST_BATCH * state.n_steps:
        return False
    whiten = Kronecker.whitening(
        model, state.moments, (problem.damping(state.prior), HIDDEN_DAMPING)
    )
    half, gaps = len(chains) // 2, []
    for sums_visible in False, True:
        sampler = Sampler(sums_visible=sums_visible)
        first, second = (
            sampler.advance(model, c, 1, random)[1] for c in (chains[:half], chains[half:])
        )
        gaps.append(first.mean() - second.mean())
    noises = [float(inner(gap, whiten(gap))) for gap in gaps]
    return noises[0] > _WORTHWHILE * noises[1]
