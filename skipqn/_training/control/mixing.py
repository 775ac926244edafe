"""Choose how a step moves its chains, and how it reads them, by trying them."""

from dataclasses import replace

from ..._arrays.functions import inner
from ..._inference.chains.sampler import Chains, Sampler, choose_sampler
from ..._inference.chains.sampling import similarity
from ..loop import Loop
from ..solvers.preconditioner import Kronecker
from ..state import TrainingState
from .schedule import LEAST_BATCH

_CHAINS = 256
# Summing out the visible layer takes longer, so it must cut the noise by this factor.
_WORTHWHILE = 1.15


def with_tuned_chains(loop: Loop, state: TrainingState) -> TrainingState:
    if not loop.objective.keeps_chains:
        return state
    model, chains = state.model, state.chains[:_CHAINS]
    sampler = choose_sampler(model, chains, loop.random)
    sampler = replace(sampler, sums_visible=_is_visible_noisier(loop, state, chains))
    return state._replace(sampler=sampler, memory=_memory(loop, state, sampler))


def _memory(loop: Loop, state: TrainingState, sampler: Sampler) -> float:
    """Start chains at some rows, since training's own may all have drained into one mode."""
    model, objective = state.average, loop.objective
    v = objective.fixed_states(objective.data.head(_CHAINS), state)
    field = model.hidden_field(v)
    sweep = sampler.run(model, Chains(v, model.hidden.draw(field, loop.random)), 4, loop.random)
    return similarity(model.hidden.mean(field), model.hidden.mean(sweep.hidden_field))


def _is_visible_noisier(loop: Loop, state: TrainingState, chains: Chains) -> bool:
    """Compare the gradient's noise from each layer's states, by the gap between two halves."""
    if state.moments is None or loop.solver.compares_rows_with_chains:
        return state.sampler.sums_visible
    # In tiny batches the rows make most of the noise, and quieter chains would let steps follow it.
    if state.rows_drawn < LEAST_BATCH * state.n_steps:
        return False
    model, half = state.model, len(chains) // 2
    whiten = Kronecker.whitening(model, state.moments, loop.objective.damping(state.prior))

    def noise(sampler: Sampler) -> float:
        halves = chains[:half], chains[half:]
        first, second = (sampler.advance(model, c, 1, loop.random)[1].mean() for c in halves)
        return float(inner(first - second, whiten(first - second)))

    return noise(Sampler(sums_visible=False)) > _WORTHWHILE * noise(Sampler(sums_visible=True))
