"""Choose how a step moves its chains, and how it reads them, by trying them."""

from dataclasses import replace

from ..._arrays.functions import inner
from ..._inference.sampler import Chains, Sampler, choose_sampler
from ..._inference.sampling import similarity
from ..loop import Loop
from ..solvers.preconditioner import Kronecker
from ..state import TrainingState

_CHAINS = 256
# A step gets one more sweep for each of these that the chains' memory, over four sweeps, exceeds.
_MEMORIES = 0.3, 0.55
# Summing out the visible layer takes longer, so it must cut the noise by this factor.
_WORTHWHILE = 1.15
# In smaller batches the rows make most of the noise, and quieter chains would let steps follow it.
_LEAST_BATCH = 100


def with_tuned_chains(loop: Loop, state: TrainingState) -> TrainingState:
    if not loop.objective.keeps_chains:
        return state
    model, chains = state.model, state.chains[:_CHAINS]
    sampler = choose_sampler(model, chains, loop.random)
    later = sampler.run(model, chains, 4, loop.random).chains
    memory = similarity(model.hidden_mean(chains.v), model.hidden_mean(later.v))
    # On an accelerator, sweeps are a small part of a step.
    n_more = sum(memory > level or model.place.is_accelerator for level in _MEMORIES)
    sampler = replace(sampler, sums_visible=_is_visible_noisier(loop, state, later))
    return state._replace(sampler=sampler, n_sweeps=1 + n_more)


def _is_visible_noisier(loop: Loop, state: TrainingState, chains: Chains) -> bool:
    """Compare the gradient's noise from each layer's states, by the gap between two halves."""
    if state.moments is None or loop.solver.compares_rows_with_chains:
        return state.sampler.sums_visible
    if state.rows_drawn < _LEAST_BATCH * state.n_steps:
        return False
    model, half = state.model, len(chains) // 2
    whiten = Kronecker.whitening(model, state.moments, loop.objective.damping(state.prior))

    def noise(sampler: Sampler) -> float:
        halves = chains[:half], chains[half:]
        first, second = (sampler.advance(model, c, 1, loop.random)[1].mean() for c in halves)
        return float(inner(first - second, whiten(first - second)))

    return noise(Sampler(sums_visible=False)) > _WORTHWHILE * noise(Sampler(sums_visible=True))
