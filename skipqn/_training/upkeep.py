"""Work that a fit does only now and then: jumps of the chains, and a new preconditioner."""

from dataclasses import replace

from .._arrays.namespace import Array, Place
from .._arrays.random import Random
from .._inference.ensemble import WeightedStates
from .._inference.jumps import jump
from .._inference.sampler import Chains
from .preconditioner import RANK, Moments
from .state import TrainingState
from .summary import Summary

_JUMPING_SHARE, _MAX_JUMPING = 0.35, 256
_DATA_CENTRES, _CHAIN_CENTRES = 256, 64
# Jumps are also refused while chains are caught in a runaway mode, so hope fades only slowly.
_FAIR_CHANCE, _CHANCE_DECAY = 0.015, 0.87
_MAX_MOMENT_ROWS = 1024


def _window(rows: Array, size: int, random: Random) -> Array:
    """Return at most `size` consecutive rows, from a random start and wrapping round."""
    place, n_rows = Place.of(rows), rows.shape[0]
    if n_rows <= size:
        return rows
    start = int(random.host.integers(n_rows))
    return place.xp.take(rows, place.arange(start, start + size) % n_rows, axis=0)


def jumps_are_due(state: TrainingState, summary: Summary) -> bool:
    """Jumps are seldom worth their cost if they are refused, or if noise blurs the data's modes."""
    are_useful = state.jump_chance > _FAIR_CHANCE and summary.draw_share < 1 / 3
    return state.n_steps % (2 if are_useful else 24) == 0


def with_jumps(state: TrainingState, rows: WeightedStates, random: Random) -> TrainingState:
    """Offer a few chains a jump to the neighbourhood of a data row or of another chain."""
    model, xp, v, h = state.model, random.place.xp, state.chains.v, state.chains.h
    n = min(_MAX_JUMPING, round(_JUMPING_SHARE * v.shape[0]))
    others = model.hidden_mean(_window(v[n:, :], _CHAIN_CENTRES, random))
    centres = xp.concat([_window(rows.h, _DATA_CENTRES, random), others])
    moved, chance = jump(model, Chains(v[:n, :], h[:n, :]), centres, random)
    chains = Chains(xp.concat([v[n:, :], moved.v]), xp.concat([h[n:, :], moved.h]))
    chance = 1.0 if random.place.is_accelerator else float(chance)  # reading it would wait
    return replace(state, chains=chains, jump_chance=max(chance, _CHANCE_DECAY * state.jump_chance))


def moments_are_due(state: TrainingState) -> bool:
    period = 4 if state.n_steps < 16 else 24 if state.n_steps < 128 else 48
    return state.moments is None or state.n_steps % period == 0


def with_new_moments(
    state: TrainingState, rows: WeightedStates, random: Random, *, uses_chains: bool, whitens: bool
) -> TrainingState:
    """Update the layers' moments from the batch and the chains."""
    model, xp = state.model, state.model.place.xp
    size = min(rows.v.shape[0], _MAX_MOMENT_ROWS)
    v, h, weights = rows.v[:size, :], rows.h[:size, :], rows.weights[:size]
    weights = weights / xp.sum(weights)
    if uses_chains:
        more = _window(state.chains.v, _MAX_MOMENT_ROWS // 2, random)
        v, h = xp.concat([v, more]), xp.concat([h, model.hidden_mean(more)])
        share = more.shape[0] / v.shape[0]
        weights = xp.concat(
            [(1 - share) * weights, model.place.full(more.shape[0], 1 / v.shape[0])]
        )
    v = v[:, model.visible.n_unlinked :]
    rank = RANK if whitens else 1
    visible, hidden = state.moments or [Moments.blank(x.shape[1], rank, random) for x in (v, h)]
    rate, summary = 0.3 if state.moments else 1.0, weights @ model.hidden.row_variance(h)
    moments = visible.updated(v, weights, rate), hidden.updated(h, weights, rate, summary)
    return replace(state, moments=moments)
