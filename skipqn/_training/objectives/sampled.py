"""Objectives whose expectations come from Markov chains."""

from ..._arrays.namespace import Array
from ..._arrays.random import Random
from ..._inference.chains.jumps import jump
from ..._inference.chains.sampler import Chains, Sampler
from ..._inference.ensemble import Ensemble, WeightedStates
from ..state import TrainingState
from .objective import Objective, Projection, window

# Chains whose memory is above this are slow, and get so many sweeps in a step instead of one.
_SLOW, _SLOW_SWEEPS = 0.4, 3
_JUMPING_SHARE = 0.35
# Jumps aim at so many rows, as far as the cells allow, and at a quarter as many chains.
_CENTRES, _CENTRE_CELLS = 256, 2**20
# Slow chains are offered jumps often while their best recent acceptance is above _FAIR_CHANCE.
# Chains that are caught in a runaway mode refuse them too, so one bad round must not end that.
_FAIR_CHANCE, _CHANCE_DECAY = 0.015, 0.87
_OFTEN, _SELDOM = 2, 8


class Persistent(Objective):
    """The chains go on from step to step, and so follow the model."""

    keeps_chains = True

    def is_clustered(self, state: TrainingState) -> bool:
        return state.memory > _SLOW

    def project(
        self, state: TrainingState, positions: Array | None, n_chains: int, random: Random
    ) -> tuple[TrainingState, Projection]:
        state, problem = super().project(state, positions, n_chains, random)
        state = state._replace(chains=state.chains.resized(n_chains))
        are_useful = self.is_clustered(state) and state.jump_chance > _FAIR_CHANCE
        period = _OFTEN if are_useful else _SELDOM
        if (state.n_steps + 1) % period == 0:
            state = _with_jumps(state, problem.rows.blocks[0], random)
        return state, problem

    def expect(self, state: TrainingState, problem: Projection) -> tuple[TrainingState, Ensemble]:
        # More sweeps pay only where they are cheap: on an accelerator, or in products with bits.
        are_bits = not self.data.visible.n_own
        needs_more = self.data.place.is_accelerator or (are_bits and self.is_clustered(state))
        n_sweeps = self.n_sweeps or (_SLOW_SWEEPS if needs_more else 1)
        chains, states = state.sampler.advance(state.model, state.chains, n_sweeps, problem.random)
        return state._replace(chains=chains), Ensemble([states])


class Contrastive(Objective):
    """The chains start at the completed rows in each step, and take a few Gibbs sweeps."""

    is_likelihood = False

    def expect(self, state: TrainingState, problem: Projection) -> tuple[TrainingState, Ensemble]:
        model, random, blocks = state.model, problem.random, []
        for rows in problem.rows.blocks:
            h = rows.h if self.completion.sample else model.hidden.draw(rows.field, random)
            sweep = Sampler(is_gibbs=True).run(model, Chains(rows.v, h), self.n_sweeps or 1, random)
            blocks.append(
                WeightedStates.of(model, sweep.chains.v, rows.weights, sweep.hidden_field)
            )
        return state._replace(chains=sweep.chains), Ensemble(blocks)


def _with_jumps(state: TrainingState, rows: WeightedStates, random: Random) -> TrainingState:
    """Offer a few chains a jump to the neighbourhood of a data row or of another chain."""
    model, chains = state.model, state.chains
    n_jumping = min(_CENTRES, round(_JUMPING_SHARE * len(chains)))
    size = min(_CENTRES, max(64, _CENTRE_CELLS // model.visible.size))
    near_rows = model.hidden.draw(window(rows.field, size, random), random)
    centres = model.place.xp.concat([near_rows, window(chains[n_jumping:].h, size // 4, random)])
    moved, share = jump(model, chains[:n_jumping], centres, random)
    chance = 1.0 if random.place.is_accelerator else float(share)  # reading it would wait
    return state._replace(
        chains=chains[n_jumping:] + moved,
        jump_chance=max(chance, _CHANCE_DECAY * state.jump_chance),
    )
